package native

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCheckSaysWhatIsMissing(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		assert.EqualError(t, Check(AVX2), "this machine's processor is "+runtime.GOARCH)
		return
	}
	assert.EqualError(t, Check(ARM64), "this machine's processor is amd64")
	for _, needed := range features[AVX512] {
		before := *needed.present
		t.Cleanup(func() { *needed.present = before })
		*needed.present = needed.name != "AVX-512BW" && needed.name != "FMA"
	}
	assert.EqualError(t, Check(AVX512), "this machine's processor lacks AVX-512BW, FMA")
}

func TestAllocate(t *testing.T) {
	for _, size := range []int{0, 1, hugePage/4 - 1, hugePage + 1} {
		region, err := Allocate(size)
		require.NoError(t, err)
		require.Equal(t, make([]byte, size), region.Bytes)
		assert.Zero(t, Address(region.Bytes)%64)
		for i := range region.Bytes {
			region.Bytes[i] = 1
		}
		assert.NoError(t, region.Free())
		assert.NoError(t, region.Free())
	}
}
