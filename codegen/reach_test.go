package codegen_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/codegen/internal/amd64"
	"github.com/kiln-aot/kiln/codegen/internal/arm64"
	"github.com/kiln-aot/kiln/codegen/internal/index"
	"github.com/kiln-aot/kiln/codegen/internal/loop"
	"github.com/kiln-aot/kiln/internal/backend"
	"github.com/kiln-aot/kiln/internal/device"
	"github.com/kiln-aot/kiln/internal/device/cpu"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ir/interp"
	"github.com/kiln-aot/kiln/internal/native"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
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

// Offsets in a tensor of 6 GB overflow 32 bits, and every kind of displacement. Few of its pages are touched.
func TestAHugeTensor(t *testing.T) {
	const rows, columns, kept = 5, 300_000_001, 19
	memory, err := native.Allocate(4 * rows * columns)
	if err != nil {
		t.Skip(err)
	}
	defer func() { require.NoError(t, memory.Free()) }()
	values := tensors.View[float32](memory.Bytes)
	for i := range rows * kept {
		values[(i/kept+1)*columns-kept+i%kept] = float32(i)
	}
	chosen := tensors.Vector([]int32{4, 0, 3})

	// The interpreter would copy all of it, so it gets only the columns that matter.
	var ends []float32
	for row := range rows {
		ends = append(ends, values[(row+1)*columns-kept:][:kept]...)
	}
	want := diag.Must(interp.Run(t.Context(), onLastColumns(rows, kept, kept), interp.Env{}, tensor.Of(ends, rows, kept), chosen))

	f := onLastColumns(rows, columns, kept)
	for _, name := range native.Targets {
		opened, err := cpu.Driver.Open(name, device.Options{})
		if err != nil {
			continue
		}
		built := diag.Must(backend.Build(t.Context(), f, [32]byte{}, name, backend.Options{}))
		image := device.Image{Params: ir.Types(f.Params), Results: ir.Types(f.Results), Plan: built.Plan, Code: built.Code}
		executable, results := diag.Must(opened.Load(image, nil)), make([]device.Buffer, len(want))
		for i, result := range image.Results {
			results[i].Host = tensors.AlignedBytes(result.Bytes())
		}
		args := []device.Buffer{{Host: memory.Bytes}, {Host: chosen.Bytes()}}
		require.NoError(t, executable.Run(&device.Call{Context: t.Context()}, args, results))
		for i, result := range results {
			assert.Equal(t, tensors.Data[float32](want[i]), tensors.View[float32](result.Host), "%s, result %d", name, i)
		}
		require.NoError(t, errors.Join(executable.Close(), opened.Close()))
	}
}

// onLastColumns reads the last columns of a matrix in several ways.
func onLastColumns(rows, columns, kept int) *ir.Func {
	b := ir.NewBuilder("f")
	x := b.Param(ir.Type{DType: tensor.Float32, Shape: tensor.Shape{rows, columns}})
	chosen := b.Param(ir.Type{DType: tensor.Int32, Shape: tensor.Shape{3}})
	ends, byColumn := b.SliceAxis(x, 1, columns-kept, kept), b.Reshape(b.Transpose(x, 1, 0), tensor.Shape{rows * columns})
	return b.Finish(b.Neg(ends), b.Gather(ends, 0, chosen), b.Dot(ends, b.Transpose(ends, 1, 0)),
		b.SliceAxis(byColumn, 0, rows*(columns-kept), rows*kept))
}
