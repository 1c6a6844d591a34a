package ptxsim

// relation is a set of the ways in which two values can compare.
type relation int

const (
	below relation = 1 << iota
	equal
	above
	unordered
)

var relations = map[string]relation{
	"eq": equal, "ne": below | above, "lt": below, "le": below | equal, "gt": above, "ge": above | equal,
	"lo": below, "ls": below | equal, "hi": above, "hs": above | equal,
	"equ": equal | unordered, "neu": below | above | unordered, "ltu": below | unordered,
	"leu": below | equal | unordered, "gtu": above | unordered, "geu": above | equal | unordered,
	"num": below | equal | above, "nan": unordered,
}

// comparison takes what setp and set share. The function gives its outcome or the opposite, joined to
// any third source.
func (d *decoder) comparison(t dtype) func(w *warp, active laneSet, opposite bool, out *register) {
	wanted, s := mustChoose(d, relations, "comparison"), d.style(t)
	relate := func(a, b uint64) relation { return pick(a == b, equal, pick(t.less(a, b), below, above)) }
	if t.class == floating {
		relate = func(a, b uint64) relation {
			x, y := s.read(a), s.read(b)
			return pick(x == y, equal, pick(x < y, below, pick(x > y, above, unordered)))
		}
	}
	from := d.threeSources(t, t)
	join, joins := choose(d, connectives)
	var third condition
	if joins {
		third = d.condition(d.next())
	}
	return func(w *warp, active laneSet, opposite bool, out *register) {
		a, b := w.at(from[0]), w.at(from[1])
		for lane := range active.all {
			out.values[lane] = truth((relate(a.values[lane], b.values[lane])&wanted != 0) != opposite)
		}
		out.defined = a.defined & b.defined
		if joins {
			other := *w.at(third.slot)
			for lane := range active.all {
				other.values[lane] ^= truth(third.negated)
			}
			join.combine(out, out, &other, 1, active)
		}
	}
}

func setPredicate(d *decoder) operation {
	names := d.next()
	first, second := d.targetNamed(names.name), d.targetNamed(names.second)
	compare := d.comparison(d.dtype())
	return func(w *warp, active laneSet) {
		compare(w, active, false, &w.scratch[0])
		if names.second != "" {
			compare(w, active, true, &w.scratch[1])
			w.at(second.slot).assign(active, &w.scratch[1])
		}
		w.at(first.slot).assign(active, &w.scratch[0])
	}
}

func setValue(d *decoder) operation {
	t, to := d.dtype(), d.result()
	compare, whenTrue := d.comparison(d.dtype()), t.mask()
	if t.class == floating {
		whenTrue = t.format.encode(1)
	}
	return func(w *warp, active laneSet) {
		outcome := &w.scratch[0]
		compare(w, active, false, outcome)
		for lane := range active.all {
			outcome.values[lane] *= whenTrue
		}
		w.at(to.slot).assign(active, outcome)
	}
}

// selectValue does not mind if the source that it passes over is undefined.
func selectValue(d *decoder) operation {
	t := d.dtype()
	to, from, test := d.result(), d.threeSources(t, t), d.condition(d.next())
	return func(w *warp, active laneSet) {
		out, a, b, first := w.at(to.slot), w.at(from[0]), w.at(from[1]), w.holds(test)
		for lane := range active.all {
			out.values[lane] = pick(first.has(lane), a.values[lane], b.values[lane])
		}
		out.define(active, w.at(test.slot).defined&(first&a.defined|^first&b.defined))
	}
}
