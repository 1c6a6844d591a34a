package codegen_test

import (
	"bytes"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/backend"
	"github.com/kiln-aot/kiln/internal/cudacode"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ir/irtest"
	"github.com/kiln-aot/kiln/internal/machine"
	"github.com/kiln-aot/kiln/tensor"
)

func requirePtxas(t *testing.T) {
	if _, err := exec.LookPath("ptxas"); err != nil {
		t.Skip("ptxas is not on the PATH")
	}
	t.Parallel()
}

// together returns one function that computes all of several, so that one run of ptxas checks them.
func together(functions []*ir.Func) *ir.Func {
	b := &sketch{Builder: ir.NewBuilder("all")}
	var results []*ir.Value
	for _, f := range functions {
		results = append(results, b.Replay(f, b.CopyParams(f), func(_ *ir.Builder, v *ir.Value, args []*ir.Value) *ir.Value {
			if b.dtype = v.DType(); v.Op == ir.Weight {
				return b.weight(v.Shape()...)
			}
			return b.Copy(v, args...)
		})...)
	}
	return b.Finish(results...)
}

// assemble fails the test unless ptxas takes a function's PTX without a warning, and returns its figures.
func assemble(t *testing.T, f *ir.Func, target string, options backend.Options) string {
	executable, err := generate(t, f, target, options)
	require.NoError(t, err)
	text, _, err := cudacode.Split(executable.Code)
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "kernels.ptx")
	require.NoError(t, os.WriteFile(path, text, 0o600))
	output, err := exec.Command("ptxas", "--verbose", "--warning-as-error", "--gpu-name=sm_"+target[len("cuda-sm"):],
		"-o", path+".cubin", path).CombinedOutput()
	require.NoError(t, err, "%s", output)
	return string(output)
}

func TestPtxasTakesEveryOpAndSchedule(t *testing.T) {
	requirePtxas(t)
	var functions []*ir.Func
	for _, c := range irtest.EdgeCases() {
		functions = append(functions, c.Func)
	}
	for _, name := range slices.Sorted(maps.Keys(schedules)) {
		for _, dtype := range []tensor.DType{tensor.Float32, tensor.Int64, tensor.Bool} {
			functions = append(functions, build(dtype, schedules[name]))
		}
	}
	assemble(t, together(functions), cudacode.SM80, backend.Options{})
	irtest.Each(t, 12, func(t *testing.T, c *irtest.Case, _ *irtest.Answer) {
		assemble(t, c.Func, cudacode.SM90, backend.Options{Precision: string(precisions[c.Func.Len()%len(precisions)])})
	})
}

func TestProductsDoNotSpill(t *testing.T) {
	requirePtxas(t)
	stem := window(7, 2, 1, 3, 3)
	f := together([]*ir.Func{
		build(tensor.Float32, func(b *sketch) *ir.Value { return b.relu(b.conv(b.input(32, 224, 224, 3), 64, 1, stem, stem)) }),
		build(tensor.Float32, func(b *sketch) *ir.Value { return b.relu(b.conv(b.input(32, 14, 14, 256), 256, 1, same3, same3)) }),
		build(tensor.Float32, func(b *sketch) *ir.Value {
			return b.Add(b.Dot(b.input(4000, 768), b.weight(768, 3072)), b.input(4000, 3072))
		}),
		build(tensor.Float32, func(b *sketch) *ir.Value { return b.Dot(b.input(2047, 2047), b.input(2047, 2047)) }),
		attention(512, 512, 64, 64, func(_ *sketch, scores *ir.Value) *ir.Value { return scores }),
	})
	for i, precision := range precisions {
		options := backend.Options{Precision: string(precision), GPUFeatures: []string{string(machine.FusedAttention)}}
		figures := assemble(t, f, []string{cudacode.SM90, cudacode.SM80}[i%2], options)
		assert.Contains(t, figures, " 0 bytes spill stores")
		assert.NotRegexp(t, regexp.MustCompile(`[1-9]\d* bytes spill`), figures, precisionName(precision))
	}
}

func TestACubinIsStoredBesideTheText(t *testing.T) {
	requirePtxas(t)
	f := build(tensor.Float32, products["odd sizes"])
	plain, err := generate(t, f, cudacode.SM90, backend.Options{})
	require.NoError(t, err)
	var codes [2][]byte
	for i := range codes {
		assembled, err := generate(t, f, cudacode.SM90, backend.Options{Ptxas: "ptxas"})
		require.NoError(t, err)
		codes[i] = assembled.Code
	}
	assert.Equal(t, codes[0], codes[1])
	text, cubin, err := cudacode.Split(codes[0])
	require.NoError(t, err)
	assert.True(t, bytes.HasPrefix(plain.Code, text))
	assert.Contains(t, string(cubin), "dot_0")
}

func TestAFailingAssemblerIsReported(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("it needs a shell")
	}
	f, folder := build(tensor.Float32, products["shallow"]), t.TempDir()
	_, err := generate(t, f, cudacode.SM80, backend.Options{Ptxas: filepath.Join(folder, "missing")})
	require.ErrorContains(t, err, "can't run ptxas")
	for script, want := range map[string]string{"echo too old >&2; exit 1": "too old", "exit 0": "wrote no cubin"} {
		path := filepath.Join(folder, "ptxas")
		require.NoError(t, os.WriteFile(path, []byte("#!/bin/sh\n"+script+"\n"), 0o700))
		_, err = generate(t, f, cudacode.SM80, backend.Options{Ptxas: path})
		assert.ErrorContains(t, err, want)
	}
}
