package tfpolicy

import (
	"fmt"
	"slices"
)

// predicate is a formula for when a node runs: a conjunction of literals, or never. Formulas that
// simplify to the same conjunction are the same number.
type predicate int

const (
	always predicate = iota
	never
)

// literal is an unknown truth value, numbered from 1, or its negation.
type literal int

// longestConjunction bounds the cost of a formula. A longer one becomes a literal of its own, which
// can only keep nodes apart.
const longestConjunction = 64

// formulas makes predicates.
type formulas struct {
	literals   [][]literal // of each predicate, sorted
	predicates map[string]predicate
	unknowns   map[any]literal
}

func newFormulas() *formulas {
	return &formulas{literals: make([][]literal, never+1), predicates: map[string]predicate{}, unknowns: map[any]literal{}}
}

// unknown returns the same literal for equal keys.
func (f *formulas) unknown(key any) literal {
	if f.unknowns[key] == 0 {
		f.unknowns[key] = literal(len(f.unknowns) + 1)
	}
	return f.unknowns[key]
}

func (f *formulas) all(literals ...literal) predicate {
	literals = slices.Compact(slices.Sorted(slices.Values(literals)))
	if len(literals) == 0 {
		return always
	}
	if slices.ContainsFunc(literals, func(l literal) bool { return slices.Contains(literals, -l) }) {
		return never
	}
	key := fmt.Sprint(literals)
	if len(literals) > longestConjunction {
		return f.all(f.unknown("all" + key))
	}
	if _, ok := f.predicates[key]; !ok {
		f.predicates[key] = predicate(len(f.literals))
		f.literals = append(f.literals, literals)
	}
	return f.predicates[key]
}

func (f *formulas) and(a, b predicate) predicate {
	switch {
	case a == b || b == always || a == never:
		return a
	case a == always || b == never:
		return b
	default:
		return f.all(slices.Concat(f.literals[a], f.literals[b])...)
	}
}

// without drops literals from a conjunction.
func (f *formulas) without(p predicate, dropped []literal) predicate {
	if p == never {
		return never
	}
	kept := slices.DeleteFunc(slices.Clone(f.literals[p]), func(l literal) bool { return slices.Contains(dropped, l) })
	return f.all(kept...)
}

// or factors out what its operands share. The rest is true if it holds a literal and its negation,
// as after the two branches of a conditional, and otherwise becomes a new unknown.
func (f *formulas) or(operands []predicate) predicate {
	operands = slices.DeleteFunc(slices.Clone(operands), func(p predicate) bool { return p == never })
	if len(operands) == 0 {
		return never
	}
	shared := slices.Clone(f.literals[operands[0]])
	for _, operand := range operands[1:] {
		shared = slices.DeleteFunc(shared, func(l literal) bool { return !slices.Contains(f.literals[operand], l) })
	}
	alone := map[literal]bool{}
	for i, operand := range operands {
		operands[i] = f.without(operand, shared)
		rest := f.literals[operands[i]]
		if len(rest) == 0 || len(rest) == 1 && alone[-rest[0]] {
			return f.all(shared...)
		}
		if len(rest) == 1 {
			alone[rest[0]] = true
		}
	}
	slices.Sort(operands)
	return f.all(append(shared, f.unknown(fmt.Sprint("any", slices.Compact(operands))))...)
}
