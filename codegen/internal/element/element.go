// Package element generates the code for single elements, or vectors of neighbouring elements, of a
// fusion's values. Views become index arithmetic and elementwise ops become register arithmetic, so a
// schedule deals only with the order of the loops and with its own op.
package element

import (
	"slices"
	"strconv"
	"strings"

	"github.com/kiln-aot/kiln/codegen/internal/index"
	"github.com/kiln-aot/kiln/codegen/internal/loop"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/tensor"
)

// Operand says where a fusion's parameter or result is.
type Operand struct {
	Base    loop.Reg
	Offset  int // in elements, like the strides
	Strides []int
	Index   *index.Expr // instead of the above, for a scalar that is the index of a tile
}

// Emitter generates code for one fusion.
type Emitter struct {
	*loop.Builder
	Body *ir.Func
	// Domain is the value whose elements a schedule visits: the fusion's Anchor if it has one.
	Domain *ir.Value

	params   []Operand
	out      Operand
	epilogue []*ir.Value // the values that depend on Domain, in order
}

// New returns an emitter for a fusion's body.
func New(b *loop.Builder, body *ir.Func, params []Operand, out Operand) *Emitter {
	e := &Emitter{Builder: b, Body: body, params: params, out: out, Domain: body.Anchor()}
	if e.Domain == nil {
		// Visiting elements before a reshape, rather than after, spares dividing to find their indices.
		for e.Domain = body.Results[0]; carried(e.Domain) != nil && e.Domain.Op != ir.Transpose; {
			e.Domain = carried(e.Domain)
		}
	}
	depends := make([]bool, body.Len())
	depends[e.Domain.ID] = true
	for _, v := range body.Values {
		if v.ID > e.Domain.ID && slices.ContainsFunc(v.Args, func(arg *ir.Value) bool { return depends[arg.ID] }) {
			depends[v.ID] = true
			e.epilogue = append(e.epilogue, v)
		}
	}
	if body.Anchor() == nil {
		e.epilogue = slices.DeleteFunc(e.epilogue, func(v *ir.Value) bool { return carried(v) == nil })
	}
	return e
}

// carried returns the argument whose every element an op moves to exactly one place, if there is one.
func carried(v *ir.Value) *ir.Value {
	switch v.Op {
	case ir.Reshape, ir.Transpose, ir.Place:
		return v.Args[0]
	case ir.DynamicUpdate:
		return v.Args[1]
	}
	return nil
}

// Arith returns the arithmetic of a value's data type.
func (e *Emitter) Arith(v *ir.Value) Arith { return Arith{e.Builder, v.DType()} }

// LanesFor returns the most lanes in which a schedule can accumulate a value.
func (e *Emitter) LanesFor(v *ir.Value) int {
	if KindOf(v.DType()).IsVector() {
		return e.Lanes
	}
	return 1
}

// Value returns a value's elements at an index, in which index.Lanes(lanes) may appear. A 64-bit
// value must be the same in every lane.
func (e *Emitter) Value(v *ir.Value, at []index.Expr, lanes int) loop.Reg {
	return e.evaluation(lanes).value(v, at).regs[0]
}

// Place returns where in memory a value's elements are, if it is a view of a parameter.
func (e *Emitter) Place(v *ir.Value, at []index.Expr) (loop.Place, bool) {
	ev := e.evaluation(1)
	for v.Op.Kind() == ir.View {
		v, at = v.Args[0], ev.viewed(v, at)
	}
	if v.Op != ir.Param || e.params[v.Index].Index != nil {
		return loop.Place{}, false
	}
	return e.Arith(v).place(e.params[v.Index], at), true
}

// Position returns one integer of a value, limited to [low, high].
func (e *Emitter) Position(v *ir.Value, at []index.Expr, low, high int) index.Expr {
	return e.evaluation(1).positions(v, at, low, high)[0]
}

// Complete takes the anchor's elements at an index, computes what follows from them, and stores it.
func (e *Emitter) Complete(at []index.Expr, lanes int, anchor loop.Reg) {
	result := value{regs: []loop.Reg{e.Arith(e.Domain).Normalize(anchor)}, varies: hasLane(at)}
	e.evaluation(lanes).finish(at, result)
}

// Compute is Complete for a fusion without an anchor.
func (e *Emitter) Compute(at []index.Expr, lanes int) {
	ev := e.evaluation(lanes)
	ev.finish(at, ev.value(e.Domain, at))
}

// ReadResult returns what the result's memory holds at an index, for an op that works in place.
func (e *Emitter) ReadResult(at []index.Expr, lanes int) loop.Reg {
	return e.evaluation(lanes).load(e.Arith(e.Body.Results[0]), e.out, at).regs[0]
}

// value is an IR value's elements in registers: one register, or one for each lane if the type has
// 64 bits and varies.
type value struct {
	regs   []loop.Reg
	varies bool // from lane to lane
}

func uniform(r loop.Reg) value { return value{regs: []loop.Reg{r}} }

// evaluation computes values for one vector of results.
type evaluation struct {
	*Emitter
	lanes int
	known map[string]value
}

func (e *Emitter) evaluation(lanes int) *evaluation { return &evaluation{Emitter: e, lanes: lanes} }

func hasLane(at []index.Expr) bool { return slices.ContainsFunc(at, index.Expr.HasLane) }

func atLane(at []index.Expr, lane int) []index.Expr {
	result := make([]index.Expr, len(at))
	for axis, position := range at {
		result[axis] = position.AtLane(lane)
	}
	return result
}

// finish carries the domain's elements through the epilogue and stores them.
func (ev *evaluation) finish(at []index.Expr, domain value) {
	type located struct {
		value
		at []index.Expr
	}
	last := located{domain, at}
	reached := map[*ir.Value]located{ev.Domain: last}
	for _, v := range ev.epilogue {
		if source := carried(v); source != nil {
			from, ok := reached[source]
			if !ok {
				continue // a view of the domain that the domain's own computation already covered
			}
			last = located{from.value, ev.moved(v, from.at)}
			reached[v] = last
			continue
		}
		for _, arg := range v.Args {
			if from, ok := reached[arg]; ok {
				last.at = from.at
			}
		}
		args := make([]value, len(v.Args))
		for i, arg := range v.Args {
			if from, ok := reached[arg]; ok {
				args[i] = from.value
			} else {
				args[i] = ev.value(arg, last.at)
			}
		}
		last.value = ev.apply(v, args)
		reached[v] = last
	}
	ev.store(ev.Arith(ev.Body.Results[0]), last.at, last.value)
}

// moved returns the index to which an op moves the element at an index of its carried argument.
func (ev *evaluation) moved(v *ir.Value, at []index.Expr) []index.Expr {
	switch v.Op {
	case ir.Reshape:
		return index.Reshape(at, v.Args[0].Shape(), v.Shape())
	case ir.Transpose:
		return ir.Pick(at, v.Dims)
	}
	return ev.shifted(at, v.Args[len(v.Args)-v.Rank():], carried(v).Shape(), v.Shape())
}

// viewed returns the index in a view's argument of the element at an index of the view.
func (ev *evaluation) viewed(v *ir.Value, at []index.Expr) []index.Expr {
	source := v.Args[0].Shape()
	result := make([]index.Expr, len(source))
	switch v.Op {
	case ir.Reshape:
		return index.Reshape(at, v.Shape(), source)
	case ir.Transpose:
		return ir.Pick(at, ir.Inverse(v.Dims))
	case ir.DynamicSlice:
		return ev.shifted(at, v.Args[1:], v.Shape(), source)
	case ir.Slice:
		for axis := range result {
			result[axis] = at[axis].Times(v.Step[axis]).Plus(v.Start[axis])
		}
	default:
		for axis, size := range source {
			if size != 1 {
				result[axis] = at[v.Dims[axis]]
			}
		}
	}
	return result
}

// shifted turns an index within a block into one within the whole.
func (ev *evaluation) shifted(at []index.Expr, starts []*ir.Value, block, whole tensor.Shape) []index.Expr {
	result := make([]index.Expr, len(at))
	for axis, start := range starts {
		result[axis] = at[axis].Add(ev.positions(start, nil, 0, whole[axis]-block[axis])[0])
	}
	return result
}

func (ev *evaluation) value(v *ir.Value, at []index.Expr) value {
	for v.Op.Kind() == ir.View {
		v, at = v.Args[0], ev.viewed(v, at)
	}
	switch v.Op {
	case ir.Constant:
		return uniform(ev.Arith(v).Constant(v.Literal))
	case ir.Iota:
		return ev.fromIndex(ev.Arith(v), at[v.Axis])
	}
	key := keyOf(v, at)
	result, ok := ev.known[key]
	if !ok {
		if ev.known == nil {
			ev.known = map[string]value{}
		}
		result = ev.compute(v, at)
		ev.known[key] = result
	}
	return result
}

// keyOf identifies a value's elements at an index.
func keyOf(v *ir.Value, at []index.Expr) string {
	var key strings.Builder
	key.WriteString(strconv.Itoa(v.ID))
	for _, position := range at {
		key.WriteString("," + position.String())
	}
	return key.String()
}

func (ev *evaluation) compute(v *ir.Value, at []index.Expr) value {
	switch v.Op {
	case ir.Param:
		if position := ev.params[v.Index].Index; position != nil {
			return ev.fromIndex(ev.Arith(v), *position)
		}
		return ev.load(ev.Arith(v), ev.params[v.Index], at)
	case ir.Gather:
		return ev.gather(v, at)
	}
	args := make([]value, len(v.Args))
	for i, arg := range v.Args {
		args[i] = ev.value(arg, at)
	}
	return ev.apply(v, args)
}
