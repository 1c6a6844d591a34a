package export_test

import (
	"debug/elf"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/compiler"
	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/bundle/bundletest"
	"github.com/kiln-aot/kiln/internal/export"
	"github.com/kiln-aot/kiln/tensor"
)

// buildApplication builds a program from testdata in a module of its own, with the bundle as its package
// app/model. It needs no network, since the module requires just what kiln does.
func buildApplication(t *testing.T, b *bundle.Bundle, source string) (program string) {
	const kiln = "github.com/kiln-aot/kiln"
	root, err := filepath.Abs("../..")
	require.NoError(t, err)
	folder := t.TempDir()
	place := func(from, to string, edit *strings.Replacer) {
		text, err := os.ReadFile(from)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(folder, to), []byte(edit.Replace(string(text))), 0o666))
	}
	place(filepath.Join(root, "go.mod"), "go.mod", strings.NewReplacer("module "+kiln,
		"module app\nrequire "+kiln+" v0.0.0\nreplace "+kiln+" => "+strconv.Quote(root)))
	place(filepath.Join(root, "go.sum"), "go.sum", strings.NewReplacer())
	place(filepath.Join("testdata", source), "main.go", strings.NewReplacer())
	_, err = export.Go(b, "elsewhere.kiln", filepath.Join(folder, "model"), "")
	require.NoError(t, err)

	build := exec.Command("go", "build", "-o", "app.exe")
	build.Dir, build.Env = folder, append(os.Environ(), "CGO_ENABLED=0", "GOPROXY=off", "GOWORK=off", "GOFLAGS=")
	run(t, build, nil)
	return filepath.Join(folder, "app.exe")
}

func TestGoApplicationIsSmallAndStatic(t *testing.T) {
	b := compile(t, digits+"/model", compiler.Options{Batch: []int{1, 8}})
	program := buildApplication(t, b, "digits.go")
	pixels, want := digitImages(t, 7)
	assert.Equal(t, want, string(run(t, exec.Command(program), pixels)))

	info, err := os.Stat(program)
	require.NoError(t, err)
	assert.Less(t, int(info.Size())-b.Size(), 8_000_000,
		"`go build -ldflags=-dumpdep` shows what keeps a symbol; a package variable must not refer to an op")
	if runtime.GOOS == "linux" {
		file, err := elf.Open(program)
		require.NoError(t, err)
		defer file.Close()
		assert.False(t, slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }))
	}
}

func TestGoTypes(t *testing.T) {
	b := bundletest.Sample("interp")
	addAwkwardSignatures(b)
	ports := bundletest.Ports{
		"grid": bundletest.Spec(tensor.Int8, -1, -1), "grid shape": bundletest.Spec(tensor.Bool),
		"half": bundletest.Spec(tensor.Float16, 2), "unranked": {DType: tensor.Complex64, UnknownRank: true},
	}
	b.ShapeSet("kinds", ports, ports, false, "return r0 r1 r2 r3")
	b.Signatures[len(b.Signatures)-1].Inputs[1].Default = b.Stored(tensor.Of([]bool{true}))
	assert.Equal(t, `{[2 3 4 6 6 9] [3 2]} <nil>
input "x": shape [2,2] needs 4 values, but the tensor has 3
{15} {11} {12} {12}
{[2 -1] [2]} {[2 7] [2]}
{[1 2] [2 1] true [0.5 0.099975586] [(0+1i)] []} <nil>
false
[1] [2] [3] [4] [5] <nil>
`, string(run(t, exec.Command(buildApplication(t, finish(t, b), "types.go")), nil)))
}

func TestGoImportsOnlyTheDevicesInUse(t *testing.T) {
	for targets, want := range map[string][]string{
		"arm64 interp": nil, "wasm arm64": {"wasm"}, "cuda-sm80 cuda-sm90 wasm": {"cuda", "wasm"},
	} {
		written, err := export.Go(finish(t, bundletest.New(strings.Fields(targets)...)), "", t.TempDir(), "model")
		require.NoError(t, err)
		file, err := parser.ParseFile(token.NewFileSet(), written[1], nil, parser.ImportsOnly)
		require.NoError(t, err)
		var devices []string
		for _, imported := range file.Imports {
			if _, device, ok := strings.Cut(strings.Trim(imported.Path.Value, `"`), "/runner/"); ok {
				devices = append(devices, device)
			}
		}
		assert.Equal(t, want, devices)
	}
}
