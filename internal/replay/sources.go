package replay

import (
	"bytes"
	"cmp"
	"maps"
	"os"
	"slices"
	"strconv"

	"github.com/kiln-aot/kiln/compiler"
	"github.com/kiln-aot/kiln/internal/backend"
	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/fake"
	"github.com/kiln-aot/kiln/internal/hlo"
	"github.com/kiln-aot/kiln/internal/snapshot"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/runner"
	"github.com/kiln-aot/kiln/savedmodel"
	"github.com/kiln-aot/kiln/tensor"
)

// read fills in the call, and loads the model that will take it.
func (r *replayer) read(path string, data []byte) (err error) {
	defer diag.Catch(&err)
	switch {
	case snapshot.Is(data):
		r.readSnapshot(path, diag.Must(snapshot.Parse(data)))
	case bytes.HasPrefix(data, []byte(bundle.Magic)):
		return diag.Errorf("it is a bundle, not a recorded call").WithHint("record one with `kiln run --record`")
	default:
		r.readModule(data, diag.Must(hlo.Parse(data)))
	}
	r.replicas = cmp.Or(r.options.Replicas, r.replicas)
	device := r.model.Device()
	for _, reason := range device.Skipped {
		r.note("running on %s instead of %s", device.Target, reason)
	}
	return nil
}

func sortedKeys(tensors tensor.Map) []string { return slices.Sorted(maps.Keys(tensors)) }

// madeUp returns zeros if those were asked for, and otherwise what invent makes.
func (r *replayer) madeUp(spec tensor.Spec, seed uint64, invent func(tensor.Spec, uint64) (*tensor.Tensor, error),
) *tensor.Tensor {
	if r.options.Arguments == Zeros {
		return tensors.Zeros(spec.DType, spec.Shape)
	}
	return diag.Must(invent(spec, seed))
}

func (r *replayer) readModule(data []byte, module *hlo.Module) {
	r.Name, r.shape, r.calls, r.replicas = module.Name(), new(module.ResultShape()), 1, module.Replicas
	for i := range r.shape.Specs() {
		r.outputs = append(r.outputs, strconv.Itoa(i))
	}
	var arrays []*tensor.Tensor
	specs := hlo.Shape{Tuple: module.Parameters()}.Specs()
	switch arguments := r.options.Arguments; {
	case arguments == Zeros:
		for _, spec := range specs {
			arrays = append(arrays, tensors.Zeros(spec.DType, spec.Shape))
		}
	case len(specs) == 0 || arguments == Recorded && module.Arguments != nil:
		for _, argument := range module.Arguments {
			arrays = append(arrays, argument.Arrays...)
		}
		r.Recorded = module.Result
	default:
		if arrays = diag.Must(diag.Must(hlo.Translate(module)).FakeArguments()); arguments == Recorded {
			r.note("it has no recorded arguments, so they are made up")
		}
	}
	r.inputs = tensor.Map{}
	for i, t := range arrays {
		r.inputs[strconv.Itoa(i)] = t
	}

	switch {
	case r.options.Bundle != "":
		r.openBundle(r.options.Bundle)
	case r.options.Model != "":
		r.compileModel(r.options.Model, snapshot.Source{})
	default:
		r.compileModule(data, r.options.Compile)
	}
}

func (r *replayer) readSnapshot(path string, s *snapshot.Snapshot) {
	r.Name, r.signature, r.inputs, r.outputs = s.Signature, s.Signature, s.Inputs, sortedKeys(s.Outputs)
	r.calls, r.replicas = s.Calls, 1
	if r.options.Arguments == Recorded {
		var arrays []*tensor.Tensor
		for _, key := range r.outputs {
			arrays = append(arrays, s.Outputs[key])
		}
		r.Recorded = new(hlo.LiteralOf(arrays...))
	} else {
		for i, key := range sortedKeys(r.inputs) {
			r.inputs[key] = r.madeUp(r.inputs[key].Spec(), uint64(i), fake.Tensor)
		}
	}

	source, isBundle := cmp.Or(r.options.Bundle, r.options.Model), r.options.Bundle != ""
	if source == "" {
		source, isBundle = s.Source.Locate(path), s.Source.IsBundle
		if _, err := os.Stat(source); err != nil {
			diag.Throw(diag.Errorf("it was recorded with %s, which is not there", source).
				WithHint("name what to run with --model or --bundle"))
		}
	}
	var digest string
	if isBundle {
		digest = r.openBundle(source)
	} else {
		digest = r.compileModel(source, s.Source)
	}
	if digest != s.Source.Digest {
		r.note("it was recorded with another model than that in %s", source)
	}
}

// The following methods load r.model, and return the digest of its model.

func (r *replayer) openBundle(path string) string {
	if options := r.options.Compile; len(options.DisabledPasses) > 0 || options.Precision != "" || options.StrictMath {
		diag.Throw(diag.Errorf("%s is already compiled, so its passes and precision cannot change", path).
			WithHint("name the model to compile with --model"))
	}
	stored := diag.Must(bundle.Open(path))
	defer stored.Close()
	device := ""
	if targets := r.options.Compile.Targets; len(targets) > 0 && targets[0] != backend.HostTarget {
		device = targets[0]
	}
	if slices.Contains(backend.Targets(), device) && !slices.Contains(stored.Targets, device) {
		diag.Throw(diag.Errorf("%s was not compiled for %s; its targets are %s", path, device, diag.List(stored.Targets)).
			WithHint("name the model to compile with --model"))
	}
	r.model = diag.Must(runner.Open(path, runner.WithDevice(device), runner.WithThreads(r.options.Threads)))
	return stored.Provenance.ModelDigest
}

func (r *replayer) compileModel(path string, recorded snapshot.Source) string {
	options, open := r.options.Compile, r.options.Open
	options.Precision = cmp.Or(options.Precision, recorded.Precision)
	options.StrictMath = options.StrictMath || recorded.StrictMath
	if hlo.Detect(path) {
		return r.compileModule(diag.Must(hlo.ReadFile(path)), options)
	}
	if open.Tags == nil {
		open.Tags = recorded.Tags
	}
	if open.Feeds == nil && open.Fetches == nil {
		open.Feeds, open.Fetches = recorded.Feeds, recorded.Fetches
	}
	source := diag.Must(savedmodel.Open(path, open))
	defer source.Close()
	options.Signatures = []string{cmp.Or(r.signature, bundle.DefaultSignature)}
	for _, key := range sortedKeys(r.inputs) {
		options.Shapes = append(options.Shapes, compiler.InputShape{Key: key, Shape: r.inputs[key].Shape()})
	}
	var compiled bytes.Buffer
	diag.Must(compiler.Compile(r.ctx, source, options, &compiled))
	return r.load(compiled.Bytes())
}

func (r *replayer) compileModule(data []byte, options compiler.Options) string {
	var compiled bytes.Buffer
	diag.Must(compiler.CompileHLO(r.ctx, data, options, &compiled))
	return r.load(compiled.Bytes())
}

func (r *replayer) load(compiled []byte) string {
	digest := diag.Must(bundle.Load(compiled)).Provenance.ModelDigest
	r.model = diag.Must(runner.Load(compiled, runner.WithThreads(r.options.Threads)))
	return digest
}
