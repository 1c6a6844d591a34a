package host

import (
	"math"
	"unsafe"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/limits"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// This file holds what all kernels use to read their inputs and to allocate their results. A name
// argument is the input's name in TensorFlow, for errors.

// ensure throws unless ok. Its arguments are boxed either way, so loops use an if instead.
func ensure(ok bool, format string, args ...any) {
	if !ok {
		diag.Throwf(format, args...)
	}
}

// rankedIn returns an input that must have the given rank.
func rankedIn(c *row.Call, i int, name string, rank int) *tensor.Tensor {
	t := c.In(i)
	if len(t.Shape()) != rank {
		diag.Throwf("%s must have rank %d, but has shape %v", name, rank, t.Shape())
	}
	return t
}

// batchedIn returns an input that must not be a scalar.
func batchedIn(c *row.Call, i int, name string) *tensor.Tensor {
	t := c.In(i)
	if len(t.Shape()) == 0 {
		diag.Throwf("%s must not be a scalar", name)
	}
	return t
}

// singleIn returns an input that must have one element.
func singleIn(c *row.Call, i int, name string) *tensor.Tensor {
	t := c.In(i)
	if t.Shape().Size() != 1 {
		diag.Throwf("%s must be a scalar, but has shape %v", name, t.Shape())
	}
	return t
}

func intIn(c *row.Call, i int, name string) int { return int(tensors.Int64s(singleIn(c, i, name))[0]) }

func floatIn(c *row.Call, i int, name string) float32 { return widen[float32](singleIn(c, i, name))[0] }

func stringIn(c *row.Call, i int, name string) string {
	return tensors.Data[string](singleIn(c, i, name))[0]
}

// countIn returns a scalar input that must not be negative.
func countIn(c *row.Call, i int, name string) int {
	count := intIn(c, i, name)
	if count < 0 {
		diag.Throwf("%s must not be negative, but is %d", name, count)
	}
	return count
}

// intsIn returns an input that must be a vector of integers. The result may share the input's memory.
func intsIn(c *row.Call, i int, name string) []int64 { return tensors.Int64s(rankedIn(c, i, name, 1)) }

// splitsIn returns an input that must cut count values into rows.
func splitsIn(c *row.Call, i int, name string, count int) []int64 {
	splits := intsIn(c, i, name)
	checkSplits(splits, name)
	if last := splits[len(splits)-1]; last != int64(count) {
		diag.Throwf("%s ends at %d, but there are %d values", name, last, count)
	}
	return splits
}

func checkSplits(splits []int64, name string) {
	if len(splits) == 0 || splits[0] != 0 {
		diag.Throwf("%s must start with 0", name)
	}
	for i := 1; i < len(splits); i++ {
		if splits[i] < splits[i-1] {
			diag.Throwf("%s is not sorted: %d follows %d", name, splits[i], splits[i-1])
		}
	}
}

// checkIndex throws unless an index lies in [0, size).
func checkIndex(index int64, size int, name string) int {
	if index < 0 || index >= int64(size) {
		throwIndex(index, size, name)
	}
	return int(index)
}

func throwIndex(index int64, size int, name string) {
	diag.Throwf("%s %d is not in [0, %d)", name, index, size)
}

// outputType returns the data type that the graph expects of an output.
func outputType(site row.Site, i int) tensor.DType {
	if i >= len(site.OutputTypes) {
		diag.Throwf("output %d is missing", i)
	}
	return site.OutputTypes[i]
}

// checkResult throws unless an array of this shape may be allocated. Empty dimensions count as 1,
// since kernels loop over the others.
func checkResult(elementBytes int, dims ...int) {
	room := limits.HostResultBytes / max(elementBytes, 1)
	for _, dim := range dims {
		if dim < 0 {
			diag.Throwf("the result's shape %s has a negative dimension", tensor.Shape(dims).String())
		}
		room /= max(dim, 1)
	}
	if room == 0 || len(dims) > limits.Rank {
		diag.Throw(limits.Exceeded("a result of shape %s is past the limit of %d MiB and %d dimensions",
			tensor.Shape(dims).String(), limits.HostResultBytes>>20, limits.Rank))
	}
}

// allocate is make for an array whose size comes from a request.
func allocate[T any](dims ...int) []T {
	var element T
	checkResult(int(unsafe.Sizeof(element)), dims...)
	return make([]T, tensor.Shape(dims).Size())
}

// indexVector returns indices or splits as int32 or int64.
func indexVector(values []int64, dtype tensor.DType) *tensor.Tensor {
	return tensors.Cast(tensors.Vector(values), dtype)
}

// toShape converts sizes, which it does not check.
func toShape(sizes []int64) tensor.Shape {
	shape := make(tensor.Shape, len(sizes))
	for i, size := range sizes {
		shape[i] = int(min(size, math.MaxInt))
	}
	return shape
}

// fromShape undoes toShape.
func fromShape(shape tensor.Shape) []int64 {
	sizes := make([]int64, len(shape))
	for i, size := range shape {
		sizes[i] = int64(size)
	}
	return sizes
}

// bytesOfString returns a string's bytes without a copy. They must not be changed.
func bytesOfString(text string) []byte { return unsafe.Slice(unsafe.StringData(text), len(text)) }

// stringOfBytes turns bytes that nothing will change any more into a string, without a copy.
func stringOfBytes(data []byte) string { return unsafe.String(unsafe.SliceData(data), len(data)) }

// checkCanceled lets a caller stop a kernel whose work can grow much faster than its inputs.
func checkCanceled(c *row.Call) {
	if c.Env != nil && c.Context != nil && c.Context.Err() != nil {
		diag.Throw(c.Context.Err())
	}
}
