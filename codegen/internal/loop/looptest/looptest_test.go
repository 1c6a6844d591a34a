package looptest

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/codegen/internal/index"
	"github.com/kiln-aot/kiln/codegen/internal/loop"
	"github.com/kiln-aot/kiln/internal/tensors"
)

var target = loop.Target{Lanes: 4, WideIndex: true, MinDisplacement: -1024, MaxDisplacement: 1024}

// doubling returns a kernel that doubles some floats from a position on, and stores them in its first argument.
func doubling(from func(b *loop.Builder) loop.Reg, position, count int) *loop.Kernel {
	b := loop.NewBuilder(target)
	x := b.Load(loop.F32, loop.Place{Base: from(b), At: index.Lanes(count).Plus(position)}, count)
	b.Store(loop.Place{Base: b.Argument(0), At: index.Lanes(count)}, b.Op(loop.Add, x, x), count)
	return b.Finish()
}

func TestAccessesAreChecked(t *testing.T) {
	values := []float32{1, 2, 3, 4}
	call := Call{Table: [][]byte{tensors.BytesOf(values)}, ScratchBytes: 64}
	argument := func(b *loop.Builder) loop.Reg { return b.Argument(0) }
	require.NoError(t, Run(doubling(argument, 1, 3), target, call))
	assert.Equal(t, []float32{4, 6, 8, 4}, values)

	assert.EqualError(t, Run(doubling(argument, 1, 4), target, call), "load touches bytes 4 to 20 of a buffer of 16")
	assert.EqualError(t, Run(doubling(argument, -1, 2), target, call), "load touches bytes -4 to 4 of a buffer of 16")
	scratch := func(b *loop.Builder) loop.Reg { return b.Input(loop.Scratch) }
	assert.ErrorContains(t, Run(doubling(scratch, 0, 4), target, call), "read before it is written")
}

func TestWhatWouldTrapIsRefused(t *testing.T) {
	b := loop.NewBuilder(target)
	quotient := b.Op(loop.Div, b.Input(loop.End), b.Input(loop.Begin))
	b.Store(loop.Place{Base: b.Argument(0), Elem: loop.Bits64}, quotient, 1)
	k, memory := b.Finish(), []int64{0}
	require.NoError(t, Run(k, target, Call{Table: [][]byte{tensors.BytesOf(memory)}, Begin: 2, End: 7}))
	assert.Equal(t, []int64{3}, memory)
	assert.ErrorContains(t, Run(k, target, Call{Table: [][]byte{nil}, End: 7}), "div is not defined for 7 and 0")
}
