package numeric

import (
	"cmp"
	"math"
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// selection asks for the first few elements along an axis, in order. Ties go to the lower index,
// and NaN counts as larger than any number.
type selection struct {
	axis, count int
	ascending   bool
	lastOnly    bool // the result is the last element selected, without the axis or an index
}

// ranking defines an op that makes a selection. count reads the op's second input.
func ranking(describe func(site row.Site, rank int, count func() int) selection) row.Row {
	lower := func(b *ir.Builder, n *row.Node) []*ir.Value {
		x := input(b, n, 0)
		return describe(n.Site, x.Rank(), func() int { return n.ConstInt(1) }).lower(n.Site, x)
	}
	host := func(c *row.Call) []row.Value {
		count := func() int {
			require(c.In(1).Shape().Size() == 1, "input 1 must hold one integer, but has shape %v", c.In(1).Shape())
			return tensors.Ints(c.In(1))[0]
		}
		return describe(c.Site, len(c.In(0).Shape()), count).host(c.Site, c.In(0))
	}
	infer := func(n *row.Inference) {
		if x := n.In(0); !x.UnknownRank {
			shape := describe(n.Site, len(x.Shape), func() int { return sizeAt(n.In(1), 0) }).shape(x.Shape)
			for i := range n.Outputs {
				n.SetShape(i, shape...)
			}
		}
	}
	return row.Row{Lower: lower, Host: row.Simple(host), Why: "it picks many values from long rows", Infer: infer}
}

func (s selection) shape(x tensor.Shape) tensor.Shape {
	if s.lastOnly {
		return reducedShape(x, []int{s.axis}, false)
	}
	return ir.WithDim(x, s.axis, max(s.count, unknown))
}

func (s selection) validate(dtype tensor.DType, x tensor.Shape) {
	require(dtype.IsFloat() || dtype.IsInteger(), "values of type %v have no order", dtype)
	require(s.count >= 0 && s.count <= x[s.axis] && (s.count > 0 || !s.lastOnly),
		"cannot pick %d values along axis %d of %v", s.count, s.axis, x)
}

func (s selection) lower(site row.Site, x expr) []*ir.Value {
	s.validate(x.DType(), x.Shape())
	moved := x.moveAxis(s.axis, x.last())
	outer := moved.Shape()[:x.last()]
	rows := moved.reshape(outer.Size(), moved.dim(-1))
	keys := sortKeys(rows)
	if s.ascending {
		keys = keys.not()
	}
	places := largestPlaces(keys, s.count)
	restore := func(y expr) expr { return y.reshape(shapeOf(outer, []int{s.count})...).moveAxis(x.last(), s.axis) }
	picked := restore(takeAlong(rows, 1, places))
	if s.lastOnly {
		return values(picked.at(s.axis, s.count-1))
	}
	return values(picked, restore(places).to(outputType(site, 1)))
}

// sortKeys maps numbers to integers in the same order.
func sortKeys(x expr) expr {
	if !x.DType().IsFloat() {
		return x
	}
	x = x.widen()
	magnitude := x.abs().bitcast(signedType(x.DType().Size()))
	return where(x.isNaN(), highest(magnitude), where(x.lt(0), magnitude.neg(), magnitude))
}

// largestPlaces returns the columns of the largest keys of each row. Both ways of finding them go
// over the keys several times, in vector code; when that is too often, the host's one pass wins.
func largestPlaces(keys expr, count int) expr {
	const (
		passesPerPick = 3
		fewPasses     = 64
		littleWork    = 1 << 21 // comparisons, which cost about as much as leaving the compiled code
	)
	if keys.Size() == 0 || count == 0 {
		return zeros(keys.b, tensor.Int32, tensor.Shape{keys.dim(0), count})
	}
	passes := min(passesPerPick*count, keys.dim(1))
	if passes > fewPasses && keys.Size() > littleWork/passes {
		row.Decline("it picks %d values from rows of %d", count, keys.dim(1))
	}
	switch {
	case count == 1:
		return firstWhere(keys.eq(keys.reduceKeepDims(ir.Max, 1)), 1).expand(1)
	case passes == keys.dim(1):
		return placesByCounting(keys, count)
	}
	return placesByPicking(keys, count)
}

// placesByCounting finds each key's rank as the number of keys that come before it.
func placesByCounting(keys expr, count int) expr {
	b, length := keys.b, keys.dim(1)
	other, own, pairs := keys.expand(2), keys.expand(1), tensor.Shape{length, length}
	before := other.gt(own).or(other.eq(own).and(iota32(b, pairs, 0).lt(iota32(b, pairs, 1))))
	ranks := before.to(tensor.Int32).reduce(ir.Add, 1)
	places := zeros(b, tensor.Int32, tensor.Shape{keys.dim(0), count})
	return places.scatter(ir.Invalid, iota32(b, keys.Shape(), 1), iota32(b, keys.Shape(), 0), ranks)
}

// placesByPicking finds, again and again, the best key among those that come after the last pick.
func placesByPicking(keys expr, count int) expr {
	column := tensor.Shape{keys.dim(0), 1}
	places := zeros(keys.b, tensor.Int32, tensor.Shape{keys.dim(0), count})
	start := []expr{places, highest(keys).broadcast(column), places.with(-1).broadcast(column)}
	return repeat(count, start, []expr{keys}, func(pick expr, state, fixed []expr) []expr {
		places, lastKey, lastPlace, keys := state[0], state[1], state[2], fixed[0]
		remains := keys.lt(lastKey).or(keys.eq(lastKey).and(iota32(keys.b, keys.Shape(), 1).gt(lastPlace)))
		best := where(remains, keys, lowest(keys)).reduceKeepDims(ir.Max, 1)
		place := firstWhere(remains.and(keys.eq(best)), 1).expand(1)
		return []expr{places.withLayer(1, pick, place), best, place}
	})[0]
}

// candidate is an element of a row, on the host.
type candidate struct {
	key   int64
	place int
}

func (s selection) host(site row.Site, x *tensor.Tensor) []row.Value {
	s.validate(x.DType(), x.Shape())
	shape := s.shape(x.Shape())
	picked, places := tensors.Zeros(x.DType(), shape), tensors.Zeros(tensor.Int64, shape)
	keyAt, copyElement, placeData := hostKeys(x), rowCopier(picked, x, 1), tensors.Data[int64](places)
	length, inner, kept := x.Shape()[s.axis], x.Shape()[s.axis+1:].Size(), s.count
	if s.lastOnly {
		kept = 1
	}
	var best []candidate
	for line := 0; line*kept < shape.Size(); line++ {
		from, to := line/inner*length*inner+line%inner, line/inner*kept*inner+line%inner
		best = s.best(best[:0], length, func(place int) int64 { return keyAt(from + place*inner) })
		for i, c := range best[s.count-kept:] {
			copyElement(to+i*inner, from+c.place*inner)
			placeData[to+i*inner] = int64(c.place)
		}
	}
	if s.lastOnly {
		return []row.Value{picked}
	}
	return []row.Value{picked, tensors.Cast(places, outputType(site, 1))}
}

// best collects candidates and, whenever it has twice as many as needed, keeps the better half.
// The worst of those then turns most of the later elements away.
func (s selection) best(kept []candidate, length int, keyAt func(place int) int64) []candidate {
	keepBest := func() {
		slices.SortFunc(kept, func(a, b candidate) int { return cmp.Or(cmp.Compare(b.key, a.key), a.place-b.place) })
		kept = kept[:s.count]
	}
	full := false
	for place := range length {
		key := keyAt(place)
		if s.ascending {
			key = ^key
		}
		if full && key <= kept[s.count-1].key {
			continue
		}
		if kept = append(kept, candidate{key, place}); len(kept) == 2*s.count {
			keepBest()
			full = true
		}
	}
	keepBest()
	return kept
}

// hostKeys is sortKeys for the host.
func hostKeys(x *tensor.Tensor) func(i int) int64 {
	switch dtype := wideType(x.DType()); dtype {
	case tensor.Float32:
		return floatKeys(tensors.Data[float32](tensors.Cast(x, dtype)))
	case tensor.Float64:
		return floatKeys(tensors.Data[float64](x))
	case tensor.Uint64:
		data := tensors.Int64s(x)
		return func(i int) int64 { return data[i] ^ math.MinInt64 }
	}
	data := tensors.Int64s(x)
	return func(i int) int64 { return data[i] }
}

func floatKeys[T float32 | float64](data []T) func(i int) int64 {
	return func(i int) int64 {
		x := float64(data[i])
		magnitude := int64(math.Float64bits(math.Abs(x)))
		switch {
		case math.IsNaN(x):
			return math.MaxInt64
		case x < 0:
			return -magnitude
		}
		return magnitude
	}
}
