package numeric

import (
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
)

func normalisations() row.Table {
	return row.Table{
		"FusedBatchNorm":   {Lower: fusedBatchNorm, Infer: inferBatchNorm},
		"FusedBatchNormV2": {Lower: fusedBatchNorm, Infer: inferBatchNorm},
		"FusedBatchNormV3": {Lower: fusedBatchNorm, Infer: inferBatchNorm},
		"LRN":              {Lower: single(localResponseNorm), Infer: row.SameShape},

		"BatchNormWithGlobalNormalization": {Lower: single(globalBatchNorm), Infer: row.SameShape},
	}
}

// perChannel returns an input with one value for each channel of x, whose channels are last.
func perChannel(n *row.Node, i int, x expr) expr {
	return shaped(x.b, n, i, x.dim(-1)).to(x.DType())
}

// normalise does its work on the small vectors, which leaves one product and one sum for each element.
func normalise(x, scale, offset, mean, variance expr, epsilon float64) expr {
	factor := variance.add(epsilon).rsqrt().mul(scale)
	return x.mul(factor).add(offset.sub(mean.mul(factor)))
}

func fusedBatchNorm(b *ir.Builder, n *row.Node) []*ir.Value {
	return batchNormThen(b, n, func(y expr) expr { return y })
}

// batchNormThen gives the outputs of a batch normalisation, the first after a last step with its channels last.
func batchNormThen(b *ir.Builder, n *row.Node, finish func(y expr) expr) []*ir.Value {
	rank := len(n.InShape(0))
	require(rank == 4 || rank == 5, "the input must have rank 4 or 5, but has shape %v", n.InShape(0))
	x := image(b, n, 0, rank)
	scale, offset, epsilon := perChannel(n, 1, x), perChannel(n, 2, x), n.Float("epsilon")
	var y expr
	var statistics []expr
	if n.Bool("is_training") {
		pixels := ir.Axes(0, x.last())
		batchMean := mean(x, pixels...)
		centred := x.sub(batchMean)
		batchVariance := mean(centred.square(), pixels...)
		y = centred.mul(batchVariance.add(epsilon).rsqrt().mul(scale)).add(offset)
		count := x.Shape()[:x.last()].Size()
		unbiased := batchVariance.mul(float64(count) / float64(max(count-1, 1)))
		statistics = []expr{running(n, 3, batchMean), running(n, 4, unbiased), batchMean, batchVariance}
	} else {
		givenMean, givenVariance := perChannel(n, 3, x), perChannel(n, 4, x)
		y = normalise(x, scale, offset, givenMean, givenVariance, epsilon)
		statistics = []expr{givenMean, givenVariance, givenMean, givenVariance}
	}
	outputs := values(fromImage(n.Site, finish(y)))
	// The last output of the newer ops is scratch space, which only a GPU's kernel fills.
	for i, statistic := range append(statistics, x.zero()) {
		if i+1 < len(n.OutputTypes) {
			outputs = append(outputs, statistic.to(n.OutputTypes[i+1]).Value)
		}
	}
	return outputs
}

// running blends a statistic of the batch into the running one that an input holds.
func running(n *row.Node, i int, statistic expr) expr {
	weight := n.Float("exponential_avg_factor")
	if weight == 1 {
		return statistic
	}
	return perChannel(n, i, statistic).mul(1 - weight).add(statistic.mul(weight))
}

func inferBatchNorm(n *row.Inference) {
	n.CopyShape(0, 0)
	for i := 1; i <= 4; i++ {
		n.SetShape(i, dimsOfRank(n.In(1), 1)...)
	}
}

func globalBatchNorm(b *ir.Builder, n *row.Node) expr {
	x := image(b, n, 0, 4)
	scale := x.with(1)
	if n.Bool("scale_after_normalization") {
		scale = perChannel(n, 4, x)
	}
	givenMean, givenVariance, offset := perChannel(n, 1, x), perChannel(n, 2, x), perChannel(n, 3, x)
	return fromImage(n.Site, normalise(x, scale, offset, givenMean, givenVariance, n.Float("variance_epsilon")))
}

func localResponseNorm(b *ir.Builder, n *row.Node) expr {
	x := image(b, n, 0, 4)
	requireBetween("depth_radius", 0, maxExtent, n.Int("depth_radius"))
	radius := min(n.Int("depth_radius"), x.dim(3))
	neighbours := ir.WindowDim{Size: 2*radius + 1, Stride: 1, Dilation: 1, Low: radius, High: radius}
	window := []ir.WindowDim{stepOver(1), stepOver(1), stepOver(1), neighbours}
	base := x.with(b.Pool(ir.Add, x.square().Value, window)).mul(n.Float("alpha")).add(n.Float("bias"))
	var factor expr
	switch beta := n.Float("beta"); beta {
	case 0.5:
		factor = base.rsqrt()
	case 0.75:
		factor = base.mul(base.sqrt()).rsqrt()
	default:
		factor = base.pow(-beta)
	}
	return fromImage(n.Site, x.mul(factor))
}
