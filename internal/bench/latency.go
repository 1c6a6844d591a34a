package bench

import (
	"math"
	"runtime"
	"slices"
	"time"
)

// Latency sums up the times of single calls.
type Latency struct {
	MedianMS float64 `json:"median_ms"`
	MinMS    float64 `json:"min_ms"`
	MeanMS   float64 `json:"mean_ms"`
	P90MS    float64 `json:"p90_ms"`
	P99MS    float64 `json:"p99_ms"`
	MaxMS    float64 `json:"max_ms"`
	Calls    int     `json:"calls"`
	// CallsPerSample is above 1 if calls were timed in batches. The figures are then those of the batches' means.
	CallsPerSample int `json:"calls_per_sample"`
	// Allocations counts the heap objects that a call makes.
	Allocations int `json:"allocations"`
}

const (
	// shortestSample keeps the cost of reading the clock, some 50 ns, far below one percent.
	shortestSample = 20 * time.Microsecond
	fewestSamples  = 3
	mostSamples    = 1 << 20
	// warmUpShare is how many times shorter than a measurement its warm-up is.
	warmUpShare = 10
)

// Milliseconds converts a duration without rounding it.
func Milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

func repeat(call func() error, times int) error {
	for range times {
		if err := call(); err != nil {
			return err
		}
	}
	return nil
}

func measureLatency(call func() error, duration time.Duration) (Latency, error) {
	estimate, err := warmUp(call, duration/warmUpShare)
	if err != nil {
		return Latency{}, err
	}
	sampleTime := max(shortestSample, duration/mostSamples)
	batch := int((sampleTime + estimate - 1) / estimate)
	samples := make([]float64, 0, fewestSamples+2*duration/(estimate*time.Duration(batch)))
	allocated := heapObjects()
	for start := time.Now(); len(samples) < fewestSamples || time.Since(start) < duration; {
		began := time.Now()
		if err := repeat(call, batch); err != nil {
			return Latency{}, err
		}
		samples = append(samples, Milliseconds(time.Since(began))/float64(batch))
	}
	allocated = heapObjects() - allocated
	latency := summarize(samples)
	latency.Calls, latency.CallsPerSample = len(samples)*batch, batch
	// Rounding down hides the few objects that the runtime makes meanwhile.
	latency.Allocations = int(allocated) / latency.Calls
	return latency, nil
}

// warmUp returns the average time of its calls.
func warmUp(call func() error, duration time.Duration) (time.Duration, error) {
	start := time.Now()
	for calls := time.Duration(1); ; calls++ {
		if err := call(); err != nil {
			return 0, err
		}
		if elapsed := time.Since(start); elapsed > duration {
			return max(elapsed/calls, time.Nanosecond), nil
		}
	}
}

func heapObjects() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.Mallocs
}

func summarize(samples []float64) Latency {
	slices.Sort(samples)
	count, sum := len(samples), 0.0
	for _, sample := range samples {
		sum += sample
	}
	nearestRank := func(percent float64) float64 { return samples[int(math.Ceil(percent*float64(count)/100))-1] }
	return Latency{
		MedianMS: (samples[(count-1)/2] + samples[count/2]) / 2, MeanMS: sum / float64(count),
		MinMS: samples[0], P90MS: nearestRank(90), P99MS: nearestRank(99), MaxMS: samples[count-1],
	}
}
