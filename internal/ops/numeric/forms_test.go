package numeric_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ir/interp"
	"github.com/kiln-aot/kiln/internal/opdef"
	"github.com/kiln-aot/kiln/internal/ops"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// Package opstest checks what the ops compute. These tests check how much they find out at compile
// time, and that their IR has the forms that the back ends make fast.

const unknown = tensor.Unknown

func data(dims ...int) row.Fact {
	return row.Fact{Spec: tensor.Spec{DType: tensor.Float32, Shape: dims}}
}

func indices(dims ...int) row.Fact {
	return row.Fact{Spec: tensor.Spec{DType: tensor.Int32, Shape: dims}}
}

// sizes is a vector whose elements are known, unless they are given as unknown.
func sizes(contents ...int) row.Fact {
	fact := indices(len(contents))
	fact.Known = row.PartialOfShape(contents)
	return fact
}

func siteOf(op string, attrs graph.Attrs, outputs ...tensor.DType) row.Site {
	site := row.Site{Op: op, Attrs: graph.Attrs{}, OutputTypes: append([]tensor.DType{tensor.Float32}, outputs...)}
	maps.Copy(site.Attrs, opdef.Lookup(op).Defaults)
	maps.Copy(site.Attrs, attrs)
	return site
}

// lower makes a parameter of each input. Those whose elements are all known can also be demanded.
func lower(site row.Site, inputs ...row.Fact) (*ir.Func, error) {
	b, n := ir.NewBuilder("op"), &row.Node{Site: site}
	for _, fact := range inputs {
		input := row.Input{Value: b.Param(row.IRType(fact.Spec)), DType: fact.DType, Known: fact.Known}
		if fact.Known.Complete() {
			input.Demand = func() *tensor.Tensor { return tensors.FromInts(fact.DType, fact.Known.Values, fact.Shape...) }
		}
		n.Inputs = append(n.Inputs, input)
	}
	outputs, err := ops.Lower(b, n)
	return b.Finish(outputs...), err
}

// valuesOf lowers a node, and returns its values of one op.
func valuesOf(t *testing.T, op ir.Op, site row.Site, inputs ...row.Fact) []*ir.Value {
	t.Helper()
	f, err := lower(site, inputs...)
	require.NoError(t, err)
	return slices.DeleteFunc(f.Values, func(v *ir.Value) bool { return v.Op != op })
}

func TestInferKeepsWhatIsKnown(t *testing.T) {
	condition := row.Fact{Spec: tensor.Spec{DType: tensor.Bool, Shape: tensor.Shape{8, unknown}}}
	strided := graph.Attrs{"strides": []int{1, 2, 2, 1}, "ksize": []int{1, 2, 2, 1}, "padding": "SAME"}
	for _, test := range []struct {
		op     string
		attrs  graph.Attrs
		inputs []row.Fact
		want   tensor.Shape
	}{
		{"AddV2", nil, []row.Fact{data(unknown, 1, unknown), data(4, 3)}, tensor.Shape{unknown, 4, 3}},
		{"Select", nil, []row.Fact{condition, data(unknown, unknown), data(unknown, 5)}, tensor.Shape{8, 5}},
		{"Reshape", nil, []row.Fact{data(unknown), sizes(8, unknown)}, tensor.Shape{8, unknown}},
		{"Reshape", nil, []row.Fact{data(4, 6), sizes(8, unknown)}, tensor.Shape{8, 3}},
		{"ConcatV2", nil, []row.Fact{data(unknown, 2), data(8, 3), sizes(1)}, tensor.Shape{8, 5}},
		{"Pack", nil, []row.Fact{data(unknown, 2), data(8, unknown)}, tensor.Shape{2, 8, 2}},
		{"Tile", nil, []row.Fact{data(8, 1), sizes(1, unknown)}, tensor.Shape{8, unknown}},
		{"Slice", nil, []row.Fact{data(unknown, 4), sizes(0, 0), sizes(unknown, 2)}, tensor.Shape{unknown, 2}},
		{"StridedSlice", graph.Attrs{"begin_mask": 1, "end_mask": 3},
			[]row.Fact{data(unknown, 9), sizes(0, 2), sizes(0, unknown), sizes(1, 2)}, tensor.Shape{unknown, 4}},
		{"GatherV2", nil, []row.Fact{data(100, 16), indices(unknown), sizes(0)}, tensor.Shape{unknown, 16}},
		{"GatherNd", nil, []row.Fact{data(8, 3, 2), indices(unknown, 2)}, tensor.Shape{unknown, 2}},
		{"Sum", nil, []row.Fact{data(8, unknown, 3), sizes(1)}, tensor.Shape{8, 3}},
		{"MatMul", nil, []row.Fact{data(8, unknown), data(16, 4)}, tensor.Shape{8, 4}},
		{"Conv2D", strided, []row.Fact{data(unknown, 9, unknown, 3), data(3, 3, 3, 8)}, tensor.Shape{unknown, 5, unknown, 8}},
		{"MaxPool", strided, []row.Fact{data(unknown, 9, 4, 3)}, tensor.Shape{unknown, 5, 2, 3}},
		{"ResizeBilinear", nil, []row.Fact{data(1, unknown, unknown, 3), sizes(24, 24)}, tensor.Shape{1, 24, 24, 3}},
		{"UnsortedSegmentSum", nil, []row.Fact{data(unknown, 4), indices(unknown), sizes(8)}, tensor.Shape{8, 4}},
		{"ScatterNd", nil, []row.Fact{indices(unknown, 1), data(unknown, 4), sizes(8, 4)}, tensor.Shape{8, 4}},
	} {
		n := &row.Inference{Site: siteOf(test.op, test.attrs), Inputs: test.inputs}
		n.Outputs = []row.Fact{{Spec: tensor.Spec{DType: tensor.Float32, UnknownRank: true}}}
		definition, _ := ops.Lookup(test.op)
		definition.Infer(n)
		assert.Equal(t, data(test.want...).String(), n.Outputs[0].String(), test.op)
	}
}

func TestReshapeChecksTheOneSizeThatComesAtRunTime(t *testing.T) {
	f, err := lower(siteOf("Reshape", nil), data(4, 6), sizes(unknown, 3))
	require.NoError(t, err)
	assert.Equal(t, tensor.Shape{8, 3}, f.Results[0].Shape())
	run := func(size int32) error {
		x := tensors.Zeros(tensor.Float32, tensor.Shape{4, 6})
		_, err := interp.Run(t.Context(), f, interp.Env{}, x, tensors.Vector([]int32{size, 3}))
		return err
	}
	assert.NoError(t, run(8))
	assert.NoError(t, run(-1))
	assert.EqualError(t, run(7), "cannot reshape [4,6]: dimension 0 must be 8, but is 7")
}

func TestOnlyIndicesThatComeAtRunTimeAreChecked(t *testing.T) {
	site := siteOf("GatherV2", nil)
	assert.Empty(t, valuesOf(t, ir.Check, site, data(200, 4), sizes(0, 199), sizes(0)))
	checks := valuesOf(t, ir.Check, site, data(200, 4), indices(2), sizes(0))
	require.Len(t, checks, 1)
	assert.Equal(t, "index {} is out of range [0, 200)", checks[0].Text)
}

func TestTransposedConvolutionMultipliesNoInsertedZeros(t *testing.T) {
	site := siteOf("Conv2DBackpropInput", graph.Attrs{"strides": []int{1, 2, 2, 1}, "padding": "SAME"})
	for size, convolutions := range map[int]int{2: 1, 3: 4, 4: 1} {
		found := valuesOf(t, ir.Conv, site, sizes(1, 64, 64, 8), data(size, size, 8, 16), data(1, 32, 32, 16))
		assert.Len(t, found, convolutions)
		products := 0
		for _, conv := range found {
			products += conv.Size() * conv.Factor()[:3].Size()
		}
		assert.InEpsilon(t, 32*32*size*size*8*16, products, 0.1, "a kernel of %d", size)
	}
}

func TestProductsMoveAsLittleAsTheyCan(t *testing.T) {
	einsum := func(equation string) row.Site { return siteOf("Einsum", graph.Attrs{"equation": equation}) }
	assert.Empty(t, valuesOf(t, ir.Transpose, einsum("abc,cde->abde"), data(2, 3, 4), data(4, 5, 6)))
	assert.Empty(t, valuesOf(t, ir.Transpose, einsum("cde,abcd->abe"), data(4, 5, 6), data(2, 3, 4, 5)))
	assert.Empty(t, valuesOf(t, ir.Broadcast, siteOf("BatchMatMulV2", nil), data(2, 3, 4, 5), data(2, 1, 5, 6)))
}

func TestNearestUpsamplingByAWholeFactorIsAView(t *testing.T) {
	site := siteOf("ResizeNearestNeighbor", graph.Attrs{"half_pixel_centers": true})
	assert.Empty(t, valuesOf(t, ir.Gather, site, data(1, 7, 5, 3), sizes(14, 15)))
	assert.Len(t, valuesOf(t, ir.Gather, site, data(1, 7, 5, 3), sizes(14, 16)), 1)
}

func TestOnlyLargeSelectionsAreLeftToTheHost(t *testing.T) {
	site := siteOf("TopKV2", nil, tensor.Int32)
	_, err := lower(site, data(64, 50000), sizes(5))
	require.NoError(t, err)
	_, err = lower(site, data(64, 50000), sizes(500))
	assert.ErrorAs(t, err, new(*row.Declined))
}
