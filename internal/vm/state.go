package vm

import (
	"context"

	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// State holds a machine's variables and mutable tables between calls. The calls that use it take
// turns, and so do its methods.
type State struct {
	machine   *Machine
	turn      chan struct{} // a lock whose wait can be cancelled
	variables []value
	tables    []row.Value
}

// NewState returns the state in which the model was saved.
func (m *Machine) NewState() (*State, error) {
	s := &State{machine: m, turn: make(chan struct{}, 1)}
	if err := s.Reset(); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *State) lock()   { s.turn <- struct{}{} }
func (s *State) unlock() { <-s.turn }

func (s *State) lockUnlessCancelled(ctx context.Context) error {
	select {
	case s.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Reset goes back to the state in which the model was saved.
func (s *State) Reset() (err error) {
	b := s.machine.bundle
	variables, tables := make([]value, len(b.Variables)), make([]row.Value, len(b.Tables))
	for i, variable := range b.Variables {
		if variable.Initial != nil {
			if variables[i].host, err = b.Tensor(*variable.Initial); err != nil {
				return err
			}
		}
	}
	for i, table := range b.Tables {
		if table.Mutable {
			if tables[i], err = s.machine.loadTable(table); err != nil {
				return err
			}
		}
	}
	s.lock()
	defer s.unlock()
	for i := range s.variables {
		s.variables[i].clear()
	}
	s.variables, s.tables = variables, tables
	return nil
}

// Variable returns a copy of the tensor in one of the bundle's variables.
func (s *State) Variable(index int) (*tensor.Tensor, error) {
	s.lock()
	defer s.unlock()
	if err := s.checkInitialized(index); err != nil {
		return nil, err
	}
	return s.variables[index].copyOut()
}

// SetVariable gives one of the bundle's variables a copy of a well-formed tensor.
func (s *State) SetVariable(index int, t *tensor.Tensor) error {
	next := value{host: tensors.Clone(t)}
	if err := checkAssignment(&s.machine.bundle.Variables[index], &next); err != nil {
		return err
	}
	s.lock()
	defer s.unlock()
	s.variables[index].set(next)
	return nil
}

// Variant returns the contents of a variable that holds a variant, or nil if it has none.
func (s *State) Variant(index int) row.Value {
	s.lock()
	defer s.unlock()
	return s.variables[index].host
}

// SetVariant fills a variable that holds a variant. Variants never change, so it is not copied.
func (s *State) SetVariant(index int, variant row.Value) {
	s.lock()
	defer s.unlock()
	s.variables[index].set(value{host: variant})
}

// SetTable makes calls use the caller's own table in place of one of the bundle's mutable tables.
func (s *State) SetTable(index int, table row.LookupTable) {
	s.lock()
	defer s.unlock()
	s.tables[index] = table
}

func (s *State) checkInitialized(index int) error {
	if !s.variables[index].empty() {
		return nil
	}
	return diag.Errorf("variable %q is read before it has a value", s.machine.bundle.Variables[index].Name).
		WithHint("first call the signature that assigns it")
}

func checkAssignment(variable *bundle.Variable, v *value) error {
	spec, isTensor := v.spec()
	fits := isTensor && spec.DType == variable.Spec.DType && variable.Spec.Allows(spec.Shape)
	if !fits && variable.Spec.DType != graph.Variant {
		return diag.Errorf("variable %q holds %v, and cannot be given %s", variable.Name, variable.Spec, describe(v))
	}
	return nil
}
