package tfimport

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/internal/tfpb"
)

var tensorCases = map[string]string{
	`dtype: DT_FLOAT float_val: [1, 2]`:              "float32[3] [1 2 2]",
	`dtype: DT_DOUBLE`:                               "float64[3] [0 0 0]",
	`dtype: DT_INT8 int_val: [-1, 2, 3, 4]`:          "int8[3] [-1 2 3]",
	`dtype: DT_QUINT8 int_val: 200`:                  "uint8[3] [200 200 200]",
	`dtype: DT_INT64 int64_val: 9007199254740993`:    "int64[3] [9007199254740993 9007199254740993 9007199254740993]",
	`dtype: DT_UINT32 uint32_val: [4294967295, 0]`:   "uint32[3] [4294967295 0 0]",
	`dtype: DT_BOOL bool_val: [false, true]`:         "bool[3] [false true true]",
	`dtype: DT_HALF half_val: [0x3c00, 0xc000]`:      "float16[3] [1 -2 -2]",
	`dtype: DT_BFLOAT16 half_val: 0x3f80`:            "bfloat16[3] [1 1 1]",
	`dtype: DT_COMPLEX64 scomplex_val: [1, 2, 3, 4]`: "complex64[3] [(1+2i) (3+4i) (3+4i)]",
	`dtype: DT_STRING string_val: ["a", "\377"]`:     `string[3] ["a" "\xff" "\xff"]`,
	`dtype: DT_STRING tensor_content: "\1\0\2abc"`:   `string[3] ["a" "" "bc"]`,
	`dtype: DT_INT16 tensor_content: "\1\0\2\0\0\1"`: "int16[3] [1 2 256]",
}

const threeElements = " tensor_shape { dim { size: 3 } }"

func TestTensorForms(t *testing.T) {
	for text, want := range tensorCases {
		got, err := Tensor(parse(t, text+threeElements, &tfpb.TensorProto{}))
		require.NoError(t, err, text)
		assert.Equal(t, want, got.String())
		again, err := Tensor(TensorProto(got))
		require.NoError(t, err)
		assert.True(t, tensors.Identical(got, again), text)
	}
}

func TestBadTensors(t *testing.T) {
	for text, want := range map[string]string{
		`dtype: DT_FLOAT tensor_content: "abc"`:                       "needs 4 bytes, but has 3",
		`dtype: DT_STRING tensor_content: "\5a"`:                      "do not hold 1 strings",
		`dtype: DT_COMPLEX64 scomplex_val: 1`:                         "without an imaginary",
		`dtype: DT_VARIANT`:                                           "DT_VARIANT are not supported",
		`dtype: DT_FLOAT tensor_shape { dim { size: -1 } }`:           "unknown dimensions",
		`dtype: DT_INT8 tensor_shape { dim { size: 0x10000000000 } }`: "larger than the limit",
	} {
		_, err := Tensor(parse(t, text, &tfpb.TensorProto{}))
		assert.ErrorContains(t, err, want)
	}
}

func FuzzTensor(f *testing.F) {
	for text := range tensorCases {
		f.Add(diag.Must(proto.Marshal(parse(f, text+threeElements, &tfpb.TensorProto{}))))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var def tfpb.TensorProto
		if tfpb.Unmarshal(data, &def) != nil {
			return
		}
		// A few bytes may rightly ask for gigabytes of one value.
		if literal, err := Literal(&def); err == nil && literal.Spec.Shape.Size() < 1<<16 {
			if value, err := literal.Tensor(); err == nil {
				require.NoError(t, value.Check())
				require.Equal(t, literal.Spec.String(), value.Spec().String())
			}
		}
	})
}
