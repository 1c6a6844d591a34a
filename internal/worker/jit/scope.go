package jit

import (
	"context"
	"sync"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/limits"
	"github.com/kiln-aot/kiln/internal/tfpb"
)

// Scope holds one client's functions and named resources. It is safe for concurrent use.
type Scope struct {
	engine *Engine
	serial uint64
	turn   chan struct{} // a lock whose wait can be cancelled

	mutex         sync.Mutex
	closed        bool
	registrations map[string]*registration
	named         map[resourceName]*Value
	names         map[*Value]resourceName
}

// NewScope returns an empty scope.
func (e *Engine) NewScope() *Scope {
	return &Scope{
		engine: e, serial: e.scopes.Add(1), turn: make(chan struct{}, 1),
		registrations: map[string]*registration{}, named: map[resourceName]*Value{}, names: map[*Value]resourceName{},
	}
}

// Close drops the scope's functions and resources. The calls in flight keep what they use.
func (s *Scope) Close() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, registered := range s.registrations {
		s.engine.Memory.Release(registered.bytes)
	}
	for _, resource := range s.named {
		resource.Release()
	}
	s.closed, s.registrations, s.named, s.names = true, nil, nil, nil
}

// Run runs an op or a registered function, given as a node without inputs. link serves its _Send
// and _Recv nodes. The caller must hold the arguments until it returns.
func (s *Scope) Run(ctx context.Context, node *tfpb.NodeDef, args []*Value, link Link) (results []*Value, err error) {
	defer diag.Contain(&err)
	if err := checkNotForeign(args); err != nil {
		return nil, err
	}
	ctx = limits.WithAllowance(ctx, s.engine.Memory.allow)
	switch op := node.GetOp(); {
	case sendOps[op]:
		return nil, runSend(node, args, link)
	case recvOps[op]:
		return single(transferOf(node).receive(ctx, link))
	case rowOf(op).Refusal != "": // the compiler would drop one that has no outputs, and say nothing
		return nil, causedBy(ErrUnsupported, "kiln cannot run %s: %s", op, rowOf(op).Refusal)
	case op == "DestroyResourceOp":
		return nil, s.destroyResource(ctx, args)
	case makesResource(op):
		return single(s.makeResource(ctx, node, args))
	}
	call, err := s.resolve(node)
	if err != nil {
		return nil, err
	}
	if call.callee != nil && call.callee.summary().transfers {
		return s.runInStages(ctx, call, args, link)
	}
	return s.call(ctx, call.computation(), args)
}

func single(v *Value, err error) ([]*Value, error) {
	if err != nil {
		return nil, err
	}
	return []*Value{v}, nil
}
