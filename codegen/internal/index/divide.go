package index

import (
	"slices"
	"strconv"
)

// Div divides by a positive constant, rounding down.
func (e Expr) Div(divisor int) Expr {
	quotient, rest := e.split(divisor)
	if _, high := rest.Bounds(); high < divisor {
		return quotient
	}
	if unit, coarse, _ := rest.coarsen(divisor); unit > 1 {
		return quotient.Add(coarse.Div(divisor / unit))
	}
	if only := rest.onlyAtom(); only != nil && only.Kind == Quotient {
		return quotient.Add(only.Operand.Div(only.Divisor * divisor))
	}
	low, high := rest.Bounds()
	return quotient.merge(ofAtom(rest.atom(Quotient, "/", divisor, low/divisor, high/divisor)))
}

// Mod returns the remainder that goes with Div.
func (e Expr) Mod(divisor int) Expr {
	_, rest := e.split(divisor)
	if _, high := rest.Bounds(); high < divisor {
		return rest
	}
	if unit, coarse, fine := rest.coarsen(divisor); unit > 1 {
		return coarse.Mod(divisor / unit).Times(unit).Add(fine)
	}
	if only := rest.onlyAtom(); only != nil && only.Kind == Remainder && only.Divisor%divisor == 0 {
		return only.Operand.Mod(divisor)
	}
	return ofAtom(rest.atom(Remainder, "%", divisor, 0, divisor-1))
}

func (e Expr) atom(kind AtomKind, sign string, divisor, low, high int) *Atom {
	key := "(" + e.String() + sign + strconv.Itoa(divisor) + ")"
	return &Atom{Kind: kind, Operand: e, Divisor: divisor, min: low, max: high, hasLane: e.HasLane(), key: key}
}

func (e Expr) onlyAtom() *Atom {
	if e.Offset != 0 || len(e.Terms) != 1 || e.Terms[0].Factor != 1 {
		return nil
	}
	return e.Terms[0].Atom
}

// split writes e as unit*quotient + rest, where rest's least value lies in [0, unit).
func (e Expr) split(unit int) (quotient, rest Expr) {
	rest.Offset = e.Offset
	for _, term := range e.Terms {
		if term.Factor%unit == 0 {
			quotient.Terms = append(quotient.Terms, Term{term.Factor / unit, term.Atom})
		} else {
			rest.Terms = append(rest.Terms, term)
		}
	}
	low, _ := rest.Bounds()
	if quotient.Offset = low / unit; low%unit < 0 {
		quotient.Offset--
	}
	return quotient, rest.Plus(-quotient.Offset * unit)
}

// coarsen writes e as unit*coarse + fine, where unit divides divisor and fine lies in [0, unit), so that
// fine can't affect the quotient. This is what takes the lane out of (8*i + lane) / 64.
func (e Expr) coarsen(divisor int) (unit int, coarse, fine Expr) {
	factors := make([]int, len(e.Terms))
	for i, term := range e.Terms {
		factors[i] = max(term.Factor, -term.Factor)
	}
	slices.Sort(factors)
	unit = divisor
	for _, factor := range slices.Backward(factors) {
		if unit = gcd(unit, factor); unit == 1 {
			break
		}
		coarse, fine = e.split(unit)
		if _, high := fine.Bounds(); high < unit {
			return unit, coarse, fine
		}
	}
	return 1, e, Expr{}
}

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// recombined replaces x%n + x/n*n by x, so that a reshape costs nothing where memory is contiguous.
func (e Expr) recombined() Expr {
	for _, term := range e.Terms {
		if term.Atom.Kind != Remainder {
			continue
		}
		x, n := term.Atom.Operand, term.Atom.Divisor
		whole := x.Div(n).Times(n * term.Factor)
		if len(whole.Terms) == 0 || !e.holds(whole.Terms) {
			continue
		}
		parts := whole.merge(Expr{Terms: []Term{term}})
		return e.merge(parts.Times(-1)).merge(x.Times(term.Factor)).recombined()
	}
	return e
}

func (e Expr) holds(terms []Term) bool {
	for _, wanted := range terms {
		same := func(term Term) bool { return term.Factor == wanted.Factor && term.Atom.key == wanted.Atom.key }
		if !slices.ContainsFunc(e.Terms, same) {
			return false
		}
	}
	return true
}
