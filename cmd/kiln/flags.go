package main

import (
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kiln-aot/kiln/artifacts"
	"github.com/kiln-aot/kiln/compiler"
	"github.com/kiln-aot/kiln/savedmodel"
)

// modelFlags say which model to read, and which part of it.
type modelFlags struct {
	dir     string
	options savedmodel.Options
}

func (f *modelFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.dir, "dir", "", "the model's `PATH`, in place of the argument")
	flags.StringSliceVar(&f.options.Tags, "tags", nil,
		"the SavedModel's tag set, a `LIST` (default: the only one, else serve)")
	flags.StringArrayVar(&f.options.Feeds, "feed", nil, "`NAME` of an input tensor, as node or node:1 (repeatable)")
	flags.StringArrayVar(&f.options.Fetches, "fetch", nil, "`NAME` of an output tensor, as node or node:1 (repeatable)")
}

// path returns the one path that a command works on. Its usage calls that what.
func (f *modelFlags) path(args []string, what string) (string, error) {
	if f.dir != "" {
		args = append([]string{f.dir}, args...)
	}
	return onePath(args, what)
}

func onePath(args []string, what string) (string, error) {
	switch len(args) {
	case 0:
		return "", usagef("give the path of a %s", what)
	case 1:
		return args[0], nil
	}
	return "", usagef("give one %s, not %d (%s)", what, len(args), strings.Join(args, ", "))
}

func (f *modelFlags) open(cmd *cobra.Command, path string) (*savedmodel.Model, error) {
	if artifacts.IsBundle(path) {
		return nil, usagef("%s is a compiled bundle, but `kiln %s` needs a model", path, cmd.Name())
	}
	model, err := savedmodel.Open(path, f.options)
	if err == nil {
		noteVersion(cmd, model.Version(), path)
	}
	return model, err
}

func noteVersion(cmd *cobra.Command, version, path string) {
	if version != "" {
		note(cmd, "using version "+version+", the newest in "+path)
	}
}

// isBundle goes by the name too, so that a damaged or missing bundle is reported as one.
func isBundle(path string) bool { return filepath.Ext(path) == ".kiln" || artifacts.IsBundle(path) }

// rejectForBundle reports the first of some flags that was given although it applies only to a model.
func rejectForBundle(cmd *cobra.Command, path string, names ...string) error {
	for _, name := range names {
		if cmd.Flags().Changed(name) {
			return usagef("--%s applies to a model, but %s is a compiled bundle", name, path)
		}
	}
	return nil
}

func registerShapeFlags(flags *pflag.FlagSet, options *compiler.Options) {
	flags.Var((*shapesFlag)(&options.Shapes), "shape",
		"an input's shape, as `KEY=1x224x224x3` or KEY=scalar; giving a key again starts another shape set")
	flags.IntSliceVar(&options.Batch, "batch", nil,
		"`SIZES` for the unknown leading dimension, a shape set each (default 1)")
}

func registerCodeFlags(flags *pflag.FlagSet, options *compiler.Options) {
	flags.StringSliceVar(&options.Targets, "target", nil,
		"`LIST` of host, amd64-avx2, amd64-avx512, arm64, wasm, cuda-sm80, cuda-sm90, interp (default host)")
	flags.StringVar(&options.Precision, "precision", "", "compute products in this `TYPE`: tf32, f16 or bf16")
	flags.StringSliceVar(&options.GPUFeatures, "gpu-feature", nil,
		"turn on the GPU feature of this `NAME`: attention, fuse-products or emulate-precision (repeatable)")
	flags.BoolVar(&options.StrictMath, "strict-math", false, "turn off the rewrites that can move a NaN or an infinity")
	flags.StringSliceVar(&options.DisabledPasses, "disable-pass", nil, "skip the optional pass of this `NAME` (repeatable)")
}

// shapesFlag collects --shape.
type shapesFlag []compiler.InputShape

func (*shapesFlag) Type() string   { return "shape" }
func (*shapesFlag) String() string { return "" }

func (f *shapesFlag) Set(text string) error {
	shape, err := compiler.ParseInputShape(text)
	if err == nil {
		*f = append(*f, shape)
	}
	return err
}

// labelsFlag collects --label. Unlike pflag's own map, it leaves commas and quotes in a value alone.
type labelsFlag map[string]string

func (*labelsFlag) Type() string   { return "label" }
func (*labelsFlag) String() string { return "" }

func (f *labelsFlag) Set(text string) error {
	key, value, ok := strings.Cut(text, "=")
	if !ok || key == "" {
		return usagef("write it as KEY=VALUE")
	}
	if *f == nil {
		*f = labelsFlag{}
	}
	(*f)[key] = value
	return nil
}
