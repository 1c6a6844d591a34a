package wasm

import (
	"bytes"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/kiln-aot/kiln/compiler"
	"github.com/kiln-aot/kiln/internal/native"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/runner"
	"github.com/kiln-aot/kiln/savedmodel"
	"github.com/kiln-aot/kiln/tensor"
)

// A process can't take back giving up executable memory, so the test runs again in one of its own.
func TestRunsWhereExecutableMemoryIsRefused(t *testing.T) {
	const inChild = "KILN_TEST_REFUSE_EXECUTABLE_MEMORY"
	if bestEngine().name != compiling.name {
		t.Skip("nothing needs executable memory here")
	}
	if os.Getenv(inChild) == "" {
		child := exec.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), inChild+"=1")
		output, err := child.CombinedOutput()
		// Under an emulator, the child may not even start.
		if child.ProcessState == nil || bytes.Contains(output, []byte("--- SKIP")) {
			t.Skipf("%v\n%s", err, output)
		}
		require.NoError(t, err, "%s", output)
		require.Contains(t, string(output), "--- PASS")
		return
	}
	// This is what systemd's MemoryDenyWriteExecute sets.
	if err := unix.Prctl(unix.PR_SET_MDWE, unix.PR_MDWE_REFUSE_EXEC_GAIN, 0, 0, 0); err != nil {
		t.Skipf("this kernel cannot refuse executable memory: %v", err)
	}
	const digits = "../../testdata/digits/"
	saved, err := savedmodel.Open(digits+"model", savedmodel.Options{})
	require.NoError(t, err)
	defer saved.Close()
	var compiled bytes.Buffer
	options := compiler.Options{Targets: []string{native.AVX2, native.ARM64, "wasm"}}
	_, err = compiler.Compile(t.Context(), saved, options, &compiled)
	require.NoError(t, err)

	model, err := runner.Load(compiled.Bytes(), runner.WithThreads(1))
	require.NoError(t, err)
	defer model.Close()
	assert.Equal(t, "WebAssembly (interpreted), 1 thread", model.Device().Name)
	assert.Contains(t, strings.Join(model.Device().Skipped, "\n"), "this system refuses executable memory")

	inputs, err := tensor.ReadFile(digits+"inputs.npz", nil)
	require.NoError(t, err)
	expected, err := tensor.ReadFile(digits+"expected.npz", nil)
	require.NoError(t, err)
	outputs, err := model.Run(t.Context(), "serving_default", inputs)
	require.NoError(t, err)
	require.NotEmpty(t, outputs)
	for key, got := range outputs {
		assert.InDeltaSlice(t, tensors.Floats(expected[key]), tensors.Floats(got), 1e-4)
	}
}
