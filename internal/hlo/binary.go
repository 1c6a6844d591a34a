package hlo

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/hlo/hlopb"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/limits"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// binaryForm tells from its first bytes whether a file is a binary module, and how many messages wrap it: none
// for an HloModuleProto, one for an HloProto and two for an HloSnapshot. A module starts with two names and
// then a computation, which starts with a name. A TensorFlow node differs in having text where that is.
func binaryForm(head []byte) (wrappers int, ok bool) {
	for depth := range 3 {
		inner, rest, _ := leadingField(head, 1)
		_, rest, _ = leadingField(rest, 2)
		first, _, _ := leadingField(rest, 3)
		if _, _, isNamed := leadingField(first, 1); isNamed {
			wrappers, ok = depth, true // the innermost counts, since a snapshot can look like this too
		}
		head = inner
	}
	return wrappers, ok
}

// leadingField splits off the string or message that data starts with, if it has the given field number.
// The data may end within the field.
func leadingField(data []byte, number protowire.Number) (contents, rest []byte, found bool) {
	if len(data) == 0 || uint64(data[0]) != protowire.EncodeTag(number, protowire.BytesType) {
		return nil, data, false
	}
	length, used := protowire.ConsumeVarint(data[1:])
	if used < 0 {
		return nil, data, false
	}
	data = data[1+used:]
	length = min(length, uint64(len(data)))
	return data[:length], data[length:], true
}

func decodeBinary(data []byte, wrappers int) *Module {
	snapshot := &hlopb.Snapshot{Wrapper: &hlopb.Wrapper{Module: &hlopb.Module{}}}
	outermost := []proto.Message{snapshot.Wrapper.Module, snapshot.Wrapper, snapshot}[wrappers]
	options := proto.UnmarshalOptions{DiscardUnknown: true, RecursionLimit: limits.Nesting}
	if options.Unmarshal(data, outermost) != nil {
		diag.Throwf("it starts as an XLA module does, but is cut short, damaged or nested too deep")
	}

	stored, computations := snapshot.GetWrapper().GetModule(), map[int64]*computation{}
	for _, c := range stored.GetComputations() {
		computations[c.Id] = decodeComputation(c, computations)
	}
	m := &Module{entry: computations[stored.GetEntryId()]}
	require(m.entry != nil, "the module has no entry computation")

	if len(snapshot.Arguments) > 0 {
		parameters := m.Parameters()
		require(len(snapshot.Arguments) == len(parameters), "the snapshot has %d arguments for %d parameters",
			len(snapshot.Arguments), len(parameters))
		for i, argument := range snapshot.Arguments {
			m.Arguments = append(m.Arguments, decodeLiteral(argument))
			require(m.Arguments[i].Shape.Equal(parameters[i]), "argument %d has shape %v, but its parameter has %v",
				i, m.Arguments[i].Shape, parameters[i])
		}
	}
	if snapshot.Result != nil {
		m.Result = new(decodeLiteral(snapshot.Result))
	}
	return m
}

func decodeComputation(stored *hlopb.Computation, earlier map[int64]*computation) *computation {
	c, byID := &computation{name: stored.Name}, map[int64]*instruction{}
	for _, message := range stored.Instructions {
		in := &instruction{Instruction: message}
		if err := diag.Try(func() { in.link(byID, earlier) }); err != nil {
			diag.Throw(diag.At(err, "%s", c.node(in, false).Place()))
		}
		byID[in.Id], c.instructions = in, append(c.instructions, in)
	}
	c.root = byID[stored.RootId]
	c.finish()
	return c
}

func (in *instruction) link(instructions map[int64]*instruction, computations map[int64]*computation) {
	in.shape = decodeShape(in.Shape)
	for _, id := range in.OperandIds {
		require(instructions[id] != nil, "an operand is not defined before it")
		in.operands = append(in.operands, instructions[id])
	}
	for _, id := range in.CalledIds {
		require(computations[id] != nil, "a computation that it calls is not defined before it")
		in.called = append(in.called, computations[id])
	}
	if in.Opcode == "constant" {
		if in.Literal == nil {
			diag.Throw(errElided)
		}
		in.literal = decodeLiteral(in.Literal)
	}
	in.groups = in.replicaGroups()
}

// replicaGroups spells out the groups, in whichever of their three forms the instruction has them.
func (in *instruction) replicaGroups() [][]int {
	if iota := in.GetDevices().GetIota(); iota != nil {
		return iotaGroups(iota)
	}
	var groups [][]int
	seen := map[int64]bool{}
	for _, group := range slices.Concat(in.ReplicaGroups, in.GetDevices().GetGroups()) {
		require(len(group.Replicas) > 0, "a replica group is empty")
		for _, replica := range group.Replicas {
			require(replica >= 0 && replica < limits.Replicas, "a replica group names replica %d; the limit is %d replicas",
				replica, limits.Replicas)
			require(!seen[replica], "replica %d is in the replica groups twice", replica)
			seen[replica] = true
		}
		groups = append(groups, mapSlice(group.Replicas, integer))
	}
	return groups
}

func iotaGroups(iota *hlopb.IotaGroups) [][]int {
	shape, order, size := tensor.Shape(integers(iota.Shape)), integers(iota.Order), integer(iota.Size)
	require(size > 0 && shape.Size() > 0 && shape.Size() <= limits.Replicas &&
		shape.Size() == integer(iota.Groups)*size,
		"%d groups of %d replicas don't fill shape %v, or pass the limit of %d", iota.Groups, size, shape, limits.Replicas)
	if len(order) == 0 {
		order = ir.Axes(0, len(shape))
	}
	requirePermutation(order, len(shape))
	return slices.Collect(slices.Chunk(transposedPositions(shape, order), size))
}

// transposedPositions returns where each element of a transposed array comes from, both in row-major order.
func transposedPositions(shape tensor.Shape, order []int) []int {
	strides, positions := ir.Pick(tensors.Strides(shape), order), make([]int, 0, shape.Size())
	for index := range tensors.Indices(ir.Pick(shape, order)) {
		position := 0
		for axis, stride := range strides {
			position += index[axis] * stride
		}
		positions = append(positions, position)
	}
	return positions
}

func decodeShape(stored *hlopb.Shape) Shape {
	switch stored.GetElementType() {
	case tokenNumber:
		return Shape{isToken: true}
	case tupleNumber:
		return Shape{Tuple: mapSlice(stored.Tuple, decodeShape)}
	}
	element, ok := findElementType(func(t elementType) bool { return t.number == stored.GetElementType() })
	require(ok, "XLA's element type number %d is not supported", stored.GetElementType())
	if slices.Contains(stored.IsDynamic, true) {
		diag.Throw(errDynamic)
	}
	return arrayShape(element.dtype, stored.Dimensions, stored.GetLayout().GetMinorToMajor())
}

func decodeLiteral(stored *hlopb.Literal) Literal {
	if stored.GetShape().GetElementType() == tupleNumber {
		var tuple Literal
		for _, element := range mapSlice(stored.Tuple, decodeLiteral) {
			tuple.Shape.Tuple, tuple.Arrays = append(tuple.Shape.Tuple, element.Shape), append(tuple.Arrays, element.Arrays...)
		}
		return tuple
	}
	shape := decodeShape(stored.GetShape())
	if shape.isToken {
		return Literal{Shape: shape}
	}
	data, size := storedBytes(stored, shape.DType), shape.DType.Size()
	require(len(data) == shape.Dims.Size()*size, "a literal of shape %v holds %d values", shape, len(data)/size)
	if order := shape.majorToMinor(); !slices.IsSorted(order) {
		rowMajor := tensors.AlignedBytes(len(data))
		for from, to := range transposedPositions(shape.Dims, order) {
			copy(rowMajor[to*size:][:size], data[from*size:])
		}
		data = rowMajor
	}
	return Literal{Shape: shape, Arrays: []*tensor.Tensor{tensor.FromBytes(shape.DType, data, shape.Dims...)}}
}

func storedBytes(stored *hlopb.Literal, dtype tensor.DType) []byte {
	return map[tensor.DType][]byte{
		tensor.Bool: tensors.BytesOf(stored.Preds),
		tensor.Int8: stored.S8S, tensor.Int16: stored.S16S,
		tensor.Int32: tensors.BytesOf(stored.S32S), tensor.Int64: tensors.BytesOf(stored.S64S),
		tensor.Uint8: stored.U8S, tensor.Uint16: stored.U16S,
		tensor.Uint32: tensors.BytesOf(stored.U32S), tensor.Uint64: tensors.BytesOf(stored.U64S),
		tensor.Float16: stored.F16S, tensor.BFloat16: stored.Bf16S,
		tensor.Float32: tensors.BytesOf(stored.F32S), tensor.Float64: tensors.BytesOf(stored.F64S),
		tensor.Complex64: tensors.BytesOf(stored.C64S), tensor.Complex128: tensors.BytesOf(stored.C128S),
	}[dtype]
}
