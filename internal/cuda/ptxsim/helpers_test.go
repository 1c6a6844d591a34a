package ptxsim_test

import (
	"cmp"
	"encoding/binary"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/cuda/cudatest"
	"github.com/kiln-aot/kiln/internal/cuda/driver"
	"github.com/kiln-aot/kiln/internal/cuda/ptxsim"
	"github.com/kiln-aot/kiln/internal/cudacode"
	"github.com/kiln-aot/kiln/internal/diag"
)

const header = ".version 7.8\n.target sm_80\n.address_size 64\n"

// assemble shows that a test's PTX is real, if NVIDIA's assembler is installed.
func assemble(t testing.TB, text string) {
	t.Helper()
	if _, err := exec.LookPath("ptxas"); err != nil {
		return
	}
	source := filepath.Join(t.TempDir(), "test.ptx")
	require.NoError(t, os.WriteFile(source, []byte(text), 0o600))
	output, err := exec.Command("ptxas", "-arch=sm_80", "-O0", "-o", source+".cubin", source).CombinedOutput()
	require.NoError(t, err, "%s", output)
}

// program is a module that is known to be valid.
type program struct {
	text   string
	module *ptxsim.Module
	card   driver.API // nil if there is none
}

func parse(t testing.TB, text string) program {
	t.Helper()
	assemble(t, text)
	module, err := ptxsim.Parse(text)
	require.NoError(t, err)
	return program{text, module, cudatest.Hardware(t, cudacode.SM80)}
}

func parseFile(t testing.TB, name string) program {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", name))
	require.NoError(t, err)
	return parse(t, string(text))
}

// shape is a launch in one dimension.
type shape struct{ blocks, threads, sharedBytes int }

func (s shape) launch(args ...ptxsim.Arg) ptxsim.Launch {
	return ptxsim.Launch{Grid: [3]int{s.blocks, 1, 1}, Block: [3]int{s.threads, 1, 1}, SharedBytes: s.sharedBytes, Args: args}
}

func argOf(data []byte) ptxsim.Arg {
	memory := ptxsim.NewMemory(len(data))
	memory.Write(0, data)
	return ptxsim.Arg{Memory: memory, Size: len(data)}
}

// expect runs a kernel whose first parameter is its result, which starts as zeros, and the rest its inputs.
// A real card, if there is one, must give the same answer.
func (p program) expect(t *testing.T, kernel string, s shape, want []byte, inputs ...[]byte) {
	t.Helper()
	got := make([]byte, len(want))
	args := []ptxsim.Arg{argOf(got)}
	for _, input := range inputs {
		args = append(args, argOf(input))
	}
	require.NoError(t, p.module.Kernels[kernel].Run(s.launch(args...)))
	require.True(t, args[0].Memory.Read(got, 0))
	require.Equal(t, want, got, "on the simulator")
	if p.card != nil {
		require.Equal(t, want, p.runOnCard(t, kernel, s, len(want), inputs), "on the card, so the simulator is wrong too")
	}
}

func (p program) runOnCard(t *testing.T, kernel string, s shape, resultBytes int, inputs [][]byte) []byte {
	api := p.card
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	require.NoError(t, api.PushContext(diag.Must(api.RetainContext(0))))
	module, stream := diag.Must(api.LoadModule(append([]byte(p.text), 0))), diag.Must(api.CreateStream())
	launch := driver.Launch{
		Function: diag.Must(api.Function(module, kernel)), Blocks: s.blocks, Threads: s.threads, SharedBytes: s.sharedBytes,
	}
	var copies [][]byte
	for _, data := range append([][]byte{make([]byte, resultBytes)}, inputs...) {
		address, pinned := diag.Must(api.Allocate(len(data))), diag.Must(api.AllocatePinned(len(data)))
		copy(pinned, data)
		require.NoError(t, api.CopyToCard(address, pinned, stream))
		launch.Args = append(launch.Args, driver.Arg{Value: address, IsPointer: true, Size: len(data), Written: true})
		copies = append(copies, pinned)
	}
	require.NoError(t, cmp.Or(
		api.Launch(&launch, stream), api.CopyToHost(copies[0], launch.Args[0].Value, stream), api.SynchronizeStream(stream)))
	result := slices.Clone(copies[0])
	for i, arg := range launch.Args {
		require.NoError(t, cmp.Or(api.Free(arg.Value), api.FreePinned(copies[i])))
	}
	require.NoError(t, cmp.Or(api.DestroyStream(stream), api.UnloadModule(module), api.PopContext(), api.ReleaseContext(0)))
	return result
}

func bytesOf(values any) []byte {
	data, err := binary.Append(nil, binary.LittleEndian, values)
	if err != nil {
		panic(err)
	}
	return data
}

func series[T any](count int, value func(i int) T) []T {
	values := make([]T, count)
	for i := range values {
		values[i] = value(i)
	}
	return values
}
