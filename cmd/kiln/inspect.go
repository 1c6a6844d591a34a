package main

import (
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/kiln-aot/kiln/artifacts"
	"github.com/kiln-aot/kiln/compiler"
	"github.com/kiln-aot/kiln/internal/atomicfile"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/modelinfo"
)

type inspectFlags struct {
	json, nodes, kernels, brief bool
	bytecode, ir, schedule, asm bool
	html, target                string
	model                       modelFlags
	options                     compiler.Options
}

func newInspectCommand() *cobra.Command {
	var f inspectFlags
	cmd := &cobra.Command{
		Use:   "inspect BUNDLE|MODEL",
		Short: "Show what is in a bundle, or what compiling a model would do",
		Long: "Show what is in a bundle: signatures, executables, host ops, sizes and provenance.\n\n" +
			"For a model, show its tags, signatures and ops, and which ops would be compiled, run on the host or refused.",
		Example: "  kiln inspect resnet50/\n  kiln inspect resnet50.kiln --json\n  kiln inspect resnet50.kiln --html page.html",
		RunE:    f.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.BoolVar(&f.json, "json", false, "print JSON")
	flags.BoolVar(&f.nodes, "nodes", false, "also list every node of a bundle's clusters and host ops")
	flags.BoolVar(&f.kernels, "kernels", false, "also list the kernels of a bundle's executables")
	flags.BoolVar(&f.bytecode, "bytecode", false, "print a bundle's bytecode")
	flags.BoolVar(&f.ir, "ir", false, "print the optimised IR of a bundle's executables")
	flags.BoolVar(&f.schedule, "schedule", false, "print their launches, loops and checks")
	flags.BoolVar(&f.asm, "asm", false, "print their machine code or PTX")
	flags.StringVar(&f.target, "target", "", "limit --kernels, --ir, --schedule and --asm to this `TARGET`")
	flags.StringVar(&f.html, "html", "", "write a page with a bundle's graph, sizes, kernels and arenas to `FILE`")
	flags.BoolVar(&f.brief, "brief", false, "don't work out what compiling the model would do")
	flags.StringArrayVar(&f.options.Signatures, "signature", nil, "`KEY` of a model's signature (repeatable; default: all)")
	f.model.register(flags)
	registerShapeFlags(flags, &f.options)
	return cmd
}

func (f *inspectFlags) wantsListing() bool { return f.bytecode || f.ir || f.schedule || f.asm }

func (f *inspectFlags) run(cmd *cobra.Command, args []string) error {
	path, err := f.model.path(args, "bundle or model")
	switch given := cmd.Flags().Changed; {
	case err != nil:
		return err
	case f.wantsListing() && (f.json || f.nodes || f.kernels):
		return usagef("--bytecode, --ir, --schedule and --asm cannot be combined with --json, --nodes or --kernels")
	case given("html") && (f.wantsListing() || f.json || f.nodes || f.kernels):
		return usagef("--html cannot be combined with the flags that choose what to print")
	case given("html") && (f.html == "" || sameFile(f.html, path)):
		return usagef("name the page to write, as in --html page.html")
	case isBundle(path):
		return f.inspectBundle(cmd, path)
	}
	needBundle := []string{"nodes", "kernels", "bytecode", "ir", "schedule", "asm", "target", "html"}
	if wrong := slices.IndexFunc(needBundle, cmd.Flags().Changed); wrong >= 0 {
		return usagef("--%s needs a compiled bundle, and %s is not one", needBundle[wrong], path)
	}
	return f.inspectModel(cmd, path)
}

func (f *inspectFlags) inspectBundle(cmd *cobra.Command, path string) error {
	if err := rejectForBundle(cmd, path, "brief", "signature", "tags", "feed", "fetch", "shape", "batch"); err != nil {
		return err
	}
	if f.target != "" && !f.kernels && !f.ir && !f.schedule && !f.asm {
		return usagef("--target needs --kernels, --ir, --schedule or --asm")
	}
	bundle, err := artifacts.Open(path)
	if err != nil {
		return err
	}
	defer bundle.Close()
	switch {
	case f.html != "":
		return atomicfile.Write(f.html, func(w io.Writer) error {
			return diag.At(bundle.WriteHTML(w, filepath.Base(path)), "%s", path)
		})
	case f.wantsListing():
		return diag.At(f.printListings(cmd, bundle), "%s", path)
	}
	var kernels []artifacts.Kernel
	if f.kernels {
		if kernels, err = bundle.Kernels(f.target); err != nil {
			return diag.At(err, "%s", path)
		}
	}
	if f.json {
		return printJSON(cmd.OutOrStdout(), struct {
			*artifacts.Description
			Kernels []artifacts.Kernel `json:"kernels,omitzero"`
		}{bundle.Describe(), kernels})
	}
	printBundle(cmd.OutOrStdout(), bundle.Describe(), f.nodes)
	printKernels(cmd.OutOrStdout(), kernels)
	return nil
}

func (f *inspectFlags) printListings(cmd *cobra.Command, bundle *artifacts.Bundle) error {
	separator := ""
	for _, listing := range []struct {
		wanted bool
		name   string
		text   func(target string) (string, error)
	}{
		{f.bytecode, "bytecode", func(string) (string, error) { return bundle.Bytecode(), nil }},
		{f.ir, "IR", bundle.IR}, {f.schedule, "schedule", bundle.Schedule}, {f.asm, "generated code", bundle.Assembly},
	} {
		if !listing.wanted {
			continue
		}
		text, err := listing.text(f.target)
		if err != nil {
			return err
		}
		if text == "" {
			note(cmd, "there is no "+listing.name+" to print")
			continue
		}
		fmt.Fprint(cmd.OutOrStdout(), separator, printableLines(text))
		separator = "\n"
	}
	return nil
}

func (f *inspectFlags) inspectModel(cmd *cobra.Command, path string) error {
	request := modelinfo.Request{Open: f.model.options, Compile: f.options, Brief: f.brief}
	info, err := modelinfo.Describe(cmd.Context(), path, request)
	if err != nil {
		return err
	}
	noteVersion(cmd, info.Version, path)
	if f.json {
		return printJSON(cmd.OutOrStdout(), info)
	}
	printModel(cmd.OutOrStdout(), info)
	return nil
}
