package host

import (
	"slices"
	"strconv"
	"strings"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

const (
	whyTable = "it works on a lookup table"
	whyAsset = "it reads an asset file, which kiln allows only while a model is initialized"
)

func tableOps() row.Table {
	return rowsByNames(row.Table{
		"HashTable HashTableV2 AnonymousHashTable":                      createsTable(newStaticTable),
		"MutableHashTable MutableHashTableV2 AnonymousMutableHashTable": createsTable(newMutableTable),
		"MutableHashTableOfTensors MutableHashTableOfTensorsV2 AnonymousMutableHashTableOfTensors": createsTable(
			newMutableTable),
		"MutableDenseHashTable MutableDenseHashTableV2 AnonymousMutableDenseHashTable": createsTable(newDenseTable),

		"LookupTableFind LookupTableFindV2":     usesTable(row.Reads, tableFind, inferTableFind),
		"LookupTableSize LookupTableSizeV2":     usesTable(row.Reads, tableSize, scalarOutputs),
		"LookupTableExport LookupTableExportV2": usesTable(row.Reads, tableExport, inferTableExport),
		"LookupTableInsert LookupTableInsertV2": usesTable(row.Writes, tableInsert, nil),
		"LookupTableRemoveV2":                   usesTable(row.Writes, tableRemove, nil),
		"LookupTableImport LookupTableImportV2": usesTable(row.Writes, tableImport, nil),
		"InitializeTable InitializeTableV2":     usesTable(row.Writes, tableImport, nil),

		"InitializeTableFromTextFile InitializeTableFromTextFileV2": {
			Host: row.Simple(tableFromTextFile), Why: whyAsset, Effect: row.ReadsFile,
		},
		"ReadFile": {Host: row.Simple(readFile), Why: whyAsset, Effect: row.ReadsFile, Infer: scalarOutputs},
	})
}

func createsTable(create func(c *row.Call) *lookupTable) row.Row {
	run := func(c *row.Call) []row.Value { return []row.Value{create(c)} }
	return row.Row{Host: row.Simple(run), Why: whyTable, Effect: row.Varies}
}

func usesTable(effect row.Effect, run func(*row.Call) []row.Value, infer func(*row.Inference)) row.Row {
	return row.Row{Host: row.Simple(run), Why: whyTable, Effect: effect, Infer: infer}
}

func newTable(c *row.Call) *lookupTable {
	t := &lookupTable{keyType: c.DType("key_dtype"), valueType: c.DType("value_dtype")}
	ensure(t.keyType == tensor.String || t.keyType.IsInteger(), "a table's keys can't be %v", t.keyType)
	ensure(t.valueType.Valid(), "a table's values can't be %v", t.valueType)
	if c.Has("value_shape") {
		shape := c.Shape("value_shape")
		ensure(shape.Spec(t.valueType).Static(), "value_shape must be fully known")
		checkResult(t.valueType.Size(), shape.Dims...)
		t.valueShape = shape.Dims
	}
	return t
}

func newStaticTable(c *row.Call) *lookupTable {
	t := newTable(c)
	t.static, t.valueShape = true, nil
	return t
}

func newMutableTable(c *row.Call) *lookupTable {
	t := newTable(c)
	t.entries = t.newEntries(0)
	return t
}

// newDenseTable takes the empty key and, from version 2 on, the deleted key.
func newDenseTable(c *row.Call) *lookupTable {
	t := newTable(c)
	t.keyShape = slices.Clone(c.In(0).Shape())
	ensure(len(t.keyShape) <= 1 && t.keyShape.Size() > 0, "empty_key must be a scalar or a vector, not %v", t.keyShape)
	t.entries, t.reserved = t.newEntries(0), t.newEntries(len(c.Inputs))
	for i := range c.Inputs {
		ensure(c.In(i).Shape().Equal(t.keyShape), "empty_key and deleted_key must have the same shape")
		key := t.readKeys(c.In(i))
		t.put(t.reserved, &key, 0, newCells(t.valueType, t.valueShape...), 0)
	}
	ensure(t.reserved.len() == len(c.Inputs), "empty_key and deleted_key must differ")
	return t
}

func tableIn(c *row.Call) *lookupTable { return row.As[*lookupTable](c, 0) }

func onFailure(c *row.Call) func(undo func()) {
	if c.Env == nil {
		return nil
	}
	return c.OnFailure
}

func tableFind(c *row.Call) []row.Value { return []row.Value{tableIn(c).find(c.In(1), c.In(2))} }

// elementShapes returns the shapes of one key and of one value of a table, if they are known.
func elementShapes(table row.Fact) (key, value tensor.Shape, known bool) {
	if table.State == nil {
		return nil, nil, false
	}
	if attrs := table.State.Maker.Attrs; attrs.Has("value_shape") {
		value = attrs.Shape("value_shape").Dims
	}
	if args := table.State.Args; len(args) > 0 { // a dense table's empty key
		key = args[0].Spec.Shape
	}
	return key, value, true
}

func inferTableFind(n *row.Inference) {
	keys := n.In(1)
	if key, value, known := elementShapes(n.In(0)); known && rankOf(keys) >= len(key) {
		n.SetShape(0, slices.Concat(keys.Shape[:len(keys.Shape)-len(key)], value)...)
	}
}

func inferTableExport(n *row.Inference) {
	key, value, known := elementShapes(n.In(0))
	if !known {
		return
	}
	if isDense := len(n.In(0).State.Args) > 0; isDense {
		key, value = tensor.Shape{key.Size()}, tensor.Shape{value.Size()}
	}
	n.SetShape(0, slices.Concat(unknownDims(1), key)...)
	n.SetShape(1, slices.Concat(unknownDims(1), value)...)
}

func tableSize(c *row.Call) []row.Value { return []row.Value{tensors.Scalar(int64(tableIn(c).size()))} }

// tableExport gives the entries in key order, where TensorFlow's order is arbitrary. A dense table
// gives matrices as in TensorFlow, but without its empty buckets.
func tableExport(c *row.Call) []row.Value {
	t := tableIn(c)
	keys, values := t.Export()
	ensure(keys.DType() == outputType(c.Site, 0) && values.DType() == outputType(c.Site, 1),
		"the table maps %v to %v", keys.DType(), values.DType())
	if t.reserved != nil {
		count := keys.Shape()[0]
		keys = tensors.Reshape(keys, tensor.Shape{count, t.keyShape.Size()})
		values = tensors.Reshape(values, tensor.Shape{count, t.valueShape.Size()})
	}
	return []row.Value{keys, values}
}

func tableInsert(c *row.Call) []row.Value {
	tableIn(c).update(c.In(1), c.In(2), onFailure(c))
	return nil
}

func tableRemove(c *row.Call) []row.Value {
	tableIn(c).update(c.In(1), nil, onFailure(c))
	return nil
}

func tableImport(c *row.Call) []row.Value {
	tableIn(c).load(c.In(1), c.In(2), onFailure(c))
	return nil
}

func readAsset(c *row.Call, path string) string {
	if c.Env == nil || c.ReadAsset == nil {
		diag.Throwf("kiln reads files only while it compiles a model's init op")
	}
	return string(diag.Must(c.ReadAsset(path)))
}

func readFile(c *row.Call) []row.Value {
	return []row.Value{tensors.Scalar(readAsset(c, stringIn(c, 0, "filename")))}
}

// The values of key_index and value_index that are not columns.
const (
	lineNumber = -1
	wholeLine  = -2
)

func tableFromTextFile(c *row.Call) []row.Value {
	t, path := tableIn(c), stringIn(c, 1, "filename")
	if t.size() > 0 {
		return nil
	}
	text := strings.ReplaceAll(readAsset(c, path), "\r", "")
	err := diag.Try(func() {
		var lines []string
		if text != "" {
			lines = strings.Split(strings.TrimSuffix(text, "\n"), "\n")
		}
		if size := c.Int("vocab_size"); size >= 0 {
			ensure(size <= len(lines), "vocab_size is %d, but the file has %d lines", size, len(lines))
			lines = lines[:size]
		}
		if empty := slices.Index(lines, ""); empty >= 0 {
			diag.Throwf("line %d is empty", empty+1)
		}
		keys := textColumn(c, lines, c.Int("key_index"), t.keyType)
		t.load(keys, textColumn(c, lines, c.Int("value_index"), t.valueType), onFailure(c))
	})
	if err != nil {
		diag.Throw(diag.At(err, "asset %q", path))
	}
	return nil
}

func textColumn(c *row.Call, lines []string, index int, dtype tensor.DType) *tensor.Tensor {
	delimiter, offset := c.Str("delimiter"), c.Int("offset")
	ensure(len(delimiter) == 1, "the delimiter %q must be one character", delimiter)
	ensure(index >= wholeLine, "there is no column %d", index)
	fields := slices.Clone(lines)
	for i, line := range lines {
		if index == lineNumber {
			fields[i] = strconv.Itoa(i + offset)
		} else if index != wholeLine {
			columns := strings.Split(line, delimiter)
			if index >= len(columns) {
				diag.Throwf("line %d has no column %d", i+1, index)
			}
			fields[i] = columns[index]
		}
	}
	return parseNumbers(fields, dtype, len(fields))
}
