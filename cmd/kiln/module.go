package main

import (
	"bytes"

	"github.com/spf13/cobra"

	"github.com/kiln-aot/kiln/compiler"
	"github.com/kiln-aot/kiln/internal/atomicfile"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/hlo"
)

// compileModule returns the bundle of the XLA module in a file.
func compileModule(cmd *cobra.Command, path string, options compiler.Options) ([]byte, *compiler.Report, error) {
	for _, name := range []string{"tags", "feed", "fetch", "shape", "batch"} {
		if cmd.Flags().Changed(name) {
			return nil, nil, usagef("--%s applies to a TensorFlow model, but %s is an XLA module", name, path)
		}
	}
	module, err := hlo.ReadFile(path)
	if err != nil {
		return nil, nil, diag.At(err, "%s", path)
	}
	var compiled bytes.Buffer
	report, err := compileWithProgress(cmd, options, func(options compiler.Options) (*compiler.Report, error) {
		return compiler.CompileHLO(cmd.Context(), module, options, &compiled)
	})
	return compiled.Bytes(), report, diag.At(err, "%s", path)
}

func (f *compileFlags) compileModule(cmd *cobra.Command, path string) error {
	if sameFile(f.output, path) || sameFile(f.depfile, path) {
		return usagef("writing %s would overwrite the module", path)
	}
	compiled, report, err := compileModule(cmd, path, f.options)
	if err != nil {
		return err
	}
	if err := atomicfile.WriteBytes(f.output, compiled); err != nil {
		return err
	}
	report.Files = []string{path}
	return f.finish(cmd, report)
}
