package host

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

const whyPacks = "it packs or unpacks the parts of a ragged or sparse tensor"

var packingOps = rowsByNames(row.Table{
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
		Host: row.Simple(deserializeSparse), Why: whyPacks, Infer: func(n *row.Inference) { setSparseOutputs(n, unknown, nil) },
	},
})

// variants is a tensor of type variant. Its elements are raggedTensors, or the tensors that make up sparse ones.
type variants struct {
	shape    tensor.Shape
	elements []any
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

func raggedToVariant(c *row.Call) []row.Value {
	ensure(len(c.Inputs) > 0, "it needs values")
	var whole raggedTensor
	whole.nested, whole.values = nestedSplitsIn(c, len(c.Inputs)-1)
	whole.values = tensors.Clone(whole.values) // a variant may outlive the memory of its inputs
	if !c.Bool("batched_input") {
		for level, splits := range whole.nested {
			whole.nested[level] = slices.Clone(splits)
		}
		return []row.Value{&variants{elements: []any{whole}}}
	}
	ensure(len(whole.nested) > 0, "a batched input needs row splits")
	batch := &variants{shape: tensor.Shape{whole.rows()}}
	for i := range whole.rows() {
		batch.elements = append(batch.elements, whole.row(i))
	}
	return []row.Value{batch}
}

func inferRaggedToVariant(n *row.Inference) {
	if n.SetShape(0); n.Bool("batched_input") {
		n.SetShape(0, plus(dimOf(n.In(0), 0), -1))
	}
}

func raggedFromVariant(c *row.Call) []row.Value {
	batch, levels := row.As[*variants](c, 0), len(c.OutputTypes)-1
	innerLevels, dtype := levels-len(batch.shape), c.DType("Tvalues")
	ensure(innerLevels >= 0, "variants of shape %v need more than %d levels of row splits", batch.shape, levels)
	nested := make([][]int64, levels)
	for level := range nested {
		if nested[level] = []int64{0}; level+1 < len(batch.shape) {
			nested[level] = uniformSplits(batch.shape[:level+1].Size(), batch.shape[level+1])
		}
	}
	var parts []*tensor.Tensor
	for i, element := range batch.elements {
		r, ok := element.(raggedTensor)
		if !ok || len(r.nested) != innerLevels || r.values.DType() != dtype {
			diag.Throwf("variant %d is not a ragged tensor of %v with ragged rank %d", i, dtype, innerLevels)
		}
		if outer := len(batch.shape) - 1; outer >= 0 {
			nested[outer] = appendSplits(nested[outer], []int64{0, int64(r.rows())})
		}
		for level, splits := range r.nested {
			nested[len(batch.shape)+level] = appendSplits(nested[len(batch.shape)+level], splits)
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

// packSparse stores tensors as strings or as variants.
func packSparse(c *row.Call, parts []row.Value, shape ...int) []row.Value {
	if outputType(c.Site, 0) != tensor.String {
		for i, part := range parts {
			parts[i] = tensors.Clone(part.(*tensor.Tensor))
		}
		return []row.Value{&variants{shape: shape, elements: parts}}
	}
	texts := make([]string, len(parts))
	for i, part := range parts {
		texts[i] = serializeTensor(part.(*tensor.Tensor))
	}
	return []row.Value{tensor.Of(texts, shape...)}
}

func serializeSparse(c *row.Call) []row.Value {
	return packSparse(c, sparseIn(c, 0, 1, 2).outputs(), sparseParts)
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
		parts = append(parts, sliceRows(inner, start, end), sliceRows(s.values, start, end), sliceRows(c.In(2), 1, s.rank()))
	}
	return packSparse(c, parts, s.shape[0], sparseParts)
}

// unpackSparse returns the tensors in a tensor of strings or of variants, and its shape.
func unpackSparse(c *row.Call) (parts []*tensor.Tensor, shape tensor.Shape) {
	dtypes := [sparseParts]tensor.DType{tensor.Int64, outputType(c.Site, 1), tensor.Int64}
	if packed, ok := row.As[row.Value](c, 0).(*variants); ok {
		for i, element := range packed.elements {
			part, ok := element.(*tensor.Tensor)
			ensure(ok && part.DType() == dtypes[i%sparseParts], "the variants hold no sparse tensor of %v", dtypes[1])
			parts = append(parts, part)
		}
		return parts, packed.shape
	}
	for i, text := range c.Strings(0) {
		parts = append(parts, parseTensor(text, dtypes[i%sparseParts]))
	}
	return parts, c.In(0).Shape()
}

func deserializeSparse(c *row.Call) []row.Value {
	parts, shape := unpackSparse(c)
	ensure(len(parts) > 0 && len(shape) > 0 && shape[len(shape)-1] == sparseParts,
		"serialized_sparse must end in a dimension of 3 and not be empty, but has shape %v", shape)
	batch := shape[:len(shape)-1]
	var values []*tensor.Tensor
	whole := &sparseTensor{}
	for position := range tensors.Indices(batch) {
		s := newSparse(parts[0], parts[1], parts[2])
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
