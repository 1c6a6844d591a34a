// Package compiler turns a model into a bundle, which package runner runs.
package compiler

import (
	"context"
	"fmt"
	"io"
	"io/fs"

	"github.com/kiln-aot/kiln/internal/atomicfile"
	"github.com/kiln-aot/kiln/internal/backend"
	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/emit"
	"github.com/kiln-aot/kiln/internal/model"
	"github.com/kiln-aot/kiln/internal/program"
	"github.com/kiln-aot/kiln/internal/version"
	"github.com/kiln-aot/kiln/passes"
	"github.com/kiln-aot/kiln/savedmodel"
)

// verifyEveryPass is set by the tests.
var verifyEveryPass bool

// Compile writes the model's bundle to w. If it fails, w may hold part of one.
// The same model, options and explicit targets give the same bytes on any machine.
func Compile(ctx context.Context, source *savedmodel.Model, options Options, w io.Writer) (*Report, error) {
	m, report := model.Unwrap(source), &reporter{progress: options.Progress}
	if err := options.check(); err != nil {
		return nil, err
	}
	targets, err := backend.ResolveTargets(options.Targets)
	if err != nil {
		return nil, err
	}

	options.noteIgnoredPrecision(targets, report)

	// Each signature is compiled once for each set of input shapes.
	signatures, err := chooseSignatures(m, options.Signatures, report)
	if err != nil {
		return nil, err
	}
	entries, err := planEntries(m, signatures, options, report)
	if err != nil {
		return nil, err
	}

	// The graph passes leave clusters of IR, and the host ops between them.
	p := &program.Program{Library: m.Library, Model: m, Entries: entries}
	passOptions := passes.Options{
		Disabled: options.DisabledPasses, DumpTo: options.DumpDir, Verify: verifyEveryPass, Timing: report.addTime,
	}
	report.step("analysing the graph", 0, 1)
	if err := passes.Graph(ctx, p, passOptions); err != nil {
		return nil, err
	}
	report.step("analysing the graph", 1, 1)

	// The clusters become executables, the rest becomes bytecode, and the weights are streamed out.
	digest, err := m.Digest()
	if err != nil {
		return nil, err
	}
	err = emit.Bundle(ctx, p, emit.Options{
		Targets: targets,
		Options: backend.Options{
			Precision: options.Precision, StrictMath: options.StrictMath, Ptxas: options.Ptxas,
			GPUFeatures: options.GPUFeatures, Passes: passOptions, CacheDir: options.CacheDir,
		},
		Provenance: bundle.Provenance{
			Compiler: version.Number, ModelDigest: fmt.Sprintf("sha256:%x", digest),
			Options: options.recorded(m), Labels: options.Labels,
		},
		Progress: report.step,
	}, w)
	if err != nil {
		return nil, err
	}
	report.Files = m.Files()
	return &report.Report, nil
}

// CompileFile is Compile to a file, which is replaced only by a whole bundle.
func CompileFile(ctx context.Context, source *savedmodel.Model, options Options, path string) (*Report, error) {
	var report *Report
	var failure error
	err := atomicfile.Write(path, func(w io.Writer) error {
		report, failure = Compile(ctx, source, options, w)
		return failure
	})
	// Only a failure to write is about the output's path.
	_, isWriting := failure.(*fs.PathError) //nolint:errorlint // a wrapped one is about a file of the model
	if failure != nil && !isWriting {
		return nil, failure
	}
	if err != nil {
		return nil, err
	}
	return report, nil
}

// Pass describes one step of the compiler.
type Pass = passes.Info

// Passes lists the passes in the order in which they run.
func Passes() []Pass { return passes.List() }
