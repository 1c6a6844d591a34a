package irpass

import (
	"context"
	"math"
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/limits"
	"github.com/kiln-aot/kiln/internal/machine"
	"github.com/kiln-aot/kiln/internal/plan"
	"github.com/kiln-aot/kiln/internal/tensors"
)

// planBuffers turns fused IR into steps. Wherever it is safe, a value is computed right where it is
// wanted: in the caller's result, in its part of a concatenation, or over a loop's last value.
func planBuffers(_ context.Context, u *Unit) error {
	outside := func(space plan.Space, values []*ir.Value) []plan.Layout {
		layouts := make([]plan.Layout, len(values))
		for i, v := range values {
			layouts[i] = denseLayout(&plan.Buffer{Space: space, Index: i, Size: v.Type.Bytes()}, v.Type)
		}
		return layouts
	}
	arena := &timeline{space: plan.Arena, weights: map[int]*plan.Buffer{}}
	if u.Machine.GPU != nil {
		arena.alignment = machine.GPULineBytes
	}
	steps := arena.function(u.Func, outside(plan.Param, u.Func.Params), outside(plan.Result, u.Func.Results), nil)
	u.Plan = &plan.Plan{
		Steps: steps, ArenaBytes: arena.assignOffsets(), Arena: arena.buffers, Weights: ir.Types(u.Prepare.Results),
		Machine: u.Machine,
	}
	if u.Plan.ArenaBytes > limits.ArenaBytes {
		return limits.Exceeded("a call needs %d GiB of working memory; the limit is %d GiB",
			u.Plan.ArenaBytes>>30, limits.ArenaBytes>>30).WithHint("compile for a smaller batch")
	}
	return nil
}

func denseLayout(buffer *plan.Buffer, t ir.Type) plan.Layout {
	return plan.Layout{Buffer: buffer, Strides: tensors.Strides(t.Shape), Type: t}
}

func sameLayout(a, b plan.Layout) bool { return a.SameStart(b) && slices.Equal(a.Strides, b.Strides) }

// slot is memory that a value may take. The times are the IDs of values.
type slot struct {
	plan.Layout
	occupant *ir.Value // the loop parameter that holds it first, if any
	freed    int       // when the occupant is last read
	changed  int       // when it is next overwritten
}

const never = math.MaxInt

// functionPlan plans one function or body.
type functionPlan struct {
	*timeline
	users   [][]*ir.Value
	slots   map[*ir.Value]slot
	results map[*ir.Value][]*ir.Value // the Result of each element of a tuple, or nil
	steps   []*plan.Step
}

// function returns the steps that compute f's results into the given layouts. In the body of a loop,
// carried names the parameters that lie there first.
func (t *timeline) function(f *ir.Func, params, results []plan.Layout, carried []*ir.Value) []*plan.Step {
	p := &functionPlan{timeline: t, users: f.Users(), slots: map[*ir.Value]slot{}, results: map[*ir.Value][]*ir.Value{}}
	for i, param := range f.Params {
		p.slots[param] = slot{Layout: params[i]}
	}
	for _, v := range f.Values {
		if v.Type.IsTuple() {
			p.results[v] = make([]*ir.Value, len(v.Type.Tuple))
		} else if v.Op == ir.Result {
			p.results[v.Args[0]][v.Index] = v
		}
	}
	for i, result := range f.Results {
		s := slot{Layout: results[i], freed: -1, changed: never}
		if carried != nil {
			s.occupant, s.freed = carried[i], p.lastUse(carried[i])
		}
		p.offer(result, s, nil)
	}
	for _, v := range slices.Backward(f.Values) {
		p.settle(v)
	}
	for _, v := range f.Values {
		p.emit(v)
	}
	sources := p.layouts(f.Results)
	for i, result := range f.Results {
		// Where carried values change places, each is saved before any is overwritten.
		if slices.Contains(carried, result) && result != carried[i] {
			sources[i] = p.copy(p.newLayout(result), sources[i], result.Source)
		}
	}
	for i, source := range sources {
		p.copy(results[i], source, f.Results[i].Source)
	}
	return p.steps
}

func (p *functionPlan) lastUse(v *ir.Value) int {
	last := -1
	for _, user := range p.users[v.ID] {
		if user == nil {
			return never
		}
		last = max(last, user.ID)
	}
	return last
}

// overwritten returns the argument that a value starts from and changes in place, and the op that does
// so. The argument is nil if there is none, or if the op also reads it in another way.
func overwritten(v *ir.Value) (base, op *ir.Value) {
	switch {
	case v.Op == ir.Result && isLoop(v.Args[0]):
		base, op = v.Args[0].Args[v.Index], v.Args[0]
	case v.Op == ir.Fusion && inPlace(v):
		body := v.Bodies[0]
		param := body.Results[0].Args[0]
		if onlyUser(body.Users(), param) == nil {
			return nil, v
		}
		base, op = v.Args[param.Index], v
	default:
		return nil, v
	}
	if rest := op.Args[slices.Index(op.Args, base)+1:]; slices.Contains(rest, base) {
		return nil, op
	}
	return base, op
}

func inPlace(fusion *ir.Value) bool {
	root := fusion.Bodies[0].Results[0].Op
	return root == ir.DynamicUpdate || root == ir.Scatter
}

// offer gives a value a slot, if it has none yet and nothing would be lost. taker is the op that
// overwrites the slot, if it is one of the value's users.
func (p *functionPlan) offer(v *ir.Value, s slot, taker *ir.Value) {
	_, isPlaced := p.slots[v]
	if isPlaced || v.Op == ir.Weight || v.Op == ir.Result && v.Args[0].Op == ir.Exchange {
		return
	}
	written := v.ID
	if v.Op == ir.Result {
		written = v.Args[0].ID
	}
	if base, _ := overwritten(v); written < s.freed || written == s.freed && (base == nil || base != s.occupant) {
		return
	}
	for _, user := range p.users[v.ID] {
		if s.changed != never && (user == nil || user != taker && user.ID >= s.changed) {
			return
		}
	}
	p.slots[v] = s
}

// settle gives a value memory of its own unless it took an offer, and offers that memory to the values
// that it is made from.
func (p *functionPlan) settle(v *ir.Value) {
	if v.Type.IsTuple() {
		return
	}
	if v.Op == ir.Weight {
		p.slots[v] = slot{Layout: denseLayout(p.weight(v), v.Type)}
		return
	}
	s, isPlaced := p.slots[v]
	if !isPlaced {
		s = slot{Layout: p.ownLayout(v), freed: -1, changed: never}
		p.slots[v] = s
	}
	if base, op := overwritten(v); base != nil {
		s.changed = op.ID
		p.offer(base, s, op)
	}
	if v.Op == ir.Concat {
		for i, part := range concatParts(v, s.Layout) {
			p.offer(v.Args[i], slot{Layout: part, freed: s.freed, changed: s.changed}, nil)
		}
	}
}

func concatParts(v *ir.Value, whole plan.Layout) []plan.Layout {
	parts := make([]plan.Layout, len(v.Args))
	for i, arg := range v.Args {
		whole.Type = arg.Type
		parts[i] = whole
		whole.Offset += arg.Shape()[v.Axis] * whole.Strides[v.Axis]
	}
	return parts
}

func (p *functionPlan) layouts(values []*ir.Value) []plan.Layout {
	layouts := make([]plan.Layout, len(values))
	for i, v := range values {
		layouts[i] = p.slots[v].Layout
	}
	return layouts
}
