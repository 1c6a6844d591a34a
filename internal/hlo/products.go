package hlo

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/tensor"
)

// factors returns a product's operands in the type in which it is summed: the widest of theirs and the result's.
func (s *site) factors() (x, y *ir.Value) {
	x, y = s.arg(0), s.arg(1)
	dtype := s.shape.partType().DType
	if dtype == tensor.Bool {
		dtype = tensor.Int32
	}
	for _, factor := range []tensor.DType{x.DType(), y.DType()} {
		if factor.IsFloat() && factor != dtype && factor.Size() >= dtype.Size() {
			dtype = tensor.Float32
		}
	}
	if x.DType() == tensor.Float64 || y.DType() == tensor.Float64 {
		dtype = tensor.Float64
	}
	return s.b.Convert(x, dtype), s.b.Convert(y, dtype)
}

func dot(s *site) *ir.Value {
	b, axes := s.b, s.GetDot()
	x, y := s.factors()
	leftBatch, leftSummed := integers(axes.GetLeftBatch()), integers(axes.GetLeftContracting())
	rightBatch, rightSummed := integers(axes.GetRightBatch()), integers(axes.GetRightContracting())
	free := func(factor *ir.Value, batch, summed []int) []int {
		requireAxes(slices.Concat(batch, summed), factor.Rank())
		return ir.OtherAxes(factor.Rank(), slices.Concat(batch, summed))
	}
	leftFree, rightFree := free(x, leftBatch, leftSummed), free(y, rightBatch, rightSummed)
	batch, summed := ir.Pick(x.Shape(), leftBatch), ir.Pick(x.Shape(), leftSummed)
	require(batch.Equal(ir.Pick(y.Shape(), rightBatch)) && summed.Equal(ir.Pick(y.Shape(), rightSummed)),
		"the batch or contracting dimensions of %v and %v differ", x.Shape(), y.Shape())
	rows, columns := ir.Pick(x.Shape(), leftFree), ir.Pick(y.Shape(), rightFree)

	x = b.Transpose(x, slices.Concat(leftBatch, leftFree, leftSummed)...)
	y = b.Transpose(y, slices.Concat(rightBatch, rightSummed, rightFree)...)
	product := b.Dot(
		b.Reshape(x, slices.Concat(batch, tensor.Shape{rows.Size(), summed.Size()})),
		b.Reshape(y, slices.Concat(batch, tensor.Shape{summed.Size(), columns.Size()})))
	return b.Convert(b.Reshape(product, slices.Concat(batch, rows, columns)), s.shape.partType().DType)
}

func convolution(s *site) *ir.Value {
	b, axes := s.b, s.GetConvolution()
	x, kernel := s.factors()
	order := func(parts ...[]int64) []int {
		joined := integers(slices.Concat(parts...))
		requirePermutation(joined, x.Rank())
		return joined
	}
	one := func(axis int64) []int64 { return []int64{axis} }
	x = b.Transpose(x, order(one(axes.GetInputBatch()), axes.GetInputSpace(), one(axes.GetInputFeature()))...)
	kernel = b.Transpose(kernel, order(axes.GetKernelSpace(), one(axes.GetKernelInput()), one(axes.GetKernelOutput()))...)
	resultOrder := order(one(axes.GetOutputBatch()), axes.GetOutputSpace(), one(axes.GetOutputFeature()))

	window := s.window(x.Rank() - 2)
	for axis, w := range window {
		if w.reversed {
			kernel = b.Reverse(kernel, axis)
		}
	}
	groups := max(1, integer(s.FeatureGroups))
	if batchGroups := integer(s.BatchGroups); batchGroups > 1 {
		require(groups == 1, "it has both feature groups and batch groups")
		x, groups = batchGroupsAsFeatures(b, x, batchGroups), batchGroups
	}
	x, plain := plainWindow(b, x, b.Like(x, 0), 1, window)
	if len(plain) == 0 { // the IR slides along at least one dimension
		single := []ir.WindowDim{{Size: 1, Stride: 1, Dilation: 1}}
		x = b.Index(b.Conv(b.ExpandDims(x, 1), b.ExpandDims(kernel, 0), single, groups), 1, 0)
	} else {
		x = b.Conv(x, kernel, plain, groups)
	}
	return b.Convert(b.Transpose(x, ir.Inverse(resultOrder)...), s.shape.partType().DType)
}

// batchGroupsAsFeatures turns [groups·batch, space..., features] into [batch, space..., groups·features].
func batchGroupsAsFeatures(b *ir.Builder, x *ir.Value, groups int) *ir.Value {
	shape, last := x.Shape(), x.Rank()-1
	require(shape[0]%groups == 0, "a batch of %d cannot be split into %d groups", shape[0], groups)
	grouped := ir.WithDim(shape, 0, shape[0]/groups)
	split := b.Reshape(x, slices.Concat(tensor.Shape{groups}, grouped))
	return b.Reshape(b.MoveAxis(split, 0, last), ir.WithDim(grouped, last, groups*shape[last]))
}
