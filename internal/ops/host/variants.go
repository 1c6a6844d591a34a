package host

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

const whyPacks = "it packs or unpacks the parts of a ragged or sparse tensor"

func packingOps() row.Table {
	return rowsByNames(row.Table{
		"RaggedTensorToVariant":   {Host: row.Simple(raggedToVariant), Why: whyPacks, Infer: inferRaggedToVariant},
		"RaggedTensorFromVariant": {Host: row.Simple(raggedFromVariant), Why: whyPacks, Infer: inferRaggedFromVariant},
		"SerializeSparse": {
			Host: row.Simple(serializeSparse), Why: whyPacks, Infer: func(n *row.Inference) { n.SetShape(0, sparseParts) },
		},
		"SerializeManySparse": {
			Host: row.Simple(serializeManySparse), Why: whyPacks,
			Infer: func(n *row.Inference) { n.SetShape(0, sizeAt(n.In(2), 0), sparseParts) },
		},
		"DeserializeSparse DeserializeManySparse": {
			Host: row.Simple(deserializeSparse), Why: whyPacks,
			Infer: func(n *row.Inference) { setSparseOutputs(n, unknown, nil) },
		},
	})
}

// heldType returns the type of the tensors that hold values of a graph's type. A variant that packs a
// ragged or sparse tensor is held as a string, so that tf.map_fn's lists can slice and stack it.
func heldType(dtype tensor.DType) tensor.DType {
	if dtype == graph.Variant {
		return tensor.String
	}
	return dtype
}

type raggedTensor struct {
	nested [][]int64 // row splits, outermost first
	values *tensor.Tensor
}

func (r raggedTensor) rows() int {
	if len(r.nested) == 0 {
		return r.values.Shape()[0]
	}
	return len(r.nested[0]) - 1
}

// row returns a tensor with one level less.
func (r raggedTensor) row(i int) raggedTensor {
	var inner raggedTensor
	start, end := r.nested[0][i], r.nested[0][i+1]
	for _, splits := range r.nested[1:] {
		inner.nested = append(inner.nested, appendSplits([]int64{0}, splits[start:end+1]))
		start, end = splits[start], splits[end]
	}
	inner.values = sliceRows(r.values, int(start), int(end))
	return inner
}

// appendSplits appends rows of the lengths that more describes.
func appendSplits(splits, more []int64) []int64 {
	shift := splits[len(splits)-1] - more[0]
	for _, split := range more[1:] {
		splits = append(splits, split+shift)
	}
	return splits
}

// pack serializes the row splits and the values, and then the vector of those strings.
func (r raggedTensor) pack() string {
	var parts []string
	for _, splits := range r.nested {
		parts = append(parts, serializeTensor(tensors.Vector(splits)))
	}
	return serializeTensor(tensors.Vector(append(parts, serializeTensor(r.values))))
}

func unpackRagged(packed string, levels int, dtype tensor.DType) raggedTensor {
	parts := tensors.Data[string](parseTensor(packed, tensor.String))
	if len(parts) != levels+1 {
		diag.Throwf("a variant has ragged rank %d, not %d", len(parts)-1, levels)
	}
	r := raggedTensor{values: parseTensor(parts[levels], dtype)}
	ensure(len(r.values.Shape()) > 0, "a variant's values are a scalar")
	for _, part := range parts[:levels] {
		splits := tensors.Data[int64](parseTensor(part, tensor.Int64))
		checkSplits(splits, "a variant's row_splits")
		r.nested = append(r.nested, splits)
	}
	return r
}

func raggedToVariant(c *row.Call) []row.Value {
	ensure(len(c.Inputs) > 0, "it needs values")
	var whole raggedTensor
	whole.nested, whole.values = nestedSplitsIn(c, len(c.Inputs)-1)
	if !c.Bool("batched_input") {
		return []row.Value{tensors.Scalar(whole.pack())}
	}
	ensure(len(whole.nested) > 0, "a batched input needs row splits")
	rows := make([]string, whole.rows())
	for i := range rows {
		rows[i] = whole.row(i).pack()
	}
	return []row.Value{tensors.Vector(rows)}
}

func inferRaggedToVariant(n *row.Inference) {
	if n.SetShape(0); n.Bool("batched_input") {
		n.SetShape(0, plus(dimOf(n.In(0), 0), -1))
	}
}

func raggedFromVariant(c *row.Call) []row.Value {
	batch, levels := c.In(0).Shape(), len(c.OutputTypes)-1
	innerLevels, dtype := levels-len(batch), c.DType("Tvalues")
	ensure(innerLevels >= 0, "variants of shape %v need more than %d levels of row splits", batch, levels)
	nested := make([][]int64, levels)
	for level := range nested {
		if nested[level] = []int64{0}; level+1 < len(batch) {
			nested[level] = uniformSplits(batch[:level+1].Size(), batch[level+1])
		}
	}
	var parts []*tensor.Tensor
	for _, packed := range c.Strings(0) {
		r := unpackRagged(packed, innerLevels, dtype)
		if outer := len(batch) - 1; outer >= 0 {
			nested[outer] = appendSplits(nested[outer], []int64{0, int64(r.rows())})
		}
		for level, splits := range r.nested {
			nested[len(batch)+level] = appendSplits(nested[len(batch)+level], splits)
		}
		parts = append(parts, r.values)
	}
	if parts == nil {
		parts = append(parts, newCells(dtype, 0).tensor(0))
	}
	var outputs []row.Value
	for _, splits := range nested {
		outputs = append(outputs, indexVector(splits, c.OutputTypes[0]))
	}
	return append(outputs, concatRows(parts...))
}

func inferRaggedFromVariant(n *row.Inference) {
	for level := range len(n.Outputs) - 1 {
		n.SetShape(level, unknown)
		if level < rankOf(n.In(0)) {
			n.SetShape(level, plus(n.In(0).Shape[:level+1].Size(), 1))
		}
	}
}

// sparseParts counts the indices, the values and the dense shape.
const sparseParts = 3

func packSparse(parts []row.Value, shape ...int) []row.Value {
	texts := make([]string, len(parts))
	for i, part := range parts {
		texts[i] = serializeTensor(part.(*tensor.Tensor))
	}
	return []row.Value{tensor.Of(texts, shape...)}
}

func serializeSparse(c *row.Call) []row.Value {
	return packSparse(sparseIn(c, 0, 1, 2).outputs(), sparseParts)
}

func serializeManySparse(c *row.Call) []row.Value {
	const bytesPerRow = 512 // about what an empty row costs
	s := sparseIn(c, 0, 1, 2)
	ensure(s.rank() >= 2, "the input must have at least rank 2, but has shape %v", s.shape)
	s.checkBounds()
	s.checkOrder()
	checkResult(bytesPerRow, s.shape[0])
	var parts []row.Value
	inner, end := dropFirstColumn(tensor.Of(s.indices, s.count, s.rank())), 0
	for r := range s.shape[0] {
		start := end
		for end < s.count && s.index(end)[0] == int64(r) {
			end++
		}
		parts = append(parts, sliceRows(inner, start, end), sliceRows(s.values, start, end),
			sliceRows(c.In(2), 1, s.rank()))
	}
	return packSparse(parts, s.shape[0], sparseParts)
}

func deserializeSparse(c *row.Call) []row.Value {
	parts, shape, dtype := c.Strings(0), c.In(0).Shape(), outputType(c.Site, 1)
	ensure(len(parts) > 0 && len(shape) > 0 && shape[len(shape)-1] == sparseParts,
		"serialized_sparse must end in a dimension of 3 and not be empty, but has shape %v", shape)
	batch := shape[:len(shape)-1]
	var values []*tensor.Tensor
	whole := &sparseTensor{}
	for position := range tensors.Indices(batch) {
		s := newSparse(parseTensor(parts[0], tensor.Int64), parseTensor(parts[1], dtype),
			parseTensor(parts[2], tensor.Int64))
		if values == nil {
			whole.shape = slices.Concat(batch, s.shape)
		}
		ensure(len(batch)+s.rank() == whole.rank(), "the sparse tensors differ in rank")
		for axis, size := range s.shape {
			whole.shape[len(batch)+axis] = max(whole.shape[len(batch)+axis], size)
		}
		prefix := fromShape(position)
		for i := range s.count {
			whole.indices = append(append(whole.indices, prefix...), s.index(i)...)
		}
		whole.count, values, parts = whole.count+s.count, append(values, s.values), parts[sparseParts:]
	}
	whole.values = concatRows(values...)
	return whole.outputs()
}
