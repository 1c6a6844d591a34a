package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/tensor"
)

type runFlags struct {
	callFlags
	output, outdir string
	record         string
	runs           int
}

func newRunCommand() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run BUNDLE|MODEL --inputs FILE",
		Short: "Call a signature, and print or save the results",
		Long: "Call a signature, and print or save the results.\n\n" +
			"Given a model rather than a bundle, it first compiles it for the inputs' shapes.",
		Example: "  kiln run resnet50.kiln --inputs in.npz --output out.npz\n" +
			"  kiln run resnet50/ --inputs 'image=cat.npy'",
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVarP(&f.output, "output", "o", "", "save the results in a .npz, .npy or .json `FILE`")
	flags.StringVar(&f.outdir, "outdir", "", "save each result in `DIR`, as KEY.npy")
	flags.IntVar(&f.runs, "num-runs", 1, "make the call `N` times, and keep the last results")
	flags.StringVar(&f.record, "record", "", "save the call as a snapshot in `FILE`, for kiln replay")
	f.register(flags)
	return cmd
}

func (f *runFlags) run(cmd *cobra.Command, args []string) error {
	if f.runs < 1 {
		return usagef("--num-runs must be at least 1")
	}
	if f.output != "" && !slices.Contains([]string{".npz", ".npy", ".json"}, strings.ToLower(filepath.Ext(f.output))) {
		return usagef("--output must end in .npz, .npy or .json")
	}
	if slices.ContainsFunc(f.inputs, func(input string) bool { return sameFile(input, f.output) }) {
		return usagef("writing %s would overwrite the inputs", f.output)
	}
	if err := refuseToOverwrite(f.record, slices.Concat(args, f.inputs, []string{f.model.dir})); err != nil {
		return err
	}
	if f.record != "" && filepath.Clean(f.record) == filepath.Clean(f.output) {
		return usagef("--record and --output name the same file")
	}
	call, err := f.prepare(cmd, args)
	if err != nil {
		return err
	}
	defer call.model.Close()
	var outputs tensor.Map
	for range f.runs {
		if outputs, err = call.model.Run(cmd.Context(), call.signature.Key, call.inputs); err != nil {
			return err
		}
	}
	if f.record != "" {
		if err := f.recordCall(call, outputs); err != nil {
			return err
		}
	}
	if f.outdir != "" {
		if err := writeEach(f.outdir, outputs); err != nil {
			return err
		}
	}
	if f.output != "" {
		return tensor.WriteFile(f.output, outputs)
	}
	if f.outdir == "" {
		for _, port := range call.signature.Outputs {
			fmt.Fprintf(cmd.OutOrStdout(), "%s: %v\n", printable(port.Key), outputs[port.Key])
		}
	}
	return nil
}

// writeEach names files after keys, which come from the model, and so must not be able to leave the folder.
func writeEach(dir string, outputs tensor.Map) error {
	keyOf := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(outputs)) {
		name := strings.NewReplacer("/", "_", `\`, "_", ":", "_").Replace(key) + ".npy"
		if other, taken := keyOf[name]; taken {
			return diag.Errorf("outputs %q and %q would both be saved as %s", other, key, name).WithHint("use --output")
		}
		keyOf[name] = key
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(keyOf)) {
		if err := tensor.WriteFile(filepath.Join(dir, name), tensor.Map{keyOf[name]: outputs[keyOf[name]]}); err != nil {
			return err
		}
	}
	return nil
}
