package compiler_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/compiler"
	"github.com/kiln-aot/kiln/internal/graphtest"
	"github.com/kiln-aot/kiln/tensor"
)

// Each graph below follows these lines, in which n is the batch size.
const rowsPreamble = `
	func test i:i32 v:f32
	  ok = Less i i32:3
	  return ok
	func untilLarge i:i32 v:f32
	  most = Max v i32[2]:0,1
	  ok = Less most f32:9
	  return ok
	func trip i:i32 v:f32
	  next = AddV2 i i32:1
	  w = AddV2 v f32:1
	  return next w
	func negate v:f32
	  w = Neg v
	  return w
	func keep v:f32
	  return v
	x = Placeholder dtype=f32 shape=[-1,4]
	shape = Shape x
	n = StridedSlice shape i32[1]:0 i32[1]:1 i32[1]:1 shrink_axis_mask=1
`

var independentRows = map[string]string{
	"dense layer": "h = MatMul x f32[4,5]:~1\ny = Softmax h",
	"transposed":  "t = Transpose x i32[2]:1,0\nh = MatMul f32[5,4]:~1 t\ny = Transpose h i32[2]:1,0",
	"merged rows": "m = Reshape x i32[2]:-1,2\nh = MatMul m f32[2,3]:~1\nsizes = Pack n i32:6\ny = Reshape h sizes",
	"merged inside": "t = Transpose x i32[2]:1,0\nm = Reshape t i32[1]:-1\nh = Exp m\n" +
		"u = Reshape h i32[2]:4,-1\ny = Transpose u i32[2]:1,0",
	"zeros for a size": "sizes = Pack n i32:2\nz = Fill sizes f32:0\ny = ConcatV2 x z i32:1",
	"tiled token":      "times = Pack n i32:1\nt = Tile f32[1,20]:~1 times\ny = ConcatV2 t x i32:1",
	"width as data":    "w = GatherV2 shape i32:1 i32:0\nf = Cast w DstT=f32\ny = RealDiv x f",
	"sliced columns":   "y = StridedSlice x i32[2]:0,1 i32[2]:0,3 i32[2]:1,1 begin_mask=1 end_mask=1",
	"after ellipsis":   "y = StridedSlice x i32[2]:0,1 i32[2]:0,3 i32[2]:1,1 ellipsis_mask=1",
	"embedding":        "a = Abs x\nids = Cast a DstT=i32\ny = GatherV2 f32[3,7]:~1 ids i32:0",
	"running sum":      "y = Cumsum x i32:1",
	"counted loop":     "loop = While i32:0 x cond=@test body=@trip\ny = Identity loop:1",
	"sizes compared": "e = Exp x\nother = Shape e\nsame = Equal shape other\n" +
		"ok = All same i32:0\na = Assert ok n\ny = Neg e ^a",
	"hashed":         "text = AsString x\ny = StringToHashBucketFast text num_buckets=50",
	"no rows at all": "y = Identity f32[2]:1,2 ^x",
}

var dependentRows = map[string]string{
	"batch mean":         "mean = Mean x i32:0\ny = Sub x mean",
	"running sum":        "y = Cumsum x i32:0",
	"reversed":           "y = ReverseV2 x i32[1]:0",
	"rolled":             "y = Roll x i32:1 i32:0",
	"all pairs":          "y = MatMul x x transpose_b=true",
	"contracted":         "g = MatMul x x transpose_a=true\ny = MatMul x g",
	"doubled":            "y = ConcatV2 x x i32:0",
	"rows not first":     "y = Transpose x i32[2]:1,0",
	"rows flattened":     "y = Reshape x i32[1]:-1",
	"scrambled":          "t = Transpose x i32[2]:1,0\ny = Reshape t shape",
	"first rows":         "y = StridedSlice x i32[1]:0 i32[1]:1000 i32[1]:1",
	"size as data":       "f = Cast n DstT=f32\ny = RealDiv x f",
	"size as integers":   "i = Cast x DstT=i32\ny = AddV2 i n",
	"size returned":      "y = Identity n",
	"size counted":       "sizes = Pack n\nones = Fill sizes f32:1\ncount = Sum ones i32:0\ny = Mul x count",
	"size decides":       "large = Less i32:1000 n\ny = If large x then_branch=@negate else_branch=@keep",
	"size picks":         "y = Case n x branches=[@negate,@keep,@keep]",
	"size starts a loop": "loop = While n x cond=@test body=@trip\ny = Identity loop:1",
	"row numbers":        "r = Range i32:0 n i32:1\nf = Cast r DstT=f32\nc = ExpandDims f i32:1\ny = AddV2 x c",
	"rows gathered":      "c = Sum x i32:1\nz = Mul c f32:0\nids = Cast z DstT=i32\ny = GatherV2 x ids i32:0",
	"loop until all":     "loop = While i32:0 x cond=@untilLarge body=@trip\ny = Identity loop:1",
	"squeezed":           "c = Sum x i32:1 keep_dims=true\ny = Squeeze c",
	"data-dependent":     "c = Sum x i32:1\ny = Unique c",
	"stateful":           "v = VariableV2 dtype=f32 shape=[]\nset = Assign v f32:1\ny = Mul x set",
}

func TestIndependentRowsAreSplitAndPadded(t *testing.T) {
	for name, graph := range independentRows {
		t.Run(name, func(t *testing.T) {
			model := openGraph(t, rowsPreamble+graph)
			for _, compiled := range [][]int{{1}, {2, 4}} {
				split := compile(t, model, compiler.Options{Batch: compiled})
				for _, rows := range []int{1, 3, 7} {
					inputs := tensor.Map{"x": graphtest.Tensor(fmt.Sprintf("f32[%d,4]:~%[1]d", rows))}
					want, err := runOnce(t, compile(t, model, compiler.Options{Batch: []int{rows}}), inputs)
					require.NoError(t, err)
					got, err := runOnce(t, split, inputs)
					require.NoError(t, err)
					requireClose(t, want, got)
				}
			}
		})
	}
}

func TestDependentRowsGetNoProof(t *testing.T) {
	for name, graph := range dependentRows {
		// At a batch of 1 most of these do nothing to their rows, which must not mislead the proof.
		manifest := manifestOf(t, compile(t, openGraph(t, rowsPreamble+graph), compiler.Options{Batch: []int{1, 3}}))
		for _, set := range manifest.Signatures[0].ShapeSets {
			assert.Nil(t, set.Batching, name)
		}
	}
}
