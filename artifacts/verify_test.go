package artifacts_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kiln-aot/kiln/internal/bundle/bundletest"
	"github.com/kiln-aot/kiln/internal/diag"
	pb "github.com/kiln-aot/kiln/internal/schedule/schedulepb"
	"github.com/kiln-aot/kiln/tensor"
)

// These bundles have the right checksums, as one from a faulty compiler would.
func TestVerifyChecksWhatADeviceWould(t *testing.T) {
	withPlan := func(target string, plan []byte) *bundletest.Builder {
		b := bundletest.New(target)
		b.Cluster("func f() { %w = weight : f32[2]; return %w }", tensor.Of([]float32{1, 2}, 2))
		b.Executables[0].Plan = b.Add(plan)
		return b
	}
	schedule := func(weightBytes, refBytes int64) []byte {
		return diag.Must((&pb.Schedule{
			WeightBytes: []int64{weightBytes}, Kernels: []*pb.Kernel{{Tasks: 1, Entry: "k", Threads: 32}},
			Steps: []*pb.Step{{Refs: []*pb.Ref{{Space: pb.Space_RESULT, Size: refBytes}}}},
		}).MarshalVT())
	}
	assert.NoError(t, load(t, withPlan("arm64", schedule(8, 8))).Verify())
	assert.NoError(t, load(t, bundletest.Sample("interp")).Verify())
	for want, b := range map[string]*bundletest.Builder{
		"for arm64: an executable's plan is damaged: a reference": withPlan("arm64", schedule(8, 9)),
		"for wasm: an executable's weights don't match":           withPlan("wasm", schedule(4, 8)),
		"for cuda-sm80: a GPU executable's code is damaged":       withPlan("cuda-sm80", schedule(8, 8)),
		"for interp: the IR does not have the executable's types": withPlan("interp", []byte("func f() { return }")),
	} {
		assert.ErrorContains(t, load(t, b).Verify(), want)
	}
}
