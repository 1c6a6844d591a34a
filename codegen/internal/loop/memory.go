package loop

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"

	"github.com/kiln-aot/kiln/codegen/internal/index"
)

// Place is a position in memory, which may differ from lane to lane.
type Place struct {
	Base Reg
	Elem Elem
	At   index.Expr // in elements
}

func (p Place) atLane(lane int) Place { return Place{p.Base, p.Elem, p.At.AtLane(lane)} }

// loadPolicy says how far loads may move.
type loadPolicy struct {
	shared bool
	depth  int // of the outermost scope that a load may move to
	epoch  int // loads of different epochs are never merged
}

// SharingLoads runs build with loads treated as pure: merged, and moved out of the loops that build
// opens. Nothing in build may write memory that it also reads.
func (b *Builder) SharingLoads(build func()) {
	b.loads = loadPolicy{shared: true, depth: b.depth(), epoch: b.loads.epoch + 1}
	build()
	b.loads.shared = false
}

// part is a multiple of a register.
type part struct {
	factor int
	reg    Reg
}

// parts returns an expression's terms, outermost first, so that partial sums are loop-invariant.
func (b *Builder) parts(e index.Expr) []part {
	parts := make([]part, len(e.Terms))
	for i, term := range e.Terms {
		parts[i] = part{term.Factor, b.atom(term.Atom)}
	}
	slices.SortStableFunc(parts, func(x, y part) int { return cmp.Compare(b.depths[x.reg], b.depths[y.reg]) })
	return parts
}

// Address returns a pointer and a displacement for a place that is the same in every lane. size is the
// bytes of the access.
func (b *Builder) Address(p Place, size int) (pointer Reg, displacement int) {
	bytes := p.At.Times(p.Elem.Size())
	pointer, displacement = p.Base, bytes.Offset
	if b.MinDisplacement == 0 {
		// Such a target faults on a pointer below zero, whatever is added to it.
		low, _ := bytes.Plus(-bytes.Offset).Bounds()
		displacement += min(low, 0)
	}
	displacement = b.reachable(displacement, size)
	if folded := bytes.Offset - displacement; folded != 0 {
		pointer = b.Pure(Ptr, Instr{Op: Add, Args: [3]Reg{pointer, b.Int(Index, folded)}})
	}
	if b.GPU {
		return b.offsetByDepth(pointer, p), displacement
	}
	for _, part := range b.parts(bytes) {
		pointer = b.offset(pointer, part)
	}
	return pointer, displacement
}

// reachable returns the part of a displacement that an access can add for free. Neighbouring accesses leave
// the same rest, and so share a pointer.
func (b *Builder) reachable(displacement, size int) int {
	if b.MinDisplacement <= displacement && displacement <= b.MaxDisplacement {
		return displacement
	}
	unit, window := 1, b.MaxDisplacement/2+1
	if b.ScaledDisplacements > 0 {
		unit = 1 << (bits.Len(uint(size)) - 1)
		window = unit * b.ScaledDisplacements
	}
	return (displacement%window + window) % window / unit * unit
}

// cursor identifies a pointer that advances by a number of bytes on each trip of a loop.
type cursor struct {
	start Reg
	bytes int
}

// offset adds a multiple of a register to a pointer. In an innermost loop, a multiple of the counter
// becomes a pointer that advances.
func (b *Builder) offset(pointer Reg, by part) Reg {
	c := b.scopes[b.depth()].counter
	if c == nil || c.reg != by.reg || c.hasLoops || b.depths[pointer] >= b.depth() {
		return b.Pure(Ptr, Instr{Op: Offset, Args: [3]Reg{pointer, by.reg}, Imm: by.factor})
	}
	key := cursor{pointer, by.factor}
	if known, ok := c.cursors[key]; ok {
		return known
	}
	if first, isConst := b.Register(c.first).Int(); !isConst || first != 0 {
		pointer = b.Pure(Ptr, Instr{Op: Offset, Args: [3]Reg{pointer, c.first}, Imm: by.factor})
	}
	moving := b.newReg(Register{Kind: Ptr, Mutable: true}, b.depth())
	b.scopes[b.depth()-1].append(Instr{Op: Move, Dst: moving, Args: [3]Reg{pointer}})
	c.cursors[key] = moving
	c.advances = append(c.advances, Instr{Op: Add, Dst: moving, Args: [3]Reg{moving}, Imm: by.factor})
	return moving
}

// wholeWords returns how many 32-bit lanes hold count neighbouring elements, if they fill them.
func (b *Builder) wholeWords(p Place, count int) (words int, ok bool) {
	stride, even := p.At.LaneStride()
	bytes := count * p.Elem.Size()
	return bytes / 4, even && stride == 1 && bytes%4 == 0 && (!b.GPU || p.IsAlignedRun(count))
}

// Load reads the first lanes of a vector, or a scalar or uniform value if the place has no lanes.
// Narrow elements are extended to I32.
func (b *Builder) Load(kind Kind, p Place, lanes int) Reg {
	b.observe(p, false)
	if !p.At.HasLane() {
		return b.load(kind, p, Instr{Op: Load, Elem: p.Elem})
	}
	words, contiguous := b.wholeWords(p, lanes)
	if !contiguous {
		return b.Assemble(lanes, func(lane int) Reg { return b.Load(kind, p.atLane(lane), 1) })
	}
	loaded := b.load(kind, p.atLane(0), Instr{Op: Load, Lanes: words})
	if p.Elem == Bits32 {
		return loaded
	}
	return b.Pure(I32, Instr{Op: Unpack, Elem: p.Elem, Args: [3]Reg{loaded}})
}

func (b *Builder) load(kind Kind, p Place, in Instr) Reg {
	in.Args[0], in.Imm = b.Address(p, in.Bytes())
	if !b.loads.shared {
		return b.Define(kind, in)
	}
	// A load must stay inside any guard that makes its address valid.
	depth := b.depth()
	for depth > b.loads.depth && !b.scopes[depth].guarded {
		depth--
	}
	return b.hoist(computation{Instr: in, kind: kind, epoch: b.loads.epoch}, depth)
}

// Store writes the first lanes of a vector, or one value if the place has no lanes.
func (b *Builder) Store(p Place, value Reg, lanes int) {
	if b.observe(p, true); b.rehearsing {
		return
	}
	in := Instr{Op: Store, Elem: p.Elem}
	if p.At.HasLane() {
		words, contiguous := b.wholeWords(p, lanes)
		if !contiguous {
			for lane := range lanes {
				b.Store(p.atLane(lane), b.Spread(value, lane), 1)
			}
			return
		}
		if p.Elem != Bits32 {
			value = b.Pure(I32, Instr{Op: Pack, Elem: p.Elem, Args: [3]Reg{value}})
		}
		in = Instr{Op: Store, Lanes: words}
	}
	in.Args[0], in.Imm = b.Address(p.atLane(0), in.Bytes())
	in.Args[1] = value
	b.Emit(in)
}

// Prefetch hints that a place, which need not be valid, will be read: within the next few hundred
// cycles, or else later.
func (b *Builder) Prefetch(p Place, later bool) {
	if b.NoPrefetch {
		return
	}
	in := Instr{Op: Prefetch}
	if later {
		in.Lanes = 1
	}
	in.Args[0], in.Imm = b.Address(p.atLane(0), Bits64.Size())
	b.Emit(in)
}

// PrefetchRows rehearses code for each of some rows, and emits only prefetches: for the runs of memory
// outside the scratch that it would read or write, unless all the rows share them.
func (b *Builder) PrefetchRows(rows int, rehearse func(row int)) {
	var places []Place
	touches := map[string]int{}
	key := func(p Place) string { return fmt.Sprint(p.Base, p.At) }
	observer := b.Observe
	b.rehearsing, b.Observe = true, func(p Place, _ bool) {
		if stride, even := p.At.LaneStride(); even && stride == 1 && b.Register(p.Base).Origin == Argument {
			places = append(places, p)
			touches[key(p)]++
		}
	}
	for row := range rows {
		rehearse(row)
	}
	b.rehearsing, b.Observe = false, observer
	for _, p := range places {
		if touches[key(p)] < rows {
			b.Prefetch(p, false)
		}
	}
}
