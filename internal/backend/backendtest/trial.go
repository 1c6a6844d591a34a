package backendtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"

	"github.com/kiln-aot/kiln/internal/device"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/plan"
	pb "github.com/kiln-aot/kiln/internal/schedule/schedulepb"
	"github.com/kiln-aot/kiln/tensor"
)

// trial is one way to run compiled code.
type trial struct {
	name    string
	threads int
	// costly makes every task look worth a call, and a thread, of its own.
	costly bool
	// A guard also takes each buffer out of the arena, so that it has edges of its own.
	guard guard
	// filler is what results, and buffers outside the arena, hold before a run. Each filler is a run.
	fillers []byte
}

// The guarded trials come first, since they report a stray access before it can do harm.
var trials = []trial{
	{name: "with guard pages after the buffers", threads: 1, guard: guardAfter, fillers: []byte{0xff}},
	{name: "with guard pages before the buffers", threads: 1, costly: true, guard: guardBefore, fillers: []byte{0x7e}},
	{name: "on one thread", threads: 1, fillers: []byte{0, 0xff}},
	{name: "on two threads", threads: 2, fillers: []byte{0x7e}},
	{name: "shared among all threads", costly: true, fillers: []byte{0xff}},
}

// compiled is a case that is ready to load.
type compiled struct {
	Target
	plan          *plan.Plan
	image         device.Image
	args, weights []*tensor.Tensor
}

// try loads the code and runs it. Its error is a fault of the code, and never a failed check.
func (c *compiled) try(ctx context.Context, way trial) (outcomes []*outcome, err error) {
	defer diag.Catch(&err)
	opened := diag.Must(c.Driver.Open(c.Name, device.Options{Threads: way.threads}))
	defer func() { err = errors.Join(err, opened.Close()) }()
	m := &memory{guard: way.guard, device: opened.Memory()}
	defer m.free()

	image, weights := c.adapted(way), make([][]byte, len(c.weights))
	for i, weight := range c.weights {
		weights[i] = m.onHost(weight.Bytes())
	}
	executable := diag.Must(opened.Load(image, weights))
	defer func() { err = errors.Join(err, executable.Close()) }()
	args := make([]device.Buffer, len(c.args))
	for i, arg := range c.args {
		args[i] = m.buffer(arg.Bytes())
	}
	for _, filler := range way.fillers {
		results := make([]device.Buffer, len(image.Results))
		for i, t := range image.Results {
			results[i] = m.buffer(bytes.Repeat([]byte{filler}, t.Bytes()))
		}
		o := &outcome{failure: runCatchingFaults(ctx, executable, args, results)}
		if o.failure != nil && !errors.As(o.failure, new(*ir.CheckError)) {
			return nil, o.failure
		}
		for i, t := range c.image.Results {
			if o.failure == nil {
				o.results = append(o.results, tensor.FromBytes(t.DType, m.read(results[i]), t.Shape...))
			}
		}
		outcomes = append(outcomes, o)
	}
	if !slices.EqualFunc(args, c.args, func(b device.Buffer, t *tensor.Tensor) bool { return holds(t, m.read(b)) }) ||
		!slices.EqualFunc(c.weights, weights, holds) {
		return nil, errors.New("an argument or a weight was overwritten")
	}
	return outcomes, nil
}

func holds(t *tensor.Tensor, data []byte) bool { return bytes.Equal(t.Bytes(), data) }

func runCatchingFaults(ctx context.Context, executable device.Executable, args, results []device.Buffer) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("the code faults: %v", fault)
		}
	}()
	return executable.Run(&device.Call{Context: ctx}, args, results)
}

// adapted returns the image with its schedule changed for a trial. The code stays as it is.
func (c *compiled) adapted(way trial) device.Image {
	image, schedule := c.image, new(pb.Schedule)
	if err := schedule.UnmarshalVT(image.Plan); err != nil {
		diag.Throw(err)
	}
	if way.costly {
		const cyclesPerTask = 1 << 20
		for _, kernel := range schedule.Kernels {
			kernel.Cycles = kernel.Tasks * cyclesPerTask
		}
	}
	if way.guard != unguarded {
		s := &separator{sizes: usedBytes(c.plan), results: slices.Clone(image.Results), numbers: map[*plan.Buffer]int{}}
		s.separate(c.plan.Steps, schedule.Steps)
		image.Results = s.results
	}
	image.Plan = diag.Must(schedule.MarshalVT())
	return image
}

// usedBytes returns the size, without padding, of each arena buffer but the counters of loops, which must stay there.
func usedBytes(p *plan.Plan) map[*plan.Buffer]int {
	sizes := map[*plan.Buffer]int{}
	plan.Walk(p.Steps, func(step *plan.Step) {
		for _, layout := range step.Layouts() {
			if layout.Buffer.Space != plan.Arena || layout.Type.Shape.Size() == 0 {
				continue
			}
			last := layout.Offset
			for axis, size := range layout.Type.Shape {
				last += (size - 1) * layout.Strides[axis]
			}
			sizes[layout.Buffer] = max(sizes[layout.Buffer], (last+1)*layout.Type.DType.Size())
		}
	})
	plan.Walk(p.Steps, func(step *plan.Step) {
		if step.Kind == plan.For {
			delete(sizes, step.Operands[0].Buffer)
		}
	})
	return sizes
}

// separator turns the buffers of the arena into extra results, whose memory the caller supplies.
type separator struct {
	sizes, numbers map[*plan.Buffer]int
	results        []ir.Type
}

func (s *separator) separate(planned []*plan.Step, steps []*pb.Step) {
	for i, step := range planned {
		layouts := step.Operands
		if step.Kind == plan.Launch {
			layouts = step.Table()
		}
		for slot, layout := range layouts {
			size, start := s.sizes[layout.Buffer], layout.Start()
			if size == 0 {
				continue
			}
			if _, known := s.numbers[layout.Buffer]; !known {
				s.numbers[layout.Buffer] = len(s.results)
				s.results = append(s.results, ir.Type{DType: tensor.Uint8, Shape: tensor.Shape{size}})
			}
			ref := steps[i].Refs[slot]
			ref.Space, ref.Index = pb.Space_RESULT, int32(s.numbers[layout.Buffer])
			ref.Offset, ref.Size = int64(start), min(ref.Size, int64(size-start))
		}
		for body := range step.Bodies {
			s.separate(step.Bodies[body], steps[i].Bodies[body].Steps)
		}
	}
}
