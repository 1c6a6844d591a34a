package divergence

import (
	"math/bits"
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// search is the bisection of one function: a cluster's, or a body inside it.
type search struct {
	*cluster
	*cuts
	args      pair
	reference map[*ir.Value]*tensor.Tensor
}

// finding is a value that differs in some prefix of the function.
type finding struct {
	value      *ir.Value
	difference error
}

// bisect returns nil if the function's results agree. Otherwise it finds two neighbouring places, such that all is
// well up to the first and not up to the second. Since each trial looks at everything that later nodes can see, a
// difference that reaches the results shows in all trials from its start on.
func (c *cluster) bisect(f *ir.Func, args pair) *Parting {
	s := &search{cluster: c, cuts: cutsOf(f), args: args}
	s.observe()
	good, bad := 0, len(s.places)-1
	found := s.try(bad)
	if found == nil {
		return nil
	}
	for trial, trials := 0, bits.Len(uint(bad)); bad-good > 1; trial++ {
		c.step("bisecting", trial, trials)
		middle := (good + bad) / 2
		if earlier := s.try(middle); earlier != nil {
			bad, found = middle, earlier
		} else {
			good = middle
		}
	}
	if found.value.Op == ir.Result {
		if inner := s.descend(found.value.Args[0]); inner != nil {
			return inner
		}
	}
	return &Parting{Node: c.node(found.value), Difference: found.difference, Cause: s.cause(found.value)}
}

// observe keeps the interpreter's values that a trial can ask for.
func (s *search) observe() {
	s.step("interpreting", 0, 0)
	s.reference = map[*ir.Value]*tensor.Tensor{}
	for i, param := range s.f.Params {
		s.reference[param] = s.args.want[i]
	}
	wanted := map[*ir.Value]bool{}
	for _, v := range s.f.Values {
		wanted[v] = s.crossesAny(v)
		if v.Op.Kind() == ir.Control {
			for _, arg := range v.Args {
				wanted[arg] = true
			}
		}
	}
	s.interpret(s.f, s.args.want, func(v *ir.Value, result *tensor.Tensor) {
		if wanted[v] {
			s.reference[v] = result
		}
	})
}

func (s *search) want(values []*ir.Value) []*tensor.Tensor {
	found := make([]*tensor.Tensor, len(values))
	for i, v := range values {
		found[i] = s.reference[v]
	}
	return found
}

// try compiles the function up to one of its places. Of the values that differ it returns the latest, which is the
// last node's unless compiling that node changes the code for an earlier one.
func (s *search) try(cut int) *finding {
	place := s.places[cut]
	live := s.crossing(len(s.f.Params), place)
	got, err := s.runOnce(s.prefix(place, live), s.Build, s.args.got)
	if err != nil {
		for _, v := range slices.Backward(s.values[:place]) {
			if v.Source != "" {
				return &finding{v, failure(err)}
			}
		}
		return nil
	}
	for i, difference := range slices.Backward(differences(got, s.want(live), s.strict)) {
		if difference != nil {
			return &finding{live[i], difference}
		}
	}
	return nil
}

// cause compiles the node of a value alone.
func (s *search) cause(v *ir.Value) Cause {
	next, _ := slices.BinarySearch(s.places, v.ID+1)
	from, to := s.places[next-1], s.places[next]
	inputs, results := s.crossing(0, from), s.crossing(from, to)
	if s.agrees(s.part(inputs, from, to, results), s.Build, s.want(inputs), s.want(results)) {
		return Context
	}
	return Itself
}

// descend looks inside a loop or a conditional, whose bodies it compiles as functions of their own. It returns nil
// if those agree, or if the op is part of how a single node is computed.
func (s *search) descend(owner *ir.Value) *Parting {
	hasOwnNodes := false
	for _, body := range owner.Bodies {
		body.Walk(func(v *ir.Value) { hasOwnNodes = hasOwnNodes || v.Source != "" && v.Source != owner.Source })
	}
	if !hasOwnNodes || owner.Op != ir.While && owner.Op != ir.Case {
		return nil
	}
	got, err := s.runOnce(s.prefix(owner.ID, owner.Args), s.Build, s.args.got)
	if err != nil {
		return nil
	}
	args, scope := pair{got: got, want: s.want(owner.Args)}, Scope{Node: s.node(owner), Loops: owner.Op == ir.While}
	var inner *Parting
	if scope.Loops {
		inner, scope.Index = s.followLoop(owner.Bodies[0], owner.Bodies[1], args)
	} else {
		if scope.Index = tensors.Ints(args.want[0])[0]; scope.Index < 0 || scope.Index >= len(owner.Bodies) {
			scope.Index = len(owner.Bodies) - 1
		}
		inner = s.bisect(owner.Bodies[scope.Index], pair{got: args.got[1:], want: args.want[1:]})
	}
	if inner != nil {
		inner.Within = slices.Insert(inner.Within, 0, scope)
	}
	return inner
}

// followLoop runs a loop trip by trip on both sides, and bisects the first that differs.
func (c *cluster) followLoop(condition, body *ir.Func, state pair) (*Parting, int) {
	compiledCondition := c.compile(condition, c.Build)
	defer compiledCondition.machine.Close()
	compiledBody := c.compile(body, c.Build)
	defer compiledBody.machine.Close()
	both := func(f *ir.Func, loaded compiled) (results pair, agree bool) {
		got, err := loaded.run(state.got)
		results = pair{got: got, want: c.interpret(f, state.want, nil)}
		return results, err == nil && firstError(differences(got, results.want, c.strict)) == nil
	}
	for trip := 0; ; trip++ {
		goesOn, agree := both(condition, compiledCondition)
		if !agree {
			return c.bisect(condition, state), trip
		}
		if goesOn.want[0].Bytes()[0] == 0 {
			return nil, trip
		}
		next, agree := both(body, compiledBody)
		if !agree {
			return c.bisect(body, state), trip
		}
		copy(state.got, next.got)
		copy(state.want, next.want)
	}
}
