package runner_test

import (
	"context"
	"encoding/binary"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/artifacts"
	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/bundle/bundletest"
	"github.com/kiln-aot/kiln/internal/bytecode"
	"github.com/kiln-aot/kiln/internal/fake"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/runner"
	"github.com/kiln-aot/kiln/tensor"
)

func sampleBytes(t testing.TB) []byte {
	data, err := bundletest.Sample("interp").Bytes()
	require.NoError(t, err)
	return data
}

func TestDamageIsRefusedOrHarmless(t *testing.T) {
	file := sampleBytes(t)
	for at := range file {
		_, err := runner.Load(file[:at])
		require.Error(t, err, "cut to %d bytes", at)

		flipped := slices.Clone(file)
		flipped[at] ^= 0xff
		model, err := runner.Load(flipped)
		if err != nil {
			continue
		}
		require.Zero(t, file[at], "byte %d is not padding, but changing it went unnoticed", at)
		scaled, err := model.Run(t.Context(), "", tensor.Map{"x": matrix(1, 2, 3, 4)})
		require.NoError(t, err)
		require.Equal(t, matrix(2, 6, 6, 12), scaled["y"])
		found, err := model.Run(t.Context(), "lookup", tensor.Map{"words": tensors.Vector([]string{"b", "c"})})
		require.NoError(t, err)
		require.Equal(t, tensors.Vector([]int32{2, -1}), found["ids"])
		total, err := count(model, 1)
		require.NoError(t, err)
		require.Equal(t, int32(11), total)
		require.NoError(t, model.Close())
	}
}

// FuzzLoad gives the sample any manifest, under a right checksum so that the changes get past it.
func FuzzLoad(f *testing.F) {
	const trailerSize = 40
	file := sampleBytes(f)
	end := len(file) - trailerSize
	offset := binary.LittleEndian.Uint64(file[end:])
	f.Add(file[offset:end])
	f.Add(file)
	f.Fuzz(func(t *testing.T, manifest []byte) {
		sum := bundle.SumOf(manifest)
		place := binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, offset), uint64(len(manifest)))
		exercise(t, slices.Concat(file[:offset], manifest, place, sum[:], []byte(bundle.Magic)))
		exercise(t, manifest)
	})
}

// FuzzBytecode gives the sample's signature "count" any program.
func FuzzBytecode(f *testing.F) {
	f.Add([]byte{6, 0, 0, 0, 1, 0, 4, 2, 1, 0, 2, 0, 7, 0, 2, 0, 0, 0, 11, 0, 2, 0, 0, 0})
	f.Add([]byte{9, 0, 0, 0, 1, 2, 3, 0, 0, 0, 1, 0, 11, 0, 0, 0, 0, 0})
	f.Fuzz(func(t *testing.T, code []byte) {
		b := bundletest.Sample("interp")
		b.Signatures = b.Signatures[1:2]
		b.Signatures[0].ShapeSets[0].Program = programFrom(code)
		if file, err := b.Bytes(); err == nil {
			exercise(t, file)
		}
	})
}

// programFrom reads six bytes for each instruction: an opcode, an index, and two pairs of numbers, of
// which it uses as many as are likely to be valid.
func programFrom(code []byte) bytecode.Program {
	const registers = 4
	program := bytecode.Program{Registers: registers}
	for raw := range slices.Chunk(code[:len(code)/6*6], 6) {
		in := bytecode.Instruction{Op: bytecode.Opcode(raw[0] % 12), Index: int(raw[1] % 4)}
		first := []int{int(raw[2] % registers), int(raw[3] % registers)}
		second := []int{int(raw[4] % 8), int(raw[5] % 8)}
		switch in.Op {
		case bytecode.Constant, bytecode.Table, bytecode.Read:
			in.Results = second[:1]
		case bytecode.Write, bytecode.Return:
			in.Args = first[:1]
		case bytecode.Jump:
			in.Targets = second[:1]
		case bytecode.Branch, bytecode.Switch:
			in.Args, in.Targets = first[:1], second
		case bytecode.Move:
			in.Args, in.Results = first, second
		default:
			in.Args, in.Results = first, second[:1]
		}
		program.Emit(in)
	}
	return program
}

// exercise describes and runs whatever loads. Errors are fine; a panic or a malformed output is not.
func exercise(t *testing.T, file []byte) {
	if described, err := artifacts.Load(file); err == nil {
		require.Equal(t, int64(len(file)), described.Describe().Sizes.File)
		described.Bytecode()
	}
	model, err := runner.Load(file)
	if err != nil {
		return
	}
	defer model.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond) // a program may loop
	defer cancel()
	for _, signature := range model.Signatures() {
		const mostElements = 1 << 12
		inputs := tensor.Map{}
		for i, spec := range signature.ShapeSets[0].Inputs {
			if spec.Static() && spec.Shape.Size() < mostElements || len(spec.Shape) < 2 && !spec.Static() {
				inputs[signature.Inputs[i].Key], _ = fake.Tensor(spec, 0)
			}
		}
		outputs, _ := model.Run(ctx, signature.Key, inputs)
		for _, output := range outputs {
			require.NoError(t, output.Check())
		}
	}
}
