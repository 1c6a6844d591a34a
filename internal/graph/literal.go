package graph

import (
	"sync"
	"sync/atomic"

	"github.com/kiln-aot/kiln/tensor"
)

// Literal is a tensor whose type and shape are known at once, and whose data is produced on first use.
type Literal struct {
	Spec   tensor.Spec
	load   func() (*tensor.Tensor, error)
	needs  []*Literal
	loaded atomic.Bool
}

// NewLiteral returns a literal that calls load at most once, after loading the literals that it needs.
func NewLiteral(spec tensor.Spec, load func() (*tensor.Tensor, error), needs ...*Literal) *Literal {
	return &Literal{Spec: spec, load: sync.OnceValues(load), needs: needs}
}

// LiteralOf wraps a tensor that is already in memory.
func LiteralOf(t *tensor.Tensor) *Literal {
	return &Literal{Spec: t.Spec(), load: func() (*tensor.Tensor, error) { return t, nil }}
}

// Tensor returns the data. It is safe for concurrent use.
func (l *Literal) Tensor() (*tensor.Tensor, error) {
	// Loading from the far end keeps a long chain of literals from becoming a deep recursion.
	for pending := []*Literal{l}; len(pending) > 0; {
		top, height := pending[len(pending)-1], len(pending)
		for _, need := range top.needs {
			if !need.loaded.Load() {
				pending = append(pending, need)
			}
		}
		if len(pending) == height {
			if _, err := top.load(); err != nil {
				return nil, err
			}
			top.loaded.Store(true)
			pending = pending[:height-1]
		}
	}
	return l.load()
}
