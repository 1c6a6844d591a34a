package irpass

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
)

// fuse groups ops into kernels. Afterwards a function holds only fusions, weights, concatenations,
// checks and control flow.
func fuse(u *Unit, f *ir.Func) *ir.Func {
	f = padsAsConcats(f)
	stored := storedValues(u, f)
	return rebuild(f, func(r *rebuilder, v *ir.Value) *ir.Value {
		switch {
		case v.Type.IsTuple():
			return r.spread(v, r.Results(r.keep(v))) // so that each element has one Result
		case !stored[v.ID]:
			return dropped
		case !needsKernel(v):
			return nil
		}
		inner := newCopier(r.Body("kernel"))
		var args []*ir.Value
		for _, member := range cone(func(member *ir.Value) bool { return member != v && stored[member.ID] }, v) {
			for _, arg := range member.Args {
				if stored[arg.ID] && inner.copies[arg] == nil {
					inner.copies[arg] = inner.into.Emit(ir.Value{Op: ir.Param, Type: arg.Type, Attrs: ir.Attrs{Range: arg.Range}})
					args = append(args, r.get(arg))
				}
			}
		}
		return r.Emit(ir.Value{Op: ir.Fusion, Args: args, Bodies: []*ir.Func{inner.into.Finish(inner.copy(v))}})
	})
}

// needsKernel reports whether a value is computed by generated code, and is not just a place in memory.
func needsKernel(v *ir.Value) bool {
	switch v.Op {
	case ir.Param, ir.Weight, ir.Result, ir.Concat, ir.Fusion:
		return false
	}
	return !v.Type.IsTuple()
}

// padsAsConcats makes each pad a concatenation, which costs only the filling of the borders: the
// padded value's kernel writes straight into the middle.
func padsAsConcats(f *ir.Func) *ir.Func {
	return rebuild(f, func(r *rebuilder, v *ir.Value) *ir.Value {
		if v.Op != ir.Pad {
			return nil
		}
		x := r.get(v.Args[0])
		for axis := v.Rank() - 1; axis >= 0; axis-- {
			border := func(size int) *ir.Value { return r.BroadcastTo(r.get(v.Args[1]), ir.WithDim(x.Shape(), axis, size)) }
			x = r.Concat(axis, slices.DeleteFunc([]*ir.Value{border(v.Low[axis]), x, border(v.High[axis])}, isEmpty)...)
		}
		return x
	})
}

// reach says what may be computed at the point in a kernel where a value is used.
type reach uint8

const (
	nothing      reach = iota // the value must be in memory
	views                     // each element is read many times, so only index arithmetic is free
	elements                  // each element is read about once
	wholeResults              // each element goes to exactly one result, so an anchor's loops can drive them
)

// demand is one use of a value by a kernel.
type demand struct {
	kernel *kernel
	route  int // equal for uses that read the same element at the same time
	reach  reach
}

type kernel struct {
	size      int
	hasAnchor bool
}

// mostFused bounds a kernel's ops, and so the depth of recursion and the registers that it needs.
const mostFused = 200

// partition decides which values are stored. It goes from the results back, and each value joins the
// kernel that uses it if that computes no element twice.
type partition struct {
	stored  []bool
	demands [][]demand
	routes  map[[3]int]int
	// free marks what is copied into every kernel that uses it: views, constants and index arithmetic.
	free []bool
	// afterAnchor marks the values that can be an anchor's epilogue.
	afterAnchor []bool
	onGPU       bool
}

func storedValues(u *Unit, f *ir.Func) []bool {
	p := &partition{stored: make([]bool, f.Len()), demands: make([][]demand, f.Len()), routes: map[[3]int]int{}}
	p.onGPU = u.Machine.GPU != nil
	p.classify(f)
	for _, v := range slices.Concat(f.Params, f.Results) {
		p.stored[v.ID] = true
	}
	for _, v := range slices.Backward(f.Values) {
		if !needsKernel(v) {
			p.stored[v.ID] = true
			for _, arg := range v.Args {
				p.stored[arg.ID] = true
			}
			continue
		}
		if p.stored[v.ID] = p.stored[v.ID] || !p.canJoin(v); p.stored[v.ID] {
			p.demands[v.ID] = []demand{{kernel: &kernel{}, reach: wholeResults}}
		}
		for _, d := range p.demands[v.ID] {
			d.kernel.size++
			d.kernel.hasAnchor = d.kernel.hasAnchor || v.Op.IsAnchor()
			for position, arg := range v.Args {
				p.demand(arg, p.passOn(v, position, d))
			}
		}
	}
	return p.stored
}

func (p *partition) classify(f *ir.Func) {
	const longestIndex = 6
	users := f.Users()
	p.free, p.afterAnchor = make([]bool, f.Len()), make([]bool, f.Len())
	indexOps := make([]int, f.Len()) // in a scalar that follows from counters and constants; 0 for others
	for _, v := range slices.Concat(f.Params, f.Values) {
		if v.Range != nil || v.Op == ir.Constant {
			indexOps[v.ID] = 1
		}
		isIndex := v.Op.Kind() == ir.Elementwise && v.Rank() == 0 && v.DType().IsInteger()
		for _, arg := range v.Args {
			isIndex = isIndex && indexOps[arg.ID] > 0 && indexOps[arg.ID] < longestIndex
			indexOps[v.ID] = max(indexOps[v.ID], indexOps[arg.ID]+1)
			if p.afterAnchor[arg.ID] && onlyUser(users, arg) == v && (v.Op.Kind() == ir.Elementwise || v.Op == ir.Reshape) {
				p.afterAnchor[v.ID] = true
			}
		}
		if !isIndex && len(v.Args) > 0 {
			indexOps[v.ID] = 0
		}
		p.free[v.ID] = isIndex || v.Op.Kind() == ir.View || v.Op == ir.Constant || v.Op == ir.Iota
		p.afterAnchor[v.ID] = p.afterAnchor[v.ID] || v.Op.IsAnchor()
	}
}

func (p *partition) demand(v *ir.Value, d demand) {
	switch demands := p.demands[v.ID]; {
	case d.reach == nothing:
		p.stored[v.ID] = true
	case !p.free[v.ID] && len(demands) > 1:
		// Two are enough to know that it will be stored.
	case len(demands) == 0 || demands[len(demands)-1] != d:
		p.demands[v.ID] = append(demands, d)
	}
}

func (p *partition) canJoin(v *ir.Value) bool {
	demands := p.demands[v.ID]
	if p.free[v.ID] {
		return v.Op.Kind() != ir.View || !slices.ContainsFunc(demands, func(d demand) bool { return d.kernel.size > 2*mostFused })
	}
	if len(demands) != 1 || demands[0].kernel.size >= mostFused {
		return false
	}
	switch d := demands[0]; {
	case v.Op == ir.Scatter || v.Op == ir.DynamicUpdate || v.Op == ir.Place:
		return false
	case v.Op.IsAnchor():
		return d.reach == wholeResults && !d.kernel.hasAnchor
	default:
		return d.reach >= elements
	}
}

// passOn returns the demand that a value, under a demand of its own, puts on one of its arguments.
func (p *partition) passOn(v *ir.Value, position int, d demand) demand {
	if v.Op.Kind() == ir.Elementwise {
		return d
	}
	step := [3]int{d.route, v.ID, position}
	if p.routes[step] == 0 {
		p.routes[step] = len(p.routes) + 1
	}
	d.route, d.reach = p.routes[step], min(d.reach, p.reachOf(v, position))
	return d
}

func (p *partition) reachOf(v *ir.Value, position int) reach {
	arg := v.Args[position]
	switch op := v.Op; {
	case (op == ir.DynamicUpdate || op == ir.Scatter) && position == 0:
		return nothing
	case op == ir.Reshape, op == ir.Transpose, op == ir.Place && position == 0, op == ir.DynamicUpdate && position == 1:
		return wholeResults
	case op == ir.Broadcast && arg.Size() < v.Size(), op == ir.Gather && position == 0:
		return views
	case op == ir.Dot && position == 0 && viewStrides(arg) != nil: // its elements are read one at a time
		return views
	case op != ir.Dot && op != ir.Conv && op != ir.Pool && op != ir.WinogradIn && op != ir.WinogradOut:
		return elements
	case p.onGPU: // whose threads read any layout
		return views
	case position == 1 && v.Panel > 0 && !hasDensePanels(v) || !hasContiguousRows(arg):
		return nothing
	case op == ir.WinogradIn && !p.afterAnchor[arg.ID] && isPreactivation(arg):
		return elements
	}
	return views
}

// isPreactivation reports whether a value is a few cheap steps on one input, such as batch norm and
// ReLU. Computing those twice costs less than storing them.
func isPreactivation(v *ir.Value) bool {
	const mostSteps = 4
	for range mostSteps {
		if v.Op != ir.Add && v.Op != ir.Sub && v.Op != ir.Mul && v.Op != ir.Max && v.Op != ir.Min {
			break
		}
		switch x, y := v.Args[0], v.Args[1]; {
		case y.Op == ir.Broadcast:
			v = x
		case x.Op == ir.Broadcast:
			v = y
		default:
			return false
		}
	}
	return v.Op.Kind() != ir.Elementwise
}
