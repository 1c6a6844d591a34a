package runner

import (
	"context"
	"slices"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/limits"
	"github.com/kiln-aot/kiln/internal/replica"
	"github.com/kiln-aot/kiln/internal/vm"
	"github.com/kiln-aot/kiln/tensor"
)

// Feeds connect the infeed and outfeed instructions of an XLA module to the host. Each replica calls them in
// program order, on a goroutine of its own, and waits for them. One that blocks must return once ctx is done.
type Feeds struct {
	// Infeed returns the next entry of a replica's queue, whose arrays must have the types in want. They are
	// copied. It returns io.EOF if the queue has ended, which fails the call, as does having no Infeed.
	Infeed func(ctx context.Context, replica int, want []tensor.Spec) ([]*tensor.Tensor, error)
	// Outfeed takes the arrays that a replica sends, and may keep them. Without it they are dropped.
	Outfeed func(ctx context.Context, replica int, values []*tensor.Tensor) error
}

// ExecuteReplicated is [Model.Execute] for len(results) replicas, which run at once on the model's device with
// the same arguments. Replica i fills results[i]. No buffer may be a result twice, or also an argument.
//
// The replicas of an XLA module differ through replica-id and their feeds, and meet at each all-reduce. The call
// fails, and stops the other replicas, if one of them fails or if they wait for each other in vain. When it
// returns, no feed is running.
func (m *Model) ExecuteReplicated(ctx context.Context, signature string, args []*Buffer, results [][]*Buffer,
	feeds Feeds,
) error {
	// Entering once for all keeps Close from shutting out a replica that the others wait for.
	if err := m.enter(); err != nil {
		return err
	}
	defer m.leave()
	s, err := m.lookUp(signature)
	if err != nil {
		return err
	}
	if err := m.checkReplicas(s, args, results); err != nil {
		return s.at(err)
	}
	return s.at(replica.Run(ctx, len(results), replica.Feeds(feeds),
		func(ctx context.Context, id int, exchange replica.Exchange) error {
			return m.dispatch(&vm.Call{Context: ctx, State: m.state, Exchange: exchange}, s, args, results[id])
		}))
}

func (m *Model) checkReplicas(s *signature, args []*Buffer, results [][]*Buffer) error {
	if len(results) < 1 || len(results) > limits.Replicas {
		return diag.Errorf("the number of replicas must be from 1 to %d, not %d", limits.Replicas, len(results))
	}
	if len(results) > 1 && slices.ContainsFunc(s.programs, func(p *vm.Program) bool { return p.Stateful }) {
		return diag.Errorf("it uses variables or mutable tables, which replicas cannot share")
	}
	used := map[*Buffer]bool{}
	for _, arg := range args {
		used[arg] = true
	}
	for id, own := range results {
		if len(args) != len(s.Inputs) || len(own) != len(s.Outputs) {
			return diag.Errorf("it needs %d argument and %d result buffers, but replica %d got %d and %d",
				len(s.Inputs), len(s.Outputs), id, len(args), len(own))
		}
		if err := m.checkBuffers(s, args, own); err != nil {
			return err
		}
		for i, result := range own {
			if used[result] {
				return diag.Errorf("the buffer for output %q of replica %d is also an argument or another result",
					s.Outputs[i].Key, id)
			}
			used[result] = true
		}
	}
	return nil
}
