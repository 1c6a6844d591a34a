package backend

import (
	"context"
	"time"

	"github.com/kiln-aot/kiln/codegen"
	"github.com/kiln-aot/kiln/internal/cudacode"
	"github.com/kiln-aot/kiln/internal/device/interpreter"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/machine"
	"github.com/kiln-aot/kiln/internal/native"
	"github.com/kiln-aot/kiln/internal/plan"
	"github.com/kiln-aot/kiln/internal/wasmcode"
	"github.com/kiln-aot/kiln/passes"
	"github.com/kiln-aot/kiln/tensor"
)

// This file is the one place where the compiler meets its back ends.

// Targets lists the targets that the compiler can build for.
func Targets() []string { return append(codegen.Targets(), interpreter.Target) }

// hostTarget returns the best target for this machine.
func hostTarget() string {
	for _, target := range native.Targets {
		if native.Check(target) == nil {
			return target
		}
	}
	return wasmcode.Target
}

// build compiles a cluster's IR for one of Targets. It may be called concurrently. label starts the
// names of its dump files.
func build(ctx context.Context, f *ir.Func, target, label string, options Options) (*Executable, error) {
	if target == interpreter.Target { // it runs the IR as it was lowered, to be an oracle for the passes
		return &Executable{Plan: interpreter.Image(f).Plan, Prepare: weightsAsTheyAre(f), IR: f.String()}, nil
	}
	unit, err := Plan(ctx, f, machine.ByTarget[target], label, options)
	if err != nil {
		return nil, err
	}
	return Generate(ctx, unit, target, options)
}

// Plan is the first half of a build: it runs the IR passes for a machine.
func Plan(ctx context.Context, f *ir.Func, model *machine.Model, label string, options Options) (*plan.Unit, error) {
	unit := &plan.Unit{Func: f, Machine: model, StrictMath: options.StrictMath, Precision: ir.Precision(options.Precision)}
	for _, feature := range options.GPUFeatures {
		unit.Features = append(unit.Features, machine.Feature(feature))
	}
	return unit, passes.IR(ctx, unit, label, options.Passes)
}

// Generate is the second half of a build.
func Generate(ctx context.Context, unit *plan.Unit, target string, options Options) (*Executable, error) {
	start := time.Now()
	generated, err := codegen.Generate(ctx, unit.Plan, target)
	if err != nil {
		return nil, err
	}
	if options.Passes.Timing != nil {
		options.Passes.Timing("generate-code", time.Since(start))
	}
	if options.Ptxas != "" && cudacode.IsTarget(target) {
		if generated.Code, err = assemble(ctx, generated.Code, target, options.Ptxas); err != nil {
			return nil, err
		}
	}
	return &Executable{
		Plan: generated.Schedule, Code: generated.Code, Prepare: unit.Prepare, IR: unit.Func.String(),
		Kernels: generated.Kernels, ArenaBytes: int64(unit.Plan.ArenaBytes), Flops: generated.Flops,
	}, nil
}

// weightsAsTheyAre returns the Prepare function whose result i is weight i.
func weightsAsTheyAre(f *ir.Func) *ir.Func {
	b := ir.NewBuilder("prepare")
	var weights []*ir.Value
	f.Walk(func(v *ir.Value) {
		if v.Op != ir.Weight {
			return
		}
		for len(weights) <= v.Index { // a part of a cluster leaves some of its weights unused
			weights = append(weights, b.Zeros(tensor.Uint8, tensor.Shape{0}))
		}
		weights[v.Index] = b.Weight(v.Index, v.Type)
	})
	return b.Finish(weights...)
}
