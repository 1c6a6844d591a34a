package host

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// lookupTable is the one resource behind all of TensorFlow's kinds of table. It implements
// row.LookupTable, and copies what it is given.
type lookupTable struct {
	keyType, valueType   tensor.DType
	keyShape, valueShape tensor.Shape
	// static marks a HashTable, which is filled once.
	static bool
	// reserved holds the keys that mark a dense table's empty and deleted buckets. They come with a
	// checkpoint's contents, and are never entries.
	reserved *entries

	mutex   sync.RWMutex
	entries *entries // nil until a static table is filled
}

// entries maps each key to a slot, which is a row of values.
type entries struct {
	byInt  map[int64]int  // scalar integer keys
	byText map[string]int // scalar string keys, and all others as cells.rowText
	// keys holds each slot's key where that is not a scalar, and so can't be read from the map.
	keys   *cells
	values *cells
	slots  int
	free   []int
	// textBytes is the length of all the strings among the keys and the values.
	textBytes int
}

// keyList is a batch of keys in the form that entries are found by. One of ints and texts is in use.
type keyList struct {
	ints   []int64
	texts  []string
	source *cells
	shape  tensor.Shape // of the batch, without the dimensions of a key
}

func (k *keyList) len() int { return len(k.ints) + len(k.texts) }

func (t *lookupTable) newEntries(capacity int) *entries {
	e := &entries{keys: newCells(t.keyType, 0), values: newCells(t.valueType, 0)}
	if t.hasIntKeys() {
		e.byInt = make(map[int64]int, capacity)
	} else {
		e.byText = make(map[string]int, capacity)
	}
	return e
}

func (t *lookupTable) hasIntKeys() bool { return t.keyType != tensor.String && len(t.keyShape) == 0 }

func (t *lookupTable) readKeys(keys *tensor.Tensor) keyList {
	if keys.DType() != t.keyType {
		diag.Throwf("the table's keys are %v, not %v", t.keyType, keys.DType())
	}
	batchRank := len(keys.Shape()) - len(t.keyShape)
	if batchRank < 0 || !keys.Shape()[batchRank:].Equal(t.keyShape) {
		diag.Throwf("keys of shape %v don't end with the table's key shape %v", keys.Shape(), t.keyShape)
	}
	list := keyList{shape: keys.Shape()[:batchRank]}
	switch {
	case t.hasIntKeys():
		list.ints = tensors.Int64s(keys)
	case len(t.keyShape) == 0:
		list.texts = tensors.Data[string](keys)
	default:
		list.source, list.texts = cellsOf(keys), make([]string, list.shape.Size())
		width := t.keyShape.Size()
		for i := range list.texts {
			list.texts[i] = list.source.rowText(i*width, width)
		}
	}
	return list
}

func (t *lookupTable) readValues(keys keyList, values *tensor.Tensor) *cells {
	if values.DType() != t.valueType {
		diag.Throwf("the table's values are %v, not %v", t.valueType, values.DType())
	}
	if want := slices.Concat(keys.shape, t.valueShape); !values.Shape().Equal(want) {
		diag.Throwf("the values for these keys must have shape %v, not %v", want, values.Shape())
	}
	return cellsOf(values)
}

func (e *entries) slot(keys *keyList, i int) (slot int, found bool) {
	if e.byInt != nil {
		slot, found = e.byInt[keys.ints[i]]
	} else {
		slot, found = e.byText[keys.texts[i]]
	}
	return slot, found
}

// put sets the value of key i to row from of values.
func (t *lookupTable) put(e *entries, keys *keyList, i int, values *cells, from int) {
	width, keyWidth := t.valueShape.Size(), t.keyShape.Size()
	slot, found := e.slot(keys, i)
	if !found {
		if last := len(e.free) - 1; last >= 0 {
			slot, e.free = e.free[last], e.free[:last]
		} else {
			slot = e.slots
			e.slots++
			e.values.grow(width)
			if keys.source != nil {
				e.keys.grow(keyWidth)
			}
		}
		if e.byInt != nil {
			e.byInt[keys.ints[i]] = slot
		} else {
			e.byText[keys.texts[i]] = slot
			e.textBytes += len(keys.texts[i])
		}
		if keys.source != nil {
			e.keys.set(slot*keyWidth, keys.source, i*keyWidth, keyWidth)
		}
	}
	e.textBytes += values.textBytes(from*width, width) - e.values.textBytes(slot*width, width)
	e.values.set(slot*width, values, from*width, width)
}

func (e *entries) delete(keys *keyList, i int) {
	slot, found := e.slot(keys, i)
	if !found {
		return
	}
	e.free = append(e.free, slot)
	if e.byInt != nil {
		delete(e.byInt, keys.ints[i])
	} else {
		delete(e.byText, keys.texts[i])
		e.textBytes -= len(keys.texts[i])
	}
}

func (e *entries) len() int {
	if e == nil {
		return 0
	}
	return len(e.byInt) + len(e.byText)
}

func (t *lookupTable) isReserved(keys *keyList, i int) bool {
	if t.reserved == nil {
		return false
	}
	_, found := t.reserved.slot(keys, i)
	return found
}

func (t *lookupTable) refuseReserved(keys *keyList) {
	if t.reserved == nil {
		return
	}
	for i := range keys.len() {
		if t.isReserved(keys, i) {
			diag.Throwf("key %d is the table's empty_key or deleted_key", i)
		}
	}
}

func (t *lookupTable) size() int {
	t.mutex.RLock()
	defer t.mutex.RUnlock()
	return t.entries.len()
}

// find looks keys up. fallback is one value, or for a mutable table one for each key.
func (t *lookupTable) find(keyTensor, fallback *tensor.Tensor) *tensor.Tensor {
	keys := t.readKeys(keyTensor)
	t.refuseReserved(&keys)
	shape := slices.Concat(keys.shape, t.valueShape)
	if !fallback.Shape().Equal(t.valueShape) && !fallback.Shape().Equal(shape) {
		diag.Throwf("default_value must have shape %v or %v, not %v", t.valueShape, shape, fallback.Shape())
	}
	width, step := t.valueShape.Size(), 0
	if !t.static && !fallback.Shape().Equal(t.valueShape) {
		step = width
	}
	defaults, result := cellsOf(fallback), newCells(t.valueType, shape...)

	t.mutex.RLock()
	defer t.mutex.RUnlock()
	e := t.entries
	if e == nil {
		diag.Throwf("the table is not initialized")
	}
	for i := range keys.len() {
		if slot, found := e.slot(&keys, i); found {
			result.set(i*width, e.values, slot*width, width)
		} else {
			result.set(i*width, defaults, i*step, width)
		}
	}
	return result.tensor(shape...)
}

// update inserts entries, or removes them if valueTensor is nil. onFailure may be nil.
func (t *lookupTable) update(keyTensor, valueTensor *tensor.Tensor, onFailure func(undo func())) {
	ensure(!t.static, "a HashTable can't be changed once it is initialized")
	keys := t.readKeys(keyTensor)
	t.refuseReserved(&keys)
	var values *cells
	if valueTensor != nil {
		values = t.readValues(keys, valueTensor)
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if onFailure != nil {
		onFailure(t.remember(t.readKeys(tensors.Clone(keyTensor))))
	}
	for i := range keys.len() {
		if values != nil {
			t.put(t.entries, &keys, i, values, i)
		} else {
			t.entries.delete(&keys, i)
		}
	}
}

// remember returns a function that gives these keys their present values again.
func (t *lookupTable) remember(keys keyList) (undo func()) {
	e, width := t.entries, t.valueShape.Size()
	existed, before := make([]bool, keys.len()), newCells(t.valueType, keys.len(), width)
	for i := range existed {
		var slot int
		if slot, existed[i] = e.slot(&keys, i); existed[i] {
			before.set(i*width, e.values, slot*width, width)
		}
	}
	return func() {
		t.mutex.Lock()
		defer t.mutex.Unlock()
		for i := range existed {
			if existed[i] {
				t.put(e, &keys, i, before, i)
			} else {
				e.delete(&keys, i)
			}
		}
	}
}

// build returns the entries for keys and values, without changing the table.
func (t *lookupTable) build(keyTensor, valueTensor *tensor.Tensor) *entries {
	if t.reserved != nil { // TensorFlow stores a dense table as two matrices, even if it holds scalars
		keyTensor, valueTensor = asRowsOf(keyTensor, t.keyShape), asRowsOf(valueTensor, t.valueShape)
	}
	keys := t.readKeys(keyTensor)
	values := t.readValues(keys, valueTensor)
	e := t.newEntries(keys.len())
	for i := range keys.len() {
		if t.static {
			if slot, found := e.slot(&keys, i); found && e.values.rowText(slot, 1) != values.rowText(i, 1) {
				diag.Throwf("the key %s is given two different values", summarize(sliceRows(flatten(keyTensor), i, i+1), 1))
			}
		}
		if !t.isReserved(&keys, i) {
			t.put(e, &keys, i, values, i)
		}
	}
	return e
}

func asRowsOf(t *tensor.Tensor, element tensor.Shape) *tensor.Tensor {
	if shape := t.Shape(); len(element) == 0 && len(shape) == 2 && shape[1] == 1 {
		return flatten(t)
	}
	return t
}

// load is what the import and initialize ops do. Init ops may run twice, so a static table accepts
// contents of the size that it has, and ignores them. onFailure may be nil.
func (t *lookupTable) load(keys, values *tensor.Tensor, onFailure func(undo func())) {
	loaded := t.build(keys, values)
	t.mutex.Lock()
	defer t.mutex.Unlock()
	before := t.entries
	if t.static && before.len() > 0 {
		ensure(before.len() == loaded.len(), "the table was already initialized with different data")
		return
	}
	t.entries = loaded
	if onFailure != nil {
		onFailure(func() { t.replace(before) })
	}
}

func (t *lookupTable) replace(e *entries) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.entries = e
}

// Import implements row.LookupTable.
func (t *lookupTable) Import(keys, values *tensor.Tensor) { t.replace(t.build(keys, values)) }

// Export implements row.LookupTable. Entries come in the order of their keys.
func (t *lookupTable) Export() (keys, values *tensor.Tensor) {
	t.mutex.RLock()
	defer t.mutex.RUnlock()
	e := t.entries
	if e == nil {
		e = t.newEntries(0)
	}
	var slots []int
	if e.byInt != nil {
		var sorted []int64
		sorted, slots = sortedEntries(e.byInt)
		keys = indexVector(sorted, t.keyType)
	} else {
		var sorted []string
		sorted, slots = sortedEntries(e.byText)
		keys = tensors.Vector(sorted)
	}
	if len(t.keyShape) > 0 {
		keys = exportSlots(e.keys, slots, t.keyShape)
	}
	return keys, exportSlots(e.values, slots, t.valueShape)
}

func sortedEntries[K cmp.Ordered](slotOf map[K]int) (keys []K, slots []int) {
	keys = slices.Sorted(maps.Keys(slotOf))
	slots = make([]int, len(keys))
	for i, key := range keys {
		slots[i] = slotOf[key]
	}
	return keys, slots
}

// exportSlots is takeRows without the limit on a host op's result, which a model's own table may pass.
func exportSlots(source *cells, slots []int, element tensor.Shape) *tensor.Tensor {
	result := tensors.Zeros(source.dtype, slices.Concat(tensor.Shape{len(slots)}, element))
	target, width := cellsOf(result), element.Size()
	for i, slot := range slots {
		target.set(i*width, source, slot*width, width)
	}
	return result
}
