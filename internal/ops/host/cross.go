package host

import (
	"encoding/binary"
	"math"
	"strconv"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

func crossOps() row.Table {
	return row.Table{
		"SparseCross":       {Host: row.Simple(sparseCross), Why: whyDataShape, Infer: inferSparseCross},
		"SparseCrossV2":     {Host: row.Simple(sparseCrossV2), Why: whyDataShape, Infer: inferSparseCross},
		"SparseCrossHashed": {Host: row.Simple(sparseCrossHashed), Why: whyDataShape, Infer: inferSparseCross},
		"RaggedCross":       {Host: row.Simple(raggedCross), Why: whyDataShape, Infer: inferRaggedCross},
	}
}

const crossSeparator = "_X_"

// crossColumn is one feature to cross: strings or integers, cut into rows.
type crossColumn struct {
	values *tensor.Tensor
	splits []int64
	sparse bool
}

func sparseColumn(c *row.Call, indices, values, shape int) crossColumn {
	s := sparseIn(c, indices, values, shape)
	ensure(s.rank() == 2, "a sparse input must have rank 2, but has shape %v", s.shape)
	splits := allocate[int64](plus(s.shape[0], 1))
	// TensorFlow expects ordered indices, and ignores all from the first that is not.
	next := 0
	for r := range s.shape[0] {
		for next < s.count && s.index(next)[0] == int64(r) {
			next++
		}
		splits[r+1] = int64(next)
	}
	return crossColumn{values: s.values, splits: splits, sparse: true}
}

func denseColumn(c *row.Call, input int) crossColumn {
	t := rankedIn(c, input, "a dense input", 2)
	return crossColumn{values: t, splits: uniformSplits(t.Shape()[0], t.Shape()[1])}
}

func sparseCrossColumns(c *row.Call) []crossColumn {
	var columns []crossColumn
	sparse := len(c.DTypes("sparse_types"))
	for i := range sparse {
		columns = append(columns, sparseColumn(c, i, sparse+i, 2*sparse+i))
	}
	for i := range c.DTypes("dense_types") {
		columns = append(columns, denseColumn(c, 3*sparse+i))
	}
	return columns
}

// crossSplits returns the row splits of the product of the columns.
func crossSplits(columns []crossColumn) []int64 {
	ensure(len(columns) > 0, "there is nothing to cross")
	splits, counts := make([]int64, len(columns[0].splits)), make(tensor.Shape, len(columns))
	for _, column := range columns {
		ensure(len(column.splits) == len(splits), "the inputs' batch sizes differ: %d and %d",
			len(splits)-1, len(column.splits)-1)
	}
	for r := range len(splits) - 1 {
		for i, column := range columns {
			counts[i] = int(column.splits[r+1] - column.splits[r])
		}
		checkResult(8, counts.Size())
		splits[r+1] = splits[r] + int64(counts.Size())
	}
	return splits
}

// eachCross calls visit with the position in each column of each cross. The last column varies fastest.
func eachCross(columns []crossColumn, splits []int64, visit func(positions []int64)) {
	positions := make([]int64, len(columns))
	for r := range len(splits) - 1 {
		for i, column := range columns {
			positions[i] = column.splits[r]
		}
		for range splits[r+1] - splits[r] {
			visit(positions)
			for i := len(columns) - 1; i >= 0; i-- {
				if positions[i]++; positions[i] < columns[i].splits[r+1] {
					break
				}
				positions[i] = columns[i].splits[r]
			}
		}
	}
}

func crossAsText(columns []crossColumn, separator string) (values *tensor.Tensor, splits []int64) {
	splits = crossSplits(columns)
	appenders := make([]func([]byte, int64) []byte, len(columns))
	for i, column := range columns {
		if column.values.DType() == tensor.String {
			words := tensors.Data[string](column.values)
			appenders[i] = func(text []byte, at int64) []byte { return append(text, words[at]...) }
		} else {
			numbers := tensors.Int64s(column.values)
			appenders[i] = func(text []byte, at int64) []byte { return strconv.AppendInt(text, numbers[at], 10) }
		}
	}
	count := int(splits[len(splits)-1])
	texts := newTextBuilder(count)
	eachCross(columns, splits, func(positions []int64) {
		text := texts.data
		for i, at := range positions {
			if i > 0 {
				text = append(text, separator...)
			}
			text = appenders[i](text, at)
		}
		texts.finish(text)
	})
	return texts.tensor(count), splits
}

// crossHasher describes one of TensorFlow's ways to hash a cross.
type crossHasher struct {
	text func(string) uint64
	// hashesInts tells whether a column's integers are hashed, rather than taken as they are.
	hashesInts func(column crossColumn) bool
	key        *int // starts each chain, if set
	buckets    int  // 0 for no limit
}

func (h crossHasher) features(column crossColumn) []uint64 {
	hashes := make([]uint64, column.values.Shape().Size())
	if column.values.DType() == tensor.String {
		for i, text := range tensors.Data[string](column.values) {
			hashes[i] = h.text(text)
		}
		return hashes
	}
	hashed, low := h.hashesInts != nil && h.hashesInts(column), make([]byte, 4)
	for i, number := range tensors.Int64s(column.values) {
		hashes[i] = uint64(number)
		if hashed { // TensorFlow hashes only the low four bytes
			binary.LittleEndian.PutUint32(low, uint32(number))
			hashes[i] = h.text(stringOfBytes(low))
		}
	}
	return hashes
}

func (h crossHasher) cross(columns []crossColumn) (values *tensor.Tensor, splits []int64) {
	splits = crossSplits(columns)
	features := make([][]uint64, len(columns))
	for i, column := range columns {
		features[i] = h.features(column)
	}
	buckets := uint64(math.MaxInt64)
	if h.buckets > 0 {
		buckets = uint64(h.buckets)
	}
	hashes := allocate[int64](int(splits[len(splits)-1]))[:0]
	eachCross(columns, splits, func(positions []int64) {
		hash := features[0][positions[0]]
		if h.key != nil {
			hash = chainFingerprints(uint64(*h.key), hash)
		}
		for i := 1; i < len(positions); i++ {
			hash = chainFingerprints(hash, features[i][positions[i]])
		}
		hashes = append(hashes, int64(hash%buckets))
	})
	return tensors.Vector(hashes), splits
}

// crossByAttributes serves the ops whose attributes choose between text and hashes.
func crossByAttributes(c *row.Call, columns []crossColumn) (values *tensor.Tensor, splits []int64) {
	if !c.Bool("hashed_output") {
		return crossAsText(columns, crossSeparator)
	}
	key := c.Int("hash_key")
	return crossHasher{text: fingerprint, key: &key, buckets: c.Int("num_buckets")}.cross(columns)
}

func sparseOfRows(values *tensor.Tensor, splits []int64) []row.Value {
	indices, shape := sparseIndicesOfSplits(splits)
	return []row.Value{indices, values, shape}
}

func sparseCross(c *row.Call) []row.Value {
	return sparseOfRows(crossByAttributes(c, sparseCrossColumns(c)))
}

func sparseCrossV2(c *row.Call) []row.Value {
	return sparseOfRows(crossAsText(sparseCrossColumns(c), stringIn(c, len(c.Inputs)-1, "sep")))
}

func sparseCrossHashed(c *row.Call) []row.Value {
	last := len(c.Inputs) - 1
	strong := tensors.Data[bool](singleIn(c, last-1, "strong_hash"))[0]
	hasher := crossHasher{
		text: fingerprint, buckets: intIn(c, last-2, "num_buckets"),
		hashesInts: func(column crossColumn) bool { return strong || column.sparse },
	}
	if strong {
		hasher.text = strongHash(tensors.Ints(c.In(last)))
	}
	return sparseOfRows(hasher.cross(sparseCrossColumns(c)))
}

// crossBatch returns the batch size, given the position of the first sparse input.
func crossBatch(n *row.Inference, first, sparse int) int {
	batch := unknown
	for i := range sparse {
		batch = firstKnown(batch, sizeAt(n.In(first+2*sparse+i), 0))
	}
	for i := range n.DTypes("dense_types") {
		batch = firstKnown(batch, dimOf(n.In(first+3*sparse+i), 0))
	}
	return batch
}

func inferSparseCross(n *row.Inference) {
	setSparse(n, 0, 1, 2, unknown, crossBatch(n, 0, len(n.DTypes("sparse_types"))), unknown)
}

func raggedCross(c *row.Call) []row.Value {
	ragged, sparse := len(c.DTypes("ragged_values_types")), len(c.DTypes("sparse_values_types"))
	nextRagged, nextSparse, nextDense := 0, 2*ragged, 2*ragged+3*sparse
	var columns []crossColumn
	for _, kind := range c.Str("input_order") {
		switch kind {
		case 'R':
			values := rankedIn(c, nextRagged, "ragged_values", 1)
			splits := splitsIn(c, ragged+nextRagged, "ragged_row_splits", values.Shape()[0])
			columns = append(columns, crossColumn{values: values, splits: splits})
			nextRagged++
		case 'S':
			columns = append(columns, sparseColumn(c, nextSparse, nextSparse+sparse, nextSparse+2*sparse))
			nextSparse++
		case 'D':
			columns = append(columns, denseColumn(c, nextDense))
			nextDense++
		default:
			diag.Throwf("input_order holds %q, which is not R, S or D", kind)
		}
	}
	values, splits := crossByAttributes(c, columns)
	return []row.Value{values, indexVector(splits, outputType(c.Site, 1))}
}

func inferRaggedCross(n *row.Inference) {
	ragged := len(n.DTypes("ragged_values_types"))
	splits := plus(crossBatch(n, 2*ragged, len(n.DTypes("sparse_values_types"))), 1)
	for i := range ragged {
		splits = firstKnown(splits, dimOf(n.In(ragged+i), 0))
	}
	n.SetShape(0, unknown)
	n.SetShape(1, splits)
}
