package index

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func evaluate(e Expr, variables []int, lane int) int {
	sum := e.Offset
	for _, term := range e.Terms {
		switch atom := term.Atom; atom.Kind {
		case Variable:
			sum += term.Factor * variables[atom.ID]
		case Lane:
			sum += term.Factor * lane
		case Quotient:
			sum += term.Factor * (evaluate(atom.Operand, variables, lane) / atom.Divisor)
		case Remainder:
			sum += term.Factor * (evaluate(atom.Operand, variables, lane) % atom.Divisor)
		}
	}
	return sum
}

func TestSimplificationKeepsValuesAndBounds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		lane := rapid.IntRange(0, 7).Draw(t, "lane")
		exprs, values := []Expr{Lanes(8)}, []int{lane}
		var variables []int
		for id := range 3 {
			low := rapid.IntRange(-3, 3).Draw(t, "low")
			high := low + rapid.IntRange(0, 40).Draw(t, "span")
			variables = append(variables, rapid.IntRange(low, high).Draw(t, "value"))
			exprs, values = append(exprs, Var(id, low, high)), append(values, variables[id])
		}
		for range 12 {
			i, j := rapid.IntRange(0, len(exprs)-1).Draw(t, "i"), rapid.IntRange(0, len(exprs)-1).Draw(t, "j")
			n := rapid.SampledFrom([]int{1, 2, 3, 4, 6, 8, 16, 24}).Draw(t, "n")
			remainder := (values[i]%n + n) % n
			e, want := exprs[i].Times(n).Add(exprs[j]), values[i]*n+values[j]
			switch rapid.IntRange(0, 3).Draw(t, "op") {
			case 0:
				e, want = exprs[i].Div(n), (values[i]-remainder)/n
			case 1:
				e, want = exprs[i].Mod(n), remainder
			case 2:
				e, want = exprs[i].Times(-1).Plus(n), n-values[i]
			}
			low, high := e.Bounds()
			require.Equal(t, want, evaluate(e, variables, lane), e.String())
			require.Equal(t, want, evaluate(e.AtLane(lane), variables, -99), e.String())
			require.True(t, low <= want && want <= high)
			exprs, values = append(exprs, e), append(values, want)
		}
	})
}

func TestReshapingContiguousMemoryIsFree(t *testing.T) {
	position := Var(0, 0, 2*7*12*32/8-1).Times(8).Add(Lanes(8))
	shape := []int{2, 7, 12, 32}
	at := Reshape(Unflatten(position, shape), shape, []int{14, 1, 384})
	assert.Equal(t, position.String(), Dot(at, []int{384, 384, 1}).String())
}

func TestLanesStayContiguousThroughASplit(t *testing.T) {
	at := Unflatten(Var(0, 0, 47).Times(8).Add(Lanes(8)), []int{12, 32})
	stride, even := Dot(at, []int{4096, 1}).LaneStride()
	assert.True(t, even)
	assert.Equal(t, 1, stride)
}
