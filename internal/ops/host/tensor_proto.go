package host

import (
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/internal/wire"
	"github.com/kiln-aot/kiln/tensor"
)

// This file reads and writes TensorProto by hand, which keeps the generated schemas out of the runner.

// Field numbers of TensorProto, of its shape, and of a dimension.
const (
	protoDType, protoShape, protoContent, protoStrings = 1, 2, 4, 8
	protoDim, protoDimSize                             = 2, 1
)

// protoValues gives the field that lists a type's values when they are not stored as raw bytes.
var protoValues = map[tensor.DType]int{
	tensor.Float32: 5, tensor.Float64: 6, tensor.Int32: 7, tensor.Int16: 7, tensor.Int8: 7, tensor.Uint16: 7,
	tensor.Uint8: 7, tensor.String: protoStrings, tensor.Complex64: 9, tensor.Int64: 10, tensor.Bool: 11,
	tensor.Complex128: 12, tensor.Float16: 13, tensor.BFloat16: 13, tensor.Uint32: 16, tensor.Uint64: 17,
}

func parseTensorOp(c *row.Call) []row.Value {
	return []row.Value{parseTensor(stringIn(c, 0, "serialized"), outputType(c.Site, 0))}
}

func serializeTensorOp(c *row.Call) []row.Value {
	return []row.Value{tensors.Scalar(serializeTensor(c.In(0)))}
}

func parseTensor(message string, dtype tensor.DType) *tensor.Tensor {
	var (
		stored  int64
		shape   tensor.Shape
		content string
		listed  = newCells(dtype, 0)
		ints    []int64
	)
	part := row.IRType(tensor.Spec{DType: dtype}).DType
	for r := wire.NewReader(message); r.Next(); {
		switch {
		case r.Number == protoDType:
			stored = r.Int()
		case r.Is(protoShape):
			shape = appendProtoDims(shape, r.Data)
		case r.Is(protoContent):
			content = r.Data
		case r.Number != protoValues[dtype]:
		case dtype == tensor.String:
			listed.strings = append(listed.strings, r.Data)
		case part == tensor.Float32 || part == tensor.Float64:
			listed.data = append(listed.data, r.Fixed(part.Size())...)
		default:
			ints = r.AppendInts(ints)
		}
	}
	ensure(stored == int64(dtype), "the serialized tensor is %v, not %v", tensor.DType(stored), dtype)
	if content != "" {
		return parseContent(content, dtype, shape)
	}
	if ints != nil && dtype.IsFloat() {
		listed.data = indexVector(ints, tensor.Uint16).Bytes() // the half types list their bits
	} else if ints != nil {
		listed.data = indexVector(ints, dtype).Bytes()
	}
	result := newCells(dtype, shape...)
	count := min(listed.len(), result.len())
	result.set(0, listed, 0, count)
	for i := count; count > 0 && i < result.len(); i++ { // the last value stands for the rest
		result.set(i, listed, count-1, 1)
	}
	return result.tensor(shape...)
}

func appendProtoDims(shape tensor.Shape, message string) tensor.Shape {
	for r := wire.NewReader(message); r.Next(); {
		if !r.Is(protoDim) {
			continue
		}
		size := 0
		for dim := wire.NewReader(r.Data); dim.Next(); {
			if dim.Number == protoDimSize {
				size = int(dim.Int())
			}
		}
		shape = append(shape, size)
	}
	return shape
}

func parseContent(content string, dtype tensor.DType, shape tensor.Shape) *tensor.Tensor {
	checkResult(dtype.Size(), shape...)
	if dtype == tensor.String {
		values, ok := tensors.SplitStrings(bytesOfString(content), shape.Size(), 0)
		ensure(ok, "the serialized strings don't fill the shape %v", shape)
		return tensor.Of(values, shape...)
	}
	ensure(len(content) == shape.Size()*dtype.Size(), "%d serialized bytes don't fill the shape %v", len(content), shape)
	return tensors.FromStoredBytes(dtype, []byte(content), shape)
}

func serializeTensor(t *tensor.Tensor) string {
	appendInt := func(message []byte, number protowire.Number, value int) []byte {
		if value == 0 {
			return message
		}
		return protowire.AppendVarint(protowire.AppendTag(message, number, protowire.VarintType), uint64(value))
	}
	appendBytes := func(message []byte, number protowire.Number, value []byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag(message, number, protowire.BytesType), value)
	}
	var shape []byte
	for _, size := range t.Shape() {
		shape = appendBytes(shape, protoDim, appendInt(nil, protoDimSize, size))
	}
	message := appendBytes(appendInt(nil, protoDType, int(t.DType())), protoShape, shape)
	for _, text := range cellsOf(t).strings {
		message = appendBytes(message, protoStrings, bytesOfString(text))
		checkTextSize(len(message))
	}
	if len(t.Bytes()) > 0 {
		message = appendBytes(message, protoContent, t.Bytes())
	}
	return stringOfBytes(message)
}
