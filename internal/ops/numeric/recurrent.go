package numeric

import (
	"strings"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
)

func recurrent() row.Table {
	return row.Table{
		"LSTMBlockCell": {Lower: lstmBlockCell},
		"BlockLSTM":     {Lower: blockLSTM},
		"BlockLSTMV2":   {Lower: blockLSTM},
		"GRUBlockCell":  {Lower: gruBlockCell},
	}
}

// The places of the state among an LSTM's outputs.
const (
	lstmCellOutput   = 1
	lstmHiddenOutput = 6
)

// lstmOperands reads the eight inputs that start at first. It returns the input's share of the gates
// for all time steps, the state, and what lstmStep needs besides.
func lstmOperands(b *ir.Builder, n *row.Node, first, rank int) (projected, cell, hidden expr, fixed []expr) {
	x := ranked(b, n, first, rank).widen()
	batch, features, units := x.dim(-2), x.dim(-1), ranked(b, n, first+1, 2).dim(1)
	weights, bias := shaped(b, n, first+3, features+units, 4*units).widen(), shaped(b, n, first+7, 4*units).widen()
	fixed = []expr{weights.slice(0, features, units)}
	for i := first + 4; i < first+7 && n.Bool("use_peephole"); i++ {
		fixed = append(fixed, shaped(b, n, i, units).widen())
	}
	cell, hidden = shaped(b, n, first+1, batch, units).widen(), shaped(b, n, first+2, batch, units).widen()
	return x.dot(weights.slice(0, 0, features)).add(bias), cell, hidden, fixed
}

// lstmStep returns the outputs of one time step. fixed holds the recurrent weights and any peepholes.
func lstmStep(site row.Site, projected, cell, hidden expr, fixed []expr) []expr {
	order, forgetBias := "ifco", 0.0
	if site.Op != "BlockLSTMV2" {
		order, forgetBias = "icfo", site.Float("forget_bias")
	}
	sums, units := projected.add(hidden.dot(fixed[0])), cell.dim(1)
	part := func(name string) expr { return sums.slice(1, strings.Index(order, name)*units, units) }
	gate := func(sum expr, peephole int, seen expr) expr {
		if len(fixed) > 1 {
			sum = sum.add(seen.mul(fixed[peephole]))
		}
		return sum.sigmoid()
	}
	inputGate, forgetGate := gate(part("i"), 1, cell), gate(part("f").add(forgetBias), 2, cell)
	candidate := part("c").tanh()
	cell = candidate.mul(inputGate).add(cell.mul(forgetGate))
	if limit := site.Float("cell_clip"); limit > 0 {
		cell = cell.clamp(-limit, limit)
	}
	outputGate, squashed := gate(part("o"), 3, cell), cell.tanh()
	return []expr{inputGate, cell, forgetGate, outputGate, candidate, squashed, squashed.mul(outputGate)}
}

// inOutputTypes converts each output to the type that the graph expects.
func inOutputTypes(site row.Site, outputs ...expr) []*ir.Value {
	converted := make([]*ir.Value, len(outputs))
	for i, output := range outputs {
		converted[i] = output.to(outputType(site, i)).Value
	}
	return converted
}

func lstmBlockCell(b *ir.Builder, n *row.Node) []*ir.Value {
	projected, cell, hidden, fixed := lstmOperands(b, n, 0, 2)
	return inOutputTypes(n.Site, lstmStep(n.Site, projected, cell, hidden, fixed)...)
}

// blockLSTM gives zeros for the steps from the length in its first input on.
func blockLSTM(b *ir.Builder, n *row.Node) []*ir.Value {
	projected, cell, hidden, fixed := lstmOperands(b, n, 1, 3)
	steps := projected.dim(0)
	length := checkedIndices(b, n, 0, steps+1, "the sequence length").reshape()
	state := []expr{cell, hidden}
	for range lstmHiddenOutput + 1 {
		state = append(state, cell.zero().broadcast(shapeOf([]int{steps}, cell.Shape())))
	}
	fixed = append([]expr{length, projected}, fixed...)
	state = repeat(steps, state, fixed, func(time expr, state, fixed []expr) []expr {
		outputs := lstmStep(n.Site, fixed[1].layer(0, time).at(0, 0), state[0], state[1], fixed[2:])
		next, live := []expr{outputs[lstmCellOutput], outputs[lstmHiddenOutput]}, time.to(length.DType()).lt(fixed[0])
		for i, output := range outputs {
			next = append(next, state[2+i].withLayer(0, time, where(live, output, 0).expand(0)))
		}
		return next
	})
	return inOutputTypes(n.Site, state[2:]...)
}

func gruBlockCell(b *ir.Builder, n *row.Node) []*ir.Value {
	x, hidden := ranked(b, n, 0, 2), ranked(b, n, 1, 2)
	units, depth := hidden.dim(1), x.dim(1)+hidden.dim(1)
	gates := concat(1, x, hidden).dot(shaped(b, n, 2, depth, 2*units)).add(shaped(b, n, 4, 2*units)).sigmoid()
	reset, update := gates.slice(1, 0, units), gates.slice(1, units, units)
	candidate := concat(1, x, hidden.mul(reset)).dot(shaped(b, n, 3, depth, units)).add(shaped(b, n, 5, units)).tanh()
	return values(reset, update, candidate, lerp(candidate, hidden, update))
}
