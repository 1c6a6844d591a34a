// Package index is the algebra of tensor indices. Views turn into arithmetic on these expressions, and
// simplification reveals which accesses are contiguous and which parts of an address are loop-invariant.
package index

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// Expr is a constant plus multiples of atoms. The zero value is 0. Exprs are immutable.
type Expr struct {
	Offset int
	Terms  []Term // ordered by the atoms' keys; no factor is 0
}

// Term is a multiple of an atom.
type Term struct {
	Factor int
	Atom   *Atom
}

// AtomKind says what an atom stands for.
type AtomKind uint8

// The kinds of atom.
const (
	Variable  AtomKind = iota // a value known when the kernel runs
	Lane                      // the position within a vector
	Quotient                  // Operand / Divisor, where Operand is never negative
	Remainder                 // Operand % Divisor, likewise
)

// Atom is a part of an expression that is not a sum.
type Atom struct {
	Kind     AtomKind
	ID       int // of a Variable
	Operand  Expr
	Divisor  int
	min, max int
	hasLane  bool
	key      string // equal for equal atoms
}

// Const returns a constant.
func Const(value int) Expr { return Expr{Offset: value} }

// Var returns a variable that lies in [low, high], both included.
func Var(id, low, high int) Expr {
	return ofAtom(&Atom{Kind: Variable, ID: id, min: low, max: high, key: "v" + strconv.Itoa(id)})
}

// Lanes returns the position within a vector of which count lanes are in use.
func Lanes(count int) Expr {
	return ofAtom(&Atom{Kind: Lane, max: count - 1, hasLane: true, key: "lane"})
}

func ofAtom(atom *Atom) Expr {
	if atom.min == atom.max {
		return Const(atom.min)
	}
	return Expr{Terms: []Term{{1, atom}}}
}

// IsConst reports whether the expression is just its Offset.
func (e Expr) IsConst() bool { return len(e.Terms) == 0 }

// Bounds returns the least and greatest values that the expression can take, or wider bounds.
func (e Expr) Bounds() (low, high int) {
	low, high = e.Offset, e.Offset
	for _, term := range e.Terms {
		first, last := term.Factor*term.Atom.min, term.Factor*term.Atom.max
		low, high = low+min(first, last), high+max(first, last)
	}
	return low, high
}

// Plus adds a constant.
func (e Expr) Plus(value int) Expr { return Expr{Offset: e.Offset + value, Terms: e.Terms} }

// Times multiplies by a constant.
func (e Expr) Times(factor int) Expr {
	switch factor {
	case 0:
		return Expr{}
	case 1:
		return e
	}
	terms := make([]Term, len(e.Terms))
	for i, term := range e.Terms {
		terms[i] = Term{term.Factor * factor, term.Atom}
	}
	return Expr{Offset: e.Offset * factor, Terms: terms}
}

// Add returns the sum of two expressions.
func (e Expr) Add(other Expr) Expr { return e.merge(other).recombined() }

func (e Expr) merge(other Expr) Expr {
	sum := Expr{Offset: e.Offset + other.Offset}
	left, right := e.Terms, other.Terms
	if len(left) == 0 || len(right) == 0 {
		if sum.Terms = left; len(left) == 0 {
			sum.Terms = right
		}
		return sum
	}
	sum.Terms = make([]Term, 0, len(left)+len(right))
	for len(left) > 0 && len(right) > 0 {
		switch order := cmp.Compare(left[0].Atom.key, right[0].Atom.key); {
		case order < 0:
			sum.Terms, left = append(sum.Terms, left[0]), left[1:]
		case order > 0:
			sum.Terms, right = append(sum.Terms, right[0]), right[1:]
		default:
			if factor := left[0].Factor + right[0].Factor; factor != 0 {
				sum.Terms = append(sum.Terms, Term{factor, left[0].Atom})
			}
			left, right = left[1:], right[1:]
		}
	}
	sum.Terms = append(append(sum.Terms, left...), right...)
	return sum
}

// HasLane reports whether the value may differ between the lanes of a vector.
func (e Expr) HasLane() bool {
	return slices.ContainsFunc(e.Terms, func(term Term) bool { return term.Atom.hasLane })
}

// IsLinearIn reports whether a variable, as Var returned it, appears in no division.
func (e Expr) IsLinearIn(variable Expr) bool {
	return variable.IsConst() || !slices.ContainsFunc(e.Terms, func(term Term) bool {
		return term.Atom.Kind >= Quotient && term.Atom.Operand.mentions(variable.Terms[0].Atom)
	})
}

func (e Expr) mentions(atom *Atom) bool {
	return slices.ContainsFunc(e.Terms, func(term Term) bool {
		return term.Atom == atom || term.Atom.Operand.mentions(atom)
	})
}

// LaneStride returns the step from each lane to the next, if it is the same throughout.
func (e Expr) LaneStride() (stride int, even bool) {
	for _, term := range e.Terms {
		if term.Atom.Kind == Lane {
			stride = term.Factor
		} else if term.Atom.hasLane {
			return 0, false
		}
	}
	return stride, true
}

// AtLane returns the expression's value in one lane.
func (e Expr) AtLane(lane int) Expr {
	if !e.HasLane() {
		return e
	}
	result := Const(e.Offset)
	for _, term := range e.Terms {
		value := Expr{Terms: []Term{{1, term.Atom}}}
		switch atom := term.Atom; {
		case atom.Kind == Lane:
			value = Const(lane)
		case atom.hasLane && atom.Kind == Quotient:
			value = atom.Operand.AtLane(lane).Div(atom.Divisor)
		case atom.hasLane:
			value = atom.Operand.AtLane(lane).Mod(atom.Divisor)
		}
		result = result.Add(value.Times(term.Factor))
	}
	return result
}

// MultipleOf reports whether the expression is plainly a multiple of n.
func (e Expr) MultipleOf(n int) bool {
	return e.Offset%n == 0 && !slices.ContainsFunc(e.Terms, func(term Term) bool { return term.Factor%n != 0 })
}

// String returns text that is equal for equal expressions.
func (e Expr) String() string {
	var text strings.Builder
	for _, term := range e.Terms {
		text.WriteString(strconv.Itoa(term.Factor))
		text.WriteByte('*')
		text.WriteString(term.Atom.key)
		text.WriteByte('+')
	}
	text.WriteString(strconv.Itoa(e.Offset))
	return text.String()
}

// Dot returns the sum of each index times its stride.
func Dot(at []Expr, strides []int) Expr {
	var sum Expr
	for axis, position := range at {
		sum = sum.merge(position.Times(strides[axis]))
	}
	return sum.recombined()
}

// Flatten returns the row-major position of an index within a shape.
func Flatten(at []Expr, shape []int) Expr {
	var position Expr
	for axis, size := range shape {
		position = position.Times(size).merge(at[axis])
	}
	return position.recombined()
}

// Unflatten undoes Flatten for a position within the shape.
func Unflatten(position Expr, shape []int) []Expr {
	at := make([]Expr, len(shape))
	outermost := slices.IndexFunc(shape, func(size int) bool { return size != 1 })
	for axis := len(shape) - 1; axis > outermost && outermost >= 0; axis-- {
		at[axis], position = position.Mod(shape[axis]), position.Div(shape[axis])
	}
	if outermost >= 0 {
		at[outermost] = position
	}
	return at
}

// Reshape returns the index in one shape of the element at an index in another. It works on each
// group of dimensions that the reshape mixes, so that the others pass through untouched.
func Reshape(at []Expr, from, to []int) []Expr {
	result := make([]Expr, 0, len(to))
	for len(from) > 0 && len(to) > 0 {
		taken, given, fromSize, toSize := 1, 1, from[0], to[0]
		for fromSize != toSize {
			if fromSize < toSize {
				fromSize, taken = fromSize*from[taken], taken+1
			} else {
				toSize, given = toSize*to[given], given+1
			}
		}
		result = append(result, Unflatten(Flatten(at[:taken], from[:taken]), to[:given])...)
		at, from, to = at[taken:], from[taken:], to[given:]
	}
	return append(result, make([]Expr, len(to))...) // what is left has size 1
}
