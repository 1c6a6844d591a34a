package jit

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ir"
)

// stagedCall is one run of a stagedFunction.
type stagedCall struct {
	scope *Scope
	link  Link
	slots []*Value
	done  map[*stage]chan struct{} // closed once the stage has succeeded
}

// runInStages runs each stage as soon as it can.
func (s *Scope) runInStages(ctx context.Context, call *resolvedCall, args []*Value, link Link) (_ []*Value, err error) {
	defer diag.Catch(&err)
	f := stagesOf(ctx, call)
	checkInputs(f.library, f.node, specsOf(args))
	c := stagedCall{scope: s, link: link, slots: make([]*Value, f.slots), done: map[*stage]chan struct{}{}}
	copy(c.slots, args)
	defer ReleaseAll(c.slots[len(args):])
	for _, stage := range f.stages {
		c.done[stage] = make(chan struct{})
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, stage := range f.stages {
		group.Go(func() error { return c.run(ctx, stage) })
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	results := ir.Pick(c.slots, f.results)
	for _, result := range results {
		result.Retain()
	}
	return results, nil
}

func (c *stagedCall) run(ctx context.Context, s *stage) (err error) {
	defer diag.Contain(&err)
	for _, receive := range s.receives {
		if c.slots[receive.slot], err = receive.receive(ctx, c.link); err != nil {
			return err
		}
	}
	for earlier := range s.after {
		select {
		case <-c.done[earlier]:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	outputs, err := c.scope.call(ctx, s.computation, ir.Pick(c.slots, s.inputs))
	if err != nil {
		return err
	}
	for i, slot := range s.outputs {
		c.slots[slot] = outputs[i]
	}
	for _, send := range s.sends {
		if err := send.send(c.slots[send.slot], c.link); err != nil {
			return err
		}
	}
	close(c.done[s])
	return nil
}
