package divergence_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/compiler"
	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/device"
	"github.com/kiln-aot/kiln/internal/divergence"
	"github.com/kiln-aot/kiln/internal/graphtest"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/savedmodel"
	"github.com/kiln-aot/kiln/tensor"
)

// faulty is the interp device with a fault: it edits the IR that it loads.
type faulty struct {
	device.Device
	edit func(ir string) string
}

func (f faulty) Load(image device.Image, weights [][]byte) (device.Executable, error) {
	image.Plan = []byte(f.edit(string(image.Plan)))
	return f.Device.Load(image, weights)
}

func replacing(right, wrong string) func(string) string {
	return func(ir string) string { return strings.ReplaceAll(ir, "= "+right+" ", "= "+wrong+" ") }
}

var fourFloats = tensor.Map{"x": tensor.Of([]float32{0.5, 1, 2, 3}, 1, 4)}

// find compares the interpreter with a faulty copy of itself or, if edit is nil, with this machine's code.
func find(t *testing.T, graph string, inputs tensor.Map, edit func(string) string) (*divergence.Report, error) {
	model, err := savedmodel.Open(graphtest.Write(t, t.TempDir(), graph), savedmodel.Options{Fetches: []string{"y"}})
	require.NoError(t, err)
	defer model.Close()
	var file bytes.Buffer
	_, err = compiler.Compile(t.Context(), model, compiler.Options{Targets: []string{"host", "interp"}}, &file)
	require.NoError(t, err)
	compiled, err := bundle.Load(file.Bytes())
	require.NoError(t, err)
	var options divergence.Options
	if edit != nil {
		options.Device = "interp"
		options.Wrap = func(inner device.Device) device.Device { return faulty{inner, edit} }
	} else if len(compiled.Targets) == 1 {
		t.Skip("this machine runs no generated code")
	}
	return divergence.Find(t.Context(), compiled, "serving_default", inputs, options)
}

func parting(t *testing.T, graph string, edit func(string) string) *divergence.Parting {
	report, err := find(t, graph, fourFloats, edit)
	require.NoError(t, err)
	require.NotNil(t, report.Parting)
	return report.Parting
}

const input = "x = Placeholder dtype=f32 shape=[1,4]\n"

func TestEveryPlaceInAChain(t *testing.T) {
	const length = 7
	for faultAt := range length {
		graph := input + "n0 = Neg x\n"
		for i := range length {
			op := "Tanh"
			if i == faultAt {
				op = "Sin"
			}
			graph += fmt.Sprintf("m%d = MatMul n%[1]d f32[4,5]:~%[1]d\no%[1]d = %s m%[1]d\n", i, op)
			graph += fmt.Sprintf("n%d = MatMul o%d f32[5,4]:~1%[2]d\n", i+1, i)
		}
		found := parting(t, graph+fmt.Sprintf("y = AddV2 n%d n0", length), replacing("sin", "cos"))
		assert.Equal(t, fmt.Sprintf(`node "o%d" (Sin)`, faultAt), found.Node.Place())
		assert.Equal(t, divergence.Itself, found.Cause)
	}
}

func TestSmallValuesCount(t *testing.T) {
	found := parting(t, input+"tiny = Mul x f32:1e-20\nwrong = Neg tiny\ny = Mul wrong f32:1e20", replacing("neg", "abs"))
	assert.Equal(t, "wrong", found.Node.Name)
}

func TestAFaultThatNeedsItsNeighbour(t *testing.T) {
	onlyTogether := func(ir string) string {
		if !strings.Contains(ir, "= exp ") {
			return ir
		}
		return replacing("sin", "cos")(ir)
	}
	found := parting(t, input+"a = Exp x\nb = Sin a\ny = Neg b", onlyTogether)
	assert.Equal(t, "b", found.Node.Name)
	assert.Equal(t, divergence.Context, found.Cause)
}

const throughTheHost = input + `
	first = Tanh x
	text = AsString first
	number = StringToNumber text out_type=f32
	noise = RandomUniform i32[2]:1,4 dtype=f32
	noisy = AddV2 number noise
	second = Sin noisy
	y = Neg second`

func TestHostOps(t *testing.T) {
	report, err := find(t, throughTheHost, fourFloats, replacing("nothing", "nothing"))
	require.NoError(t, err)
	assert.Equal(t, &divergence.Report{Steps: 5, Outputs: []error{nil}}, report)

	assert.Equal(t, "first", parting(t, throughTheHost, replacing("tanh", "atan")).Node.Name)
	assert.Equal(t, "second", parting(t, throughTheHost, replacing("sin", "cos")).Node.Name)

	slightly := func(ir string) string { return strings.ReplaceAll(ir, "[1000.25]", "[1000.26]") }
	found := parting(t, input+"a = Mul x f32:1000.25\ny = AsString a", slightly)
	assert.Equal(t, `node "y" (AsString)`, found.Node.Place())
	assert.Equal(t, divergence.HostOp, found.Cause)
}

// counting goes down by ones from whole numbers, and first takes the absolute value of a negative one in trip 4.
const counting = `
	func more i:i32 v:f32 sum:f32
	  go = Less i i32:6
	  return go
	func step i:i32 v:f32 sum:f32
	  next = AddV2 i i32:1
	  lower = Sub v f32:1
	  size = Abs lower
	  HOST
	  total = AddV2 sum same
	  return next lower total
	` + input + `
	whole = Ceil x
	start = AddV2 whole f32:2
	loop = While i32:0 start x cond=@more body=@step
	y = Neg loop:2`

func TestLoops(t *testing.T) {
	wrongBelowZero := replacing("abs", "floor")
	found := parting(t, strings.Replace(counting, "HOST", "same = Sqrt size", 1), wrongBelowZero)
	assert.Equal(t, `node "size" (Abs) in function "step"`, found.Node.Place())
	require.Len(t, found.Within, 1)
	assert.Equal(t, divergence.Scope{Node: found.Within[0].Node, Index: 3, Loops: true}, found.Within[0])
	assert.Equal(t, "loop", found.Within[0].Node.Name)

	onHost := "text = AsString size\nsame = StringToNumber text out_type=f32"
	assert.Equal(t, "size", parting(t, strings.Replace(counting, "HOST", onHost, 1), wrongBelowZero).Node.Name)

	// The compiled loop runs in bytecode, and would never end.
	endless := func(ir string) string { return strings.ReplaceAll(ir, "[6]", "[2147483647]") }
	assert.Equal(t, "go", parting(t, strings.Replace(counting, "HOST", onHost, 1), endless).Node.Name)
}

func TestBranches(t *testing.T) {
	found := parting(t, `
		func then v:f32
		  a = Exp v
		  b = Sin a
		  return b
		func else v:f32
		  c = Sin v
		  return c
		`+input+`
		total = Sum x i32[2]:0,1
		positive = Greater total f32:0
		y = If positive x then_branch=@then else_branch=@else`, replacing("sin", "cos"))
	assert.Equal(t, "b", found.Node.Name)
	require.Len(t, found.Within, 1)
	assert.Equal(t, "y", found.Within[0].Node.Name)
}

func TestFailures(t *testing.T) {
	const gathering = "i = Placeholder dtype=i32 shape=[]\nsize = Abs i\ny = GatherV2 f32[3]:1,2,3 size i32:0"
	report, err := find(t, gathering, tensor.Map{"i": tensors.Scalar[int32](1)}, replacing("abs", "neg"))
	require.NoError(t, err)
	assert.Equal(t, "size", report.Parting.Node.Name)
	assert.Empty(t, report.Outputs)

	_, err = find(t, gathering, tensor.Map{"i": tensors.Scalar[int32](7)}, replacing("nothing", "nothing"))
	assert.ErrorContains(t, err, `the interpreter cannot run the model on these inputs: node "y" (GatherV2)`)
}

func TestGeneratedCodeAgrees(t *testing.T) {
	report, err := find(t, throughTheHost, fourFloats, nil)
	require.NoError(t, err)
	assert.Nil(t, report.Parting)
}

// Folding the scale into the weights rounds it before the large terms cancel.
func TestARealDivergenceNamesItsPass(t *testing.T) {
	report, err := find(t, input+`
		product = MatMul x f32[4,2]:8000001,1,-4000000,2,0,3,0,4
		scaled = Mul product f32[2]:0.7,0.3
		y = Tanh scaled`, fourFloats, nil)
	require.NoError(t, err)
	require.NotNil(t, report.Parting)
	assert.Equal(t, "scaled", report.Parting.Node.Name)
	assert.Equal(t, divergence.Context, report.Parting.Cause)
	assert.Contains(t, report.Parting.Remedies, "--disable-pass fold-batch-norm")
	assert.Error(t, report.Outputs[0])
}
