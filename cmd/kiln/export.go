package main

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/export"
	"github.com/kiln-aot/kiln/internal/listing"
)

type exportFlags struct{ format, folder, name, target string }

func newExportCommand() *cobra.Command {
	var f exportFlags
	cmd := &cobra.Command{
		Use:   "export BUNDLE --format go|c -o DIR",
		Short: "Turn a bundle into a Go package, or an object file for C",
		Long: "Turn a bundle into a Go package that embeds it, with a typed function for each signature.\n\n" +
			"Or, if it has no host ops, into an ELF object with a C header and driver that need only libc.",
		Example: "  kiln export resnet50.kiln --format go -o internal/resnet50\n" +
			"  kiln export resnet50.kiln --format c -o build --target arm64",
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.format, "format", "", "the `LANGUAGE`: go or c")
	flags.StringVarP(&f.folder, "output", "o", "", "the `DIR` to write to")
	flags.StringVar(&f.name, "name", "",
		"the `NAME` of the Go package (default: the folder's), or of the C files and functions (default: the bundle's)")
	flags.StringVar(&f.target, "target", "", "for C, the `TARGET` to take if the bundle has several native ones")
	return cmd
}

func (f *exportFlags) run(cmd *cobra.Command, args []string) error {
	path, err := onePath(args, "bundle")
	switch {
	case err != nil:
		return err
	case f.format != "go" && f.format != "c":
		return usagef("give --format go or --format c")
	case f.folder == "":
		return usagef("name the folder to write to, as in -o model")
	case f.format == "go" && f.target != "":
		return usagef("--target is for C; a Go package has all of the bundle's targets")
	}
	b, err := bundle.Open(path)
	if err != nil {
		return err
	}
	defer b.Close()
	written, err := f.export(b, path)
	if err != nil {
		return diag.At(err, "%s", path)
	}
	for _, file := range written {
		fmt.Fprintln(cmd.OutOrStdout(), printable(file))
	}
	return nil
}

func (f *exportFlags) export(b *bundle.Bundle, path string) ([]string, error) {
	if err := listing.Verify(b); err != nil {
		return nil, err
	}
	if f.format == "go" {
		return export.Go(b, path, f.folder, f.name)
	}
	stem := strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
	return export.C(b, f.folder, cmp.Or(f.name, export.DefaultCName(stem)), f.target)
}
