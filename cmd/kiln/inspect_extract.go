package main

import (
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/wasmexport"
)

// withExtract gives `kiln inspect` the flag --extract, which replaces all else that the command does.
func withExtract(cmd *cobra.Command) *cobra.Command {
	var folder string
	cmd.Flags().StringVar(&folder, "extract", "", "write a bundle's WebAssembly, weights and a JavaScript loader to `DIR`")
	inspect := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !cmd.Flags().Changed("extract") {
			return inspect(cmd, args)
		}
		path, err := onePath(args, "bundle")
		switch {
		case err != nil:
			return err
		case cmd.Flags().NFlag() > 1:
			return usagef("--extract cannot be combined with other flags")
		case folder == "":
			return usagef("--extract needs a folder")
		case !isBundle(path):
			return usagef("--extract needs a compiled bundle, and %s is not one", path)
		}
		return extract(cmd, path, folder)
	}
	return cmd
}

func extract(cmd *cobra.Command, path, folder string) error {
	stored, err := bundle.Open(path)
	if err != nil {
		return err
	}
	defer stored.Close()
	report, err := wasmexport.Write(stored, folder)
	if err != nil {
		return diag.At(err, "%s", path)
	}
	for _, name := range report.Files {
		fmt.Fprintln(cmd.OutOrStdout(), filepath.Join(folder, name))
	}
	for _, reason := range report.Omitted {
		note(cmd, reason+", so only kiln's own runner can call it")
	}
	return nil
}
