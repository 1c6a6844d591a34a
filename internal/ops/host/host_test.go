package host_test

import (
	"bytes"
	"compress/zlib"
	"context"
	"encoding/binary"
	"maps"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/limits"
	"github.com/kiln-aot/kiln/internal/opdef"
	"github.com/kiln-aot/kiln/internal/ops"
	"github.com/kiln-aot/kiln/internal/ops/host"
	"github.com/kiln-aot/kiln/internal/ops/opstest"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

func siteOf(op string, attrs graph.Attrs, outputs []tensor.DType) row.Site {
	site := row.Site{Op: op, Attrs: maps.Clone(opdef.Lookup(op).Defaults), OutputTypes: outputs}
	maps.Copy(site.Attrs, attrs)
	return site
}

func run(op string, attrs graph.Attrs, outputs []tensor.DType, inputs ...row.Value) ([]row.Value, error) {
	kernel, err := ops.NewKernel(siteOf(op, attrs, outputs))
	if err != nil {
		return nil, err
	}
	return kernel.Run(&row.Env{Context: context.Background()}, inputs)
}

// runOne runs an op with one output.
func runOne(op string, attrs graph.Attrs, output tensor.DType, inputs ...row.Value) (*tensor.Tensor, error) {
	outputs, err := run(op, attrs, []tensor.DType{output}, inputs...)
	if err != nil {
		return nil, err
	}
	return outputs[0].(*tensor.Tensor), nil
}

// firstCase returns a copy of the first recorded case of an op.
func firstCase(op string) *opstest.Case {
	c := *opstest.Cases()[slices.IndexFunc(opstest.Cases(), func(c *opstest.Case) bool { return c.Site.Op == op })]
	c.Inputs = slices.Clone(c.Inputs)
	return &c
}

func TestRowsNameRealOpsAndGiveReasons(t *testing.T) {
	for _, family := range host.Families() {
		for op, definition := range family {
			assert.NotNil(t, opdef.Lookup(op), op)
			assert.True(t, definition.Refusal != "" || definition.Host != nil && definition.Why != "", op)
		}
	}
}

func TestOpsThatReachOutsideAreRefused(t *testing.T) {
	outside := regexp.MustCompile(`Dataset|Iterator|Queue|Reader|PyFunc|^Rpc|^Collective|^Write|^Save|^_?(Send|Recv)$`)
	for _, op := range opdef.Names() {
		if outside.MatchString(op) {
			_, err := ops.NewKernel(row.Site{Op: op})
			assert.ErrorContains(t, err, "kiln does not run "+op)
		}
	}
	_, err := runOne("ReadFile", nil, tensor.String, tensors.Scalar("vocabulary.txt"))
	assert.ErrorContains(t, err, "only while it compiles")
}

// The dense layers after these ops can be compiled only if this much is known.
func TestInferKeepsTheBatchSize(t *testing.T) {
	const unknown = tensor.Unknown
	shaped := func(dims ...int) row.Fact { return row.Fact{Spec: tensor.Spec{Shape: dims}} }
	holding := func(sizes ...int) row.Fact {
		return row.Fact{Spec: tensor.Spec{Shape: tensor.Shape{len(sizes)}}, Known: row.PartialOfShape(sizes)}
	}
	indices, values := shaped(unknown, 2), shaped(unknown)
	anyRowsOfFive := row.Fact{Spec: shaped(2).Spec, Known: &row.Partial{Values: []int{-1, 5}, Known: []bool{true, true}}}
	features := graph.Attrs{
		"sparse_types": []tensor.DType{tensor.String}, "Tdense": []tensor.DType{tensor.Float32},
		"dense_shapes": []graph.ShapeAttr{{Dims: tensor.Shape{3}}}, "ragged_value_types": []tensor.DType{tensor.Int64},
	}
	for _, test := range []struct {
		op           string
		attrs        graph.Attrs
		inputs, want []row.Fact
	}{
		{"ParseExampleV2", features, []row.Fact{shaped(8)}, []row.Fact{
			indices, values, holding(8, unknown), shaped(8, 3), values, shaped(9),
		}},
		{"StringSplitV2", nil, []row.Fact{shaped(8), shaped()}, []row.Fact{indices, values, holding(8, unknown)}},
		{"SparseReshape", nil, []row.Fact{indices, holding(8, unknown), holding(8, unknown, 1)}, []row.Fact{
			shaped(unknown, 3), holding(8, unknown, 1),
		}},
		{"SparseFillEmptyRows", nil, []row.Fact{indices, values, holding(8, unknown), shaped()}, []row.Fact{
			indices, values, shaped(8), values,
		}},
		{"SparseToDense", nil, []row.Fact{indices, holding(8, unknown), values, shaped()}, []row.Fact{shaped(8, unknown)}},
		{"SparseSegmentMean", nil, []row.Fact{shaped(unknown, 16), values, values}, []row.Fact{shaped(unknown, 16)}},
		{
			"RaggedTensorToTensor", graph.Attrs{"row_partition_types": []string{"ROW_SPLITS"}},
			[]row.Fact{anyRowsOfFive, values, shaped(), shaped(9)},
			[]row.Fact{shaped(8, 5)},
		},
		{"Unique", nil, []row.Fact{shaped(8)}, []row.Fact{values, shaped(8)}},
		{"Where", nil, []row.Fact{shaped(8, 3)}, []row.Fact{indices}},
		{"RandomUniform", nil, []row.Fact{holding(8, 3)}, []row.Fact{shaped(8, 3)}},
	} {
		n := &row.Inference{Site: siteOf(test.op, test.attrs, nil), Inputs: test.inputs}
		n.Outputs = slices.Repeat([]row.Fact{{Spec: tensor.Spec{UnknownRank: true}}}, len(test.want))
		definition, _ := ops.Lookup(test.op)
		definition.Infer(n)
		assert.Equal(t, test.want, n.Outputs, test.op)
	}
}

func TestAssertQuotesItsData(t *testing.T) {
	c := &opstest.Case{
		Site: siteOf("Assert", nil, nil),
		Inputs: []*tensor.Tensor{
			tensors.Scalar(false), tensors.Scalar("ids must be small"), tensors.Vector([]int32{7, 8}),
		},
		Constant: []bool{false, true, false},
	}
	_, err := c.Run(t.Context())
	require.EqualError(t, err, "assertion failed: [ids must be small] [7 8]")
	program, err := c.Lower()
	require.NoError(t, err)
	assert.Contains(t, program.Func.String(), `"assertion failed: [ids must be small]"`)
}

func TestUnseededDrawsDiffer(t *testing.T) {
	draw := func() *tensor.Tensor {
		return diag.Must(runOne("RandomUniform", nil, tensor.Float32, tensors.Vector([]int32{8})))
	}
	assert.False(t, tensors.Identical(draw(), draw()))
}

func TestEncodePngKeepsPixels(t *testing.T) {
	for _, dtype := range []tensor.DType{tensor.Uint8, tensor.Uint16} {
		for channels := 1; channels <= 4; channels++ {
			pixels := tensors.Zeros(dtype, tensor.Shape{3, 5, channels})
			for i := range pixels.Bytes() {
				pixels.Bytes()[i] = byte(i * i * 7)
			}
			file := diag.Must(runOne("EncodePng", nil, tensor.String, pixels))
			assert.True(t, tensors.Identical(pixels, diag.Must(runOne("DecodePng", nil, dtype, file))), pixels.Spec())
		}
	}
}

func TestRecoveredJpegKeepsItsFirstRows(t *testing.T) {
	c := firstCase("DecodeJpeg")
	whole := tensors.Data[string](c.Inputs[0])[0]
	cut := tensors.Scalar(whole[:len(whole)-20])
	pixels, err := runOne("DecodeJpeg", graph.Attrs{"try_recover_truncated": true}, tensor.Uint8, cut)
	require.NoError(t, err)
	intact := 14 * c.Want[0].Shape()[1:].Size()
	assert.Equal(t, c.Want[0].Bytes()[:intact], pixels.Bytes()[:intact])
	assert.NotEqual(t, c.Want[0].Bytes(), pixels.Bytes())
}

func TestSmallRequestsCannotAskForHugeResults(t *testing.T) {
	jpeg := []byte(tensors.Data[string](firstCase("DecodeJpeg").Inputs[0])[0])
	binary.BigEndian.PutUint32(jpeg[bytes.Index(jpeg, []byte{0xff, 0xc0})+5:], 0xf000f000)
	png := []byte(tensors.Data[string](firstCase("DecodePng").Inputs[0])[0])
	binary.BigEndian.PutUint64(png[16:], 1<<47|1<<15)
	gif := "GIF89a\xff\xff\xff\xff\x00\x00\x00;"
	bmp := "BM" + string(make([]byte, 16)) + "\x00\x00\x01\x00\x00\x00\x01\x00\x01\x00\x18\x00\x00\x00"
	for _, file := range []string{string(jpeg), string(png), gif, bmp} {
		_, err := runOne("DecodeImage", nil, tensor.Uint8, tensors.Scalar(file))
		assert.ErrorIs(t, err, limits.ErrExceeded)
	}

	huge, none := tensors.Vector([]int64{1 << 31}), tensors.Zeros(tensor.Float32, tensor.Shape{0})
	_, err := runOne("SparseToDense", nil, tensor.Float32, tensors.Scalar(int64(0)), huge, tensors.Scalar(float32(1)), none)
	require.ErrorIs(t, err, limits.ErrExceeded)
	_, err = runOne("Bincount", nil, tensor.Float32, tensors.Vector([]int32{1}), huge, none)
	require.ErrorIs(t, err, limits.ErrExceeded)

	if testing.Short() {
		return
	}
	var packed bytes.Buffer
	packer := diag.Must(zlib.NewWriterLevel(&packed, zlib.BestSpeed))
	diag.Must(packer.Write(make([]byte, 1<<20)))
	require.NoError(t, packer.Close())
	bombs := tensors.Vector(slices.Repeat([]string{packed.String()}, limits.DecompressedBytes>>20+1))
	_, err = runOne("DecodeCompressed", graph.Attrs{"compression_type": "ZLIB"}, tensor.String, bombs)
	assert.ErrorIs(t, err, limits.ErrExceeded)
}
