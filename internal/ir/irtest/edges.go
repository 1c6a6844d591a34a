package irtest

import (
	"math"
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// EdgeCases returns a case for each data type, which applies every elementwise op and conversion to the
// values that random data seldom holds, and every binary op to each pair of them.
func EdgeCases() (cases []*Case) {
	for _, dtype := range DTypes {
		edges := edgeValues(dtype)
		count := edges.Shape().Size()
		b := ir.NewBuilder(dtype.String())
		x := b.Param(ir.TypeOf(edges))
		unary, binary := opsFor(dtype)
		var results []*ir.Value
		for _, op := range unary {
			results = append(results, b.Apply(op, x))
		}
		for _, op := range slices.Compact(slices.Sorted(slices.Values(binary))) {
			results = append(results, b.Apply(op, b.Reshape(x, tensor.Shape{count, 1}), x))
			for _, constant := range specialOperands(op) {
				results = append(results, b.Apply(op, x, b.Like(x, constant)))
			}
		}
		for _, to := range DTypes {
			results = append(results, b.Convert(x, to))
			if to.Size() == dtype.Size() && to != tensor.Bool && dtype != tensor.Bool {
				results = append(results, b.Bitcast(x, to))
			}
		}
		cases = append(cases, &Case{Func: b.Finish(results...), Args: []*tensor.Tensor{edges}})
	}
	return append(cases, everyHalf(tensor.Float16), everyHalf(tensor.BFloat16))
}

// specialOperands returns the constants for which passes or back ends change how they compute an op.
func specialOperands(op ir.Op) []float64 {
	switch op {
	case ir.Pow:
		return []float64{-1, -0.5, 0.5, 1, 2, 3}
	case ir.Div, ir.Rem, ir.ShiftLeft, ir.ShiftRight:
		return []float64{-1, 0, 1, 4, 7, 100}
	case ir.Max, ir.Min:
		return []float64{0, math.NaN()}
	}
	return nil
}

func edgeValues(dtype tensor.DType) *tensor.Tensor {
	if dtype.IsFloat() {
		values := []float64{math.NaN()}
		for _, size := range []float64{
			0, 3e-8, 1e-5, 0.1, 0.5, 1, 1.5, 2.5, 7, 90, 127.9, 256, 65519, 65520, 0x1p23 + 1, 0x1p31, 0x1p32, 0x1p63, 0x1p64,
			1e30, 1e300, math.Inf(1),
		} {
			values = append(values, size, -size)
		}
		return tensors.FromFloats(dtype, values, len(values))
	}
	values := []int{0, 1<<62 + 1<<38 + 1, math.MinInt64 + 1<<39 + 1} // the last two round wrongly by way of float64
	for _, bits := range []int{1, 2, 3, 5, 6, 7, 15, 24, 31, 53, 63} {
		values = append(values, 1<<bits-1, 1<<bits, 1<<bits+1, 1-1<<bits)
	}
	return tensors.FromInts(dtype, values, len(values))
}

// everyHalf widens each value of a 16-bit float type, and narrows the points halfway to the next.
func everyHalf(dtype tensor.DType) *Case {
	b := ir.NewBuilder("every_" + dtype.String())
	bits := tensors.FromInts(tensor.Uint16, ir.Axes(0, 1<<16), 1<<16)
	halves := tensor.FromBytes(dtype, bits.Bytes(), 1<<16)
	values := tensors.Floats(halves)
	for i := range len(values) - 1 {
		values[i] = (values[i] + values[i+1]) / 2
	}
	args := []*tensor.Tensor{halves, tensors.FromFloats(tensor.Float32, values, 1<<16)}
	widened := b.Convert(b.Param(ir.TypeOf(args[0])), tensor.Float32)
	narrowed := b.Convert(b.Param(ir.TypeOf(args[1])), dtype)
	return &Case{Func: b.Finish(widened, narrowed), Args: args}
}
