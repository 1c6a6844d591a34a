package cuda_test

import (
	"context"
	_ "embed"
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/cuda"
	"github.com/kiln-aot/kiln/internal/cuda/cudatest"
	"github.com/kiln-aot/kiln/internal/cuda/driver"
	"github.com/kiln-aot/kiln/internal/cudacode"
	"github.com/kiln-aot/kiln/internal/device"
	"github.com/kiln-aot/kiln/internal/ir"
	pb "github.com/kiln-aot/kiln/internal/schedule/schedulepb"
	"github.com/kiln-aot/kiln/tensor"
)

//go:embed testdata/kernels.ptx
var ptx []byte

const (
	target     = cudacode.SM80
	rowWords   = 32
	rowBytes   = 4 * rowWords
	arenaBytes = 1024
)

// The kernels, by their index in a plan.
const (
	mixKernel = iota
	belowKernel
	checkKernel
	reverseKernel
)

var (
	code     = cudacode.Join(ptx, nil)
	modes    = []cuda.Mode{cuda.Graphs, cuda.Branches, cuda.Direct}
	input    = &pb.Ref{Space: pb.Space_PARAM, Size: rowBytes}
	output   = &pb.Ref{Space: pb.Space_RESULT, Size: rowBytes}
	weight   = &pb.Ref{Space: pb.Space_WEIGHT, Size: rowBytes}
	status   = &pb.Ref{Offset: arenaBytes - 64, Size: cudacode.StatusBytes}
	flag     = &pb.Ref{Offset: arenaBytes - 32, Size: 1}
	counter  = &pb.Ref{Offset: arenaBytes - 16, Size: 4}
	weights  = [][]byte{rowFrom(100)}
	tooLarge = &pb.Step{Text: []byte("{} is too large"), Sources: [][]byte{[]byte("n7")}}
)

// rowFrom returns the words that count up from first.
func rowFrom(first uint32) (row []byte) {
	for i := range uint32(rowWords) {
		row = binary.LittleEndian.AppendUint32(row, first+i)
	}
	return row
}

// temporary is a row of the arena. Neighbouring places overlap by half.
func temporary(place int) *pb.Ref {
	return &pb.Ref{Offset: int64(place) * rowBytes / 2, Size: rowBytes}
}

func firstWord(ref *pb.Ref) *pb.Ref {
	return &pb.Ref{Space: ref.Space, Offset: ref.Offset, Size: 4}
}

func constant(value int32) *pb.Scalar { return &pb.Scalar{Value: value} }
func counterOf(loop int32) *pb.Scalar { return &pb.Scalar{Loop: loop} }

func launch(kernel int32, out *pb.Ref, in []*pb.Ref, scalars ...*pb.Scalar) *pb.Step {
	out = &pb.Ref{Space: out.Space, Offset: out.Offset, Size: out.Size, Written: true}
	return &pb.Step{Kernel: kernel, Refs: append([]*pb.Ref{out}, in...), Scalars: scalars}
}

func mix(out, a, b *pb.Ref, k *pb.Scalar) *pb.Step { return launch(mixKernel, out, []*pb.Ref{a, b}, k) }

func check(a *pb.Ref, limit int32) *pb.Step {
	return launch(checkKernel, status, []*pb.Ref{a}, constant(limit))
}

func repeat(low, high int64, body ...*pb.Step) *pb.Step {
	return &pb.Step{Kind: pb.Step_FOR, Low: low, High: high, Refs: []*pb.Ref{counter}, Bodies: []*pb.Body{{Steps: body}}}
}

func whileBelow(a *pb.Ref, limit int32, body ...*pb.Step) *pb.Step {
	test := launch(belowKernel, flag, []*pb.Ref{a}, constant(limit))
	return &pb.Step{Kind: pb.Step_WHILE, Refs: []*pb.Ref{flag}, Bodies: []*pb.Body{{Steps: []*pb.Step{test}}, {Steps: body}}}
}

func choose(index *pb.Ref, bodies ...[]*pb.Step) *pb.Step {
	step := &pb.Step{Kind: pb.Step_CASE, Refs: []*pb.Ref{firstWord(index)}}
	for _, body := range bodies {
		step.Bodies = append(step.Bodies, &pb.Body{Steps: body})
	}
	return step
}

// exchange has the host, in negateWords, negate a row.
func exchange(to, from *pb.Ref) *pb.Step {
	return &pb.Step{Kind: pb.Step_EXCHANGE, Text: []byte("negate"), Count: 1, Refs: []*pb.Ref{from, to}}
}

func negateWords(_ string, args, results [][]byte) error {
	for at := 0; at < rowBytes; at += 4 {
		binary.LittleEndian.PutUint32(results[0][at:], -binary.LittleEndian.Uint32(args[0][at:]))
	}
	return nil
}

func newCall() *device.Call {
	return &device.Call{Context: context.Background(), Exchange: negateWords}
}

// imageOf returns an executable from one row to another.
func imageOf(t require.TestingT, steps ...*pb.Step) device.Image {
	plan := &pb.Schedule{
		Steps: steps, ArenaBytes: arenaBytes, WeightBytes: []int64{rowBytes}, Status: status, Checks: []*pb.Step{tooLarge},
	}
	for _, name := range []string{"mix", "below", "check", "reverse"} {
		plan.Kernels = append(plan.Kernels, &pb.Kernel{Name: name, Entry: name, Tasks: 1, Threads: rowWords})
	}
	plan.Kernels[reverseKernel].SharedBytes = 64 << 10
	encoded, err := plan.MarshalVT()
	require.NoError(t, err)
	row := []ir.Type{{DType: tensor.Int32, Shape: tensor.Shape{rowWords}}}
	return device.Image{Target: target, Params: row, Results: row, Plan: encoded, Code: code}
}

// reference carries steps out in the plainest way.
type reference map[pb.Space][]byte

func expected(steps []*pb.Step, in []byte) []byte {
	r := reference{
		pb.Space_ARENA: make([]byte, arenaBytes), pb.Space_RESULT: make([]byte, rowBytes),
		pb.Space_PARAM: in, pb.Space_WEIGHT: weights[0],
	}
	r.run(steps, nil)
	return r[pb.Space_RESULT]
}

func (r reference) bytes(ref *pb.Ref) []byte { return r[ref.Space][ref.Offset:][:ref.Size] }

func (r reference) word(ref *pb.Ref, i int) uint32 {
	return binary.LittleEndian.Uint32(r.bytes(ref)[4*i:])
}

func (r reference) run(steps []*pb.Step, counters []int32) {
	for _, step := range steps {
		switch step.Kind {
		case pb.Step_LAUNCH:
			r.launch(step, counters)
		case pb.Step_FOR:
			for i := step.Low; i < step.High; i++ {
				r.run(step.Bodies[0].Steps, append(counters, int32(i)))
			}
		case pb.Step_WHILE:
			for r.run(step.Bodies[0].Steps, counters); r.bytes(flag)[0] != 0; r.run(step.Bodies[0].Steps, counters) {
				r.run(step.Bodies[1].Steps, counters)
			}
		case pb.Step_CASE:
			index := int(int32(r.word(step.Refs[0], 0)))
			if index < 0 || index >= len(step.Bodies) {
				index = len(step.Bodies) - 1
			}
			r.run(step.Bodies[index].Steps, counters)
		default:
			_ = negateWords("", [][]byte{r.bytes(step.Refs[0])}, [][]byte{r.bytes(step.Refs[1])})
		}
	}
}

func (r reference) launch(step *pb.Step, counters []int32) {
	var k uint32
	for _, scalar := range step.Scalars {
		if k = uint32(scalar.Value); scalar.Loop > 0 {
			k = uint32(counters[scalar.Loop-1])
		}
	}
	out, a := r.bytes(step.Refs[0]), step.Refs[1]
	for i := range rowWords {
		switch step.Kernel {
		case mixKernel:
			binary.LittleEndian.PutUint32(out[4*i:], 3*r.word(a, i)+r.word(step.Refs[2], i)+k)
		case reverseKernel:
			binary.LittleEndian.PutUint32(out[4*i:], r.word(a, rowWords-1-i))
		case belowKernel:
			if out[0] = 0; r.word(a, 0) < k {
				out[0] = 1
			}
		}
	}
}

// loaded is an executable on a device.
type loaded struct {
	device.Executable
	gpu   device.Device
	image device.Image
	steps []*pb.Step
}

func load(t *testing.T, gpu device.Device, steps ...*pb.Step) loaded {
	t.Helper()
	image := imageOf(t, steps...)
	executable, err := gpu.Load(image, weights)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, executable.Close()) })
	return loaded{executable, gpu, image, steps}
}

func (l loaded) call(call *device.Call, first uint32) ([][]byte, error) {
	return cudatest.Call(l.gpu, l.Executable, call, l.image, [][]byte{rowFrom(first)})
}

// verify compares a call on new buffers with the reference.
func (l loaded) verify(t assert.TestingT, first uint32) {
	results, err := l.call(newCall(), first)
	if assert.NoError(t, err) {
		assert.Equal(t, expected(l.steps, rowFrom(first)), results[0])
	}
}

// eachMode runs a test in each mode, on the simulator and on any card.
func eachMode(t *testing.T, test func(t *testing.T, gpu device.Device)) {
	cudatest.EachAPI(t, target, func(t *testing.T, api driver.API) {
		for _, mode := range modes {
			t.Run(string(mode), func(t *testing.T) { test(t, cudatest.Open(t, api, target, mode)) })
		}
	})
}

// varied has a step of every kind.
var varied = []*pb.Step{
	mix(temporary(0), input, weight, constant(1)),
	launch(reverseKernel, temporary(2), []*pb.Ref{temporary(0)}),
	check(input, 1000),
	repeat(2, 5, repeat(-1, 1, mix(temporary(2), temporary(2), input, counterOf(1)))),
	whileBelow(temporary(0), 5000,
		mix(temporary(0), temporary(0), weight, constant(0)), mix(temporary(2), temporary(2), input, constant(0))),
	exchange(temporary(4), temporary(2)),
	choose(input,
		[]*pb.Step{mix(output, temporary(4), temporary(0), constant(10))},
		[]*pb.Step{mix(temporary(6), temporary(4), input, constant(20)), mix(output, temporary(6), input, constant(30))}),
}
