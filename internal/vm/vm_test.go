package vm

import (
	"context"
	"errors"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/bundle/bundletest"
	"github.com/kiln-aot/kiln/internal/device"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

type ports = bundletest.Ports

var integer = bundletest.Spec(tensor.Int32)

func scalar(n int32) *tensor.Tensor { return tensors.Scalar(n) }

func finish(t *testing.T, b *bundletest.Builder) *bundle.Bundle {
	t.Helper()
	data, err := b.Bytes()
	require.NoError(t, err)
	loaded, err := bundle.Load(data)
	require.NoError(t, err)
	return loaded
}

// harness calls a bundle's first signature.
type harness struct {
	*Machine
	program *Program
	call    Call
	buffers bool // go through Execute rather than Run
}

func load(t *testing.T, b *bundletest.Builder, on device.Device) *harness {
	t.Helper()
	m, err := Load(finish(t, b), b.Targets[0], on)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, m.Close()) })
	state, err := m.NewState()
	require.NoError(t, err)
	return &harness{Machine: m, program: m.Programs(0)[0], call: Call{Context: t.Context(), State: state}}
}

func (h *harness) run(inputs ...*tensor.Tensor) (outputs []*tensor.Tensor, err error) {
	outputs = make([]*tensor.Tensor, len(h.program.Outputs))
	if !h.buffers {
		return outputs, h.program.Run(&h.call, inputs, outputs)
	}
	args, results := make([]Buffer, len(inputs)), make([]Buffer, len(outputs))
	for i, input := range inputs {
		err = errors.Join(err, h.Upload(&args[i], input))
		defer args[i].Clear()
	}
	if err == nil {
		err = h.program.Execute(&h.call,
			func(i int) *Buffer { return &args[i] }, func(i int) *Buffer { return &results[i] })
	}
	for i := 0; err == nil && i < len(results); i++ {
		outputs[i], err = results[i].Download()
		results[i].Clear()
	}
	return outputs, err
}

func (h *harness) expect(t *testing.T, inputs []*tensor.Tensor, want ...*tensor.Tensor) {
	t.Helper()
	got, err := h.run(inputs...)
	require.NoError(t, err)
	for i := range want {
		assert.True(t, tensors.Identical(want[i], got[i]), "output %d of %v: want %v, got %v", i, inputs, want[i], got[i])
	}
}

func in(inputs ...*tensor.Tensor) []*tensor.Tensor { return inputs }

// everyWay tests with tensors and with buffers, on the host's memory and on a card's.
func everyWay(t *testing.T, build func(b *bundletest.Builder), test func(t *testing.T, h *harness)) {
	for _, way := range []struct {
		name    string
		device  device.Device
		buffers bool
	}{
		{"host/run", bundletest.Interpreter(), false}, {"host/execute", bundletest.Interpreter(), true},
		{"card/run", &bundletest.Card{}, false}, {"card/execute", &bundletest.Card{}, true},
	} {
		t.Run(way.name, func(t *testing.T) {
			b := bundletest.New("interp")
			build(b)
			h := load(t, b, way.device)
			h.buffers = way.buffers
			test(t, h)
		})
	}
}

const addIR = `func f(%a i32[], %b i32[]) { %sum = add %a %b @"add"; return %sum }`

func fibonacci(b *bundletest.Builder) {
	b.Cluster(addIR)
	for _, n := range []int32{0, 1, -1} {
		b.Constant(scalar(n))
	}
	b.ShapeSet("f", ports{"n": integer}, ports{"f": integer}, false, `
		r1 = constant #0; r2 = constant #1; r3 = constant #2
		branch r0 -> 4, 8
		r1 = launch #0 r1, r2; r1, r2 = move r2, r1; r0 = launch #0 r0, r3; jump -> 3
		return r1`)
}

func TestLoopWithParallelMoves(t *testing.T) {
	everyWay(t, fibonacci, func(t *testing.T, h *harness) {
		for n, want := range map[int32]int32{0: 0, 1: 1, 10: 55, 20: 6765} {
			h.expect(t, in(scalar(n)), scalar(want))
		}
	})
}

func TestLoopReusesTheCardsMemory(t *testing.T) {
	b, card := bundletest.New("interp"), &bundletest.Card{}
	fibonacci(b)
	h := load(t, b, card)
	h.expect(t, in(scalar(30)), scalar(832040))
	_, _, buffers := card.Traffic()
	assert.LessOrEqual(t, buffers, 5)
	require.NoError(t, h.Close())
	_, _, buffers = card.Traffic()
	assert.Zero(t, buffers)
}

func TestValuesStayOnTheCardBetweenLaunches(t *testing.T) {
	b, card := bundletest.New("interp"), &bundletest.Card{}
	b.Cluster(addIR)
	b.ShapeSet("f", ports{"x": integer}, ports{"y": integer}, false,
		"r1 = launch #0 r0, r0; r2 = launch #0 r1, r0; r3 = launch #0 r2, r1; return r3")
	load(t, b, card).expect(t, in(scalar(1)), scalar(5))
	uploads, downloads, _ := card.Traffic()
	assert.Equal(t, [2]int{1, 1}, [2]int{uploads, downloads})
}

func TestSwitchTakesTheLastBranchOutOfRange(t *testing.T) {
	everyWay(t, func(b *bundletest.Builder) {
		b.Constant(tensors.Scalar("first"))
		b.Constant(tensors.Scalar("last"))
		b.ShapeSet("f", ports{"i": integer}, ports{"s": bundletest.Spec(tensor.String)}, false,
			"switch r0 -> 1, 3; r1 = constant #0; return r1; r1 = constant #1; return r1")
	}, func(t *testing.T, h *harness) {
		for index, want := range map[int32]string{0: "first", 1: "last", 2: "last", -1: "last"} {
			h.expect(t, in(scalar(index)), tensors.Scalar(want))
		}
	})
}

func TestTruthy(t *testing.T) {
	for _, yes := range in(
		tensors.Scalar(true), scalar(256), tensors.Scalar(math.NaN()), tensors.Scalar(complex64(1i)),
		tensors.Scalar("false"), tensors.Vector([]bool{false}),
	) {
		assert.True(t, truthy(yes), "%v", yes)
	}
	for _, no := range in(
		tensors.Scalar(false), scalar(0), tensors.Scalar(math.Copysign(0, -1)), tensors.Scalar(complex128(0)),
		tensors.Scalar(""), tensor.Of([]int32{}, 3, 0),
	) {
		assert.False(t, truthy(no), "%v", no)
	}
}

func TestLaunchGuardsItsArguments(t *testing.T) {
	everyWay(t, func(b *bundletest.Builder) {
		b.Cluster(`func f(%x i32[2]) { %y = add %x %x @"dense/add"; return %y }`)
		b.ShapeSet("f", ports{"x": bundletest.Spec(tensor.Int32, -1)}, ports{"y": bundletest.Spec(tensor.Int32, 2)}, false,
			"r1 = launch #0 r0; return r1")
	}, func(t *testing.T, h *harness) {
		h.expect(t, in(tensors.Vector([]int32{1, 2})), tensors.Vector([]int32{2, 4}))
		_, err := h.run(tensors.Vector([]int32{1}))
		assert.ErrorContains(t, err,
			`node "dense/add" (Op): it was compiled for an input of int32[2], but this call gives it int32[1]`)
	})
}

func TestDirectLaunchPermutes(t *testing.T) {
	everyWay(t, func(b *bundletest.Builder) {
		b.Cluster(`func f(%a i32[], %b i32[]) { %d = sub %a %b; %p = mul %a %b; return %d %p }`)
		b.ShapeSet("f", ports{"a": integer, "b": integer, "unused": integer}, ports{"p": integer, "q": integer}, false,
			"r3, r4 = launch #0 r1, r0; return r4, r3")
	}, func(t *testing.T, h *harness) {
		require.NotNil(t, h.program.direct)
		h.expect(t, in(scalar(2), scalar(7), scalar(0)), scalar(14), scalar(5))
	})
}

func TestComplexAndEmptyTensorsCrossALaunch(t *testing.T) {
	complexes, empty := bundletest.Spec(tensor.Complex64, 1), bundletest.Spec(tensor.Int32, 0)
	everyWay(t, func(b *bundletest.Builder) {
		b.Cluster(`func f(%x f32[1,2], %e i32[0]) { %y = add %x %x; return %y %e }`)
		b.Clusters[0].Args[0], b.Clusters[0].Results[0] = complexes, complexes
		both := ports{"c": complexes, "e": empty}
		b.ShapeSet("f", both, both, false, "r2, r3 = launch #0 r0, r1; return r2, r3")
	}, func(t *testing.T, h *harness) {
		none := tensors.Vector([]int32{})
		h.expect(t, in(tensors.Vector([]complex64{1 + 2i}), none), tensors.Vector([]complex64{2 + 4i}), none)
	})
}

func TestOutputsShareNoMemory(t *testing.T) {
	everyWay(t, func(b *bundletest.Builder) {
		b.Cluster(addIR)
		b.Constant(scalar(7))
		b.Variable("input", scalar(0))
		b.Variable("sum", scalar(0))
		b.HostOp("Print", nil, tensor.Int32) // which gives back its input
		outputs := ports{"a": integer, "b": integer, "c": integer, "d": integer, "e": integer, "f": integer, "g": integer}
		b.ShapeSet("f", ports{"x": integer}, outputs, false, `
			r1 = constant #0; r2 = read #0; r3 = read #1; r4 = launch #0 r0, r0; r5 = launch #0 r4, r4; r6 = host #0 r4
			write #0 r0; write #1 r4
			return r0, r1, r2, r3, r5, r5, r6`)
	}, func(t *testing.T, h *harness) {
		input := scalar(1)
		outputs, err := h.run(input)
		require.NoError(t, err)
		for _, scribbled := range append(outputs, input) {
			tensors.Data[int32](scribbled)[0] += 100
		}
		h.expect(t, in(scalar(3)), scalar(3), scalar(7), scalar(1), scalar(2), scalar(12), scalar(12), scalar(6))
		for i, want := range []int32{101, 107, 100, 100, 104, 104, 102} {
			assert.Equal(t, want, tensors.Data[int32](outputs[i])[0], "output %d of the first call", i)
		}
	})
}

func TestStatesAreSeparateAndCanBeBound(t *testing.T) {
	everyWay(t, func(b *bundletest.Builder) {
		b.Cluster(addIR)
		b.Variables = []bundle.Variable{{Name: "sum", Spec: integer}}
		b.ShapeSet("f", ports{"x": integer}, nil, false, "r1 = read #0; r2 = launch #0 r0, r1; write #0 r2; return")
	}, func(t *testing.T, h *harness) {
		_, err := h.run(scalar(1))
		require.ErrorContains(t, err, `variable "sum" is read before it has a value`)
		state := h.call.State
		require.EqualError(t, state.SetVariable(0, tensors.Scalar(1.5)),
			`variable "sum" holds int32[], and cannot be given float64[]`)
		require.NoError(t, state.SetVariable(0, scalar(5)))
		h.expect(t, in(scalar(2)))
		sum, err := state.Variable(0)
		require.NoError(t, err)
		assert.Equal(t, []int32{7}, tensors.Data[int32](sum))

		other, err := h.NewState()
		require.NoError(t, err)
		_, err = other.Variable(0)
		assert.Error(t, err)
	})
}

func TestCancellingEndsALoopAndUndoesItsWrites(t *testing.T) {
	b := bundletest.New("interp")
	b.Cluster(addIR)
	b.Variable("v", scalar(1))
	b.ShapeSet("f", ports{"x": integer}, nil, false, "r1 = launch #0 r0, r0; write #0 r1; jump -> 0")
	ctx, cancel := context.WithCancel(t.Context())
	launches := 0
	h := load(t, b, bundletest.Func(func(*device.Call, []device.Buffer, []device.Buffer) error {
		if launches++; launches == 3 {
			cancel()
		}
		return nil
	}))
	h.call.Context = ctx
	_, err := h.run(scalar(0))
	require.ErrorIs(t, err, context.Canceled)
	v, err := h.call.State.Variable(0)
	require.NoError(t, err)
	assert.Equal(t, []int32{1}, tensors.Data[int32](v))
}

func TestExchangeReachesTheDevice(t *testing.T) {
	b := bundletest.New("interp")
	b.Cluster(`func f(%x i32[]) { %t = exchange %x text="all-reduce" : (i32[]); %y = result %t; return %y }`)
	b.ShapeSet("f", ports{"x": integer}, ports{"y": integer}, false, "r1 = launch #0 r0; return r1")
	h := load(t, b, bundletest.Interpreter())
	h.call.Exchange = func(name string, args, results [][]byte) error {
		assert.Equal(t, "all-reduce", name)
		results[0][0] = 3 * args[0][0]
		return nil
	}
	h.expect(t, in(scalar(2)), scalar(6))
}

func TestUnknownHostOpIsRefusedAtLoad(t *testing.T) {
	b := bundletest.New("interp")
	b.HostOp("FromTheFuture", graph.Attrs{})
	_, err := Open(finish(t, b), Options{})
	assert.EqualError(t, err, `node "my/FromTheFuture" (FromTheFuture): op FromTheFuture is not supported`)
}
