package numeric

import (
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
)

func activations() row.Table {
	return row.Table{
		"Relu":      unary(relu),
		"Relu6":     unary(relu6),
		"LeakyRelu": {Lower: single(lowerLeakyRelu), Infer: row.SameShape},
		"Elu":       unary(elu),
		"Selu":      composite(func(x expr) expr { return where(x.lt(0), x.expm1().mul(seluFloor), x.mul(seluScale)) }),
		"Sigmoid":   unary(expr.sigmoid),
		"Softplus":  composite(softplus),
		"Softsign":  composite(func(x expr) expr { return x.div(x.abs().add(1)) }),

		"Softmax":    alongLastAxis(softmax),
		"LogSoftmax": alongLastAxis(logSoftmax),

		"SoftmaxCrossEntropyWithLogits":       {Lower: denseCrossEntropy},
		"SparseSoftmaxCrossEntropyWithLogits": {Lower: sparseCrossEntropy},
	}
}

const (
	seluScale = 1.0507009873554805
	seluFloor = 1.7580993408473768 // the scale times alpha
)

func relu(x expr) expr  { return x.max(0) }
func relu6(x expr) expr { return x.clamp(0, 6) }
func elu(x expr) expr   { return where(x.lt(0), x.expm1(), x) }

func leakyRelu(x expr, alpha float64) expr { return where(x.gt(0), x, x.mul(alpha)) }

func lowerLeakyRelu(b *ir.Builder, n *row.Node) expr {
	return leakyRelu(input(b, n, 0), n.Float("alpha"))
}

func softplus(x expr) expr { return x.max(0).add(x.abs().neg().exp().log1p()) }

func alongLastAxis(formula func(x expr) expr) row.Row {
	return composite(func(x expr) expr {
		require(x.Rank() > 0, "the logits must have a dimension")
		return formula(x)
	})
}

// belowMaximum shifts each row so that its exponentials cannot overflow.
func belowMaximum(x expr) expr { return x.sub(x.reduceKeepDims(ir.Max, x.last())) }

func softmax(x expr) expr {
	weights := belowMaximum(x).exp()
	return weights.mul(weights.reduceKeepDims(ir.Add, x.last()).reciprocal())
}

func logSoftmax(x expr) expr {
	shifted := belowMaximum(x)
	return shifted.sub(shifted.exp().reduceKeepDims(ir.Add, x.last()).log())
}

func denseCrossEntropy(b *ir.Builder, n *row.Node) []*ir.Value {
	features, labels := input(b, n, 0), input(b, n, 1)
	shape := ir.BroadcastShape(features.Shape(), labels.Shape())
	require(len(shape) == 2, "the logits and labels must make a matrix, but make %v", shape)
	logits, targets := features.widen().broadcast(shape), labels.widen()
	loss := targets.mul(logSoftmax(logits).neg()).reduce(ir.Add, 1)
	return values(loss.to(features.DType()), softmax(logits).sub(targets).to(features.DType()))
}

func sparseCrossEntropy(b *ir.Builder, n *row.Node) []*ir.Value {
	features := ranked(b, n, 0, 2)
	classes := features.dim(1)
	require(classes > 0, "the logits must have a class")
	labels := checkedIndices(b, n, 1, classes, "label")
	requireShape("the labels", labels, features.dim(0))
	isLabel := iota32(b, features.Shape(), 1).eq(narrowIndices(labels, classes).expand(1))
	logits := features.widen()
	loss := where(isLabel, logSoftmax(logits).neg(), 0).reduce(ir.Add, 1)
	return values(loss.to(features.DType()), softmax(logits).sub(isLabel.to(logits.DType())).to(features.DType()))
}
