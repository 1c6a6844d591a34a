package wasm

import (
	"slices"

	"github.com/kiln-aot/kiln/codegen/internal/loop"
)

// A kernel's parameters, which are its first locals.
const (
	tableLocal = iota
	scratchLocal
	beginLocal
	endLocal
	kernelParams
)

func typeOf(kind loop.Kind) valueType {
	switch {
	case kind.IsVector():
		return v128
	case kind == loop.F64:
		return f64
	case kind == loop.I64:
		return i64
	}
	return i32
}

// locals gives each register a local. Engines allocate the real registers, but they limit a function's
// locals and pay for each, so registers that are never needed together share one.
type locals struct {
	of    []int       // by Reg
	types []valueType // of those that follow the parameters
}

func assignLocals(k *loop.Kernel) locals {
	l := locals{of: make([]int, len(k.Registers))}
	lives := lifetimesOf(k)
	free := map[valueType][]int{}
	take := func(r loop.Reg) {
		t := typeOf(k.Kind(r))
		if last := len(free[t]) - 1; last >= 0 {
			l.of[r], free[t] = free[t][last], free[t][:last]
		} else {
			l.of[r], l.types = kernelParams+len(l.types), append(l.types, t)
		}
	}
	starting, ending := make([][]loop.Reg, lives.now+1), make([][]loop.Reg, lives.now+1)
	for number, register := range k.Registers {
		switch r := loop.Reg(number); register.Origin {
		case loop.Scratch:
			l.of[r] = scratchLocal
		case loop.Begin:
			l.of[r] = beginLocal
		case loop.End:
			l.of[r] = endLocal
		case loop.Argument:
			take(r)
		case loop.Computed:
			if first, last := lives.first[r], lives.last[r]; first > 0 {
				starting[first], ending[last] = append(starting[first], r), append(ending[last], r)
			}
		}
	}
	for moment := range starting {
		for _, r := range starting[moment] {
			take(r)
		}
		for _, r := range ending[moment] {
			t := typeOf(k.Kind(r))
			free[t] = append(free[t], l.of[r])
		}
	}
	return l
}

// declare appends the list of locals with which a function starts.
func (l locals) declare(a *assembler) {
	a.unsigned(len(l.types))
	for _, t := range l.types {
		a.bytes(1, byte(t))
	}
}

// lifetimes holds the first and last moments, counted from 1, at which each register is needed.
type lifetimes struct {
	first, last []int
	now         int
	loops       []*openLoop // around the current moment, outermost first
}

// openLoop collects the registers that must last through every trip of a loop.
type openLoop struct {
	start   int
	lasting []loop.Reg
}

func lifetimesOf(k *loop.Kernel) *lifetimes {
	l := &lifetimes{first: make([]int, len(k.Registers)), last: make([]int, len(k.Registers))}
	l.visit(k.Body)
	return l
}

func (l *lifetimes) visit(block *loop.Block) {
	for _, in := range block.Instrs {
		l.now++
		if in.Op != loop.Repeat {
			l.touch(in)
			if in.Body != nil {
				l.visit(in.Body)
			}
			continue
		}
		open := &openLoop{start: l.now}
		l.loops = append(l.loops, open)
		l.visit(in.Body)
		l.now++
		l.touch(in)
		l.loops = l.loops[:len(l.loops)-1]
		for _, r := range open.lasting {
			l.last[r] = l.now
		}
	}
}

func (l *lifetimes) touch(in *loop.Instr) {
	for _, r := range [...]loop.Reg{in.Args[0], in.Args[1], in.Args[2], in.Dst} {
		if r == 0 {
			continue
		}
		if l.first[r] == 0 {
			l.first[r] = l.now
		}
		l.last[r] = l.now
		if outermost := slices.IndexFunc(l.loops, func(o *openLoop) bool { return o.start > l.first[r] }); outermost >= 0 {
			l.loops[outermost].lasting = append(l.loops[outermost].lasting, r)
		}
	}
}
