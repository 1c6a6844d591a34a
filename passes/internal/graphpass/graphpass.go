// Package graphpass turns TensorFlow graphs into clusters of IR and the host ops between them.
// Each pass is a file. docs/graph-passes.md gives the reasons behind them.
//
// From the sequence pass on, a graph's Nodes are in an order in which they can run, and that order
// alone says how reads and writes of state follow each other. Every later pass keeps it so.
package graphpass

import (
	"context"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/program"
	"github.com/kiln-aot/kiln/passes/internal/manager"
)

// Table lists the graph passes in the order in which they run.
var Table = []manager.Pass[*program.Program]{
	{Name: "instantiate", Run: instantiate, Required: true,
		Summary: "cut each signature out of the graph, and give calls, loops and conditionals their bodies"},
	{Name: "raise-loops", Run: onEachGraph(raiseLoops), Required: true,
		Summary: "turn TF1 frames into While"},
	{Name: "raise-conditionals", Run: onEachGraph(raiseConditionals), Required: true, After: "raise-loops",
		Summary: "turn Switch and Merge into If"},
	{Name: "rotate-loops", Run: onEachGraph(rotateLoops), Required: true, After: "raise-conditionals",
		Summary: "move a loop's condition into its body, if it writes state"},
	{Name: "sequence", Run: onEachGraph(sequence), Required: true, After: "rotate-loops",
		Summary: "replace control edges with one order of execution"},
	{Name: "resolve-references", Run: onEachGraph(resolveReferences), Required: true, After: "sequence",
		Summary: "turn reference variables into resources"},
	{Name: "inline-calls", Run: onEachGraph(inlineCalls), Required: true, After: "resolve-references",
		Summary: "replace each call with its body, and drop identities"},
	{Name: "arrays-to-lists", Run: onEachGraph(arraysToLists), Required: true,
		Summary: "turn TF1 TensorArrays into tensor lists"},
	{Name: "prune", Run: onEachGraph(prune), Required: true, After: "inline-calls",
		Summary: "find loop invariants, and drop unused nodes, arguments and results"},
	{Name: "bind-handles", Run: onEachGraph(bindHandles), Required: true, After: "prune",
		Summary: "find the variable or table behind each handle"},
	{Name: "restore-state", Run: restoreState, Required: true, After: "bind-handles",
		Summary: "prepare to evaluate the restore and init ops, for the state that is used"},
	{Name: "thread-variables", Run: threadVariables, Required: true, After: "restore-state",
		Summary: "turn reads and writes of variables into plain values"},
	{Name: "propagate", Run: propagate, Required: true, After: "thread-variables",
		Summary: "freeze variables, propagate shapes and constants, and lower each node that can be"},
	{Name: "lists-to-tensors", Run: onEachGraph(listsToTensors), After: "propagate",
		Summary: "hold each list of a fixed length and element shape in one tensor"},
	{Name: "prove-rows-independent", Run: proveRowsIndependent, After: "propagate",
		Summary: "find out whether a batch may be split and padded"},
	{Name: "check-support", Run: checkSupport, Required: true, After: "propagate",
		Summary: "report every op that can't run, and any that is sure to fail"},
	{Name: "check-must-compile", Run: onEachGraph(checkMustCompile), After: "propagate",
		Summary: "refuse a jit_compile=True function that would run partly on the host"},
	{Name: "merge-clusters", Run: onEachGraph(mergeClusters), After: "check-support",
		Summary: "merge neighbouring numeric nodes into as few clusters as possible"},
	{Name: "launch-nodes", Run: onEachGraph(launchNodes), Required: true, After: "merge-clusters",
		Summary: "give each numeric node that is left a cluster of its own"},
}

// onEachGraph makes a pass of a function that changes one top-level graph, and may throw.
func onEachGraph(change func(g *graph.Graph)) func(context.Context, *program.Program) error {
	return func(ctx context.Context, p *program.Program) error {
		if p.Setup != nil {
			if err := diag.Try(func() { change(p.Setup) }); err != nil {
				return atSetup(err)
			}
		}
		return forEntries(ctx, p, func(entry *program.Entry) { change(entry.Graph) })
	}
}

func forEntries(ctx context.Context, p *program.Program, work func(*program.Entry)) error {
	for _, entry := range p.Entries {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := diag.Try(func() { work(entry) }); err != nil {
			return entry.At(err)
		}
	}
	return nil
}

func atSetup(err error) error { return diag.At(err, "loading the model's state") }
