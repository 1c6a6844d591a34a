package graphpass

import (
	"context"
	"sync"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/limits"
	"github.com/kiln-aot/kiln/internal/modelfile"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/program"
)

// restoreState tells each variable and table how to get the contents that loading the model gives it.
// Nothing is evaluated until it is asked for, so unused weights are never read, and an op that kiln
// lacks matters only if it sets up state that is used.
func restoreState(ctx context.Context, p *program.Program) error {
	setup := p.Setup
	if setup == nil {
		setup = &graph.Graph{}
	}
	p.Setup = nil
	every, none := func(*graph.State) bool { return true }, func(*graph.State) bool { return false }
	if err := diag.Try(func() { thread(setup, every, none) }); err != nil {
		return atSetup(err)
	}
	l := &loader{program: p, lastUsers: chainTables(setup, every), values: map[*graph.State]graph.Edge{}}
	l.evaluator = newEvaluator(compileTimeEnv(ctx, p), p.Model)
	l.captured = sync.OnceValues(l.capturedVariables)
	for _, n := range setup.Nodes {
		if n.Op == graph.WriteOp {
			l.values[n.State] = n.Inputs[0]
		}
	}
	for _, state := range p.States {
		state.Initial = sync.OnceValues(func() (*graph.Literal, error) { return l.variable(state) })
		state.Contents = sync.OnceValues(func() (graph.Table, error) { return l.table(state) })
	}
	return nil
}

type loader struct {
	program   *program.Program
	evaluator *evaluator
	values    map[*graph.State]graph.Edge  // that the variables are left with
	lastUsers map[*graph.State]*graph.Node // of the tables
	captured  func() (map[string]string, error)
}

func (l *loader) variable(variable *graph.State) (literal *graph.Literal, err error) {
	err = diag.Try(func() {
		if edge, restored := l.values[variable]; restored {
			literal = asLiteral(l.evaluator.demand(edge))
		} else if key, ok := diag.Must(l.captured())[variable.Name()]; ok && variable.Maker.Function == "" {
			literal = diag.Must(l.program.Model.Checkpoint.Literal(key))
		}
		if want := anyValueOf(variable).DType; literal != nil && literal.Spec.DType != want {
			diag.Throwf("it holds %v, but is given %v", want, literal.Spec)
		}
	})
	return literal, diag.At(err, "loading variable %q", variable.Name())
}

// capturedVariables is the fallback for the variables that the restore op leaves unset.
func (l *loader) capturedVariables() (map[string]string, error) {
	if l.program.Model == nil {
		return nil, nil
	}
	return l.program.Model.CapturedVariables()
}

func (l *loader) table(state *graph.State) (table graph.Table, err error) {
	err = diag.Try(func() {
		if last := l.lastUsers[state]; last != nil {
			l.evaluator.demand(last.Out(graph.ControlIndex))
		}
		table = l.evaluator.table(state)
	})
	return table, diag.At(err, "loading table %q", state.Name())
}

// compileTimeEnv lets ops read the model's assets, and no other file.
func compileTimeEnv(ctx context.Context, p *program.Program) *row.Env {
	return &row.Env{Context: ctx, ReadAsset: func(name string) ([]byte, error) {
		if p.Model != nil {
			for _, asset := range p.Model.Assets {
				if assetName(p.Model, asset) == name {
					return readAsset(asset.Path)
				}
			}
		}
		return nil, diag.Errorf("the file %q is not one of the model's assets", name).
			WithHint("kiln reads only files inside the model; export it again with the file as a tf.saved_model.Asset")
	}}
}

func readAsset(path string) ([]byte, error) {
	data, err := modelfile.Read(path, limits.TensorBytes)
	return data, diag.At(err, "%s", path)
}
