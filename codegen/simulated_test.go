package codegen_test

import (
	"bytes"
	"encoding/gob"
	"testing"

	"github.com/kiln-aot/kiln/codegen"
	"github.com/kiln-aot/kiln/codegen/internal/amd64"
	"github.com/kiln-aot/kiln/codegen/internal/arm64"
	"github.com/kiln-aot/kiln/codegen/internal/loop"
	"github.com/kiln-aot/kiln/codegen/internal/loop/looptest"
	"github.com/kiln-aot/kiln/internal/backend/backendtest"
	"github.com/kiln-aot/kiln/internal/device"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/machine"
	"github.com/kiln-aot/kiln/internal/native"
	"github.com/kiln-aot/kiln/internal/schedule"
	pb "github.com/kiln-aot/kiln/internal/schedule/schedulepb"
)

// No machine runs every native target. This runs their schedules, though not their encoders, anywhere.
func TestSimulated(t *testing.T) {
	for name, target := range map[string]loop.Target{
		native.AVX2: amd64.AVX2.Target(), native.AVX512: amd64.AVX512.Target(), native.ARM64: arm64.NEON.Target(),
	} {
		s := simulator{target}
		t.Cleanup(codegen.AddTarget("simulated-"+name, s))
		t.Run(name, func(t *testing.T) {
			if native.Check(name) == nil {
				t.Skip("TestNative runs the real code")
			}
			t.Parallel()
			driver := device.Driver{Open: func(string, device.Options) (device.Device, error) { return s, nil }}
			backendtest.Conform(t, backendtest.Target{
				Name: "simulated-" + name, Driver: driver, Machine: machine.ByTarget[name], InPlace: true, Slow: true,
			}, 60)
		})
	}
}

// simulator is an encoder whose code is the loop IR itself, and the device that interprets it.
type simulator struct{ target loop.Target }

func (s simulator) Target() loop.Target { return s.target }
func (simulator) Name() string          { return "simulator" }
func (simulator) Memory() device.Memory { return nil }
func (simulator) Close() error          { return nil }

func (simulator) Compile(k *loop.Kernel) (code []byte, frame int) {
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(k); err != nil {
		diag.Throw(err)
	}
	return encoded.Bytes(), 0
}

func (s simulator) Load(image device.Image, weights [][]byte) (device.Executable, error) {
	plan, err := schedule.Parse(image)
	if err != nil {
		return nil, err
	}
	run := &simulation{simulator: s, plan: plan, weights: weights, arena: make([]byte, plan.ArenaBytes)}
	run.kernels = make([]loop.Kernel, len(plan.Kernels))
	for i, kernel := range plan.Kernels {
		if err := gob.NewDecoder(bytes.NewReader(image.Code[kernel.Offset:])).Decode(&run.kernels[i]); err != nil {
			return nil, err
		}
	}
	return run, plan.CheckWeights(weights)
}

type simulation struct {
	simulator
	plan          *schedule.Schedule
	kernels       []loop.Kernel
	arena         []byte
	weights       [][]byte
	args, results []device.Buffer
}

func (s *simulation) Run(call *device.Call, args, results []device.Buffer) error {
	s.args, s.results = args, results
	return schedule.Run(call, s, s.plan.Body)
}

func (s *simulation) Bytes(ref *pb.Ref) []byte {
	memory := s.arena
	switch ref.Space {
	case pb.Space_PARAM:
		memory = s.args[ref.Index].Host
	case pb.Space_RESULT:
		memory = s.results[ref.Index].Host
	case pb.Space_WEIGHT:
		memory = s.weights[ref.Index]
	}
	return memory[ref.Offset:][:ref.Size]
}

// Launch runs the later tasks first, which spoils the result unless they are independent.
func (s *simulation) Launch(_ *device.Call, step *schedule.Step) error {
	call := looptest.Call{ScratchBytes: int(s.plan.ScratchBytes)}
	for _, ref := range step.Refs {
		call.Table = append(call.Table, s.Bytes(ref))
	}
	for call.End = int(step.Code.Tasks); call.End > 0; call.End = call.Begin {
		call.Begin = call.End / 2
		if err := looptest.Run(&s.kernels[step.Kernel], s.target, call); err != nil {
			return diag.At(err, "kernel %s", step.Code.Name)
		}
	}
	return nil
}
