package opstest

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ops"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// blurred describes a tensor, but forgets each thing about it with some probability.
func blurred(t *tensor.Tensor, random *rand.Rand, probability float64) row.Fact {
	forgets := func() bool { return random.Float64() < probability }
	if random.Float64() < probability/3 {
		return row.Fact{Spec: tensor.Spec{DType: t.DType(), UnknownRank: true}}
	}
	fact := row.Fact{Spec: tensor.Spec{DType: t.DType(), Shape: slices.Clone(t.Shape())}}
	for axis := range fact.Shape {
		if forgets() {
			fact.Shape[axis] = tensor.Unknown
		}
	}
	if known := partialOf(t); known != nil && fact.Static() {
		for i := range known.Known {
			if forgets() {
				known.Values[i], known.Known[i] = 0, false
			}
		}
		fact.Known = known
	}
	return fact
}

// infer runs an op's Infer function, if it has one.
func infer(site row.Site, inputs []row.Fact) ([]row.Fact, error) {
	n := &row.Inference{Site: site, Inputs: inputs}
	for _, dtype := range site.OutputTypes {
		n.Outputs = append(n.Outputs, row.Fact{Spec: tensor.Spec{DType: dtype, UnknownRank: true}})
	}
	definition, _ := ops.Lookup(site.Op)
	if definition.Infer == nil {
		return n.Outputs, nil
	}
	return n.Outputs, diag.Try(func() { definition.Infer(n) })
}

func TestInferClaimsOnlyWhatHolds(t *testing.T) {
	const rounds = 24
	random := rand.New(rand.NewPCG(1, 2))
	for _, c := range Cases() {
		if c.Fails {
			continue
		}
		t.Run(c.Name, func(t *testing.T) {
			for round := range rounds {
				forgetting := 0.7 * float64(round) / rounds
				inputs := mapSlice(c.Inputs, func(t *tensor.Tensor) row.Fact { return blurred(t, random, forgetting) })
				outputs, err := infer(c.Site, inputs)
				require.NoError(t, err, "from %v", inputs)
				for i, want := range c.Want {
					if want != nil {
						requireDescribes(t, outputs[i], want, inputs)
					}
				}
			}
		})
	}
}

func requireDescribes(t *testing.T, fact row.Fact, actual *tensor.Tensor, inputs []row.Fact) {
	t.Helper()
	require.True(t, fact.DType == actual.DType() && fact.Allows(actual.Shape()),
		"from %v it infers %v, but the result is %v", inputs, fact.Spec, actual.Spec())
	if fact.Known == nil {
		return
	}
	contents := tensors.Ints(actual)
	require.Len(t, fact.Known.Values, len(contents))
	for i, value := range contents {
		if claimed, known := fact.Known.At(i); known {
			require.Equal(t, value, claimed, "element %d, from %v", i, inputs)
		}
	}
}
