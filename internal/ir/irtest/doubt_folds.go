package irtest

import (
	"math"
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

func onlyDoubt(_, doubt float64) float64 { return doubt }
func magnitude(x, _ float64) float64     { return math.Abs(x) }
func farthest(x, doubt float64) float64  { return math.Abs(x) + doubt }

// folding is an op that moves or folds elements. Running it on their doubts gives those of its result.
type folding struct {
	v       *ir.Value
	data    []estimate
	indices []*tensor.Tensor
}

// of runs the op, with another way to combine, on something derived from each element.
func (f folding) of(combine ir.Op, element func(x, doubt float64) float64) []float64 {
	changed := *f.v
	changed.Combine = combine
	var args []*tensor.Tensor
	for _, arg := range f.data {
		args = append(args, arg.derive(element))
	}
	return slices.Clone(tensors.Floats(apply(changed, append(args, f.indices...)...)))
}

func (f folding) doubt() []float64 {
	dtype, combine := f.v.DType(), f.v.Combine
	if !dtype.IsFloat() || combine == ir.Max || combine == ir.Min {
		doubt := f.of(ir.Max, onlyDoubt)
		for i := range doubt {
			doubt[i] = max(doubt[i], 0)
		}
		return doubt
	}
	stored, working := formats[dtype], workingFormat(dtype)
	if f.v.Op == ir.Scatter { // it may round each update into memory
		working = stored
	}
	counts := f.of(ir.Add, func(float64, float64) float64 { return 1 })
	var doubt, sizes []float64
	if combine == ir.Add {
		doubt = f.of(ir.Add, onlyDoubt)
		sizes = f.of(ir.Add, func(x, doubt float64) float64 { return largest([]float64{x}) + doubt })
	} else {
		doubt, sizes = f.repeatedProduct(working)
	}
	results := f.of(combine, func(x, _ float64) float64 { return x })
	for i, size := range sizes {
		switch {
		case !(size < working.huge):
			doubt[i] = unknown
		case counts[i] > 1 && size > 0 && isFinite(results[i]):
			doubt[i] += working.rounding(counts[i], size) + stored.rounding(1, size)
		}
	}
	return doubt
}

// repeatedProduct returns the doubt that a fold by Mul inherits, and the size of its result.
func (f folding) repeatedProduct(working format) (doubt, sizes []float64) {
	doubt, sizes = f.of(ir.Mul, magnitude), f.of(ir.Mul, farthest)
	// In some order, the large factors could overflow or the small ones vanish.
	large := f.of(ir.Mul, func(x, doubt float64) float64 { return max(1, farthest(x, doubt)) })
	small := f.of(ir.Mul, func(x, doubt float64) float64 {
		if size := farthest(x, doubt); size > 0 {
			return min(1, size)
		}
		return 1
	})
	for i := range doubt {
		if doubt[i] = sizes[i] - doubt[i]; !(large[i] < working.huge && small[i] > working.tiny/working.epsilon) {
			doubt[i] = unknown
		}
	}
	return doubt, sizes
}

func productDoubt(v *ir.Value, x, y estimate) []float64 {
	multiply := func(left, right *tensor.Tensor) []float64 { return tensors.Floats(apply(*v, left, right)) }
	doubt := make([]float64, v.Size())
	if !x.isExact() {
		doubt = multiply(x.doubts(), y.derive(farthest))
	}
	if !y.isExact() {
		for i, more := range multiply(x.derive(magnitude), y.doubts()) {
			doubt[i] += more
		}
	}
	if !v.DType().IsFloat() {
		return doubt
	}
	sizes := multiply(x.derive(farthest), y.derive(farthest))
	// Padding may be read as zeros or skipped, and Winograd's method spreads a NaN over a whole tile.
	if v.Op == ir.Conv && !isFinite(sum(x.derive(farthest))+sum(y.derive(farthest))) {
		return slices.Repeat([]float64{unknown}, v.Size())
	}
	depth := float64(v.Flops() / v.Size() / 2)
	stored, working := formats[v.DType()], workingFormat(v.DType())
	// Roundings mostly cancel. Their worst case would leave nothing to compare after a few layers.
	roundings, neighbours := min(depth, 2+math.Sqrt(depth)/2), 0.0
	if suitsWinograd(v) {
		const tileRoundings = 8
		neighbours = working.rounding(tileRoundings, largest(sizes))
	}
	for i, size := range sizes {
		if size > 0 { // passes may round scaled weights, and partial sums, to the stored type
			doubt[i] += working.rounding(roundings, size) + stored.rounding(2, size) + depth*stored.tiny
		}
		if doubt[i] += neighbours; !(size < stored.huge) {
			doubt[i] = unknown
		}
	}
	return doubt
}

// suitsWinograd reports whether a result may take on the rounding errors of its neighbours.
func suitsWinograd(v *ir.Value) bool {
	return v.DType() == tensor.Float32 && len(v.Window) == 2 &&
		!slices.ContainsFunc(v.Window, func(w ir.WindowDim) bool { return w.Size != 3 || w.Stride != 1 })
}

func sum(t *tensor.Tensor) (total float64) {
	for _, x := range tensors.Floats(t) {
		total += x
	}
	return total
}
