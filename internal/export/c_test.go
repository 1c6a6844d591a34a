package export_test

import (
	"archive/zip"
	"bytes"
	"debug/elf"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/compiler"
	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/bundle/bundletest"
	"github.com/kiln-aot/kiln/internal/export"
	"github.com/kiln-aot/kiln/internal/graphtest"
	"github.com/kiln-aot/kiln/internal/native"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// toolchain builds and runs C programs for a target.
type toolchain struct {
	target, compiler string
	emulator         string // empty if this machine runs the target
}

func needTools(t *testing.T, tools ...string) {
	for _, tool := range tools {
		if _, err := exec.LookPath(tool); err != nil || runtime.GOOS != "linux" {
			t.Skipf("it needs %s on Linux", tool)
		}
	}
}

func hostToolchain(t *testing.T) toolchain {
	needTools(t, "gcc")
	for _, target := range []string{native.AVX2, native.ARM64} {
		if native.Check(target) == nil {
			return toolchain{target: target, compiler: "gcc"}
		}
	}
	t.Skip("this machine has no native target")
	return toolchain{}
}

func eachToolchain(t *testing.T, test func(*testing.T, toolchain)) {
	t.Run("host", func(t *testing.T) { test(t, hostToolchain(t)) })
	t.Run("emulated arm64", func(t *testing.T) {
		c := toolchain{native.ARM64, "aarch64-linux-gnu-gcc", "qemu-aarch64"}
		needTools(t, c.compiler, c.emulator)
		test(t, c)
	})
}

var strictC = []string{"-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wshadow", "-Werror", "-Wl,--fatal-warnings"}

func (c toolchain) export(t *testing.T, b *bundle.Bundle, name string) (folder string) {
	folder = t.TempDir()
	_, err := export.C(b, folder, name, c.target)
	require.NoError(t, err)
	return folder
}

// build links a program from testdata with an export, and returns its path.
func (c toolchain) build(t *testing.T, folder, name, source string, flags ...string) string {
	program, stem := filepath.Join(folder, "program"), filepath.Join(folder, name)
	if c.emulator != "" {
		flags = append(flags, "-static")
	}
	inputs := []string{"-I", folder, "-o", program, filepath.Join("testdata", source), stem + ".c", stem + ".o"}
	run(t, exec.Command(c.compiler, slices.Concat(strictC, inputs, flags)...), nil)
	return program
}

func (c toolchain) run(t *testing.T, program string, stdin []byte) []byte {
	if c.emulator != "" {
		return run(t, exec.Command(c.emulator, program), stdin)
	}
	return run(t, exec.Command(program), stdin)
}

// call is a request for testdata/serve.c, and what it should answer: outputs, or a status and a message.
type call struct {
	entry           int
	inputs, outputs []*tensor.Tensor
	failure         string
}

func (c toolchain) check(t *testing.T, b *bundle.Bundle, calls ...call) {
	var requests []byte
	for _, call := range calls {
		requests = append(requests, byte(call.entry))
		for _, input := range call.inputs {
			if input == nil {
				requests = append(requests, 0)
			} else {
				requests = append(append(requests, 1), input.Bytes()...)
			}
		}
	}
	answers := bytes.NewBuffer(c.run(t, c.build(t, c.export(t, b, "model"), "model", "serve.c"), requests))
	for i, call := range calls {
		failure := ""
		if status := answers.Next(1)[0]; status != 0 {
			message, _ := answers.ReadString('\n')
			failure = fmt.Sprintf("%d %s", status, strings.TrimSpace(message))
		}
		require.Equal(t, call.failure, failure, "call %d", i)
		for j, want := range call.outputs {
			got := tensor.FromBytes(want.DType(), answers.Next(len(want.Bytes())), want.Shape()...)
			require.NoError(t, got.Check())
			actual := tensors.Floats(got)
			for k, value := range tensors.Floats(want) {
				require.InDelta(t, value, actual[k], 2e-5*max(1, math.Abs(value)), "call %d, output %d", i, j)
			}
		}
	}
	assert.Zero(t, answers.Len())
}

func TestCApplication(t *testing.T) {
	eachToolchain(t, func(t *testing.T, c toolchain) {
		b := compile(t, digits+"/model", compiler.Options{Targets: []string{c.target}, Batch: []int{1, 8}})
		pixels, want := digitImages(t, 8)
		program := c.build(t, c.export(t, b, "digits"), "digits", "digits.c", "-O2", "-pthread", "-lm")
		assert.Equal(t, want, string(c.run(t, program, pixels)))
	})
}

func TestCPlusPlusWithASharedLibrary(t *testing.T) {
	c := hostToolchain(t)
	needTools(t, "g++")
	b := compile(t, digits+"/model", compiler.Options{Targets: []string{c.target}, Batch: []int{1, 8}})
	folder := c.export(t, b, "digits")
	library, program := filepath.Join(folder, "libdigits.so"), filepath.Join(folder, "program")
	run(t, exec.Command("gcc", "-shared", "-fPIC", "-nostdlib", "-Wl,-z,defs,-z,text,--fatal-warnings", "-o", library,
		filepath.Join(folder, "digits.c"), filepath.Join(folder, "digits.o"), "-lc"), nil)
	run(t, exec.Command("g++", "-Wall", "-Werror", "-pthread", "-I", folder, "-o", program, "testdata/digits.c", library), nil)
	pixels, want := digitImages(t, 8)
	assert.Equal(t, want, string(c.run(t, program, pixels)))

	file, err := elf.Open(library)
	require.NoError(t, err)
	defer file.Close()
	stack := slices.IndexFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_GNU_STACK })
	assert.Equal(t, elf.PF_R|elf.PF_W, file.Progs[stack].Flags)
}

func TestCKeepsTheCallersRegisters(t *testing.T) {
	eachToolchain(t, func(t *testing.T, c toolchain) {
		folder := c.export(t, finish(t, bundletest.New(c.target)), "model")
		c.run(t, c.build(t, folder, "model", "registers.c", "-O2", "-std=gnu99"), nil)
	})
}

func TestCRefusesAProcessorWithoutTheFeatures(t *testing.T) {
	c := hostToolchain(t)
	if c.target != native.AVX2 {
		t.Skip("only amd64 has optional features")
	}
	c.target = native.AVX512
	b := bundletest.New(c.target)
	b.ShapeSet("nothing", nil, nil, false, "return")
	var want call
	if native.Check(native.AVX512) != nil {
		want.failure = "2 the model needs AVX-512 (F, BW, DQ and VL), FMA and BMI2"
	}
	c.check(t, finish(t, b), want)
}

// recording compiles one of the compiler's recorded models for the shapes of all its calls.
func recording(t *testing.T, name string, options compiler.Options) (*bundle.Bundle, []call) {
	archive, err := zip.OpenReader("../../compiler/testdata/models/" + name + ".zip")
	require.NoError(t, err)
	defer archive.Close()
	folder := t.TempDir()
	require.NoError(t, os.CopyFS(folder, archive))
	listing, err := os.ReadFile(filepath.Join(folder, "calls.txt"))
	require.NoError(t, err)
	keys := strings.Fields(string(listing))
	read := func(call int, side string) tensor.Map {
		values, err := tensor.ReadFile(filepath.Join(folder, fmt.Sprintf("%d.%s.npz", call, side)), nil)
		require.NoError(t, err)
		return values
	}
	for i, key := range keys {
		for input, value := range read(i, "in") {
			options.Shapes = append(options.Shapes, compiler.InputShape{Key: key + "/" + input, Shape: value.Shape()})
		}
	}
	b := compile(t, filepath.Join(folder, "model"), options)

	ordered := func(values tensor.Map, ports []bundle.Port) (list []*tensor.Tensor) {
		for _, port := range ports {
			list = append(list, values[port.Key])
		}
		return list
	}
	fits := func(spec tensor.Spec, value *tensor.Tensor) bool { return spec.Allows(value.Shape()) }
	calls := make([]call, len(keys))
	for i, key := range keys {
		c := &calls[i]
		for _, s := range b.Signatures {
			if s.Key == key {
				c.inputs, c.outputs = ordered(read(i, "in"), s.Inputs), ordered(read(i, "out"), s.Outputs)
				c.entry += slices.IndexFunc(s.ShapeSets, func(set bundle.ShapeSet) bool {
					return slices.EqualFunc(set.Inputs, c.inputs, fits)
				})
				break
			}
			c.entry += len(s.ShapeSets)
		}
	}
	return b, calls
}

func TestCGivesTensorFlowsAnswers(t *testing.T) {
	eachToolchain(t, func(t *testing.T, c toolchain) {
		for _, name := range []string{"keras_stateful_gru", "tf1_nested_control_flow", "tf1_train_step", "tf2_control_flow"} {
			t.Run(name, func(t *testing.T) {
				b, calls := recording(t, name, compiler.Options{Targets: []string{c.target}})
				c.check(t, b, calls...)
			})
		}
	})
}

func TestCRunsManyClusters(t *testing.T) {
	c := hostToolchain(t)
	for _, name := range []string{"tf1_writes_in_loop", "tf2_control_flow"} {
		b, calls := recording(t, name, compiler.Options{Targets: []string{c.target}, DisabledPasses: []string{"merge-clusters"}})
		require.Greater(t, len(b.Clusters), 1)
		c.check(t, b, calls...)
	}
}

func integers(values ...int32) (scalars []*tensor.Tensor) {
	for _, value := range values {
		scalars = append(scalars, tensor.Of([]int32{value}))
	}
	return scalars
}

func TestCReportsAFailedCheck(t *testing.T) {
	c := hostToolchain(t)
	graph := graphtest.Write(t, t.TempDir(), "x = Placeholder dtype=i32 shape=[]\n%s??/ = GatherV2 i32[3]:7,8,9 x i32:0")
	c.check(t, compile(t, graph, compiler.Options{Targets: []string{c.target}}),
		call{inputs: integers(-4), failure: `3 node "%s??/" (GatherV2): index -4 is out of range [0, 3)`},
		call{inputs: integers(2), outputs: integers(9)})
}

func TestCFollowsBytecode(t *testing.T) {
	c := hostToolchain(t)
	b, integer := bundletest.New(c.target), bundletest.Spec(tensor.Int32)
	one, two := bundletest.Ports{"a": integer}, bundletest.Ports{"a": integer, "b": integer}
	for _, constant := range integers(0, 10, 20) {
		b.Constant(constant)
	}
	b.Variable("kept", tensor.Of([]int32{5}))
	b.Variables = append(b.Variables, bundle.Variable{Name: "late", Spec: integer})
	const choose, swapOnce, test, exchange, initialize = 0, 1, 2, 3, 4
	b.ShapeSet("choose", one, one, false, "switch r0 -> 1, 3; r1 = constant #1; return r1; r2 = constant #2; return r2")
	b.Signatures[choose].Inputs[0].Default = b.Stored(tensor.Of([]int32{0}))
	b.ShapeSet("swap once", two, two, false,
		"r2 = constant #1; branch r2 -> 2, 5; r0, r1 = move r1, r0; r2 = constant #0; jump -> 1; return r0, r1")
	b.ShapeSet("test", bundletest.Ports{"a": bundletest.Spec(tensor.Float32)}, one, false,
		"r1 = constant #0; branch r0 -> 2, 3; r1 = constant #1; return r1")
	b.ShapeSet("exchange", one, two, false, "r1 = read #0; write #0 r0; r2 = read #1; r3 = read #0; return r1, r3")
	b.ShapeSet("initialize", one, nil, false, "write #1 r0; return")
	float := func(value float64) []*tensor.Tensor { return []*tensor.Tensor{tensor.Of([]float32{float32(value)})} }
	c.check(t, finish(t, b),
		call{entry: choose, inputs: integers(0), outputs: integers(10)},
		call{entry: choose, inputs: integers(-1), outputs: integers(20)},
		call{entry: choose, inputs: []*tensor.Tensor{nil}, outputs: integers(10)},
		call{entry: swapOnce, inputs: integers(1, 2), outputs: integers(2, 1)},
		call{entry: test, inputs: float(math.Copysign(0, -1)), outputs: integers(0)},
		call{entry: test, inputs: float(-2), outputs: integers(10)},
		call{entry: exchange, inputs: integers(6), failure: `4 variable "late" is read before it has a value`},
		call{entry: initialize, inputs: integers(1)},
		call{entry: exchange, inputs: integers(7), outputs: integers(5, 7)},
		call{entry: exchange, inputs: integers(8), outputs: integers(7, 8)})
}

func TestCTakesAnyName(t *testing.T) {
	c := hostToolchain(t)
	needTools(t, "g++")
	b := bundletest.New(c.target)
	addAwkwardSignatures(b)
	loaded, values := finish(t, b), integers(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11)
	c.check(t, loaded, call{entry: 6, inputs: values, outputs: values})
	header := filepath.Join(c.export(t, loaded, "model"), "model.h")
	run(t, exec.Command("g++", "-fsyntax-only", "-Wall", "-Werror", "-include", "cerrno", "-x", "c++", header), nil)
}

func TestCRefusals(t *testing.T) {
	echo := func(spec tensor.Spec, targets ...string) *bundletest.Builder {
		b := bundletest.New(targets...)
		b.ShapeSet("echo", bundletest.Ports{"x": spec}, bundletest.Ports{"y": spec}, false, "return r0")
		return b
	}
	scalar := bundletest.Spec(tensor.Int32)
	growing := echo(scalar, native.ARM64)
	growing.Constant(tensor.Of([]int32{1, 2}, 2))
	growing.Signatures[0].ShapeSets[0].Program = bundletest.Assemble(1, "r0 = constant #0; return r0")
	for want, b := range map[string]*bundletest.Builder{
		`host ops: "LookupTableFindV2", "LookupTableInsertV2"`: bundletest.Sample(native.ARM64),
		`signature "echo": input "x" is string[]`:              echo(bundletest.Spec(tensor.String), native.ARM64),
		`input "x" is int32[-1]`:                               echo(bundletest.Spec(tensor.Int32, -1), native.ARM64),
		"a value may be int32[] or int32[2]":                   growing,
		"no native code":                                       echo(scalar, "wasm"),
		"choose one with --target":                             echo(scalar, native.AVX2, native.ARM64),
	} {
		folder := filepath.Join(t.TempDir(), "out")
		_, err := export.C(finish(t, b), folder, "model", "")
		assert.ErrorContains(t, err, want)
		assert.NoDirExists(t, folder)
	}
}
