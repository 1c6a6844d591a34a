package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/kiln-aot/kiln/artifacts"
	"github.com/kiln-aot/kiln/compiler"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/modelinfo"
)

type inspectFlags struct {
	json, bytecode, ir, nodes, brief bool
	model                            modelFlags
	options                          compiler.Options
}

func newInspectCommand() *cobra.Command {
	var f inspectFlags
	cmd := &cobra.Command{
		Use:   "inspect BUNDLE|MODEL",
		Short: "Show what is in a bundle, or what compiling a model would do",
		Long: "Show what is in a bundle: signatures, executables, host ops, sizes and provenance.\n\n" +
			"For a model, show its tags, signatures and ops, and which ops would be compiled, run on the host or refused.",
		Example: "  kiln inspect resnet50/\n  kiln inspect resnet50.kiln --json",
		RunE:    f.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.BoolVar(&f.json, "json", false, "print JSON")
	flags.BoolVar(&f.nodes, "nodes", false, "also list every node of a bundle's clusters and host ops")
	flags.BoolVar(&f.bytecode, "bytecode", false, "print a bundle's bytecode")
	flags.BoolVar(&f.ir, "ir", false, "print the optimised IR of a bundle's executables")
	flags.BoolVar(&f.brief, "brief", false, "don't work out what compiling the model would do")
	flags.StringArrayVar(&f.options.Signatures, "signature", nil, "`KEY` of a model's signature (repeatable; default: all)")
	f.model.register(flags)
	registerShapeFlags(flags, &f.options)
	return cmd
}

func (f *inspectFlags) run(cmd *cobra.Command, args []string) error {
	path, err := f.model.path(args, "bundle or model")
	if err != nil {
		return err
	}
	if f.json && (f.bytecode || f.ir) {
		return usagef("--json cannot be combined with --bytecode or --ir")
	}
	if isBundle(path) {
		return f.inspectBundle(cmd, path)
	}
	if f.bytecode || f.ir || f.nodes {
		return usagef("--bytecode, --ir and --nodes need a compiled bundle, and %s is not one", path)
	}
	return f.inspectModel(cmd, path)
}

func (f *inspectFlags) inspectBundle(cmd *cobra.Command, path string) error {
	if err := rejectForBundle(cmd, path, "brief", "signature", "tags", "feed", "fetch", "shape", "batch"); err != nil {
		return err
	}
	bundle, err := artifacts.Open(path)
	if err != nil {
		return err
	}
	defer bundle.Close()
	out := cmd.OutOrStdout()
	switch {
	case f.json:
		return printJSON(out, bundle.Describe())
	case !f.bytecode && !f.ir:
		printBundle(out, bundle.Describe(), f.nodes)
	case f.bytecode:
		fmt.Fprint(out, printableLines(bundle.Bytecode()))
	}
	if f.ir {
		text, err := bundle.IR()
		if err != nil {
			return diag.At(err, "%s", path)
		}
		if text == "" {
			note(cmd, "the bundle holds no IR")
		}
		fmt.Fprint(out, printableLines(text))
	}
	return nil
}

func (f *inspectFlags) inspectModel(cmd *cobra.Command, path string) error {
	model, err := f.model.open(cmd, path)
	if err != nil {
		return err
	}
	defer model.Close()
	info, err := modelinfo.Describe(model, f.options.Signatures)
	if err == nil && !f.brief && len(model.Signatures()) > 0 {
		err = info.Analyze(cmd.Context(), model, f.options)
	}
	if err != nil {
		return err
	}
	if f.json {
		return printJSON(cmd.OutOrStdout(), info)
	}
	printModel(cmd.OutOrStdout(), info)
	return nil
}
