package schedule_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/device"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/schedule"
	pb "github.com/kiln-aot/kiln/internal/schedule/schedulepb"
	"github.com/kiln-aot/kiln/tensor"
)

// sample has a step of each kind. Its loop counts from 2 to 4, and its case picks a body by the counter.
func sample() *pb.Schedule {
	counter, flag := &pb.Ref{Offset: 8, Size: 4}, &pb.Ref{Size: 1}
	launch := func(kernel int32) *pb.Body {
		return &pb.Body{Steps: []*pb.Step{{Kernel: kernel, Refs: []*pb.Ref{
			{Space: pb.Space_PARAM, Size: 16}, {Space: pb.Space_WEIGHT, Offset: 4, Size: 4}, {Space: pb.Space_RESULT},
		}}}}
	}
	choice := &pb.Step{Kind: pb.Step_CASE, Refs: []*pb.Ref{counter}, Bodies: []*pb.Body{{}, {}, launch(0), launch(1)}}
	return &pb.Schedule{
		ArenaBytes: 64, WeightBytes: []int64{8},
		Kernels: []*pb.Kernel{{Name: "a", Size: 8, Tasks: 1}, {Name: "b", Offset: 8, Size: 8, Tasks: 3}},
		Steps: []*pb.Step{
			{Kind: pb.Step_FOR, Low: 2, High: 5, Refs: []*pb.Ref{counter}, Bodies: []*pb.Body{{Steps: []*pb.Step{choice}}}},
			{Kind: pb.Step_WHILE, Refs: []*pb.Ref{flag}, Bodies: []*pb.Body{launch(0), launch(1)}},
			{Kind: pb.Step_EXCHANGE, Count: 1, Refs: []*pb.Ref{flag, {Offset: 16, Size: 8}}},
			{Kind: pb.Step_CHECK, Text: []byte("at {}"), Sources: [][]byte{[]byte("node")}, Refs: []*pb.Ref{flag, counter}},
		},
	}
}

func parse(plan []byte) (*schedule.Schedule, error) {
	types := []ir.Type{{DType: tensor.Float32, Shape: tensor.Shape{4}}}
	return schedule.Parse(device.Image{Params: types, Results: types, Plan: plan, Code: make([]byte, 16)})
}

// recorder is a session that notes the launches. It is also a context that ends after a while.
type recorder struct {
	context.Context
	memory   map[pb.Space][]byte
	launched string
	asked    int
}

func (r *recorder) Err() error {
	if r.asked++; r.asked > 1000 {
		return context.Canceled
	}
	return nil
}

func (r *recorder) Launch(_ *device.Call, step *schedule.Step) error {
	for _, ref := range step.Refs {
		r.Bytes(ref)
	}
	r.launched += step.Code.Name
	return nil
}

func (r *recorder) Bytes(ref *pb.Ref) []byte { return r.memory[ref.Space][ref.Offset:][:ref.Size] }

func run(ctx context.Context, plan *schedule.Schedule) (launched string, err error) {
	r := &recorder{Context: ctx, memory: map[pb.Space][]byte{
		pb.Space_ARENA: make([]byte, plan.ArenaBytes), pb.Space_WEIGHT: make([]byte, 8),
		pb.Space_PARAM: make([]byte, 16), pb.Space_RESULT: make([]byte, 16),
	}}
	err = schedule.Run(&device.Call{Context: r, Exchange: func(string, [][]byte, [][]byte) error { return nil }}, r, plan.Body)
	return r.launched, err
}

func TestRun(t *testing.T) {
	plan, err := parse(diag.Must(sample().MarshalVT()))
	require.NoError(t, err)
	launched, err := run(t.Context(), plan)
	assert.Equal(t, "abba", launched)
	assert.Equal(t, &ir.CheckError{Source: "node", Text: "at 4"}, err)
}

func TestDamageIsRefused(t *testing.T) {
	launch := func(s *pb.Schedule) *pb.Step { return s.Steps[1].Bodies[0].Steps[0] }
	for i, damage := range []func(s *pb.Schedule){
		func(s *pb.Schedule) { s.ArenaBytes = 1 << 60 },
		func(s *pb.Schedule) { s.ArenaBytes = 20 },
		func(s *pb.Schedule) { s.FrameBytes = -1 },
		func(s *pb.Schedule) { s.WeightBytes = nil },
		func(s *pb.Schedule) { s.Kernels[1].Size++ },
		func(s *pb.Schedule) { s.Kernels[1].Tasks = 0 },
		func(s *pb.Schedule) { launch(s).Kernel = 2 },
		func(s *pb.Schedule) { launch(s).Refs = nil },
		func(s *pb.Schedule) { launch(s).Refs[0].Index = -1 },
		func(s *pb.Schedule) { launch(s).Refs[0].Offset = 1<<63 - 1 },
		func(s *pb.Schedule) { launch(s).Refs[0].Space = 9 },
		func(s *pb.Schedule) { s.Steps[0].Refs[0].Space = pb.Space_WEIGHT },
		func(s *pb.Schedule) { s.Steps[1].Bodies = s.Steps[1].Bodies[:1] },
		func(s *pb.Schedule) { s.Steps[2].Count = 3 },
		func(s *pb.Schedule) { s.Steps[3].Refs = nil },
		func(s *pb.Schedule) { s.Steps[3].Kind = 9 },
		func(s *pb.Schedule) {
			for range 2000 {
				s.Steps = []*pb.Step{{Kind: pb.Step_CASE, Refs: []*pb.Ref{{Size: 4}}, Bodies: []*pb.Body{{Steps: s.Steps}}}}
			}
		},
	} {
		damaged := sample()
		damage(damaged)
		_, err := parse(diag.Must(damaged.MarshalVT()))
		assert.ErrorContains(t, err, "an executable's plan is damaged", i)
	}
}

// Whatever Parse accepts can be walked without leaving its memory.
func FuzzParse(f *testing.F) {
	f.Add(diag.Must(sample().MarshalVT()))
	f.Fuzz(func(t *testing.T, data []byte) {
		plan, err := parse(data)
		if err != nil || plan.ArenaBytes > 1<<16 || plan.CheckWeights([][]byte{make([]byte, 8)}) != nil {
			return
		}
		_, err = run(t.Context(), plan)
		require.True(t, err == nil || errors.Is(err, context.Canceled) || errors.As(err, new(*ir.CheckError)), err)
	})
}
