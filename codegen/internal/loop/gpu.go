package loop

import (
	"math"

	"github.com/kiln-aot/kiln/codegen/internal/index"
)

// On a GPU, a kernel is the work of one thread: Begin is the number of its block, and Scratch is the
// block's shared memory. Its vectors are just a few registers side by side, which the back end unrolls.

// WarpSize is the number of threads that shuffle and multiply matrices together.
const WarpSize = 32

// MatrixType is the type of the factors of a MatrixMulAdd.
type MatrixType uint8

// The matrix types.
const (
	TF32 MatrixType = iota
	Float16
	BFloat16
)

// ScalarArgument returns an Index that the kernel takes by value.
func (b *Builder) ScalarArgument(slot int) Reg {
	return b.input(input{origin: Scalar, bits: uint64(slot)}, Register{Kind: Index, Origin: Scalar, Slot: slot})
}

// Guard is a uniform Mask, or Always.
type Guard Reg

// Always is the guard that needs no test.
const Always Guard = 0

// Within returns the guard for 0 <= x < limit.
func (b *Builder) Within(x index.Expr, limit int) Guard {
	if low, high := x.Bounds(); low >= 0 && high < limit {
		return Always
	}
	return Guard(b.Compare(Below, b.Value(x), b.Int(Index, limit)))
}

// Both returns the guard that holds if two do.
func (b *Builder) Both(x, y Guard) Guard {
	if x == Always || y == Always {
		return max(x, y)
	}
	return Guard(b.Op(And, Reg(x), Reg(y)))
}

// When runs body in the threads in which a guard holds.
func (b *Builder) When(guard Guard, body func()) {
	if guard == Always {
		body()
		return
	}
	b.If(NotEqual, Reg(guard), b.Int(Mask, 0), body)
}

// Guarded returns what compute gives where a guard holds, and otherwise a fallback.
func (b *Builder) Guarded(guard Guard, fallback Reg, compute func() Reg) Reg {
	if guard == Always {
		return compute()
	}
	result := b.Variable(fallback)
	b.When(guard, func() { b.Set(result, compute()) })
	return result
}

// Barrier waits for all the block's threads, and makes what they stored visible. All must reach it.
func (b *Builder) Barrier() { b.Emit(Instr{Op: Barrier}) }

// Shuffle returns x as it is in the thread whose number differs in the bit distance, which is below WarpSize.
// The whole warp must reach it.
func (b *Builder) Shuffle(x Reg, distance int) Reg {
	return b.Define(b.Kind(x), Instr{Op: Shuffle, Args: [3]Reg{x}, Imm: distance})
}

// CopyAsync starts to copy 1, 2 or 4 aligned words from global to shared memory. Where the guard fails it
// writes zeros, and reads nothing.
func (b *Builder) CopyAsync(to, from Place, words int, guard Guard) {
	b.Emit(Instr{Op: CopyAsync, Lanes: words, Args: [3]Reg{b.pointerTo(to), b.pointerTo(from), Reg(guard)}})
}

func (b *Builder) pointerTo(p Place) Reg {
	pointer, displacement := b.Address(p.atLane(0), p.Elem.Size())
	return b.Pure(Ptr, Instr{Op: Add, Args: [3]Reg{pointer, b.Int(Index, displacement)}})
}

// CommitCopies makes a group, perhaps an empty one, of the copies that the thread has started since the last.
func (b *Builder) CommitCopies() { b.Emit(Instr{Op: CommitCopies}) }

// AwaitCopies waits for all of the thread's groups but the latest few. Other threads also need a Barrier.
func (b *Builder) AwaitCopies(but int) { b.Emit(Instr{Op: AwaitCopies, Imm: but}) }

// LoadMatrices reads four matrices of 8 rows by 4 words from shared memory. Thread 8m+r of the warp gives
// the place of row r of matrix m, and lane m of thread 4r+w gets word w of that row.
func (b *Builder) LoadMatrices(row Place) Reg {
	return b.Define(I32, Instr{Op: LoadMatrices, Args: [3]Reg{b.pointerTo(row)}})
}

// MatrixMulAdd makes a warp add the product of two matrices to a variable. A word holds one tf32 or two
// halves, and the factors are 8 words deep. With r and w as in LoadMatrices, thread 4r+w holds:
//
//	left,  16 rows:    word w of rows r and r+8, and then word w+4 of both
//	right, 8 columns:  words w and w+4 of column r, in the lanes from firstLane on
//	sum:               columns 2w and 2w+1 of row r, and then of row r+8
func (b *Builder) MatrixMulAdd(factors MatrixType, sum, left, right Reg, firstLane int) {
	b.Emit(Instr{Op: MatrixMulAdd, Dst: sum, Args: [3]Reg{left, right, sum}, Imm: int(factors), Lanes: firstLane})
}

// RoundTF32 rounds the bits of float32 values to the nearest tf32. A tie may go either way.
func (b *Builder) RoundTF32(x Reg) Reg { return b.Pure(I32, Instr{Op: RoundTF32, Args: [3]Reg{x}}) }

// PackHalves rounds two vectors of F32 to halves, and puts each pair in one word.
func (b *Builder) PackHalves(halves MatrixType, low, high Reg) Reg {
	return b.Pure(I32, Instr{Op: PackHalves, Args: [3]Reg{low, high}, Imm: int(halves)})
}

// IsAlignedRun reports whether the first lanes of a place are neighbours that a GPU can touch at once.
func (p Place) IsAlignedRun(lanes int) bool {
	stride, even := p.At.LaneStride()
	return lanes == 1 || even && stride == 1 && lanes&(lanes-1) == 0 && p.At.AtLane(0).MultipleOf(lanes)
}

// offsetByDepth adds a place's terms to a pointer. Those that change in the same loop are summed first.
func (b *Builder) offsetByDepth(pointer Reg, p Place) Reg {
	sums := make([]index.Expr, len(b.scopes))
	for _, term := range p.At.Terms {
		depth := min(b.depths[b.atom(term.Atom)], b.depth())
		sums[depth].Terms = append(sums[depth].Terms, term)
	}
	for _, sum := range sums {
		if low, high := sum.Bounds(); len(sum.Terms) > 1 && low >= math.MinInt32 && high <= math.MaxInt32 {
			pointer = b.Pure(Ptr, Instr{Op: Offset, Args: [3]Reg{pointer, b.Value(sum)}, Imm: p.Elem.Size()})
			continue
		}
		for _, term := range b.parts(sum.Times(p.Elem.Size())) {
			pointer = b.Pure(Ptr, Instr{Op: Offset, Args: [3]Reg{pointer, term.reg}, Imm: term.factor})
		}
	}
	return pointer
}

func (b *Builder) observe(p Place, isStore bool) {
	if b.Observe != nil {
		b.Observe(p, isStore)
	}
}
