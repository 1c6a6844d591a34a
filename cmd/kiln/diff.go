package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/kiln-aot/kiln/artifacts"
	"github.com/kiln-aot/kiln/internal/diag"
)

func newDiffCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "diff OLD.kiln NEW.kiln",
		Short: "Show what changed between two bundles",
		Long: "Show what changed between two bundles: signatures, targets, executables, weights, sizes and provenance.\n\n" +
			"The exit status is 1 if the new one does not serve every call that the old one does.",
		RunE: func(cmd *cobra.Command, args []string) error { return diff(cmd.OutOrStdout(), args, asJSON) },
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func diff(w io.Writer, paths []string, asJSON bool) error {
	if len(paths) != 2 {
		return usagef("give two bundles, the old one first")
	}
	var bundles []*artifacts.Bundle
	for _, path := range paths {
		bundle, err := artifacts.Open(path)
		if err != nil {
			return err
		}
		defer bundle.Close()
		bundles = append(bundles, bundle)
	}
	difference, err := artifacts.Diff(bundles[0], bundles[1])
	switch {
	case err != nil:
		return diag.At(err, "comparing %s with %s", paths[0], paths[1])
	case asJSON:
		err = printJSON(w, difference)
	default:
		printDifference(w, difference)
	}
	if err == nil && !difference.Compatible {
		return diag.Errorf("%s does not serve every call that %s does", paths[1], paths[0])
	}
	return err
}

var changeTitles = []struct{ kind, title string }{
	{"signature", "Signatures"}, {"target", "Targets"}, {"executable", "Executables"}, {"weights", "Weights"},
	{"host_op", "Host ops"}, {"state", "State"}, {"provenance", "Provenance"}, {"other", "Other"},
}

func printDifference(w io.Writer, d *artifacts.Difference) {
	switch {
	case d.Identical:
		fmt.Fprintln(w, "The bundles are the same.")
		return
	case d.Compatible:
		fmt.Fprintln(w, "The new bundle serves every call that the old one does.")
	default:
		fmt.Fprintln(w, "The changes marked BREAKING can affect callers.")
	}
	for _, section := range changeTitles {
		t := newTable()
		for _, change := range d.Changes {
			if change.Breaking {
				change.Text = "BREAKING: " + change.Text
			}
			if change.Kind == section.kind {
				t.add(change.Subject, change.Text)
			}
		}
		t.printSection(w, section.title)
	}
	sizes := newTable("", "OLD", "NEW", "CHANGE")
	add := func(kind string, before, after int64) {
		change := ""
		if after > before {
			change = "+" + formatBytes(after-before)
		} else if after < before {
			change = "-" + formatBytes(before-after)
		}
		if before+after > 0 {
			sizes.add(kind, formatBytes(before), formatBytes(after), change)
		}
	}
	after := sizesByKind(d.NewSizes)
	for i, before := range sizesByKind(d.OldSizes) {
		add(before.kind, before.bytes, after[i].bytes)
	}
	add("file", d.OldSizes.File, d.NewSizes.File)
	sizes.printSection(w, "Sizes")
}
