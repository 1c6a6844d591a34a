package irtest

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

var (
	floatTypes   = []tensor.DType{tensor.Float32, tensor.Float64, tensor.Float16, tensor.BFloat16}
	integerTypes = []tensor.DType{
		tensor.Int8, tensor.Int16, tensor.Int32, tensor.Int64, tensor.Uint8, tensor.Uint16, tensor.Uint32, tensor.Uint64,
	}
	numberTypes = slices.Concat(floatTypes, integerTypes)
	// DTypes lists the data types that code is generated for.
	DTypes = append(slices.Clone(numberTypes), tensor.Bool)
)

// dice make every random choice. A seed gives the same ones on every machine.
type dice struct{ *rand.Rand }

func newDice(seed, stream uint64) dice { return dice{rand.New(rand.NewPCG(seed, stream))} }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

// between includes both ends.
func (d dice) between(low, high int) int { return low + d.IntN(high-low+1) }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

// dtype favours the types that models use most.
func (d dice) dtype() tensor.DType {
	return pick(d, tensor.Float32, tensor.Float32, tensor.Int32, pick(d, DTypes...), pick(d, DTypes...), pick(d, DTypes...))
}

func (d dice) numberType() tensor.DType {
	return pick(d, tensor.Float32, tensor.Float32, pick(d, numberTypes...))
}

func (d dice) indexType() tensor.DType {
	return pick(d, tensor.Int32, tensor.Int32, tensor.Int64, pick(d, integerTypes...))
}

// size favours lengths around those of vectors.
func (d dice) size() int {
	return pick(d, 1, d.between(2, 4), d.between(2, 4), d.between(2, 9), d.between(2, 20), 8*d.between(1, 4)+d.between(-1, 1))
}

// shape returns a shape of at most a number of elements.
func (d dice) shape(rank, most int) tensor.Shape {
	shape := make(tensor.Shape, rank)
	for _, axis := range d.Perm(rank) {
		size := d.size()
		if d.oneIn(12) {
			size = d.between(1, most)
		}
		shape[axis] = min(size, most)
		if most /= shape[axis]; d.oneIn(150) {
			shape[axis] = 0
		}
	}
	return shape
}

// subset returns some of the integers below n, ascending.
func (d dice) subset(n int) []int {
	return slices.DeleteFunc(ir.Axes(0, n), func(int) bool { return d.oneIn(2) })
}

// uniform returns floats between two bounds.
func (d dice) uniform(t ir.Type, low, high float64) *tensor.Tensor {
	values := make([]float64, t.Shape.Size())
	for i := range values {
		values[i] = low + float64((high-low)*d.Float64())
	}
	return tensors.FromFloats(t.DType, values, t.Shape...)
}

// integers returns whole numbers between two bounds, both included.
func (d dice) integers(t ir.Type, low, high int) *tensor.Tensor {
	values := make([]int, t.Shape.Size())
	for i := range values {
		values[i] = d.between(low, high)
	}
	return tensors.FromInts(t.DType, values, t.Shape...)
}

var specialFloats = []float64{
	0, math.Copysign(0, -1), 1, -1, 0.5, 2.5, math.Inf(1), math.Inf(-1), math.NaN(), 1e-6, 100, -300, 65504, 0x1p31, -1e19,
}

// tensor returns any tensor. Floats are often quarters, whose sums and products are exact and can tie.
func (d dice) tensor(t ir.Type) *tensor.Tensor {
	switch {
	case t.DType == tensor.Bool:
		return d.integers(t, 0, 1)
	case t.DType.IsInteger() && d.oneIn(3):
		return d.wideIntegers(t)
	case t.DType.IsInteger():
		return d.integers(t, -3, 12)
	case d.oneIn(2):
		return d.uniform(t, -2, 2)
	}
	values, hasSpecials := make([]float64, t.Shape.Size()), d.oneIn(4)
	for i := range values {
		if values[i] = float64(d.between(-12, 12)) / 4; hasSpecials && d.oneIn(10) {
			values[i] = pick(d, specialFloats...)
		}
	}
	return tensors.FromFloats(t.DType, values, t.Shape...)
}

func (d dice) wideIntegers(t ir.Type) *tensor.Tensor {
	values, signBit := make([]int, t.Shape.Size()), 1<<(8*t.DType.Size()-1)
	for i := range values {
		values[i] = pick(d, 0, -1, signBit, signBit-1, int(d.Uint64()), int(d.Uint64()), int(d.Uint64())>>d.IntN(64))
	}
	return tensors.FromInts(t.DType, values, t.Shape...)
}

// WithInputs makes a case of a function, with floats between -1 and 1 and integers from 0 to 3.
func WithInputs(f *ir.Func, seed uint64) *Case {
	d, c := newDice(seed, 0), &Case{Func: f}
	tame := func(t ir.Type) *tensor.Tensor {
		if t.DType.IsFloat() {
			return d.uniform(t, -1, 1)
		}
		return d.integers(t, 0, 3)
	}
	for _, param := range f.Params {
		c.Args = append(c.Args, tame(param.Type))
	}
	f.Walk(func(v *ir.Value) {
		if v.Op == ir.Weight {
			c.Weights = append(c.Weights, make([]*tensor.Tensor, max(0, v.Index+1-len(c.Weights)))...)
			c.Weights[v.Index] = tame(v.Type)
		}
	})
	return c
}
