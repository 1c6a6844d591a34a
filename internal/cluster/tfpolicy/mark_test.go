package tfpolicy

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/tools/txtar"

	"github.com/kiln-aot/kiln/internal/cluster"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/model"
	"github.com/kiln-aot/kiln/internal/tfimport"
	"github.com/kiln-aot/kiln/internal/tfpb"
)

// importLines takes a node a line: name, op, then inputs and attr=value. Types default to float32.
func importLines(t testing.TB, lines, library string) (*graph.Graph, *tfimport.Library) {
	t.Helper()
	def := &tfpb.GraphDef{}
	require.NoError(t, tfpb.UnmarshalText([]byte(library), def))
	for line := range strings.Lines(lines) {
		fields := strings.Fields(line)
		node := &tfpb.NodeDef{Name: fields[0], Op: fields[1], Attr: map[string]*tfpb.AttrValue{}}
		for _, field := range append([]string{"T=float", "dtype=float"}, fields[2:]...) {
			switch name, value, isAttr := strings.Cut(field, "="); {
			case !isAttr:
				node.Input = append(node.Input, field)
			case name == "device":
				node.Device = value
			default:
				node.Attr[name] = attrOf(value)
			}
		}
		def.Node = append(def.Node, node)
	}
	functions := diag.Must(tfimport.NewLibrary(def, nil))
	g, err := tfimport.Graph(def, functions)
	require.NoError(t, err)
	return g, functions
}

func attrOf(text string) *tfpb.AttrValue {
	if dtype, ok := tfpb.DataType_value["DT_"+strings.ToUpper(text)]; ok {
		return &tfpb.AttrValue{Value: &tfpb.AttrValue_Type{Type: tfpb.DataType(dtype)}}
	}
	if number, err := strconv.ParseInt(text, 10, 64); err == nil {
		return &tfpb.AttrValue{Value: &tfpb.AttrValue_I{I: number}}
	}
	if flag, err := strconv.ParseBool(text); err == nil {
		return &tfpb.AttrValue{Value: &tfpb.AttrValue_B{B: flag}}
	}
	return &tfpb.AttrValue{Value: &tfpb.AttrValue_S{S: []byte(text)}}
}

func clusterLines(marking *Marking) string {
	var text strings.Builder
	for _, nodes := range marking.Clusters {
		var names []string
		for _, node := range nodes {
			names = append(names, node.Name)
		}
		fmt.Fprintln(&text, strings.Join(names, " "))
	}
	return text.String()
}

// Each golden's comment starts with its options. The clusters are worked out from the rules.
func TestGoldens(t *testing.T) {
	paths := diag.Must(filepath.Glob("testdata/*.txtar"))
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			archive := diag.Must(txtar.ParseFile(path))
			flags, _, _ := strings.Cut(string(archive.Comment), ":")
			options := Options{CPU: strings.Contains(flags, "cpu"), ExplicitOnly: strings.Contains(flags, "explicit-only")}
			if strings.Contains(flags, "min-size=1") {
				options.MinSize = 1
			}
			g, library := importLines(t, string(archive.Files[0].Data), "")
			marking := diag.Must(Mark(g, library, options))
			assert.Equal(t, string(archive.Files[1].Data), clusterLines(marking))
			if len(archive.Files) > 2 {
				assert.Equal(t, string(archive.Files[2].Data), marking.Summary().String())
			}
		})
	}
}

func TestCallsNeedCompilableBodies(t *testing.T) {
	var library strings.Builder
	for name, op := range map[string]string{"good": "NoOp", "bad": "ControlTrigger", "nested": "bad", "recursive": "recursive"} {
		fmt.Fprintf(&library, `function { signature { name: %q } node_def { name: "n" op: %q } }`, name, op)
	}
	g, functions := importLines(t, "a good\nb bad\nc nested\nd recursive\ne bad _XlaMustCompile=true\n", "library {"+library.String()+"}")
	assert.Equal(t, "a\ne\n", clusterLines(diag.Must(Mark(g, functions, Options{MinSize: 1}))))
}

func TestSavedModelIsInlined(t *testing.T) {
	m := diag.Must(model.Open("../../../testdata/reader/tf2", model.Options{}))
	defer m.Close()
	summary := diag.Must(MarkModel(m, model.DefaultSignatureKey, Options{})).Summary()
	require.Len(t, summary.Clusters, 1)
	assert.Subset(t, summary.Clusters[0], OpCounts{"Cast": 1, "ReadVariableOp": 1, "Mul": 1, "AddV2": 1, "Relu": 1})
	assert.Subset(t, summary.Unclustered, OpCounts{"LookupTableFindV2": 1, "VarHandleOp": 1})
	assert.NotContains(t, summary.Unclustered, "RestoreV2")
	assert.Contains(t, diag.Must(MarkModel(m, "", Options{})).Summary().Unclustered, "RestoreV2")
}

// randomLines mixes candidates, ops that stay out, variables and conditionals.
func randomLines(random *rand.Rand, count int) string {
	var lines strings.Builder
	lines.WriteString("v VarHandleOp\np Placeholder dtype=bool\n")
	values, names := []string{"p"}, []string{"p"}
	recent := func(list []string) string { return list[max(0, len(list)-1-random.IntN(12))] }
	for i := range count {
		name, a, b := fmt.Sprint("n", i), recent(values), recent(values)
		op, results := "Mul "+a+" "+b, []string{name}
		switch random.IntN(24) {
		case 0, 1:
			op = "Strange " + a
		case 2, 3:
			op = "ReadVariableOp v ^" + recent(names)
		case 4, 5:
			op, results = "AssignVariableOp v "+a, nil
		case 6:
			op, results = "AssignAddVariableOp v "+a+" ^"+recent(names), nil
		case 7:
			op, results = "Switch "+a+" p", []string{name, name + ":1"}
		case 8, 9:
			op = "Merge " + a + " " + b + " N=2"
		}
		fmt.Fprintln(&lines, name, op)
		values, names = append(values, results...), append(names, name)
	}
	return lines.String()
}

// runsWhen executes a graph's control flow with its one condition fixed.
func runsWhen(nodes []*graph.Node, condition int) map[*graph.Node]bool {
	runs := map[*graph.Node]bool{}
	dead := func(e graph.Edge) bool { return !runs[e.Node] || e.Node.Op == "Switch" && e.Index != condition }
	for _, node := range nodes {
		if node.Op == "Merge" {
			runs[node] = !dead(node.Inputs[0]) || !dead(node.Inputs[1])
		} else {
			runs[node] = !slices.ContainsFunc(node.Inputs, dead) && (len(node.Control) == 0 || runs[node.Control[0]])
		}
	}
	return runs
}

func TestRandomGraphsKeepTheirMeaning(t *testing.T) {
	clustered := 0
	for seed := range uint64(200) {
		g, library := importLines(t, randomLines(rand.New(rand.NewPCG(seed, 0)), 60), "")
		whenFalse, whenTrue := runsWhen(g.Nodes, 0), runsWhen(g.Nodes, 1)
		leader := map[*graph.Node]int{} // the position of the first node of each node's cluster
		for i, node := range g.Nodes {
			leader[node] = i
		}
		for _, nodes := range diag.Must(Mark(g, library, Options{MinSize: 1})).Clusters {
			clustered += len(nodes) - 1
			for _, node := range nodes {
				leader[node] = leader[nodes[0]]
				require.True(t, whenFalse[node] == whenFalse[nodes[0]] && whenTrue[node] == whenTrue[nodes[0]], "seed %d", seed)
			}
		}

		var between []cluster.Edge
		afterWrite := map[*graph.Node]bool{}
		for _, edge := range cluster.Edges(g.Nodes) {
			from, to := g.Nodes[edge.From], g.Nodes[edge.To]
			if leader[from] != leader[to] {
				between = append(between, cluster.Edge{From: leader[from], To: leader[to]})
			} else if afterWrite[from] || strings.HasPrefix(from.Op, "Assign") {
				afterWrite[to] = true
				require.NotContains(t, []string{"ReadVariableOp", "AssignAddVariableOp"}, to.Op, "seed %d", seed)
			}
		}
		_, err := cluster.NewPartition(len(g.Nodes), between)
		require.NoError(t, err, "seed %d", seed)
	}
	assert.Greater(t, clustered, 200*15)
}

func BenchmarkMark(b *testing.B) {
	for _, count := range []int{10_000, 100_000} {
		g, library := importLines(b, randomLines(rand.New(rand.NewPCG(1, 0)), count), "")
		b.Run(strconv.Itoa(count), func(b *testing.B) {
			for b.Loop() {
				diag.Must(Mark(g, library, Options{}))
			}
		})
	}
}
