package main

import (
	"context"
	"errors"
	"flag"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/compiler"
	"github.com/kiln-aot/kiln/internal/backend"
	"github.com/kiln-aot/kiln/internal/bundle/bundletest"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

var update = flag.Bool("update", false, "rewrite the expected output in the scripts")

const digits = "../../testdata/digits"

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"kiln": main}) }

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata", UpdateScripts: *update, RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			modules, err := filepath.Abs("../../testdata/hlo")
			if err != nil {
				return err
			}
			env.Setenv("HLO", modules)
			return os.CopyFS(filepath.Join(env.WorkDir, "digits"), os.DirFS(digits))
		},
		// [native] holds where the host target is generated code.
		Condition: func(name string) (bool, error) {
			targets, err := backend.ResolveTargets(nil)
			return name == "native" && err == nil && targets[0] != "interp", err
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits, "sample": writeSample, "flip": flip, "near": near,
		},
	})
}

// exits STATUS ARG... runs kiln, and checks its exit status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	failure, ok := errors.AsType[interface {
		error
		ExitCode() int
	}](ts.Exec("kiln", args[1:]...))
	if !ok || strconv.Itoa(failure.ExitCode()) != args[0] {
		ts.Fatalf("want exit status %s, got %v", args[0], failure)
	}
}

// sample FILE TARGET... writes a bundle whose contents don't change with the compiler.
func writeSample(ts *testscript.TestScript, _ bool, args []string) {
	data, err := bundletest.Sample(args[1:]...).Bytes()
	ts.Check(err)
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), data, 0o666))
}

// flip FILE OFFSET damages a byte.
func flip(ts *testscript.TestScript, _ bool, args []string) {
	data := []byte(ts.ReadFile(args[0]))
	offset, err := strconv.Atoi(args[1])
	ts.Check(err)
	data[offset] ^= 0xff
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), data, 0o666))
}

// near GOT WANT KEY compares one tensor of two files.
func near(ts *testscript.TestScript, _ bool, args []string) {
	read := func(file string) *tensor.Tensor {
		all, err := tensor.ReadFile(ts.MkAbs(file), map[string]tensor.Spec{args[2]: {DType: tensor.Float64}})
		ts.Check(err)
		ts.Check(all[args[2]].Check())
		return all[args[2]]
	}
	got, want := read(args[0]), read(args[1])
	isNear := func(a, b float64) bool { return max(a-b, b-a) < 1e-4 }
	if !got.Shape().Equal(want.Shape()) || !slices.EqualFunc(tensors.Floats(got), tensors.Floats(want), isNear) {
		ts.Fatalf("got %v, want %v", got, want)
	}
}

func TestInterruptLeavesNoFile(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	interrupt()
	dir := t.TempDir()
	var stderr strings.Builder
	args := []string{"compile", digits + "/model", "-o", filepath.Join(dir, "out.kiln")}
	status := execute(ctx, args, io.Discard, &stderr)
	assert.Equal(t, exitFailure, status)
	assert.Equal(t, "kiln: interrupted\n", stderr.String())
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Empty(t, left)
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, errors.New("no space left") }

func TestLostOutputIsAFailure(t *testing.T) {
	var stderr strings.Builder
	assert.Equal(t, exitFailure, execute(t.Context(), []string{"version"}, fullDisk{}, &stderr))
	assert.Equal(t, "kiln: no space left\n", stderr.String())
}

func TestProgressRedrawsOneLine(t *testing.T) {
	var screen strings.Builder
	line := progressLine{out: &screen, columns: 36}
	line.show(compiler.Progress{Stage: "generating code", Done: 1, Total: 4})
	line.show(compiler.Progress{Stage: "writing"})
	line.erase()
	assert.Equal(t, []string{"", "[######                  ] generati", "writing" + strings.Repeat(" ", 28), "       ", ""},
		strings.Split(screen.String(), "\r"))
}

func TestUnits(t *testing.T) {
	assert.Equal(t, []string{"999 B", "0.98 KiB", "97.7 MiB"},
		[]string{formatBytes(999), formatBytes(1000), formatBytes(102_400_000)})
	assert.Equal(t, []string{"75 ns", "2.30 µs", "1.00 s"},
		[]string{formatTime(75e-6), formatTime(0.0023), formatTime(999.9)})
	assert.Equal(t, []string{"0", "7.72 G"}, []string{formatCount(0), formatCount(7.72e9)})
}
