package divergence

import (
	"bytes"
	"slices"

	"github.com/kiln-aot/kiln/internal/backend"
	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/device/interpreter"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/emit"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ir/interp"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/program"
	"github.com/kiln-aot/kiln/internal/replica"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/internal/vm"
	"github.com/kiln-aot/kiln/passes"
	"github.com/kiln-aot/kiln/tensor"
)

// cluster compiles and interprets functions that are cut from one cluster's IR.
type cluster struct {
	*finder
	stored  *bundle.Cluster
	weights []*graph.Literal
}

// pair holds the same values as each run has them.
type pair struct{ got, want []*tensor.Tensor }

// searchCluster takes the cluster's IR and weights from its interp executable, which has them as they were lowered.
func (f *finder) searchCluster(s *suspect) *Parting {
	c := &cluster{finder: f, stored: &f.bundle.Clusters[s.got.Index]}
	plan := f.bundle.ExecutablesFor(interpreter.Target)[c.stored.Hash].Plan
	code, blobs := diag.Must(ir.Parse(string(diag.Must(f.bundle.Bytes(plan))))), c.stored.Weights[interpreter.Target]
	c.weights = make([]*graph.Literal, len(blobs))
	code.Walk(func(v *ir.Value) {
		if v.Op == ir.Weight {
			data := diag.Must(f.bundle.Bytes(blobs[v.Index]))
			c.weights[v.Index] = graph.LiteralOf(tensors.FromStoredBytes(v.DType(), data, v.Shape()))
		}
	})

	args := pair{got: toIR(s.got.Inputs), want: toIR(s.want.Inputs)}
	parting := c.bisect(code, args)
	if parting == nil {
		return &Parting{Node: c.lastNode(code), Difference: s.difference, Cause: Elusive}
	}
	parting.Remedies = c.remedies(code, args.got, toIR(s.want.Outputs))
	return parting
}

func toIR(values []*tensor.Tensor) []*tensor.Tensor {
	converted := make([]*tensor.Tensor, len(values))
	for i, t := range values {
		converted[i] = row.ToIR(t)
	}
	return converted
}

func (c *cluster) node(v *ir.Value) bundle.Node {
	node, _ := c.stored.NodeOf(v.Source)
	return node
}

func (c *cluster) lastNode(f *ir.Func) bundle.Node {
	for _, v := range slices.Backward(f.Values) {
		if v.Source != "" {
			return c.node(v)
		}
	}
	return bundle.Node{Name: "cluster " + c.stored.Hash.Short(), Op: graph.LaunchOp}
}

// interpret runs a function in the interpreter. observe may be nil.
func (c *cluster) interpret(f *ir.Func, args []*tensor.Tensor, observe func(*ir.Value, *tensor.Tensor)) []*tensor.Tensor {
	return diag.Must(interp.Run(c.ctx, f, interp.Env{
		Weight:   func(index int) (*tensor.Tensor, error) { return c.weights[index].Tensor() },
		Exchange: interpreter.ExchangeThrough(replica.Alone),
		Observe:  observe,
	}, args...))
}

// compiled is a function that is loaded onto the device.
type compiled struct {
	*cluster
	machine *vm.Machine
	results int
}

// compile takes the way that a model's cluster takes, through a bundle. The caller closes the machine.
func (c *cluster) compile(f *ir.Func, options backend.Options) compiled {
	var file bytes.Buffer
	p := program.OfCluster(&graph.Cluster{Func: f, Weights: c.weights})
	if err := emit.Bundle(c.ctx, p, emit.Options{Options: options, Targets: []string{c.target}}, &file); err != nil {
		diag.Throw(diag.At(err, "compiling a part of the model"))
	}
	machine := diag.Must(vm.Load(diag.Must(bundle.Load(file.Bytes())), c.target, c.device))
	return compiled{cluster: c, machine: machine, results: len(f.Results)}
}

func (c compiled) run(args []*tensor.Tensor) ([]*tensor.Tensor, error) {
	results := make([]*tensor.Tensor, c.results)
	err := c.machine.Programs(0)[0].Run(&vm.Call{Context: c.ctx}, args, results)
	if c.ctx.Err() != nil {
		diag.Throw(c.ctx.Err())
	}
	return results, err
}

func (c *cluster) runOnce(f *ir.Func, options backend.Options, args []*tensor.Tensor) ([]*tensor.Tensor, error) {
	loaded := c.compile(f, options)
	defer loaded.machine.Close()
	return loaded.run(args)
}

func (c *cluster) agrees(f *ir.Func, options backend.Options, args, want []*tensor.Tensor) bool {
	got, err := c.runOnce(f, options, args)
	return err == nil && firstError(differences(got, want, c.strict)) == nil
}

// remedies compiles the whole cluster with each option changed in turn.
func (c *cluster) remedies(f *ir.Func, args, want []*tensor.Tensor) (flags []string) {
	if c.target == interpreter.Target { // no option bears on it
		return nil
	}
	type change struct {
		flag    string
		options backend.Options
	}
	var changes []change
	try := func(flag string, apply func(*backend.Options)) {
		options := c.Build
		apply(&options)
		changes = append(changes, change{flag, options})
	}
	if c.Build.Precision != "" {
		try("no --precision", func(o *backend.Options) { o.Precision = "" })
	}
	if !c.Build.StrictMath {
		try("--strict-math", func(o *backend.Options) { o.StrictMath = true })
	}
	disabled := c.Build.Passes.Disabled
	for _, pass := range passes.List() {
		if pass.Level == "ir" && !pass.Required && !slices.Contains(disabled, pass.Name) {
			try("--disable-pass "+pass.Name, func(o *backend.Options) {
				o.Passes.Disabled = append(slices.Clone(disabled), pass.Name)
			})
		}
	}
	for i, change := range changes {
		c.step("trying other options", i, len(changes))
		// An option with which the cluster doesn't compile is no remedy.
		agrees := false
		if diag.Try(func() { agrees = c.agrees(f, change.options, args, want) }) == nil && agrees {
			flags = append(flags, change.flag)
		}
	}
	return flags
}
