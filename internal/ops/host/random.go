package host

import (
	"math"
	"math/rand/v2"
	"slices"
	"sort"
	"sync/atomic"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/philox"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// A node with a seed draws the same words as in TensorFlow, call after call.
func randomOps() row.Table {
	return rowsByNames(row.Table{
		"RandomUniform":                 random(randomUniform, shapeFromInput(0)),
		"RandomUniformInt":              random(randomUniformInt, shapeFromInput(0)),
		"RandomStandardNormal":          random(randomNormal, shapeFromInput(0)),
		"TruncatedNormal":               random(truncatedNormal, shapeFromInput(0)),
		"RandomShuffle":                 random(randomShuffle, row.SameShape),
		"Multinomial":                   random(multinomial, inferMultinomial),
		"RandomGamma":                   random(drawsForEach(gammaVariate), inferDrawsForEach),
		"RandomPoisson RandomPoissonV2": random(drawsForEach(poissonVariate), inferDrawsForEach),
	})
}

// generator is a node's sequence of Philox blocks.
type generator struct {
	seed, seed2 uint64
	used        atomic.Uint64
}

// blocksPerValue is what TensorFlow sets aside for each value, whether it needs it or not.
const blocksPerValue = 256

func random(draw func(c *row.Call, g *generator) *tensor.Tensor, infer func(*row.Inference)) row.Row {
	kernel := func(site row.Site) func(*row.Call) []row.Value {
		g := &generator{seed: uint64(site.Int("seed")), seed2: uint64(site.Int("seed2"))}
		if g.seed == 0 && g.seed2 == 0 {
			g.seed, g.seed2 = rand.Uint64(), rand.Uint64()
		}
		return func(c *row.Call) []row.Value { return []row.Value{draw(c, g)} }
	}
	return row.Row{Host: kernel, Infer: infer, Effect: row.Varies, Why: "it draws new random numbers at each call"}
}

// reserve sets blocks aside for one call.
func (g *generator) reserve(blocks int) stream {
	return stream{generator: g, next: g.used.Add(uint64(blocks)) - uint64(blocks)}
}

type stream struct {
	generator *generator
	next      uint64
	block     [4]uint32
	left      int
}

// after returns a stream that starts some blocks later.
func (s *stream) after(blocks int) stream {
	return stream{generator: s.generator, next: s.next + uint64(blocks)}
}

func (s *stream) word() uint32 {
	if s.left == 0 {
		s.block, s.left = philox.Block(s.generator.seed, s.next, s.generator.seed2), len(s.block)
		s.next++
	}
	s.left--
	return s.block[len(s.block)-1-s.left]
}

const doubleFraction, singleFraction = 52, 23

var fractionBits = map[tensor.DType]int{
	tensor.Float64: doubleFraction, tensor.Float32: singleFraction, tensor.Float16: 10, tensor.BFloat16: 7,
}

// uniform returns a number in [0, 1) that has this many bits.
func (s *stream) uniform(bits int) float64 {
	value := uint64(s.word())
	if bits > 32 {
		value = value<<32 | uint64(s.word())
	}
	return math.Float64frombits(math.Float64bits(1)|value<<(64-bits)>>(64-doubleFraction)) - 1
}

// normals returns two normal numbers by the method of Box and Muller.
func (s *stream) normals(dtype tensor.DType) [2]float64 {
	const smallest = 1e-7
	bits := singleFraction
	if dtype == tensor.Float64 {
		bits = doubleFraction
	}
	radius := math.Sqrt(-2 * math.Log(max(s.uniform(bits), smallest)))
	sin, cos := math.Sincos(2 * math.Pi * s.uniform(bits))
	return [2]float64{sin * radius, cos * radius}
}

// drawFloats runs an op whose first input is the shape of its result.
func drawFloats(c *row.Call, g *generator, fill func(s *stream, values []float64, dtype tensor.DType)) *tensor.Tensor {
	shape, dtype := toShape(intsIn(c, 0, "shape")), outputType(c.Site, 0)
	ensure(dtype.IsFloat(), "it can't draw values of type %v", dtype)
	values := allocate[float64](shape...)
	s := g.reserve(len(values) * blocksPerValue)
	fill(&s, values, dtype)
	return narrow(values, dtype, shape...)
}

func randomUniform(c *row.Call, g *generator) *tensor.Tensor {
	return drawFloats(c, g, func(s *stream, values []float64, dtype tensor.DType) {
		bits := fractionBits[dtype]
		for i := range values {
			values[i] = s.uniform(bits)
		}
	})
}

func randomNormal(c *row.Call, g *generator) *tensor.Tensor {
	return drawFloats(c, g, func(s *stream, values []float64, dtype tensor.DType) {
		for pair := range slices.Chunk(values, 2) {
			normals := s.normals(dtype)
			copy(pair, normals[:])
		}
	})
}

// truncatedNormal fills each group of values from a stream of its own, as the number of words varies.
func truncatedNormal(c *row.Call, g *generator) *tensor.Tensor {
	const bound = 2
	return drawFloats(c, g, func(s *stream, values []float64, dtype tensor.DType) {
		size := min(len(s.block), 4*len(s.block)/dtype.Size())
		for start := 0; start < len(values); start += size {
			group, own := values[start:min(start+size, len(values))], s.after(start*blocksPerValue/len(s.block))
			for len(group) > 0 {
				for _, value := range own.normals(dtype) {
					if len(group) > 0 && math.Abs(value) < bound {
						group[0], group = value, group[1:]
					}
				}
			}
		}
	})
}

func randomUniformInt(c *row.Call, g *generator) *tensor.Tensor {
	shape, dtype := toShape(intsIn(c, 0, "shape")), outputType(c.Site, 0)
	low, high := tensors.Int64s(rankedIn(c, 1, "minval", 0))[0], tensors.Int64s(rankedIn(c, 2, "maxval", 0))[0]
	values := allocate[int64](shape...)
	ensure(low < high || len(values) == 0, "minval %d must be less than maxval %d", low, high)
	s := g.reserve(len(values) * blocksPerValue)
	for i := range values {
		bits := uint64(s.word())
		if dtype == tensor.Int64 {
			bits |= uint64(s.word()) << 32
		}
		values[i] = low + int64(bits%uint64(high-low))
	}
	return narrow(values, dtype, shape...)
}

func randomShuffle(c *row.Call, g *generator) *tensor.Tensor {
	input := c.In(0)
	if input.Shape().Size() <= 1 {
		return input
	}
	order := ascending(input.Shape()[0])
	s := g.reserve((len(order) + 2) / 4)
	for i := range len(order) - 1 {
		other := i + int(uint64(s.word())%uint64(len(order)-i))
		order[i], order[other] = order[other], order[i]
	}
	return takeRows(input, order)
}

// multinomial follows TensorFlow on one thread; on more, TensorFlow's own draws depend on their number.
func multinomial(c *row.Call, g *generator) *tensor.Tensor {
	shape, samples := rankedIn(c, 0, "logits", 2).Shape(), countIn(c, 1, "num_samples")
	ensure(shape[1] > 0, "logits of shape %v have no classes", shape)
	drawn, logits := allocate[int64](shape[0], samples)[:0], tensors.Floats(c.In(0))
	words := 2 * ((samples + 3) / 4 * 4)
	s, cumulative := g.reserve(shape[0]*words*blocksPerValue), make([]float64, shape[1])
	for scores := range slices.Chunk(logits, shape[1]) {
		largest, total := math.Inf(-1), 0.0
		for _, score := range scores {
			if isFinite(score) {
				largest = max(largest, score)
			}
		}
		for class, score := range scores {
			if isFinite(score) {
				total += math.Exp(score - largest)
			}
			cumulative[class] = total
		}
		for range samples {
			target := s.uniform(doubleFraction) * total
			drawn = append(drawn, int64(sort.Search(len(cumulative), func(i int) bool { return cumulative[i] > target })))
		}
	}
	return narrow(drawn, outputType(c.Site, 0), shape[0], samples)
}

func isFinite(x float64) bool { return math.Abs(x) <= math.MaxFloat64 }

func inferMultinomial(n *row.Inference) { n.SetShape(0, dimOf(n.In(0), 0), sizeAt(n.In(1), 0)) }

// variates hands out doubles as TensorFlow's rejection samplers take them: a block at a time for
// each kind, and the second of a pair first.
type variates struct {
	stream
	spareUniform, spareNormal       float64
	hasSpareUniform, hasSpareNormal bool
}

func (v *variates) nextUniform() float64 {
	if v.hasSpareUniform = !v.hasSpareUniform; !v.hasSpareUniform {
		return v.spareUniform
	}
	v.spareUniform = v.uniform(doubleFraction)
	return v.uniform(doubleFraction)
}

func (v *variates) nextNormal() float64 {
	if v.hasSpareNormal = !v.hasSpareNormal; !v.hasSpareNormal {
		return v.spareNormal
	}
	pair := v.normals(tensor.Float64)
	v.spareNormal = pair[0]
	return pair[1]
}

// drawsForEach makes an op that draws a tensor of a given shape for each element of its second input.
func drawsForEach(draw func(v *variates, parameter float64) float64) func(*row.Call, *generator) *tensor.Tensor {
	return func(c *row.Call, g *generator) *tensor.Tensor {
		shape, parameters := slices.Concat(toShape(intsIn(c, 0, "shape")), c.In(1).Shape()), tensors.Floats(c.In(1))
		values := allocate[float64](shape...)
		s := g.reserve(len(values) * blocksPerValue)
		for i := range values {
			sample, which := i/len(parameters), i%len(parameters)
			if parameter := parameters[which]; !isFinite(parameter) || parameter < 0 {
				diag.Throwf("the distribution's parameter must be finite and not negative, but is %v", parameter)
			}
			own := variates{stream: s.after((which*(len(values)/len(parameters)) + sample) * blocksPerValue)}
			values[i] = draw(&own, parameters[which])
		}
		return narrow(values, outputType(c.Site, 0), shape...)
	}
}

func inferDrawsForEach(n *row.Inference) {
	if shape, ok := n.In(0).AsShape(); ok && !n.In(1).UnknownRank {
		n.SetShape(0, slices.Concat(shape, n.In(1).Shape)...)
	}
}

// gammaVariate is the method of Marsaglia and Tsang.
func gammaVariate(v *variates, alpha float64) float64 {
	if alpha == 1 {
		return -math.Log(1 - v.nextUniform())
	}
	d := alpha - 1.0/3
	if alpha < 1 {
		d++
	}
	for {
		x := v.nextNormal()
		root := 1 + x/(3*math.Sqrt(d))
		if root <= 0 {
			continue
		}
		cube, u := root*root*root, v.nextUniform()
		if u >= 1-0.0331*x*x*x*x && math.Log(u) >= x*x/2+d*(1-cube+math.Log(cube)) {
			continue
		}
		if alpha < 1 {
			return d * cube * math.Pow(v.nextUniform(), 1/alpha)
		}
		return d * cube
	}
}

// poissonVariate multiplies uniform numbers for a small rate, and otherwise uses Hörmann's transformed rejection.
func poissonVariate(v *variates, rate float64) float64 {
	const smallRate = 10
	if rate < smallRate {
		count, limit := 0.0, math.Exp(-rate)
		for product := v.nextUniform(); product > limit; product *= v.nextUniform() {
			count++
		}
		return count
	}
	b := 0.931 + 2.53*math.Sqrt(rate)
	a := -0.059 + 0.02483*b
	for {
		u, w := v.nextUniform()-0.5, v.nextUniform()
		margin := 0.5 - math.Abs(u)
		k := math.Floor((2*a/margin+b)*u + rate + 0.43)
		if margin >= 0.07 && w <= 0.9277-3.6224/(b-2) {
			return k
		}
		if k < 0 || margin < 0.013 && w > margin {
			continue
		}
		logFactorial, _ := math.Lgamma(k + 1)
		if math.Log(w*(1.1239+1.1328/(b-3.4))/(a/(margin*margin)+b)) <= k*math.Log(rate)-rate-logFactorial {
			return k
		}
	}
}
