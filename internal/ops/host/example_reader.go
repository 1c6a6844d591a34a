package host

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/internal/wire"
	"github.com/kiln-aot/kiln/tensor"
)

// This file reads tf.Example and tf.SequenceExample messages into one column for each wanted feature.

// Field numbers. Features, feature lists and the lists of values all keep their elements in field 1.
const (
	exampleFeatures, exampleFeatureLists = 1, 2
	entryKey, entryValue                 = 1, 2
	listElement                          = 1
)

// featureKinds gives the type of the values in each field of a Feature.
var featureKinds = [...]tensor.DType{1: tensor.String, 2: tensor.Float32, 3: tensor.Int64}

// featureColumn gathers one feature's values over a batch.
type featureColumn struct {
	spec   *featureSpec
	ints   []int64
	floats []float32
	texts  []string
	// splits cuts the values into Features: one for each example, or for each step of a feature list.
	splits []int64
	// steps cuts a feature list's Features into examples.
	steps []int64
	// missing lists the examples that lack the feature.
	missing []int
}

func (f *featureColumn) count() int { return len(f.ints) + len(f.floats) + len(f.texts) }

func (f *featureColumn) values() *tensor.Tensor {
	switch f.spec.dtype {
	case tensor.Int64:
		return tensors.Vector(f.ints)
	case tensor.Float32:
		return tensors.Vector(f.floats)
	default:
		return tensors.Vector(f.texts)
	}
}

// addFeature appends the values of a Feature message, and reports whether it has a kind.
func (f *featureColumn) addFeature(message string) (hasKind bool) {
	for r := wire.NewReader(message); r.Next(); {
		if r.Type != wire.Bytes || r.Number == 0 || r.Number >= len(featureKinds) {
			wire.Malformed()
		}
		if kind := featureKinds[r.Number]; kind != f.spec.dtype {
			diag.Throwf("feature %q holds %v values, but the model expects %v", f.spec.key, kind, f.spec.dtype)
		}
		hasKind = true
		for list := wire.NewReader(r.Data); list.Next(); {
			switch {
			case list.Number != listElement:
				wire.Malformed()
			case f.spec.dtype == tensor.Int64:
				f.ints = list.AppendInts(f.ints)
			case f.spec.dtype == tensor.Float32:
				data, start := list.Fixed(4), len(f.floats)
				f.floats = slices.Grow(f.floats, len(data)/4)[:start+len(data)/4]
				copy(tensors.BytesOf(f.floats[start:]), data)
			case list.Type == wire.Bytes:
				f.texts = append(f.texts, list.Data)
			default:
				wire.Malformed()
			}
		}
	}
	f.splits = append(f.splits, int64(f.count()))
	return hasKind
}

// featureSet is the features, or the feature lists, that a node wants.
type featureSet struct {
	specs []featureSpec
	// slots numbers the distinct keys.
	slots map[string]int
}

func (s *featureSet) index() {
	s.slots = make(map[string]int, len(s.specs))
	for i := range s.specs {
		spec := &s.specs[i]
		ensure(slices.Contains(featureKinds[1:], spec.dtype), "feature %q can't have the type %v", spec.key, spec.dtype)
		if _, seen := s.slots[spec.key]; !seen {
			s.slots[spec.key] = len(s.slots)
		}
		spec.slot = s.slots[spec.key]
	}
}

// foundEntry is the value under a key of one example.
type foundEntry struct {
	message string
	present bool
}

// find fills found, by slot, from one of an example's two maps. The last entry for a key counts.
func (s *featureSet) find(example string, field int, found []foundEntry) {
	clear(found)
	for outer := wire.NewReader(example); outer.Next(); {
		if !outer.Is(field) {
			continue
		}
		for entries := wire.NewReader(outer.Data); entries.Next(); {
			if !entries.Is(listElement) {
				wire.Malformed()
			}
			var key, value string
			for entry := wire.NewReader(entries.Data); entry.Next(); {
				if entry.Is(entryKey) {
					key = entry.Data
				} else if entry.Is(entryValue) {
					value = entry.Data
				}
			}
			if slot, wanted := s.slots[key]; wanted {
				found[slot] = foundEntry{value, true}
			}
		}
	}
}

// read returns a column for each spec, from the examples' features or their feature lists.
func (s *featureSet) read(examples []string, field int) []featureColumn {
	columns, found := make([]featureColumn, len(s.specs)), make([]foundEntry, len(s.slots))
	room := len(examples) + 1
	splits := allocate[int64](len(columns), room)
	for i := range columns {
		column, start := &columns[i], splits[i*room:][:1:room]
		column.spec, column.splits = &s.specs[i], start
		if field == exampleFeatureLists {
			column.steps, column.splits = start, []int64{0}
		}
	}
	example := 0
	err := diag.Try(func() {
		for ; example < len(examples); example++ {
			s.find(examples[example], field, found)
			for i := range columns {
				column := &columns[i]
				entry := found[column.spec.slot]
				if field == exampleFeatureLists {
					column.addFeatureList(entry.message)
				} else {
					entry.present = column.addFeature(entry.message)
				}
				if !entry.present {
					column.missing = append(column.missing, example)
				}
			}
		}
	})
	if err != nil {
		diag.Throw(diag.At(err, "example %d", example))
	}
	return columns
}

func (f *featureColumn) addFeatureList(message string) {
	for r := wire.NewReader(message); r.Next(); {
		if !r.Is(listElement) {
			wire.Malformed()
		}
		f.addFeature(r.Data)
	}
	f.steps = append(f.steps, int64(len(f.splits)-1))
}
