package compiler

import (
	"strconv"
	"strings"
	"time"

	"github.com/kiln-aot/kiln/internal/diag"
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

// Progress says how far a compilation has come.
type Progress struct {
	Stage       string // such as "generating code"
	Done, Total int    // steps of that stage
}

// Report describes a finished compilation.
type Report struct {
	// Notes are the choices that were made for the user, such as a batch of 1.
	Notes []string
	// Timings holds the time in each pass and stage, in the order in which they first ran. Work that
	// ran in parallel is summed.
	Timings []Timing
	// Files lists the model's files that the bundle depends on.
	Files []string
}

// Timing is the time that one pass or stage took.
type Timing struct {
	Name    string
	Elapsed time.Duration
}
