package bench

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSummarize(t *testing.T) {
	var samples []float64
	for ms := 200.0; ms > 0; ms-- {
		samples = append(samples, ms)
	}
	assert.Equal(t, Latency{MedianMS: 100.5, MeanMS: 100.5, MinMS: 1, P90MS: 180, P99MS: 198, MaxMS: 200},
		summarize(samples))
	assert.Equal(t, Latency{MedianMS: 2, MeanMS: 4, MinMS: 1, P90MS: 9, P99MS: 9, MaxMS: 9}, summarize([]float64{9, 1, 2}))
}

func TestLatencyCountsCallsAndStopsAtAFailure(t *testing.T) {
	calls := 0
	latency, err := measureLatency(func() error { calls++; return nil }, time.Millisecond)
	require.NoError(t, err)
	assert.GreaterOrEqual(t, latency.Calls, fewestSamples*latency.CallsPerSample)
	assert.Greater(t, calls, latency.Calls, "the warm-up is not counted")

	broken := errors.New("broken")
	_, err = measureLatency(func() error { return broken }, time.Hour)
	assert.ErrorIs(t, err, broken)
}
