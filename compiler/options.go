package compiler

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/machine"
	"github.com/kiln-aot/kiln/internal/model"
	"github.com/kiln-aot/kiln/tensor"
)

// Options say what to compile, and for what. The zero value compiles every signature for this
// machine, with a batch of 1.
type Options struct {
	// Signatures lists the keys of the signatures to compile. The default is all of them.
	Signatures []string
	// Shapes fixes the shapes of inputs. A key that is given again starts another shape set.
	Shapes []InputShape
	// Batch gives one shape set for each size, which fills in the leading dimensions that are still unknown.
	Batch []int

	// Targets lists the machines to compile for, such as "amd64-avx2". The default is "host".
	Targets []string
	// Precision lets products be computed in "tf32", "f16" or "bf16". The default is the model's own types.
	Precision string
	// StrictMath turns off the rewrites that can move a NaN or an infinity.
	StrictMath bool
	// Ptxas is the path of NVIDIA's assembler. With it, GPU executables carry machine code beside their PTX.
	Ptxas string
	// GPUFeatures turns on ways of compiling for GPUs that are off by default: "attention", "fuse-products"
	// and "emulate-precision". docs/gpu.md describes them.
	GPUFeatures []string

	// Labels are recorded in the bundle's provenance.
	Labels map[string]string
	// CacheDir is a folder in which executables are kept between builds, which may run concurrently.
	CacheDir string
	// DisabledPasses names optional passes to skip. See [Passes].
	DisabledPasses []string
	// DumpDir is a folder that receives the program after each pass that changed it.
	DumpDir string
	// Progress, if set, is told of each step. Calls never overlap.
	Progress func(Progress)
}

// InputShape is the shape of an input.
type InputShape struct {
	// Key is an input's key, or the name of the tensor that it feeds. It applies to every compiled
	// signature with such an input, unless it is written "SIGNATURE/KEY".
	Key string
	// Shape may leave its first dimension as tensor.Unknown, for Options.Batch to fill in.
	Shape tensor.Shape
}

// ParseInputShape reads "KEY=1x224x224x3", "KEY=1,224,224,3" or "KEY=scalar".
func ParseInputShape(text string) (InputShape, error) {
	malformed := diag.Errorf("%q is not a shape", text).WithHint("write it as KEY=1x224x224x3, or KEY=scalar")
	equals := strings.LastIndexByte(text, '=')
	if equals <= 0 {
		return InputShape{}, malformed
	}
	parsed := InputShape{Key: text[:equals], Shape: tensor.Shape{}}
	sizes := strings.Trim(text[equals+1:], "[]() ")
	if sizes == "scalar" {
		return parsed, nil
	}
	for field := range strings.SplitSeq(strings.NewReplacer("x", ",", "X", ",").Replace(sizes), ",") {
		size, err := strconv.Atoi(strings.TrimSpace(field))
		if err != nil || size < tensor.Unknown {
			return InputShape{}, malformed
		}
		parsed.Shape = append(parsed.Shape, size)
	}
	return parsed, nil
}

var precisions = []string{"tf32", "f16", "bf16"}

// check finds the mistakes that don't depend on the model.
func (o Options) check() error {
	if o.Precision != "" && !slices.Contains(precisions, o.Precision) {
		return diag.Errorf("there is no precision %q", o.Precision).WithHint("the precisions are %s", diag.List(precisions))
	}
	for _, name := range o.GPUFeatures {
		if !slices.Contains(machine.Features, machine.Feature(name)) {
			var known []string
			for _, feature := range machine.Features {
				known = append(known, string(feature))
			}
			return diag.Errorf("there is no GPU feature %q", name).WithHint("the features are %s", diag.List(known))
		}
	}
	for _, size := range o.Batch {
		if size < 1 {
			return diag.Errorf("a batch size must be at least 1, not %d", size)
		}
	}
	for _, name := range o.DisabledPasses {
		all := Passes()
		switch position := slices.IndexFunc(all, func(pass Pass) bool { return pass.Name == name }); {
		case position < 0:
			return diag.Errorf("there is no pass %q", name).WithHint("--list-passes shows them")
		case all[position].Required:
			return diag.Errorf("pass %q is required, and can't be disabled", name).WithHint("--list-passes shows which can")
		}
	}
	return nil
}

// noteIgnoredPrecision tells the user of the targets on which a lowered precision changes nothing.
func (o Options) noteIgnoredPrecision(targets []string, report *reporter) {
	for _, target := range targets {
		model := machine.ByTarget[target]
		lowers := model != nil && (model.GPU != nil || slices.Contains(o.GPUFeatures, string(machine.EmulatePrecision)))
		if o.Precision != "" && !lowers {
			report.note("--precision %s applies to GPUs; %s keeps the model's own types", o.Precision, target)
		}
	}
}

// recorded returns the options that shape a bundle but can't be seen in it, for its provenance.
// It leaves out paths, so that the bytes don't depend on the machine.
func (o Options) recorded(m *model.Model) map[string]string {
	recorded := map[string]string{
		"tags":         strings.Join(m.Tags, ","),
		"precision":    o.Precision,
		"gpu-feature":  strings.Join(slices.Compact(slices.Sorted(slices.Values(o.GPUFeatures))), ","),
		"disable-pass": strings.Join(slices.Compact(slices.Sorted(slices.Values(o.DisabledPasses))), ","),
	}
	if o.StrictMath {
		recorded["strict-math"] = "true"
	}
	maps.DeleteFunc(recorded, func(_, value string) bool { return value == "" })
	return recorded
}
