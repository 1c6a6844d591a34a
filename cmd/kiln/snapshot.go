package main

import (
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/replay"
	"github.com/kiln-aot/kiln/internal/snapshot"
	"github.com/kiln-aot/kiln/tensor"
)

type snapshotFlags struct {
	model           modelFlags
	signature, file string
	inputs, outputs []string
}

func newSnapshotCommand() *cobra.Command {
	var f snapshotFlags
	cmd := &cobra.Command{
		Use:   "snapshot MODEL|BUNDLE --inputs FILE --outputs FILE -o OUT.snapshot",
		Short: "Make a snapshot from a call that was recorded elsewhere",
		Long: "Make a snapshot from a call that was recorded elsewhere, such as with TensorFlow. It runs nothing.\n\n" +
			"`kiln replay` and `kiln verify --snapshot` check kiln's answers against it.",
		Example: "  kiln snapshot resnet50/ --inputs in.npz --outputs expected.npz -o cat.snapshot",
		RunE:    f.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringArrayVar(&f.inputs, "inputs", nil, "the arguments: a .npz, .npy or .json `FILE`, or 'a=a.npy' (repeatable)")
	flags.StringArrayVar(&f.outputs, "outputs", nil, "some or all of the results, in such a `FILE` (repeatable)")
	flags.StringVarP(&f.file, "output", "o", "", "the `FILE` to write")
	flags.StringVar(&f.signature, "signature", "", "`KEY` of the signature (default: the only one, else serving_default)")
	f.model.register(flags)
	return cmd
}

func (f *snapshotFlags) run(cmd *cobra.Command, args []string) error {
	path, err := f.model.path(args, "model or bundle")
	if err != nil {
		return err
	}
	if f.file == "" || len(f.outputs) == 0 {
		return usagef("give the results with --outputs FILE, and name the snapshot to write with -o FILE")
	}
	if err := refuseToOverwrite(f.file, slices.Concat(f.inputs, f.outputs, []string{path})); err != nil {
		return err
	}
	callee, err := f.describe(cmd, path)
	if err != nil {
		return err
	}
	s := &snapshot.Snapshot{Signature: callee.Signature, Calls: 1, Source: callee.Source}
	if s.Inputs, err = readPorts("input", f.inputs, callee.Inputs); err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(callee.Inputs)) {
		if s.Inputs[key] == nil && !callee.Optional[key] {
			return diag.Errorf("no value is given for the input %q", key).WithHint("give it with --inputs")
		}
	}
	if s.Outputs, err = readPorts("output", f.outputs, callee.Outputs); err != nil {
		return err
	}
	if len(s.Outputs) == 0 {
		return diag.Errorf("%s holds no tensor", strings.Join(f.outputs, " or "))
	}
	return s.Save(f.file, path)
}

func (f *snapshotFlags) describe(cmd *cobra.Command, path string) (*replay.Callee, error) {
	if isBundle(path) {
		if err := rejectForBundle(cmd, path, "tags", "feed", "fetch"); err != nil {
			return nil, err
		}
		return replay.DescribeBundle(path, f.signature)
	}
	model, err := f.model.open(cmd, path)
	if err != nil {
		return nil, err
	}
	defer model.Close()
	signature, err := chooseSignature(model, f.signature)
	if err != nil {
		return nil, diag.At(err, "%s", path)
	}
	return replay.DescribeModel(model, f.model.options, signature)
}

// readPorts reads tensors that must each fit one of a signature's inputs or outputs.
func readPorts(kind string, sources []string, specs map[string]tensor.Spec) (tensor.Map, error) {
	read, err := readInputs(sources, specs)
	if err != nil {
		return nil, err
	}
	for _, key := range slices.Sorted(maps.Keys(read)) {
		spec, ok := specs[key]
		if !ok {
			return nil, diag.Errorf("the signature has no %s %q", kind, key).
				WithHint("its %ss are %s", kind, diag.List(slices.Sorted(maps.Keys(specs))))
		}
		if !spec.Allows(read[key].Shape()) {
			return nil, diag.Errorf("%s %q: expected shape %v, but got %v", kind, key, spec.Shape, read[key].Shape())
		}
	}
	return read, nil
}

func refuseToOverwrite(file string, sources []string) error {
	for _, source := range sources {
		if sameFile(file, source) {
			return usagef("writing %s would overwrite %s", file, source)
		}
	}
	return nil
}

// recordCall serves `run --record`.
func (f *runFlags) recordCall(call *preparedCall, outputs tensor.Map) error {
	open := func() (*bundle.Bundle, error) { return bundle.Load(call.compiled) }
	if call.compiled == nil {
		open = func() (*bundle.Bundle, error) { return bundle.Open(call.path) }
	}
	opened, err := open()
	if err != nil {
		return err
	}
	defer opened.Close()
	s := &snapshot.Snapshot{
		Signature: call.signature.Key, Inputs: call.inputs, Outputs: outputs, Calls: 1,
		Source: replay.SourceOf(opened.Provenance),
	}
	s.Source.IsBundle = call.compiled == nil
	s.Source.Feeds, s.Source.Fetches = f.model.options.Feeds, f.model.options.Fetches
	if call.signature.Stateful {
		s.Calls = f.runs
	}
	return s.Save(f.record, call.path)
}
