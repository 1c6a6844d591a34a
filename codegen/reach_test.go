package codegen_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/codegen/internal/amd64"
	"github.com/kiln-aot/kiln/codegen/internal/arm64"
	"github.com/kiln-aot/kiln/codegen/internal/index"
	"github.com/kiln-aot/kiln/codegen/internal/loop"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/native"
	"github.com/kiln-aot/kiln/internal/tensors"
)

// The kernel's loop, its branch, its constants and its spills all lie beyond what one arm64 instruction reaches.
func TestAHugeKernel(t *testing.T) {
	const constants, held, tasks = 70_000, 5_000, 3
	for name, encoder := range map[string]interface {
		Target() loop.Target
		Compile(k *loop.Kernel) ([]byte, int)
	}{native.AVX2: amd64.AVX2, native.AVX512: amd64.AVX512, native.ARM64: arm64.NEON} {
		if native.Check(name) != nil {
			continue
		}
		b := loop.NewBuilder(encoder.Target())
		place := loop.Place{Base: b.Argument(0)}
		b.Times(tasks, func(task index.Expr) {
			b.IfLess(index.Const(0), task, func() {
				values := []loop.Reg{b.Load(loop.I32, place, 1)}
				for i := range constants {
					values = append(values, b.Op(loop.Add, values[i], b.Int(loop.I32, i)))
				}
				sum := values[constants]
				for _, value := range values[:held] {
					sum = b.Op(loop.Xor, sum, value)
				}
				b.Store(place, sum, 1)
			})
		})
		code, frame := encoder.Compile(b.Finish())
		require.Greater(t, frame, 1<<16)

		want := int32(7)
		for range tasks - 1 {
			value, mixed := want, int32(0)
			for i := range int32(constants) {
				if i < held {
					mixed ^= value
				}
				value += i
			}
			want = value ^ mixed
		}
		region, memory := diag.Must(native.LoadCode(code)), diag.Must(native.Allocate(frame+4))
		got, scratch := tensors.View[int32](memory.Bytes[frame:]), native.Address(memory.Bytes[frame:])
		got[0] = 7
		native.Call(native.Address(region.Bytes), &scratch, scratch, 0, 1)
		assert.Equal(t, want, got[0], name)
		require.NoError(t, region.Free())
		require.NoError(t, memory.Free())
	}
}
