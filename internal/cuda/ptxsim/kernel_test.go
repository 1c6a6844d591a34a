package ptxsim_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/cuda/ptxsim"
	"github.com/kiln-aot/kiln/internal/half"
)

func TestKernels(t *testing.T) {
	p := parseFile(t, "kernels.ptx")
	oneWarp := shape{blocks: 1, threads: 32}

	t.Run("divergent threads meet again", func(t *testing.T) {
		steps := series(128, func(i int) (count uint32) {
			for n := i + 1; n != 1; count++ {
				n = []int{n / 2, 3*n + 1}[n%2]
			}
			return count
		})
		p.expect(t, "collatz", shape{blocks: 2, threads: 64}, bytesOf(series(128, func(i int) (total uint32) {
			for _, count := range steps[i&^31:][:32] {
				total += count
			}
			return 1000*total + steps[i]
		})))
	})

	t.Run("shuffles, votes and other memories", func(t *testing.T) {
		p.expect(t, "exchange", oneWarp, bytesOf(series(32, func(i int) [8]uint32 {
			lane := uint32(i)
			words := [8]uint32{lane, lane, 0, lane ^ 5, lane/16*16 + 2, 0xffffffe0, 5, []uint32{2, 3, 5, 7}[i%4]}
			if lane >= 3 {
				words[0] = lane - 3
			}
			if lane%8 < 5 {
				words[1], words[2] = lane+3, 1
			}
			return words
		})))
	})

	t.Run("blocks hand over through a fence and an atomic", func(t *testing.T) {
		input := series(192, func(i int) uint32 { return uint32(i) })
		want := []uint32{191 * 96, 3, 63 * 32, (64 + 127) * 32, (128 + 191) * 32}
		p.expect(t, "sum", shape{blocks: 3, threads: 64}, bytesOf(want), bytesOf(input))
	})

	t.Run("asynchronous copies fill with zeros", func(t *testing.T) {
		input, want := series(1024, func(i int) byte { return byte(i%255 + 1) }), make([]byte, 1024)
		for thread := range 64 {
			copy(want[16*(63-thread):], input[16*thread:][:thread%17])
		}
		p.expect(t, "reverse", shape{1, 64, 2048}, want, input)
	})

	t.Run("tf32 products truncate their inputs", func(t *testing.T) {
		a := series(128, func(i int) float32 { return float32(i*7%31 - 15) })
		b := series(64, func(i int) float32 { return float32(i*5%17 - 8) })
		noisy := series(128, func(i int) uint32 { return math.Float32bits(a[i]) | 0x1fff })
		want := multiply(a, b, 8)
		for i := range want {
			want[i]++
		}
		p.expect(t, "product_tf32", oneWarp, bytesOf(want), bytesOf(noisy), bytesOf(b))
	})

	t.Run("half products take their tiles from ldmatrix", func(t *testing.T) {
		// These bits are small numbers in both formats, so every sum is exact.
		bits := func(i int) uint16 { return uint16(0x4000 | i*i%29%4<<7 | i%7%2<<15) }
		a, b := series(256, bits), series(128, func(i int) uint16 { return bits(3*i + 1) })
		var want []float32
		for _, value := range []func(uint16) float32{half.Float16Value, half.BFloat16Value} {
			left := series(len(a), func(i int) float32 { return value(a[i]) })
			right := series(len(b), func(i int) float32 { return value(b[i]) })
			want = append(want, multiply(left, right, 16)...)
		}
		p.expect(t, "product_halves", oneWarp, bytesOf(want), bytesOf(a), bytesOf(b))
	})
}

func multiply(a, b []float32, depth int) []float32 {
	return series(16*8, func(i int) (total float32) {
		for k := range depth {
			total += a[i/8*depth+k] * b[k*8+i%8]
		}
		return total
	})
}

func BenchmarkProductLoop(b *testing.B) {
	kernel := parseFile(b, "kernels.ptx").module.Kernels["spin"]
	launch := shape{blocks: 1, threads: 256}.launch(argOf(make([]byte, 4096)))
	counted := launch
	counted.Report = new(ptxsim.Report)
	require.NoError(b, kernel.Run(counted))
	for b.Loop() {
		require.NoError(b, kernel.Run(launch))
	}
	b.ReportMetric(float64(counted.Report.Instructions)*float64(b.N)/b.Elapsed().Seconds()/1e6, "Minstructions/s")
}
