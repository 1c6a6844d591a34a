package runner_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// An application that only runs bundles must not link the compiler, TensorFlow's schemas, or the
// devices that it did not ask for.
func TestImportRules(t *testing.T) {
	const module = "github.com/kiln-aot/kiln/"
	forbidden := []string{
		module + "savedmodel", module + "passes", module + "compiler", module + "codegen",
		module + "worker", module + "internal/worker",
		module + "internal/tfpb", module + "internal/tfimport", module + "internal/opdef", module + "internal/model",
		module + "runner/cuda", module + "runner/wasm",
		"github.com/ebitengine/purego", "github.com/tetratelabs/wazero", "google.golang.org/grpc", "net", "runtime/cgo",
	}
	listing, err := exec.Command("go", "list", "-deps", module+"runner", module+"artifacts").Output()
	require.NoError(t, err)
	imported := strings.Fields(string(listing))
	require.Contains(t, imported, module+"internal/vm")
	for _, path := range imported {
		for _, root := range forbidden {
			assert.False(t, path == root || strings.HasPrefix(path, root+"/"), "the runner imports %s", path)
		}
	}
}

// The simulator of a GPU is for tests. Nothing that a user can import or install may link it.
func TestNoProductLinksTheSimulator(t *testing.T) {
	const module = "github.com/kiln-aot/kiln/"
	listing, err := exec.Command("go", "list", "-f", "{{.ImportPath}} {{.Deps}}", module+"...").Output()
	require.NoError(t, err)
	require.Contains(t, string(listing), module+"cmd/kiln ")
	for line := range strings.Lines(string(listing)) {
		if path, imports, _ := strings.Cut(line, " "); !strings.Contains(path, "/internal/") {
			assert.False(t, strings.Contains(imports, module+"internal/cuda/ptxsim"), "%s links the simulator", path)
		}
	}
}

// Only a program that asks for the worker gets a network server.
func TestOnlyTheWorkerLinksGRPC(t *testing.T) {
	const module = "github.com/kiln-aot/kiln/"
	listing, err := exec.Command("go", "list", "-f", "{{.ImportPath}} {{.Deps}}", module+"...").Output()
	require.NoError(t, err)
	var linking []string
	for line := range strings.Lines(string(listing)) {
		if path, imports, _ := strings.Cut(line, " "); strings.Contains(imports, "google.golang.org/grpc") {
			linking = append(linking, strings.TrimPrefix(path, module))
		}
	}
	assert.ElementsMatch(t, []string{"cmd/kiln", "worker", "internal/worker"}, linking)
}
