package codegen_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"os/exec"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tetratelabs/wazero"

	"github.com/kiln-aot/kiln/internal/backend"
	"github.com/kiln-aot/kiln/internal/backend/backendtest"
	"github.com/kiln-aot/kiln/internal/device"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ir/irtest"
	"github.com/kiln-aot/kiln/internal/limits"
	"github.com/kiln-aot/kiln/internal/schedule"
	"github.com/kiln-aot/kiln/internal/wasmcode"
	_ "github.com/kiln-aot/kiln/runner/wasm"
	"github.com/kiln-aot/kiln/tensor"
)

func TestWasm(t *testing.T) {
	driver, registered := device.DriverFor(wasmcode.Target)
	require.True(t, registered)
	backendtest.Conform(t, backendtest.Target{Name: wasmcode.Target, Driver: driver}, 40)
}

// The runner decides loops, branches and checks in Go. A module's own function for them is for outsiders.
func TestWasmRunsByItself(t *testing.T) {
	t.Run("wazero", func(t *testing.T) { backendtest.Random(t, standalone(runInWazero), 100) })
	t.Run("node", func(t *testing.T) {
		if _, err := exec.LookPath("node"); err != nil {
			t.Skip("Node is not installed")
		}
		backendtest.Random(t, standalone(runInNode), 12)
	})
}

func buildWasm(t *testing.T, build func(b *ir.Builder) *ir.Value) (*backend.Executable, error) {
	b := ir.NewBuilder("large")
	return backend.Build(t.Context(), b.Finish(build(b)), [sha256.Size]byte{}, wasmcode.Target, backend.Options{})
}

func TestWasmRefusesWhatItCannotAddress(t *testing.T) {
	_, err := buildWasm(t, func(b *ir.Builder) *ir.Value {
		twoGiB := ir.Type{DType: tensor.Float32, Shape: tensor.Shape{1 << 15, 1 << 14}}
		return b.Add(b.Param(twoGiB), b.Weight(0, twoGiB))
	})
	require.ErrorIs(t, err, limits.ErrExceeded)
	assert.ErrorContains(t, err, "WebAssembly can address 4 GiB, but the weights take 2048 MiB, and a call's own memory 4096 MiB")

	_, err = buildWasm(t, func(b *ir.Builder) *ir.Value {
		count := b.Iota(tensor.Uint8, tensor.Shape{5 << 30}, 0)
		return b.Reduce(ir.Add, b.Mul(count, b.Param(ir.Type{DType: tensor.Uint8})), 0)
	})
	require.ErrorIs(t, err, limits.ErrExceeded)
	assert.ErrorContains(t, err, "this target's indices have 32 bits")
}

func TestWasmIsReproducible(t *testing.T) {
	irtest.Each(t, 20, func(t *testing.T, c *irtest.Case, _ *irtest.Answer) {
		build := func() []byte {
			built, err := backend.Build(t.Context(), c.Func, [sha256.Size]byte{}, wasmcode.Target, backend.Options{})
			require.NoError(t, err)
			return built.Code
		}
		require.Equal(t, build(), build())
	})
}

// engine puts memory at an address in a new instance, calls wasmcode.Run, and returns all of its memory.
type engine func(module []byte, address int64, memory []byte) (status int, after []byte, err error)

func runInWazero(module []byte, address int64, memory []byte) (status int, after []byte, err error) {
	defer diag.Catch(&err)
	ctx := context.Background()
	runtime := wazero.NewRuntime(ctx)
	defer runtime.Close(ctx)
	instance := diag.Must(runtime.Instantiate(ctx, module))
	all, _ := instance.Memory().Read(0, instance.Memory().Size())
	copy(all[address:], memory)
	return int(diag.Must(instance.ExportedFunction(wasmcode.Run).Call(ctx))[0]), all, nil
}

func runInNode(module []byte, address int64, memory []byte) (status int, after []byte, err error) {
	const script = `
		const input = require("fs").readFileSync(0), [size, address] = process.argv.slice(1).map(Number);
		const { run, memory } = new WebAssembly.Instance(new WebAssembly.Module(input.subarray(0, size))).exports;
		new Uint8Array(memory.buffer).set(input.subarray(size), address);
		process.stdout.write(run() + "\n");
		process.stdout.write(new Uint8Array(memory.buffer));`
	// Without this flag a single call would never reach the optimising compiler.
	node := exec.Command("node", "--no-liftoff", "-e", script, fmt.Sprint(len(module)), fmt.Sprint(address))
	var complaints bytes.Buffer
	node.Stdin, node.Stderr = bytes.NewReader(bytes.Join([][]byte{module, memory}, nil)), &complaints
	output, err := node.Output()
	if err != nil {
		return 0, nil, fmt.Errorf("%w: %s", err, &complaints)
	}
	line, after, _ := bytes.Cut(output, []byte("\n"))
	status, err = strconv.Atoi(string(line))
	return status, after, err
}

// outsider is a device, and then its one executable, that knows no more than a module's layout.
type outsider struct {
	engine  engine
	image   device.Image
	weights [][]byte
}

func standalone(run engine) backendtest.Target {
	open := func(string, device.Options) (device.Device, error) { return outsider{engine: run}, nil }
	return backendtest.Target{Name: wasmcode.Target, Driver: device.Driver{Open: open}, Slow: true}
}

func (outsider) Name() string          { return "outsider" }
func (outsider) Memory() device.Memory { return nil }
func (outsider) Close() error          { return nil }

func (o outsider) Load(image device.Image, weights [][]byte) (device.Executable, error) {
	return outsider{o.engine, image, weights}, nil
}

func (o outsider) Run(_ *device.Call, args, results []device.Buffer) (err error) {
	defer diag.Catch(&err)
	plan := diag.Must(schedule.Parse(o.image))
	layout := diag.Must(wasmcode.LayoutOf(plan.Schedule))
	memory := bytes.Repeat([]byte{0xff}, int(layout.Call.End()))
	for i, weight := range o.weights {
		copy(memory[layout.Weights[i].Address:], weight)
	}
	for i, span := range layout.Params {
		copy(memory[span.Address:span.End()], args[i].Host)
	}
	status, memory, err := o.engine(o.image.Code, layout.AllWeights.Address, memory[layout.AllWeights.Address:])
	if err != nil {
		return err
	}
	if status != 0 {
		failed := schedule.Step{Step: wasmcode.Stops(plan.Schedule)[status-1]}
		for _, source := range failed.Sources {
			failed.Profile.Sources = append(failed.Profile.Sources, string(source))
		}
		return failed.Failure(memory[wasmcode.DetailAddress:][:8])
	}
	for i, span := range layout.Results {
		copy(results[i].Host, memory[span.Address:span.End()])
	}
	return nil
}
