package main

import (
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/kiln-aot/kiln/compiler"
	"github.com/kiln-aot/kiln/internal/depfile"
	"github.com/kiln-aot/kiln/internal/hlo"
)

type compileFlags struct {
	model               modelFlags
	options             compiler.Options
	output, depfile     string
	listPasses, timings bool
}

func newCompileCommand() *cobra.Command {
	var f compileFlags
	cmd := &cobra.Command{
		Use:   "compile MODEL -o OUT.kiln",
		Short: "Compile a model into a bundle",
		Long: "Compile a model into a bundle.\n\n" +
			"MODEL is a SavedModel's folder, its saved_model.pb or .pbtxt, a folder of numbered versions,\n" +
			"a GraphDef (.pb or .pbtxt, which may be gzipped), or an XLA module (HLO text or a binary dump).",
		Example: "  kiln compile resnet50/ -o resnet50.kiln --batch 1,8\n" +
			"  kiln compile graph.pb -o graph.kiln --feed image --fetch logits --shape image=1x224x224x3",
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVarP(&f.output, "output", "o", "", "the `FILE` to write")
	flags.StringArrayVar(&f.options.Signatures, "signature", nil,
		"`KEY` of a signature to compile (repeatable; default: all)")
	f.model.register(flags)
	registerShapeFlags(flags, &f.options)
	registerCodeFlags(flags, &f.options)
	flags.StringVar(&f.options.Ptxas, "ptxas", "", "assemble PTX with the ptxas at this `PATH`, and store the result too")
	flags.Var((*labelsFlag)(&f.options.Labels), "label", "record `KEY=VALUE` in the bundle (repeatable)")
	flags.StringVar(&f.depfile, "depfile", "", "list the files that were read in `FILE`, for Make or Ninja")
	flags.StringVar(&f.options.CacheDir, "cache", "", "keep executables in `DIR` between builds")
	flags.StringVar(&f.options.DumpDir, "dump-to", "", "write the program to `DIR` after each pass that changes it")
	flags.BoolVar(&f.listPasses, "list-passes", false, "list the passes, and compile nothing")
	flags.BoolVar(&f.timings, "timings", false, "print the time of each pass")
	return cmd
}

func (f *compileFlags) run(cmd *cobra.Command, args []string) error {
	if f.listPasses {
		printPasses(cmd.OutOrStdout())
		return nil
	}
	path, err := f.model.path(args, "model")
	if err != nil {
		return err
	}
	if f.output == "" {
		return usagef("name the bundle to write, as in -o model.kiln")
	}
	if hlo.Detect(path) {
		return f.compileModule(cmd, path)
	}
	model, err := f.model.open(cmd, path)
	if err != nil {
		return err
	}
	defer model.Close()
	if sameFile(f.output, model.Path()) || sameFile(f.depfile, model.Path()) {
		return usagef("writing %s would overwrite the model", model.Path())
	}
	report, err := compileWithProgress(cmd, f.options, func(options compiler.Options) (*compiler.Report, error) {
		return compiler.CompileFile(cmd.Context(), model, options, f.output)
	})
	if err != nil {
		return err
	}
	if model.Version() != "" { // the folder changes when a new version appears in it
		report.Files = append(report.Files, filepath.Clean(path))
	}
	return f.finish(cmd, report)
}

// finish writes what was asked for besides the bundle.
func (f *compileFlags) finish(cmd *cobra.Command, report *compiler.Report) error {
	if f.timings {
		printTimings(cmd.OutOrStdout(), report.Timings)
	}
	if f.depfile == "" {
		return nil
	}
	return depfile.Write(f.depfile, f.output, report.Files)
}

func sameFile(a, b string) bool {
	first, errFirst := os.Stat(a)
	second, errSecond := os.Stat(b)
	return errFirst == nil && errSecond == nil && os.SameFile(first, second)
}

func printPasses(w io.Writer) {
	t := newTable("PASS", "LEVEL", "OPTIONAL", "WHAT IT DOES")
	for _, pass := range compiler.Passes() {
		t.add(pass.Name, pass.Level, yesNo(!pass.Required), pass.Summary)
	}
	t.print(w, "")
}

func printTimings(w io.Writer, timings []compiler.Timing) {
	t := newTable("STEP", "TIME")
	for _, timing := range timings {
		t.add(timing.Name, formatTime(timing.Elapsed.Seconds()*1000))
	}
	t.print(w, "")
}
