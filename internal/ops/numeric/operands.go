package numeric

import (
	"fmt"
	"math"
	"slices"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/limits"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// This file reads and checks the operands of a node.

// maxExtent bounds sizes, strides and paddings, so that the product of two of them cannot overflow.
const maxExtent = math.MaxInt32

func require(ok bool, format string, args ...any) {
	if !ok {
		diag.Throwf(format, args...)
	}
}

// requireFits throws unless a tensor is within the limits. It comes before any table of that size.
func requireFits(dtype tensor.DType, dims ...int) {
	if err := limits.CheckTensor(dtype, dims); err != nil {
		diag.Throw(err)
	}
}

// requireBetween checks that each value lies in [low, high].
func requireBetween(what string, low, high int, values ...int) {
	for _, value := range values {
		require(low <= value && value <= high, "%s must lie between %d and %d, but is %d", what, low, high, value)
	}
}

func requireShape(what string, x expr, want ...int) {
	require(x.Shape().Equal(want), "%s must have shape %v, but has %v", what, tensor.Shape(want), x.Shape())
}

func requireFloat(x expr) {
	require(x.DType().IsFloat(), "the input must be of a floating-point type, but is %v", x.DType())
}

// ranked returns an input that must have a given rank.
func ranked(b *ir.Builder, n *row.Node, i, rank int) expr {
	x := input(b, n, i)
	require(x.Rank() == rank, "input %d must have rank %d, but has shape %v", i, rank, x.Shape())
	return x
}

// rankedAtLeast returns an input that must have at least a given rank.
func rankedAtLeast(b *ir.Builder, n *row.Node, i, rank int) expr {
	x := input(b, n, i)
	require(x.Rank() >= rank, "input %d must have rank %d or more, but has shape %v", i, rank, x.Shape())
	return x
}

// shaped returns an input that must have a given shape.
func shaped(b *ir.Builder, n *row.Node, i int, dims ...int) expr {
	x := input(b, n, i)
	requireShape(fmt.Sprint("input ", i), x, dims...)
	return x
}

// scalar returns an input that must hold one value. Old graphs wrap such a value in a vector.
func scalar(b *ir.Builder, n *row.Node, i int) expr {
	x := input(b, n, i)
	require(x.Size() == 1, "input %d must hold one value, but has shape %v", i, x.Shape())
	return x.reshape()
}

// constVector returns the contents of an integer input of rank 1 or 0.
func constVector(n *row.Node, i int) []int {
	require(len(n.InShape(i)) <= 1, "input %d must be a vector, but has shape %v", i, n.InShape(i))
	return n.ConstInts(i)
}

// constVectorOf is constVector for an input that must have a given length.
func constVectorOf(n *row.Node, i, length int) []int {
	require(n.InShape(i).Size() == length, "input %d must hold %d values, but has shape %v", i, length, n.InShape(i))
	return constVector(n, i)
}

// constShape returns the contents of an input that gives the shape of the first output.
func constShape(n *row.Node, i int) tensor.Shape {
	shape := constVector(n, i)
	requireFits(outputType(n.Site, 0), shape...)
	return shape
}

// constFloats returns the contents of a real input that must hold a given number of values.
func constFloats(n *row.Node, i, length int) []float64 {
	require(n.InShape(i).Size() == length, "input %d must hold %d values, but has shape %v", i, length, n.InShape(i))
	return tensors.Floats(n.Const(i))
}

// constAt returns one element of an integer input, whose other elements may be known only at run time.
func constAt(n *row.Node, i, element int) int {
	if value, known := n.KnownAt(i, element); known {
		return value
	}
	return n.ConstInts(i)[element]
}

// knownInts returns the contents of an integer input, if they are at hand without declining.
func knownInts(n *row.Node, i int) ([]int, bool) {
	x := n.In(i)
	if !x.DType().IsInteger() {
		return nil, false
	}
	if known := n.Inputs[i].Known; known.Complete() && len(known.Values) == x.Size() {
		return known.Values, true
	}
	if x.Op == ir.Constant {
		return tensors.Ints(x.Literal), true
	}
	return nil, false
}

// knownTo reports whether every element of an integer input is known to pass a test.
func knownTo(n *row.Node, i int, passes func(value int) bool) bool {
	contents, known := knownInts(n, i)
	if splat, ok := n.In(i).Splat(); ok && splat.DType().IsInteger() {
		contents, known = tensors.Ints(splat), true
	}
	return known && !slices.ContainsFunc(contents, func(value int) bool { return !passes(value) })
}

func outputType(site row.Site, i int) tensor.DType {
	require(i < len(site.OutputTypes), "output %d is missing", i)
	return site.OutputTypes[i]
}

// requireOutputs checks an attribute that counts the outputs, before anything is made for each.
func requireOutputs(site row.Site, count int) {
	require(count == len(site.OutputTypes),
		"it gives %d outputs, but the graph expects %d", count, len(site.OutputTypes))
}

// ints returns a constant integer tensor.
func ints(b *ir.Builder, dtype tensor.DType, contents []int, dims ...int) expr {
	return expr{b, b.Const(tensors.FromInts(dtype, contents, dims...))}
}

// indexVector returns a constant i32 vector.
func indexVector(b *ir.Builder, contents []int) expr {
	return ints(b, tensor.Int32, contents, len(contents))
}

// floats returns a constant real tensor.
func floats(b *ir.Builder, dtype tensor.DType, contents []float64, dims ...int) expr {
	return expr{b, b.Const(tensors.FromFloats(dtype, contents, dims...))}
}

func zeros(b *ir.Builder, dtype tensor.DType, shape tensor.Shape) expr {
	return expr{b, b.Zeros(dtype, shape)}
}

// check ends the run with a message unless ok holds everywhere. detail replaces "{}" in it.
func check(ok, detail expr, format string, args ...any) {
	if ok.Size() > 0 {
		ok.b.Check(ok.Value, detail.Value, fmt.Sprintf(format, args...))
	}
}

// indexInput returns an input of indices, as i32 or i64.
func indexInput(b *ir.Builder, n *row.Node, i int) expr {
	x := input(b, n, i)
	require(x.DType().IsInteger(), "input %d must hold integers, but has type %v", i, x.DType())
	if x.DType().Size() < 4 || x.DType() == tensor.Int32 {
		return x.to(tensor.Int32)
	}
	return x.to(tensor.Int64)
}

// checkedIndices is indexInput with a run-time check that each index lies in [0, size).
func checkedIndices(b *ir.Builder, n *row.Node, i, size int, what string) expr {
	indices := indexInput(b, n, i)
	if !knownTo(n, i, func(index int) bool { return 0 <= index && index < size }) {
		checkRange(indices, 0, size, what)
	}
	return indices
}

// checkRange checks at run time that i32 or i64 values lie in [low, high).
func checkRange(x expr, low, high int, what string) {
	if high > math.MaxInt32 {
		x = x.to(tensor.Int64)
	}
	check(x.within(low, high), x, "%s {} is out of range [%d, %d)", what, low, high)
}

// narrowIndices converts indices to i32. Those outside [0, size) stay outside it.
func narrowIndices(indices expr, size int) expr {
	if indices.DType() == tensor.Int32 {
		return indices
	}
	requireBetween("the size of a dimension", 0, maxExtent, size)
	return indices.clamp(-1, size).to(tensor.Int32)
}

// distinctAxes turns axes that may count from the end into ones in [0, rank).
func distinctAxes(axes []int, rank int) []int {
	var resolved []int
	for _, axis := range axes {
		axis = row.Axis(axis, rank)
		require(!slices.Contains(resolved, axis), "axis %d is given twice", axis)
		resolved = append(resolved, axis)
	}
	return resolved
}

// oneOf returns a string attribute that must be among the choices.
func oneOf(site row.Site, name string, choices ...string) string {
	value := site.Str(name)
	require(slices.Contains(choices, value), "attribute %q is %q, which is not one of %q", name, value, choices)
	return value
}

func shapeOf(parts ...[]int) tensor.Shape { return slices.Concat(parts...) }

func repeated(value, count int) []int { return slices.Repeat([]int{value}, count) }

// lowest returns the most negative finite value of x's type.
func lowest(x expr) expr {
	if x.DType().IsFloat() {
		return x.with(-largestFloat[x.DType()])
	}
	return x.with(x.b.Const(ir.Identity(ir.Max, x.DType())))
}

// highest returns the largest finite value of x's type.
func highest(x expr) expr {
	if x.DType().IsFloat() {
		return x.with(largestFloat[x.DType()])
	}
	return x.with(x.b.Const(ir.Identity(ir.Min, x.DType())))
}

var largestFloat = map[tensor.DType]float64{
	tensor.Float16: 65504, tensor.BFloat16: 0x1.fep127,
	tensor.Float32: math.MaxFloat32, tensor.Float64: math.MaxFloat64,
}

// requireTable bounds a table that a lowering computes in Go, which ends up in the code.
func requireTable(dims ...int) {
	const maxEntries = 1 << 24
	if size := tensor.Shape(dims).Size(); size < 0 || size > maxEntries {
		diag.Throw(limits.Exceeded("it needs a table of shape %v; the limit is %d entries", dims, maxEntries))
	}
}
