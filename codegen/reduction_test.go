package codegen_test

import (
	"encoding/binary"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/codegen/internal/amd64"
	"github.com/kiln-aot/kiln/codegen/internal/arm64"
	"github.com/kiln-aot/kiln/codegen/internal/cpu"
	"github.com/kiln-aot/kiln/codegen/internal/loop"
	"github.com/kiln-aot/kiln/codegen/internal/regalloc"
	"github.com/kiln-aot/kiln/internal/backend"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/machine"
	"github.com/kiln-aot/kiln/internal/native"
	"github.com/kiln-aot/kiln/internal/plan"
	"github.com/kiln-aot/kiln/tensor"
)

// One spill in the reduction loop of a product ruins it, and no test of values would notice.

type allocator interface {
	Target() loop.Target
	Allocate(k *loop.Kernel) *regalloc.Program
}

var allocators = map[string]allocator{native.AVX2: amd64.AVX2, native.AVX512: amd64.AVX512, native.ARM64: arm64.NEON}

// layer is a product with weights, or a convolution if it has a stride.
type layer struct {
	input, weights           tensor.Shape
	stride, dilation, groups int
}

var (
	denseLayers = []layer{
		{input: tensor.Shape{128, 768}, weights: tensor.Shape{768, 3072}},
		{input: tensor.Shape{3136, 64}, weights: tensor.Shape{64, 24}},
		{input: tensor.Shape{1, 2048}, weights: tensor.Shape{2048, 1000}},
		{input: tensor.Shape{49, 1001}, weights: tensor.Shape{1001, 67}},   // rows at odd distances
		{input: tensor.Shape{61, 70001}, weights: tensor.Shape{70001, 40}}, // and too far apart to share a pointer
		{tensor.Shape{1, 56, 56, 64}, tensor.Shape{3, 3, 64, 64}, 1, 1, 1},
		{tensor.Shape{1, 28, 28, 256}, tensor.Shape{3, 3, 256, 256}, 2, 1, 1},
		{tensor.Shape{1, 224, 224, 3}, tensor.Shape{7, 7, 3, 64}, 2, 1, 1},
		{tensor.Shape{1, 33, 33, 37}, tensor.Shape{5, 5, 37, 48}, 3, 2, 1},
		{tensor.Shape{1, 33, 33, 1}, tensor.Shape{5, 5, 1, 32}, 1, 2, 1},
		{tensor.Shape{1, 14, 14, 128}, tensor.Shape{3, 3, 32, 128}, 1, 1, 4},
	}
	depthwiseLayers = []layer{
		{tensor.Shape{1, 56, 56, 144}, tensor.Shape{3, 3, 1, 144}, 1, 1, 144},
		{tensor.Shape{1, 28, 28, 240}, tensor.Shape{5, 5, 1, 240}, 2, 1, 240},
		{tensor.Shape{1, 14, 14, 96}, tensor.Shape{7, 7, 1, 96}, 1, 1, 96},
	}
)

// kernels returns those of a layer with a bias, a GELU and a residual.
func (l layer) kernels(t *testing.T, target string) (all []*loop.Kernel) {
	b := ir.NewBuilder("layer")
	f32 := func(shape ...int) ir.Type { return ir.Type{DType: tensor.Float32, Shape: shape} }
	x, weights := b.Param(f32(l.input...)), b.Weight(0, f32(l.weights...))
	if l.stride == 0 {
		x = b.Dot(x, weights)
	} else {
		padding := l.weights[0] / 2 * l.dilation
		w := ir.WindowDim{Size: l.weights[0], Stride: l.stride, Dilation: l.dilation, Low: padding, High: padding}
		x = b.Conv(x, weights, []ir.WindowDim{w, w}, l.groups)
	}
	x = b.Add(b.Apply(ir.Gelu, b.Add(x, b.Weight(1, f32(l.weights[len(l.weights)-1])))), b.Param(x.Type))
	unit, err := backend.Plan(t.Context(), b.Finish(x), machine.ByTarget[target], "", backend.Options{})
	require.NoError(t, err)
	plan.Walk(unit.Plan.Steps, func(step *plan.Step) {
		all = append(all, cpu.Generate(step, unit.Machine, allocators[target].Target()).Kernel)
	})
	return all
}

// reductionLoops returns the bodies of the innermost loops that multiply and add, but store no result.
func reductionLoops(program *regalloc.Program) (bodies [][]regalloc.Instr) {
	start := -1
	for i, in := range program.Instrs {
		if in.Action == regalloc.MarkLoop {
			start = i + 1
		} else if in.Action == regalloc.JumpIf && start >= 0 {
			body := program.Instrs[start:i]
			has := func(op loop.Op) bool {
				return slices.ContainsFunc(body, func(in regalloc.Instr) bool { return in.Op == op })
			}
			if start = -1; (has(loop.MulAdd) || has(loop.MulAddLane)) && !has(loop.Store) {
				bodies = append(bodies, body)
			}
		}
	}
	return bodies
}

func TestReductionLoopsDoNotSpill(t *testing.T) {
	for target, allocator := range allocators {
		for _, l := range slices.Concat(denseLayers, depthwiseLayers) {
			t.Run(fmt.Sprint(target, l), func(t *testing.T) {
				var bodies [][]regalloc.Instr
				for _, k := range l.kernels(t, target) {
					bodies = append(bodies, reductionLoops(allocator.Allocate(k))...)
				}
				require.NotEmpty(t, bodies)
				for _, in := range slices.Concat(bodies...) {
					for _, operand := range append(in.Args[:], in.Dst) {
						// Comparing the counter with a limit in memory is free.
						require.False(t, operand.Where == regalloc.InSlot && in.Action != regalloc.Test, "%v spills", in.Op)
					}
				}
			})
		}
	}
}

// neonClass names the instructions that belong in a reduction loop, from the fields that the Arm manual gives.
func neonClass(word uint32) string {
	const frame, pool = 15, 17
	switch base := word >> 5 & 31; {
	case word&0xffc0f400 == 0x4f801000, word&0xffe0fc00 == 0x4e20cc00:
		return "fmla"
	case (word&0x3f400000 == 0x3d400000 || word&0x3f600c00 == 0x3c400000) && base != frame && base != pool:
		return "load"
	case word&0xfec00000 == 0xf8800000:
		return "prefetch"
	case word&0xbf800000 == 0x91000000, word&0xbf200000 == 0x8b000000:
		return "bump"
	case word&0xff80001f == 0xf100001f, word&0xff20001f == 0xeb00001f:
		return "compare"
	case word&0xff000010 == 0x54000000:
		return "branch"
	}
	return "other"
}

func TestNEONReductionLoopsAreLoadsAndMultiplyAdds(t *testing.T) {
	for _, l := range denseLayers {
		t.Run(fmt.Sprint(l), func(t *testing.T) {
			widest := 0
			for _, k := range l.kernels(t, native.ARM64) {
				code, _ := arm64.NEON.Compile(k)
				for _, counts := range innermostNEONLoops(code) {
					if counts["fmla"] > 0 && counts["store"] == 0 {
						assert.Zero(t, counts["other"], counts)
						widest = max(widest, counts["fmla"])
					}
				}
			}
			assert.GreaterOrEqual(t, widest, 20)
		})
	}
}

// innermostNEONLoops counts the classes of instruction in each loop that holds no branch but its own.
func innermostNEONLoops(code []byte) (loops []map[string]int) {
	const ret, frame = 0xd65f03c0, 15
	word := func(i int) uint32 { return binary.LittleEndian.Uint32(code[4*i:]) }
	for end := 0; word(end) != ret; end++ {
		if distance := int(int32(word(end)<<8) >> 13); neonClass(word(end)) == "branch" && distance < 0 {
			counts := map[string]int{}
			for i := end + distance; i < end; i++ {
				if counts[neonClass(word(i))]++; word(i)&0x3e400000 == 0x3c000000 && word(i)>>5&31 != frame {
					counts["store"]++
				}
			}
			if counts["branch"] == 0 {
				loops = append(loops, counts)
			}
		}
	}
	return loops
}
