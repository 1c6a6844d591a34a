package backend

import (
	"context"

	"github.com/kiln-aot/kiln/internal/device/interpreter"
	"github.com/kiln-aot/kiln/internal/ir"
)

// This file is the one place where the compiler meets its back ends.

// Targets lists the targets that the compiler can build for.
func Targets() []string { return []string{interpreter.Target} }

// hostTarget returns the best target for this machine.
func hostTarget() string { return interpreter.Target }

// build compiles a cluster's IR for one of Targets. It may be called concurrently. label starts the
// names of its dump files.
func build(_ context.Context, f *ir.Func, _, _ string, _ Options) (*Executable, error) {
	return &Executable{Plan: interpreter.Image(f).Plan, Prepare: weightsAsTheyAre(f), IR: f.String()}, nil
}

// weightsAsTheyAre returns the Prepare function whose result i is weight i.
func weightsAsTheyAre(f *ir.Func) *ir.Func {
	b := ir.NewBuilder("prepare")
	var weights []*ir.Value
	f.Walk(func(v *ir.Value) {
		if v.Op == ir.Weight && v.Index == len(weights) { // a cluster numbers its weights in this order
			weights = append(weights, b.Weight(v.Index, v.Type))
		}
	})
	return b.Finish(weights...)
}
