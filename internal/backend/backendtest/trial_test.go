package backendtest

import (
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/device/cpu"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ir/irtest"
	"github.com/kiln-aot/kiln/internal/native"
	pb "github.com/kiln-aot/kiln/internal/schedule/schedulepb"
)

// sabotaged returns two kernels, with a buffer in the arena between them, after a change to their schedule.
func sabotaged(t *testing.T, damage func(first, second *pb.Step, schedule *pb.Schedule)) *compiled {
	runnable := slices.IndexFunc(native.Targets, func(target string) bool { return native.Check(target) == nil })
	if runnable < 0 || runtime.GOOS == "windows" {
		t.Skip("it needs a native target and guard pages")
	}
	f := diag.Must(ir.Parse("func f(%x f32[3,9]) { %a = scan %x combine=add axis=1; %b = scan %a combine=max axis=1; return %b }"))
	target := Target{Name: native.Targets[runnable], Driver: cpu.Driver}
	target.Options.Passes.Disabled = []string{"merge-launches"}
	built, err := build(t.Context(), target, irtest.WithInputs(f, 1))
	require.NoError(t, err)
	schedule := new(pb.Schedule)
	require.NoError(t, schedule.UnmarshalVT(built.image.Plan))
	damage(schedule.Steps[0], schedule.Steps[1], schedule)
	built.image.Plan = diag.Must(schedule.MarshalVT())
	return built
}

func TestGuardPagesCatchAStrayAccess(t *testing.T) {
	built := sabotaged(t, func(first, _ *pb.Step, _ *pb.Schedule) { first.Refs[0].Offset, first.Refs[0].Size = 4, 4 })
	_, err := built.try(t.Context(), trial{threads: 1, guard: guardAfter, fillers: []byte{0}})
	assert.ErrorContains(t, err, "the code faults")
}

func TestAChangedArgumentIsNoticed(t *testing.T) {
	built := sabotaged(t, func(first, second *pb.Step, _ *pb.Schedule) { second.Refs[1] = first.Refs[0] })
	_, err := built.try(t.Context(), trial{threads: 1, fillers: []byte{0}})
	assert.EqualError(t, err, "an argument or a weight was overwritten")
}

func TestABufferThatIsNotFilledIsNoticed(t *testing.T) {
	built := sabotaged(t, func(first, _ *pb.Step, schedule *pb.Schedule) { schedule.Kernels[first.Kernel].Tasks-- })
	outcomes, err := built.try(t.Context(), trial{threads: 1, guard: guardBefore, fillers: []byte{0, 0x7e}})
	require.NoError(t, err)
	assert.EqualError(t, outcomes[0].same(outcomes[1]), "element 18 of result 0 differs from the first run's")
}
