package compiler

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"

	"github.com/kiln-aot/kiln/internal/backend"
	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/emit"
	"github.com/kiln-aot/kiln/internal/hlo"
	"github.com/kiln-aot/kiln/internal/model"
	"github.com/kiln-aot/kiln/internal/program"
	"github.com/kiln-aot/kiln/internal/version"
	"github.com/kiln-aot/kiln/passes"
)

// CompileHLO is [Compile] for an XLA module: HLO text, or a serialised HloModuleProto, HloProto or HloSnapshot.
//
// The bundle has the one signature "serving_default". Its inputs are the arrays of the module's parameters, and
// its outputs those of the result, with tuples flattened. Both are keyed "0", "1" and so on. A module's shapes
// are fixed, so the options may name no signatures, shapes or batch sizes.
func CompileHLO(ctx context.Context, module []byte, options Options, w io.Writer) (*Report, error) {
	if err := options.check(); err != nil {
		return nil, err
	}
	if len(options.Signatures)+len(options.Shapes)+len(options.Batch) > 0 {
		return nil, diag.Errorf("an XLA module has one signature and fixed shapes").
			WithHint("leave out --signature, --shape and --batch")
	}
	targets, err := backend.ResolveTargets(options.Targets)
	if err != nil {
		return nil, err
	}
	parsed, err := hlo.Parse(module)
	if err != nil {
		return nil, err
	}
	translated, err := hlo.Translate(parsed)
	if err != nil {
		return nil, err
	}
	report := &reporter{progress: options.Progress}
	err = emit.Bundle(ctx, program.OfTypedCluster(&translated.Cluster, translated.Args, translated.Results), emit.Options{
		Targets: targets,
		Options: backend.Options{
			Precision: options.Precision, StrictMath: options.StrictMath, Ptxas: options.Ptxas, CacheDir: options.CacheDir,
			Passes: passes.Options{
				Disabled: options.DisabledPasses, DumpTo: options.DumpDir, Verify: verifyEveryPass, Timing: report.addTime,
			},
		},
		Provenance: bundle.Provenance{
			Compiler: version.Number, ModelDigest: fmt.Sprintf("sha256:%x", sha256.Sum256(module)),
			Options: options.recorded(&model.Model{}), Labels: options.Labels,
		},
		Progress: report.step,
	}, w)
	if err != nil {
		return nil, err
	}
	return &report.Report, nil
}
