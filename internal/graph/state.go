package graph

import "github.com/kiln-aot/kiln/tensor"

// State is a variable or a lookup table. All the signatures of a model share it.
type State struct {
	// Maker is the node that defines it, such as a VarHandleOp, as it was imported.
	Maker   *Node
	Args    []*Literal // the maker's inputs, such as a dense table's empty key
	IsTable bool
	// Mutable says that a compiled signature writes it. Otherwise it is frozen.
	Mutable bool
	// Borrowed says that it belongs to the caller, who may change it between calls. It stays Mutable.
	Borrowed bool
	// Initial returns a variable's value once the model is loaded, or nil if loading gives it none.
	Initial func() (*Literal, error)
	// Contents returns a table as it is once the model is loaded.
	Contents func() (Table, error)
}

// BorrowedAttr, if true on a maker, sets its State's Borrowed. A model's file can't set it.
const BorrowedAttr = "_borrowed"

// Table is the part of a row.LookupTable that a bundle needs.
type Table interface {
	Export() (keys, values *tensor.Tensor)
}

// Name returns the name by which a user knows the state.
func (s *State) Name() string { return s.Maker.Name }

// Spec returns what every value of a variable must fit. It throws if the maker's attributes are wrong.
func (s *State) Spec() tensor.Spec {
	spec := s.Maker.Attrs.Shape("shape").Spec(s.Maker.Attrs.DType("dtype"))
	// Old graphs declare a scalar where they mean any shape.
	if initial, _ := s.Initial(); initial != nil && !spec.Allows(initial.Spec.Shape) {
		return tensor.Spec{DType: spec.DType, UnknownRank: true}
	}
	return spec
}
