package winograd

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTransformsGiveTheCorrelation(t *testing.T) {
	taps := [3]float64{0.3, -1.7, 2.1}
	for _, results := range []int{2, 4} {
		samples := []float64{1.5, -2, 0.25, 7, -3.5, 4}[:results+2]
		products := Input[float64](Numbers{}, samples)
		for i, row := range Filter(results) {
			products[i] *= row[0]*taps[0] + row[1]*taps[1] + row[2]*taps[2]
		}
		for i, got := range Output[float64](Numbers{}, products) {
			assert.InDelta(t, samples[i]*taps[0]+samples[i+1]*taps[1]+samples[i+2]*taps[2], got, 1e-12)
		}
	}
}
