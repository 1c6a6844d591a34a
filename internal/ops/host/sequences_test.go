package host_test

import (
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/opdef"
	"github.com/kiln-aot/kiln/internal/ops"
	"github.com/kiln-aot/kiln/internal/ops/host"
	"github.com/kiln-aot/kiln/internal/ops/opstest"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// recordedSteps reads what testdata/scripts/record_sequences.py wrote.
func recordedSteps(t *testing.T) []*opstest.Case {
	file, err := os.Open("testdata/sequences.jsonl.gz")
	require.NoError(t, err)
	defer file.Close()
	return opstest.Read("sequences", file)
}

// player runs recorded steps one after another.
type player struct {
	carried  row.Value     // the table or variant that was made last
	maker    *opstest.Case // the step that made it
	previous *opstest.Case
	kernel   *ops.Kernel
	undo     []func()
}

func takesCarried(step *opstest.Case) bool {
	inputs := opdef.Lookup(step.Site.Op).Inputs
	if len(inputs) == 0 {
		return false
	}
	dtype := inputs[0].DType(step.Site.Attrs, 0)
	return inputs[0].Ref || dtype == graph.Resource || dtype == graph.Variant
}

func (p *player) run(step *opstest.Case) ([]*tensor.Tensor, error) {
	if p.previous == nil || !reflect.DeepEqual(p.previous.Site, step.Site) {
		p.kernel = diag.Must(ops.NewKernel(step.Site))
	}
	p.previous, p.undo = step, nil
	var inputs []row.Value
	if takesCarried(step) {
		inputs = append(inputs, p.carried)
	}
	for _, input := range step.Inputs {
		inputs = append(inputs, tensors.Clone(input))
	}
	outputs, err := p.kernel.Run(&row.Env{
		OnFailure: func(undo func()) { p.undo = append(p.undo, undo) },
		ReadAsset: func(path string) ([]byte, error) { return []byte(path), nil },
	}, inputs)
	results := make([]*tensor.Tensor, len(outputs))
	for i, output := range outputs {
		if step.Want[i] == nil {
			p.carried, p.maker = output, step
		} else {
			results[i] = tensors.Clone(output.(*tensor.Tensor))
		}
	}
	for _, input := range inputs[len(inputs)-len(step.Inputs):] { // as a caller that reuses its memory would
		clear(input.(*tensor.Tensor).Bytes())
	}
	return results, err
}

// table returns the carried value if the step works on it and it is a table.
func (p *player) table(step *opstest.Case) (row.LookupTable, bool) {
	table, ok := p.carried.(row.LookupTable)
	return table, ok && takesCarried(step)
}

func requireContents(t *testing.T, table row.LookupTable, keys, values *tensor.Tensor, name string) {
	t.Helper()
	gotKeys, gotValues := table.Export()
	require.True(t, tensors.Identical(keys, gotKeys) && tensors.Identical(values, gotValues), name)
}

func TestSequencesAgreeWithTensorFlow(t *testing.T) {
	var p player
	for _, step := range recordedSteps(t) {
		require.NoError(t, step.Check(p.run(step)), step.Name)
	}
}

// The runner makes each table anew and imports what the compiler exported.
func TestTablesSurviveExportAndImport(t *testing.T) {
	var p player
	for _, step := range recordedSteps(t) {
		if table, ok := p.table(step); ok && !step.Fails {
			keys, values := table.Export()
			diag.Must(p.run(p.maker))
			p.carried.(row.LookupTable).Import(keys, values)
			requireContents(t, p.carried.(row.LookupTable), keys, values, step.Name)
		}
		require.NoError(t, step.Check(p.run(step)), step.Name)
	}
}

func TestUndoRestoresTables(t *testing.T) {
	var p player
	undone := 0
	for _, step := range recordedSteps(t) {
		if table, ok := p.table(step); ok {
			keys, values := table.Export()
			_, _ = p.run(step)
			for _, undo := range slices.Backward(p.undo) {
				undo()
				undone++
			}
			requireContents(t, table, keys, values, step.Name)
		}
		require.NoError(t, step.Check(p.run(step)), step.Name)
	}
	assert.Greater(t, undone, 30)
}

func TestInferKnowsTheShapesOfTableResults(t *testing.T) {
	var p player
	for _, step := range recordedSteps(t) {
		_, _ = p.run(step)
		definition, _ := ops.Lookup(step.Site.Op)
		if !takesCarried(step) || step.Fails || definition.Infer == nil {
			continue
		}
		state := &graph.State{Maker: &graph.Node{Attrs: p.maker.Site.Attrs}}
		for _, input := range p.maker.Inputs {
			state.Args = append(state.Args, graph.LiteralOf(input))
		}
		n := &row.Inference{Site: step.Site, Inputs: []row.Fact{{State: state}}}
		if packed, ok := p.carried.(*tensor.Tensor); ok {
			n.Inputs[0] = row.Fact{Spec: packed.Spec()}
		}
		for _, input := range step.Inputs {
			n.Inputs = append(n.Inputs, row.Fact{Spec: input.Spec()})
		}
		n.Outputs = slices.Repeat([]row.Fact{{Spec: tensor.Spec{UnknownRank: true}}}, len(step.Want))
		definition.Infer(n)
		for i, want := range step.Want {
			assert.True(t, n.Outputs[i].Allows(want.Shape()), step.Name)
			assert.True(t, n.Outputs[i].Static() || !strings.Contains(step.Site.Op, "Find"), step.Name)
		}
	}
}

func TestEveryHostOpIsRecorded(t *testing.T) {
	families := map[string]row.Table{}
	for name, family := range host.Families() {
		if _, isLists := family["TensorListStack"]; !isLists { // those are tested through whole graphs
			families[name] = family
		}
	}
	missing := opstest.Unrecorded(families)
	for _, step := range recordedSteps(t) {
		missing = slices.DeleteFunc(missing, func(op string) bool { return op == step.Site.Op && !step.Fails })
	}
	// kiln's PNG files differ from TensorFlow's in their bytes, and TensorFlow no longer runs the other two.
	assert.Equal(t, []string{"EncodePng", "MutableDenseHashTable", "RandomPoisson"}, missing)
}

func TestFindIsSafeBesideInsert(t *testing.T) {
	const entries = 200
	types := graph.Attrs{"key_dtype": tensor.Int64, "value_dtype": tensor.Int64}
	table := diag.Must(run("MutableHashTableV2", types, []tensor.DType{graph.Resource}))[0]
	var group sync.WaitGroup
	for worker := range int64(4) {
		group.Go(func() {
			for i := range int64(entries) {
				key, value := tensors.Scalar(worker*entries+i), tensors.Scalar(-i)
				diag.Must(run("LookupTableInsertV2", nil, nil, table, key, value))
				found := diag.Must(run("LookupTableFindV2", nil, []tensor.DType{tensor.Int64}, table, key, key))
				assert.True(t, tensors.Identical(value, found[0].(*tensor.Tensor)))
			}
		})
	}
	group.Wait()
}
