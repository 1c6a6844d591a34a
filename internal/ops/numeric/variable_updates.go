package numeric

import (
	"math"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/tensor"
)

// These rows see variables as values: see row.Updates. The compiler turns the simpler updates, such as
// AssignAddVariableOp, into ordinary ops.
func variableUpdates() row.Table {
	return row.Table{
		"ResourceScatterUpdate": rowScatter(ir.Invalid, nil),
		"ResourceScatterAdd":    rowScatter(ir.Add, nil),
		"ResourceScatterSub":    rowScatter(ir.Add, expr.neg),
		"ResourceScatterMul":    rowScatter(ir.Mul, nil),
		"ResourceScatterMin":    rowScatter(ir.Min, nil),
		"ResourceScatterMax":    rowScatter(ir.Max, nil),
		"ResourceScatterDiv":    updating(1, scatterDivide),

		"ResourceApplyGradientDescent": updating(1, applyGradientDescent),
		"ResourceApplyMomentum":        updating(2, applyMomentum),
		"ResourceApplyKerasMomentum":   updating(2, applyKerasMomentum),
		"ResourceApplyAdagrad":         updating(2, applyAdagrad),
		"ResourceApplyAdagradV2":       updating(2, applyAdagrad),
		"ResourceApplyAdadelta":        updating(3, applyAdadelta),
		"ResourceApplyRMSProp":         updating(3, applyRMSProp),
		"ResourceApplyAdam":            updating(3, applyAdam),

		"ResourceCountUpTo": updating(1, countUpTo),
		"RngReadAndSkip":    updating(1, readAndSkip),
	}
}

// updating defines an op whose first inputs are variables, which keep their shapes.
func updating(variables int, lower func(n *row.Node, in []expr) []expr) row.Row {
	return row.Row{
		Effect: row.Updates,
		Lower: func(b *ir.Builder, n *row.Node) []*ir.Value {
			outputs := lower(n, exprs(b, n.Ins(0, len(n.Inputs))))
			for i, next := range outputs[len(outputs)-variables:] {
				requireShape("the variable's next value", next, n.InShape(i)...)
			}
			return values(outputs...)
		},
		Infer: func(n *row.Inference) {
			for i := range variables {
				n.CopyShape(len(n.Outputs)-variables+i, i)
			}
		},
	}
}

// scatterOperands returns the checked indices, and the updates with one row for each.
func scatterOperands(n *row.Node, in []expr) (indices, updates expr) {
	variable := rankedAtLeast(in[0].b, n, 0, 1)
	indices, updates = checkedIndices(variable.b, n, 1, variable.dim(0), "index"), in[2]
	shape := shapeOf(indices.Shape(), variable.Shape()[1:])
	if updates.Rank() > 0 {
		requireShape("updates", updates, shape...)
	}
	return indices, updates.broadcast(shape)
}

// rowScatter folds updates, after an optional change, into the rows of a variable.
func rowScatter(combine ir.Op, change func(expr) expr) row.Row {
	return updating(1, func(n *row.Node, in []expr) []expr {
		indices, updates := scatterOperands(n, in)
		if change != nil {
			updates = change(updates)
		}
		return []expr{in[0].with(in[0].b.Scatter(combine, in[0].Value, updates.Value, indices.Value))}
	})
}

// scatterDivide divides each row by the product of its updates.
func scatterDivide(n *row.Node, in []expr) []expr {
	indices, updates := scatterOperands(n, in)
	ones := in[0].with(1).broadcast(in[0].Shape())
	if updates.DType().IsInteger() {
		check(updates.ne(0), updates, "a variable is divided by {}")
	}
	return []expr{in[0].div(ones.b.Scatter(ir.Mul, ones.Value, updates.Value, indices.Value))}
}

func applyGradientDescent(_ *row.Node, in []expr) []expr {
	variable, rate, gradient := in[0], in[1], in[2]
	return []expr{variable.sub(gradient.mul(rate))}
}

func applyMomentum(n *row.Node, in []expr) []expr {
	variable, velocity, rate, gradient, momentum := in[0], in[1], in[2], in[3], in[4]
	velocity = velocity.mul(momentum).add(gradient)
	step := velocity
	if n.Bool("use_nesterov") {
		step = gradient.add(velocity.mul(momentum))
	}
	return []expr{variable.sub(step.mul(rate)), velocity}
}

func applyKerasMomentum(n *row.Node, in []expr) []expr {
	variable, velocity, rate, gradient, momentum := in[0], in[1], in[2], in[3], in[4]
	velocity = velocity.mul(momentum).sub(gradient.mul(rate))
	step := velocity
	if n.Bool("use_nesterov") {
		step = velocity.mul(momentum).sub(gradient.mul(rate))
	}
	return []expr{variable.add(step), velocity}
}

// applyAdagrad serves both versions. The second has an epsilon before the gradient.
func applyAdagrad(n *row.Node, in []expr) []expr {
	variable, sum, rate, gradient := in[0], in[1], in[2], in[len(in)-1]
	if n.Bool("update_slots") {
		sum = sum.add(gradient.square())
	}
	scale := sum.sqrt()
	if n.Op == "ResourceApplyAdagradV2" {
		scale = scale.add(in[3])
	}
	return []expr{variable.sub(gradient.mul(rate).div(scale)), sum}
}

// decayed moves a running average towards a sample.
func decayed(average, sample, decay expr) expr {
	return average.add(sample.sub(average).mul(decay.oneMinus()))
}

func applyAdadelta(_ *row.Node, in []expr) []expr {
	variable, gradients, steps, rate, decay, epsilon, gradient := in[0], in[1], in[2], in[3], in[4], in[5], in[6]
	gradients = decayed(gradients, gradient.square(), decay)
	step := steps.add(epsilon).sqrt().mul(gradients.add(epsilon).rsqrt()).mul(gradient)
	return []expr{variable.sub(step.mul(rate)), gradients, decayed(steps, step.square(), decay)}
}

func applyRMSProp(_ *row.Node, in []expr) []expr {
	variable, squares, velocity, rate, decay := in[0], in[1], in[2], in[3], in[4]
	momentum, epsilon, gradient := in[5], in[6], in[7]
	squares = decayed(squares, gradient.square(), decay)
	velocity = velocity.mul(momentum).add(gradient.mul(rate).div(squares.add(epsilon).sqrt()))
	return []expr{variable.sub(velocity), squares, velocity}
}

func applyAdam(n *row.Node, in []expr) []expr {
	variable, mean, squares, meanPower, squaresPower := in[0], in[1], in[2], in[3], in[4]
	rate, meanDecay, squaresDecay, epsilon, gradient := in[5], in[6], in[7], in[8], in[9]
	rate = rate.mul(squaresPower.oneMinus().sqrt()).div(meanPower.oneMinus())
	mean, squares = decayed(mean, gradient, meanDecay), decayed(squares, gradient.square(), squaresDecay)
	direction := mean
	if n.Bool("use_nesterov") {
		direction = decayed(mean, gradient, meanDecay)
	}
	return []expr{variable.sub(direction.mul(rate).div(squares.sqrt().add(epsilon))), mean, squares}
}

func countUpTo(n *row.Node, in []expr) []expr {
	count := in[0].to(tensor.Int64)
	check(count.lt(count.b.Int(tensor.Int64, n.Int("limit"))), count, "the counter has reached its limit of {}")
	return []expr{in[0], in[0].add(1)}
}

// readAndSkip gives a Philox generator's state, and moves its 128-bit counter on.
func readAndSkip(n *row.Node, in []expr) []expr {
	const philox, automatic, stateWords, countsPerValue = 1, 3, 3, 256
	algorithm := n.ConstInt(1)
	require(algorithm == philox || algorithm == automatic, "random number algorithm %d is not supported", algorithm)
	state := ranked(in[0].b, n, 0, 1)
	requireBetween("the length of the generator's state", stateWords, math.MaxInt32, state.dim(0))
	words := state.bitcast(tensor.Uint64)
	low := words.slice(0, 0, 1).add(in[2].to(tensor.Uint64).mul(countsPerValue))
	high := words.slice(0, 1, 1).add(low.lt(words.slice(0, 0, 1)).to(tensor.Uint64))
	next := concat(0, low, high, words.slice(0, 2, state.dim(0)-2))
	return []expr{state.slice(0, 0, stateWords), next.bitcast(state.DType())}
}
