//go:build linux && (amd64 || arm64)

package libcuda

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/cuda/driver"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/race"
)

// findHeader looks for cuda.h in CUDA_HOME, beside ptxas, and in the usual place.
func findHeader(t *testing.T) string {
	roots := []string{os.Getenv("CUDA_HOME")}
	if ptxas, err := exec.LookPath("ptxas"); err == nil {
		roots = append(roots, filepath.Dir(filepath.Dir(ptxas)))
	}
	for _, root := range append(roots, "/usr/local/cuda") {
		for _, pattern := range []string{"include/cuda.h", "targets/*/include/cuda.h"} {
			if found, _ := filepath.Glob(filepath.Join(root, pattern)); len(found) > 0 {
				return found[0]
			}
		}
	}
	t.Skip("needs cuda.h; set CUDA_HOME")
	return ""
}

func buildMock(t *testing.T) (library, transcript string) {
	if _, err := exec.LookPath("gcc"); err != nil {
		t.Skip("needs gcc")
	}
	folder := t.TempDir()
	library, transcript = filepath.Join(folder, "libcuda.so.1"), filepath.Join(folder, "transcript")
	output, err := exec.Command("gcc", "-shared", "-fPIC", "-Wall", "-Werror", "-Wmissing-prototypes",
		"-isystem", filepath.Dir(findHeader(t)), fmt.Sprintf("-DTRANSCRIPT=%q", transcript),
		"-o", library, "testdata/mock.c").CombinedOutput()
	require.NoError(t, err, "%s", output)
	return library, transcript
}

func TestEveryCall(t *testing.T) {
	library, transcript := buildMock(t)
	api, err := open(library)
	require.NoError(t, err)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	ok := func(err error) { require.NoError(t, err) }

	assert.Equal(t, 2, diag.Must(api.Cards()))
	assert.Equal(t, driver.Card{Name: "Mock 71", Capability: 86}, diag.Must(api.Describe(1)))
	ok(api.PushContext(diag.Must(api.RetainContext(1))))
	module := diag.Must(api.LoadModule([]byte("good\x00")))
	function := diag.Must(api.Function(module, "gemm"))
	ok(api.AllowSharedBytes(function, 70000))
	address, pinned, stream := diag.Must(api.Allocate(5<<32)), diag.Must(api.AllocatePinned(8)), diag.Must(api.CreateStream())
	copy(pinned, "abcdefgh")
	ok(api.CopyToCard(address, pinned[2:5], stream))
	ok(api.CopyToHost(pinned[1:3], address, stream))
	assert.Equal(t, "a**defgh", string(pinned))
	ok(api.Zero(address, 16, stream))
	launch := &driver.Launch{
		Function: function, Blocks: 100000, Threads: 256, SharedBytes: 70000,
		Args: []driver.Arg{{Value: address, IsPointer: true, Size: 4}, {Value: 0xfffffffd}},
	}
	ok(api.Launch(launch, stream))
	event := diag.Must(api.CreateEvent())
	ok(api.RecordEvent(event, stream))
	ok(api.SynchronizeEvent(event))
	assert.Equal(t, 250*time.Microsecond, diag.Must(api.Elapsed(event, event+10)))
	graph := diag.Must(api.CreateGraph())
	node := diag.Must(api.AddKernel(graph, launch, nil))
	diag.Must(api.AddKernel(graph, launch, []driver.Node{node, node + 10}))
	ready := diag.Must(api.Instantiate(graph))
	launch.Args[1].Value = 12
	ok(api.UpdateKernel(ready, node, launch))
	ok(api.LaunchGraph(ready, stream))
	ok(api.SynchronizeStream(stream))
	for _, err := range []error{
		api.DestroyExec(ready), api.DestroyGraph(graph), api.DestroyEvent(event), api.DestroyStream(stream),
		api.FreePinned(pinned), api.Free(address), api.UnloadModule(module), api.PopContext(), api.ReleaseContext(1),
	} {
		ok(err)
	}
	assert.Equal(t, string(diag.Must(os.ReadFile("testdata/transcript.txt"))), string(diag.Must(os.ReadFile(transcript))))

	_, err = api.LoadModule([]byte("bad\x00"))
	assert.EqualError(t, err, "cuModuleLoadDataEx: CUDA_ERROR_INVALID_PTX: line 1: bad")
	_, err = api.Allocate(1)
	assert.ErrorIs(t, err, driver.OutOfMemory)
	_, err = api.Allocate(2)
	assert.EqualError(t, err, "cuMemAlloc_v2: CUDA_ERROR_ECC_UNCORRECTABLE")

	if !race.Enabled {
		assert.Zero(t, testing.AllocsPerRun(10, func() {
			_, _, _ = api.PushContext(1), api.Launch(launch, stream), api.UpdateKernel(ready, node, launch)
			_, _, _ = api.LaunchGraph(ready, stream), api.SynchronizeStream(stream), api.PopContext()
		}))
	}
}

func TestCodesAreTheHeaders(t *testing.T) {
	header, checked := string(diag.Must(os.ReadFile(findHeader(t)))), 0
	for code := range driver.Code(1000) {
		if name := code.Error(); strings.HasPrefix(name, "CUDA_ERROR_") {
			assert.True(t, regexp.MustCompile(fmt.Sprintf(`%s += %d,`, name, uint32(code))).MatchString(header), name)
			checked++
		}
	}
	assert.Greater(t, checked, 10)
}

// The toolkit's stub exports the same symbols as the driver, and fails every call.
func TestTheToolkitsStub(t *testing.T) {
	stub := filepath.Join(filepath.Dir(findHeader(t)), "../lib/stubs/libcuda.so")
	if _, err := os.Stat(stub); err != nil {
		t.Skip("needs the stub library")
	}
	api, err := open(stub)
	require.NoError(t, err)
	_, err = api.Cards()
	assert.ErrorIs(t, err, driver.StubLibrary)
	assert.ErrorContains(t, err, "check LD_LIBRARY_PATH")
}

func TestWhatIsMissing(t *testing.T) {
	_, err := open(filepath.Join(t.TempDir(), "libcuda.so.1"))
	assert.ErrorContains(t, err, "no NVIDIA driver is installed")
	_, err = open("libc.so.6")
	assert.ErrorContains(t, err, "the NVIDIA driver is too old: libc.so.6 lacks cuGetErrorName")
}
