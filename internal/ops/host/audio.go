package host

import (
	"math"
	"math/bits"
	"sync"
	"sync/atomic"

	"github.com/kiln-aot/kiln/internal/mathx"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

const whyAudioFeatures = "it computes audio features in double precision"

func audioOps() row.Table {
	return row.Table{
		"DecodeWav":        {Host: row.Simple(decodeWav), Why: "it decodes an audio file", Infer: inferDecodeWav},
		"EncodeWav":        {Host: row.Simple(encodeWav), Why: "it encodes an audio file", Infer: scalarOutputs},
		"AudioSpectrogram": {Host: audioSpectrogram, Why: whyAudioFeatures, Infer: inferSpectrogram},
		"Mfcc":             {Host: mfcc, Why: whyAudioFeatures, Infer: inferMfcc},
	}
}

// framing says how a spectrogram cuts its signal.
type framing struct{ window, stride int }

func newFraming(site row.Site) framing {
	const longestWindow = 1 << 24
	f := framing{window: site.Int("window_size"), stride: site.Int("stride")}
	ensure(2 <= f.window && f.window <= longestWindow && f.stride > 0,
		"window_size %d must lie between 2 and %d, and stride %d must be positive", f.window, longestWindow, f.stride)
	return f
}

// half is half the length of the transform, which is the next power of two.
func (f framing) half() int { return 1 << (bits.Len(uint(f.window-1)) - 1) }

func (f framing) frames(samples int) int {
	if samples < f.window {
		return min(samples, 0) // keeps unknown
	}
	return 1 + (samples-f.window)/f.stride
}

type spectrumPlan struct {
	weights []float64       // a Hann window
	places  []int32         // where each sample goes among the parts of the transform's bit-reversed input
	roots   []complex128    // e^(-πik/half), for k up to half
	turns   [][3]complex128 // the first three powers of the first half of those
}

func (f framing) plan() *spectrumPlan {
	p := &spectrumPlan{weights: make([]float64, f.window), roots: make([]complex128, f.half()+1)}
	for i := range p.weights {
		reversed := bits.Reverse(uint(i/2)) >> (bits.LeadingZeros(uint(f.half())) + 1)
		p.places = append(p.places, int32(2*int(reversed)+i%2))
		p.weights[i] = 0.5 - float64(0.5*mathx.Cos(mathx.Float64, 2*math.Pi*float64(i)/float64(f.window)))
	}
	for k := range p.roots {
		angle := -math.Pi * float64(k) / float64(f.half())
		p.roots[k] = complex(mathx.Cos(mathx.Float64, angle), mathx.Sin(mathx.Float64, angle))
	}
	for k := range f.half() / 2 {
		p.turns = append(p.turns, [3]complex128{p.roots[k], p.roots[2*k], rotate(p.roots[k], p.roots[2*k])})
	}
	return p
}

// rotate multiplies without fusing, so that every machine gets the same bits.
func rotate(a, b complex128) complex128 {
	return complex(float64(real(a)*real(b))-float64(imag(a)*imag(b)), float64(real(a)*imag(b))+float64(imag(a)*real(b)))
}

// transform is an FFT of bit-reversed values. It takes two radix-2 steps in each pass.
func (p *spectrumPlan) transform(work []complex128) {
	span := 1
	if bits.TrailingZeros(uint(len(work)))%2 == 1 {
		for i := 1; i < len(work); i += 2 {
			work[i-1], work[i] = work[i-1]+work[i], work[i-1]-work[i]
		}
		span = 2
	}
	for ; span < len(work); span *= 4 {
		step := len(work) / (2 * span)
		for i := 0; i < len(work); i += 4 * span {
			first, second := work[i:][:span], work[i+span:][:span]
			third, fourth := work[i+2*span:][:span], work[i+3*span:][:span]
			for k, a := range first {
				b, c, d := second[k], third[k], fourth[k]
				if k > 0 {
					turns := &p.turns[k*step]
					b, c, d = rotate(b, turns[1]), rotate(c, turns[0]), rotate(d, turns[2])
				}
				sum, difference, rest := a+b, a-b, c+d
				turned := complex(imag(c)-imag(d), real(d)-real(c))
				first[k], second[k], third[k], fourth[k] = sum+rest, difference+turned, sum-rest, difference-turned
			}
		}
	}
}

// power writes the squared spectrum of signal[0], signal[stride] and so on. It transforms the even and
// the odd samples at once, as the two parts of work.
func (p *spectrumPlan) power(out, signal []float32, stride int, work []complex128) {
	half := len(work)
	clear(work)
	parts := tensors.View[float64](tensors.BytesOf(work))
	for i, weight := range p.weights {
		parts[p.places[i]] = float64(signal[i*stride]) * weight
	}
	p.transform(work)
	for k, root := range p.roots {
		z, mirror := work[k&(half-1)], work[(half-k)&(half-1)]
		even := complex(real(z)+real(mirror), imag(z)-imag(mirror))
		doubled := even + rotate(complex(imag(z)+imag(mirror), real(mirror)-real(z)), root)
		out[k] = float32((float64(real(doubled)*real(doubled)) + float64(imag(doubled)*imag(doubled))) / 4)
	}
}

func audioSpectrogram(site row.Site) func(*row.Call) []row.Value {
	f, squared := newFraming(site), site.Bool("magnitude_squared")
	plan := sync.OnceValue(f.plan)
	return func(c *row.Call) []row.Value {
		signal := tensors.Data[float32](rankedIn(c, 0, "input", 2))
		frames, channels, bins := f.frames(c.In(0).Shape()[0]), c.In(0).Shape()[1], f.half()+1
		result, work := allocate[float32](channels, frames, bins), make([]complex128, f.half())
		for i := range channels * frames {
			plan().power(result[i*bins:], signal[i%frames*f.stride*channels+i/frames:], channels, work)
		}
		for i := 0; i < len(result) && !squared; i++ {
			result[i] = float32(math.Sqrt(float64(result[i])))
		}
		return []row.Value{tensor.Of(result, channels, frames, bins)}
	}
}

func inferSpectrogram(n *row.Inference) {
	f := newFraming(n.Site)
	n.SetShape(0, dimOf(n.In(0), 1), f.frames(dimOf(n.In(0), 0)), f.half()+1)
}

// melFilters is a bank of overlapping triangles, for spectra of one length and sample rate.
type melFilters struct {
	bins, rate int
	first      int // the lowest bin in use
	// For each bin from first on: the filter on whose rising side it lies, and the share that goes to
	// the falling side of the one before.
	rising []int
	share  []float64
}

func mel(hertz float64) float64 { return float64(1127 * mathx.Log1p(mathx.Float64, hertz/700)) }

func newMelFilters(low, high float64, filters, bins, rate int) *melFilters {
	ensure(bins >= 2 && rate > 0, "it needs at least 2 bins and a positive sample rate, but has %d and %d", bins, rate)
	hertzPerBin := 0.5 * float64(rate) / float64(bins-1)
	m := &melFilters{bins: bins, rate: rate, first: int(min(1.5+low/hertzPerBin, float64(bins)))}
	last := high / hertzPerBin
	ensure(last < float64(bins), "upper_frequency_limit %v is more than half the sample rate %d", high, rate)
	spacing, filter := (mel(high)-mel(low))/float64(filters+1), 0
	edge := func(i int) float64 { return mel(low) + float64(spacing*float64(i)) }
	for bin := m.first; bin <= int(last); bin++ {
		pitch := mel(float64(bin) * hertzPerBin)
		for filter < filters && edge(filter+1) < pitch {
			filter++
		}
		m.rising, m.share = append(m.rising, filter), append(m.share, (edge(filter+1)-pitch)/(edge(filter+1)-edge(filter)))
	}
	return m
}

// logOfEnergy is the logarithm of a positive number to 11 digits, with the same bits on every machine.
// mathx.Log would take most of the op's time.
func logOfEnergy(x float64) float64 {
	if !isFinite(x) {
		return x
	}
	fraction, exponent := math.Frexp(x)
	z := (fraction - math.Sqrt2/2) / (fraction + math.Sqrt2/2)
	series := 0.0 // of 2·atanh(z)/z
	for _, coefficient := range [...]float64{2.0 / 13, 2.0 / 11, 2.0 / 9, 2.0 / 7, 2.0 / 5, 2.0 / 3, 2} {
		series = float64(series*(z*z)) + coefficient
	}
	return float64(z*series) + float64((float64(exponent)-0.5)*math.Ln2)
}

// logEnergies uses a slice with a spare element at both ends, and returns the rest of it.
func (m *melFilters) logEnergies(power []float32, padded []float64) []float64 {
	const floor = 1e-12
	clear(padded)
	for i, filter := range m.rising {
		magnitude := math.Sqrt(float64(power[m.first+i]))
		falling := float64(magnitude * m.share[i])
		padded[filter] += falling
		padded[filter+1] += magnitude - falling
	}
	energies := padded[1 : len(padded)-1]
	for i, energy := range energies {
		energies[i] = logOfEnergy(max(energy, floor))
	}
	return energies
}

func mfcc(site row.Site) func(*row.Call) []row.Value {
	const mostFilters = 1 << 11
	low, high := site.Float("lower_frequency_limit"), site.Float("upper_frequency_limit")
	filters, count := site.Int("filterbank_channel_count"), site.Int("dct_coefficient_count")
	ensure(0 <= low && low < high, "the frequency limits %v and %v are negative or out of order", low, high)
	ensure(0 < count && count <= filters && filters <= mostFilters,
		"there must be 1 to %d filters and no more coefficients, but there are %d and %d", mostFilters, filters, count)
	cosines := make([]float64, count*filters)
	for i := range cosines {
		angle := float64(i/filters) * math.Pi / float64(filters) * (float64(i%filters) + 0.5)
		cosines[i] = math.Sqrt(2/float64(filters)) * mathx.Cos(mathx.Float64, angle)
	}
	var last atomic.Pointer[melFilters]
	return func(c *row.Call) []row.Value {
		shape, rate, bank := rankedIn(c, 0, "spectrogram", 3).Shape(), intIn(c, 1, "sample_rate"), last.Load()
		if bank == nil || bank.bins != shape[2] || bank.rate != rate {
			bank = newMelFilters(low, high, filters, shape[2], rate)
			last.Store(bank)
		}
		power, result := tensors.Data[float32](c.In(0)), allocate[float32](shape[0], shape[1], count)
		scratch := make([]float64, filters+2)
		for frame := range shape[0] * shape[1] {
			energies := bank.logEnergies(power[frame*bank.bins:], scratch)
			for k := range count {
				sum := 0.0
				for i, cosine := range cosines[k*filters:][:len(energies)] {
					sum += float64(cosine * energies[i])
				}
				result[frame*count+k] = float32(sum)
			}
		}
		return []row.Value{tensor.Of(result, shape[0], shape[1], count)}
	}
}

func inferMfcc(n *row.Inference) {
	n.SetShape(0, dimOf(n.In(0), 0), dimOf(n.In(0), 1), max(n.Int("dct_coefficient_count"), unknown))
}
