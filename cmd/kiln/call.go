package main

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kiln-aot/kiln/codegen"
	"github.com/kiln-aot/kiln/compiler"
	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/fake"
	"github.com/kiln-aot/kiln/internal/hlo"
	"github.com/kiln-aot/kiln/runner"
	"github.com/kiln-aot/kiln/savedmodel"
	"github.com/kiln-aot/kiln/tensor"
)

// callFlags are what `run` and `bench` share: a bundle or a model, a signature and its inputs.
type callFlags struct {
	signature, device string
	inputs            []string
	fake              bool
	threads           int
	model             modelFlags
	options           compiler.Options
}

func (f *callFlags) register(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.inputs, "inputs", nil, "a .npz, .npy or .json `FILE`, or 'a=a.npy;b=b.npz[name]' (repeatable)")
	flags.BoolVar(&f.fake, "use-fake-data", false, "make up the inputs that are not given")
	flags.StringVar(&f.signature, "signature", "", "`KEY` of the signature (default: the only one, else serving_default)")
	flags.IntVar(&f.threads, "threads", 0, "use at most `N` threads in a call (default: one for each CPU)")
	flags.StringVar(&f.device, "device", "", "run on this `TARGET`, such as amd64-avx2, cuda or cuda:1 (default: the best)")
	f.model.register(flags)
	registerShapeFlags(flags, &f.options)
	registerCodeFlags(flags, &f.options)
}

// preparedCall is a loaded model with the inputs for one of its signatures.
type preparedCall struct {
	path      string
	compiled  []byte // the bundle, if path is a model's
	model     *runner.Model
	signature runner.Signature
	inputs    tensor.Map
	loadTime  time.Duration
}

// prepare loads the bundle, or compiles the model for the inputs' shapes. The caller closes the model.
func (f *callFlags) prepare(cmd *cobra.Command, args []string) (*preparedCall, error) {
	path, err := f.model.path(args, "bundle or model")
	if err != nil {
		return nil, err
	}
	if f.threads < 0 {
		return nil, usagef("--threads cannot be %d", f.threads)
	}
	call := &preparedCall{path: path}
	options := []runner.Option{runner.WithThreads(f.threads), runner.WithDevice(f.device)}
	load := func() (*runner.Model, error) { return runner.Open(path, options...) }
	if isBundle(path) {
		err = rejectForBundle(cmd, path,
			"feed", "fetch", "shape", "batch", "target", "precision", "gpu-feature", "strict-math", "disable-pass")
	} else {
		call.compiled, call.inputs, err = f.compile(cmd, path)
		load = func() (*runner.Model, error) { return runner.Load(call.compiled, options...) }
	}
	if err != nil {
		return nil, err
	}
	start := time.Now()
	if call.model, err = load(); err != nil {
		return nil, err
	}
	call.loadTime = time.Since(start)
	device := call.model.Device()
	for _, reason := range device.Skipped {
		note(cmd, "running on "+device.Target+" instead of "+reason)
	}
	if err := f.bindInputs(call); err != nil {
		_ = call.model.Close()
		return nil, err
	}
	return call, nil
}

func (f *callFlags) bindInputs(call *preparedCall) (err error) {
	if call.signature, err = call.model.Signature(f.signature); err != nil {
		return err
	}
	if call.inputs == nil {
		specs := map[string]tensor.Spec{}
		for _, port := range call.signature.Inputs {
			specs[port.Key] = port.Spec
		}
		if call.inputs, err = readInputs(f.inputs, specs); err != nil {
			return err
		}
	}
	for i, port := range call.signature.Inputs {
		switch _, given := call.inputs[port.Key]; {
		case given || port.Optional:
		case f.fake:
			if call.inputs[port.Key], err = fake.Tensor(call.signature.ShapeSets[0].Inputs[i], uint64(i)); err != nil {
				return diag.At(err, "input %q", port.Key)
			}
		case len(f.inputs) == 0:
			return usagef("signature %q needs the input %q: give --inputs FILE, or --use-fake-data",
				call.signature.Key, port.Key)
		}
	}
	return nil
}

// compile returns a bundle for the inputs' shapes, and the inputs.
func (f *callFlags) compile(cmd *cobra.Command, path string) ([]byte, tensor.Map, error) {
	if hlo.Detect(path) {
		options := f.options
		options.Targets = f.targets()
		compiled, _, err := compileModule(cmd, path, options)
		return compiled, nil, err
	}
	model, err := f.model.open(cmd, path)
	if err != nil {
		return nil, nil, err
	}
	defer model.Close()
	signature, err := chooseSignature(model, f.signature)
	if err != nil {
		return nil, nil, diag.At(err, "%s", path)
	}
	inputs, err := readInputs(f.inputs, signature.Inputs)
	if err != nil {
		return nil, nil, err
	}
	options := f.options
	options.Signatures, options.Targets = []string{signature.Key}, f.targets()
	for _, key := range slices.Sorted(maps.Keys(inputs)) {
		_, isInput := signature.Inputs[key]
		flagged := slices.ContainsFunc(f.options.Shapes, func(shape compiler.InputShape) bool { return shape.Key == key })
		if isInput && !flagged && len(options.Batch) == 0 {
			options.Shapes = append(options.Shapes, compiler.InputShape{Key: key, Shape: inputs[key].Shape()})
		}
	}
	var compiled bytes.Buffer
	_, err = compileWithProgress(cmd, options, func(options compiler.Options) (*compiler.Report, error) {
		return compiler.Compile(cmd.Context(), model, options, &compiled)
	})
	return compiled.Bytes(), inputs, err
}

// targets returns what to compile a model for.
func (f *callFlags) targets() []string {
	if target, _, _ := strings.Cut(f.device, ":"); len(f.options.Targets) == 0 && target != "" {
		return targetsOf(target)
	}
	return f.options.Targets
}

// targetsOf returns the targets of a family such as "cuda", or else the name itself.
func targetsOf(name string) []string {
	family := slices.DeleteFunc(codegen.Targets(), func(target string) bool { return !strings.HasPrefix(target, name+"-") })
	if len(family) == 0 {
		return []string{name}
	}
	return family
}

// chooseSignature follows the runner's rule for an empty key.
func chooseSignature(model *savedmodel.Model, key string) (savedmodel.Signature, error) {
	signatures := model.Signatures()
	var keys []string
	for _, signature := range signatures {
		if signature.Key == cmp.Or(key, bundle.DefaultSignature) || key == "" && len(signatures) == 1 {
			return signature, nil
		}
		keys = append(keys, signature.Key)
	}
	err := diag.Errorf("the model has no signature %q", cmp.Or(key, bundle.DefaultSignature))
	return savedmodel.Signature{}, err.WithHint("choose one of %s with --signature", diag.List(keys))
}
