package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kiln-aot/kiln/internal/cluster/tfpolicy"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/model"
)

type clusterFlags struct {
	model             modelFlags
	options           tfpolicy.Options
	signature, golden string
}

func newClusterCommand() *cobra.Command {
	var f clusterFlags
	cmd := &cobra.Command{
		Use:   "cluster GRAPH",
		Short: "Mark clusters by TensorFlow's auto-clustering rules, and print the summary",
		Long: "Mark clusters by TensorFlow's auto-clustering rules, and summarise them as its golden files do.\n\n" +
			"GRAPH is any GraphDef or SavedModel, whether or not kiln can compile it. A node without a device\n" +
			"counts as being on the first GPU.",
		Example: "  kiln cluster train.pbtxt.gz --golden train.golden_summary",
		RunE:    f.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.golden, "golden", "", "compare with the summary in `FILE`, and fail if they differ")
	flags.BoolVar(&f.options.CPU, "cpu", false, "also cluster the nodes that are placed on a CPU")
	flags.BoolVar(&f.options.ExplicitOnly, "explicit-only", false, "cluster only the nodes that ask to be compiled")
	flags.IntVar(&f.options.MinSize, "min-size", 4, "leave clusters of fewer than `N` nodes unmarked")
	flags.StringVar(&f.signature, "signature", "", "mark only what the signature with this `KEY` needs")
	f.model.register(flags)
	return cmd
}

func (f *clusterFlags) run(cmd *cobra.Command, args []string) error {
	path, err := f.model.path(args, "graph")
	if err != nil {
		return err
	}
	if f.options.MinSize < 1 {
		return usagef("--min-size must be at least 1")
	}
	opened, err := f.model.open(cmd, path)
	if err != nil {
		return err
	}
	defer opened.Close()
	if f.signature == "" && len(f.model.options.Fetches) > 0 {
		f.signature = model.DefaultSignatureKey
	}
	marking, err := tfpolicy.MarkModel(model.Unwrap(opened), f.signature, f.options)
	if err != nil {
		return diag.At(err, "%s", path)
	}
	summary := marking.Summary()
	fmt.Fprint(cmd.OutOrStdout(), printableLines(summary.String()))
	if f.golden == "" {
		return nil
	}
	text, err := os.ReadFile(f.golden)
	if err != nil {
		return err
	}
	golden, err := tfpolicy.ParseSummary(string(text))
	if err != nil {
		return diag.At(err, "%s", f.golden)
	}
	if difference := summary.Diff(golden); difference != "" {
		return diag.Errorf("the clusters differ from %s:\n%s", f.golden, strings.TrimRight(difference, "\n"))
	}
	return nil
}
