package interp

import (
	"context"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/internal/winograd"
	"github.com/kiln-aot/kiln/tensor"
)

// Package opstest checks the interpreter against TensorFlow. These are the ops and corners that no TensorFlow op
// reaches, worked out by hand from what op.go says.

func parse(t *testing.T, body string) *ir.Func {
	f, err := ir.Parse("func f() {\n" + body + "\n}")
	require.NoError(t, err)
	return f
}

// operands are there for every row to use.
const operands = `
	%m = constant [1,2,3,4,5,6] : i32[2,3]
	%zero = constant [0] : i32[]; %one = constant [1] : i32[]; %nine = constant [9] : i64[]; %minus = constant [-1] : i8[]
	%edges = constant [-128,7,-7,5] : i8[4]; %by = constant [-1,0,2,9] : i8[4]
`

func TestValues(t *testing.T) {
	// Each row computes %r. A row may go on over several lines.
	for computation, want := range map[string]string{
		"%r = div %edges %by": "[-128,-1,-3,0] : i8[4]",
		"%r = rem %edges %by": "[0,7,-1,5] : i8[4]",
		"%r = shl %edges %by": "[-128,7,-28,-128] : i8[4]",
		"%r = shr %edges %by": "[-128,7,-2,0] : i8[4]",
		"%r = abs %edges":     "[-128,7,7,5] : i8[4]",

		"%x = constant [3e9,-3e9,NaN,-1.9] : f32[4]; %r = convert %x : i32[4]": "[2147483647,-2147483648,0,-1] : i32[4]",
		"%x = constant [300,-1] : f32[2]; %r = convert %x : u8[2]":             "[44,255] : u8[2]",
		"%x = constant [2049,2051] : f32[2]; %r = convert %x : f16[2]":         "[2048,2052] : f16[2]",
		"%x = constant [-2] : bf16[]; %r = bitcast %x : u16[]":                 "[49152] : u16[]",
		"%x = constant [0] : f32[]; %r = div %x %x":                            "[0x7fc00000] : f32[]",
		`%x = constant ["a","b"] : str[2]; %r = add %x %x`:                     `["aa","bb"] : str[2]`,

		"%r = iota axis=1 : u8[2,2]":                                        "[0,1,0,1] : u8[2,2]",
		"%r = slice %m start=[1,2] step=[-1,-2] : i32[2,2]":                 "[6,4,3,1] : i32[2,2]",
		"%r = dynamic_slice %m %minus %nine : i32[1,2]":                     "[2,3] : i32[1,2]",
		"%r = gather %m %by axis=1":                                         "[1,1,3,3,4,4,6,6] : i32[2,4]",
		"%r = gather %m %one %nine":                                         "[6] : i32[]",
		"%r = pad %m %zero low=[0,1] high=[1,0]":                            "[0,1,2,3,0,4,5,6,0,0,0,0] : i32[3,4]",
		"%u = iota axis=1 : i32[1,2]; %r = dynamic_update %m %u %nine %one": "[1,2,3,4,0,1] : i32[2,3]",

		"%r = scatter %by %edges %by":                                    "[7,0,-7,9] : i8[4]",
		"%r = scatter %by %edges %by combine=add":                        "[6,0,-5,9] : i8[4]",
		"%i = constant [1,1] : u8[2]; %r = scatter %m %m %i":             "[1,2,3,4,5,6] : i32[2,3]",
		"%i = constant [0,0] : u8[2]; %r = scatter %m %m %i combine=mul": "[4,20,54,4,5,6] : i32[2,3]",

		"%r = reduce %m combine=xor dims=[1]":                     "[0,7] : i32[2]",
		"%r = scan %m combine=mul axis=1":                         "[1,2,6,4,20,120] : i32[2,3]",
		"%r = pool %m combine=add window=[2,1,1,0,0][2,1,2,1,0]":  "[7,14] : i32[1,2]",
		"%r = pool %edges combine=max window=[1,5,1,1,1]":         "[-128,-128] : i8[2]",
		"%e = iota : f32[0]; %r = reduce %e combine=min dims=[0]": "[+Inf] : f32[]",

		// The columns are [1,0,1], [0,1,0] and [2,2,2], in panels of two.
		"%w = constant [1,0,0,1,1,0, 2,0,2,0,2,0] : i32[2,3,2]; %r = dot %m %w panel=2 : i32[2,3]": "[4,2,12,10,5,30] : i32[2,3]",
		`%x = reshape %m : i32[1,3,2]; %w = constant [1,0,10,0, 100,0,1000,0] : i32[2,1,2,1,2]
		 %r = conv %x %w count=2 panel=2 window=[2,1,1,0,0] : i32[1,2,2]`: "[31,4200,53,6400] : i32[1,2,2]",

		`%t = for %zero count=1 { func g(%i i32[] range=[2,5], %s i32[]) { %d = add %s %s; %n = add %d %i; return %n } }
		 %r = result %t`: "[18] : i32[]",
		`%ten = constant [10] : i32[]
		 %t = while %zero %one %ten count=2 {
			func c(%a i32[], %b i32[], %n i32[]) { %ok = lt %a %n; return %ok }
			func g(%a i32[], %b i32[], %n i32[]) { %s = add %a %b; return %b %s } }
		 %r = result %t index=1`: "[21] : i32[]",
		`%i = neg %one
		 %t = case %i %one { func a(%x i32[]) { return %x } func b(%x i32[]) { %y = not %x; return %y } }
		 %r = result %t`: "[-2] : i32[]",
		"%r = fusion %one { func g(%x i32[]) { %y = neg %x; return %y } }": "[-1] : i32[]",
		`%t = parallel %m count=1 { func g(%i i32[] range=[0,3], %x i32[2,3]) {
			%z = constant [0] : i32[]; %column = dynamic_slice %x %z %i : i32[2,1]; %row = reshape %column : i32[1,2]
			%p = place %row %i %z : i32[3,2]; return %p } }
		 %r = result %t`: "[1,4,2,5,3,6] : i32[3,2]",
	} {
		got, err := Run(t.Context(), parse(t, operands+computation+" return %r"), Env{})
		require.NoError(t, err, computation)
		literal := parse(t, "%r = constant "+want+" return").Values[0].Literal
		assert.True(t, tensors.Identical(literal, got[0]), "%s gives %v, not %s", computation, got[0], want)
	}
}

// With the filter that keeps the middle pixel, the three steps must give back the image.
func TestWinogradTransformsUndoEachOther(t *testing.T) {
	for _, step := range []int{2, 4} {
		b, points := ir.NewBuilder("f"), (step+2)*(step+2)
		shape := tensor.Shape{1, 5, 3, 1}
		image := b.Reshape(b.Iota(tensor.Float32, tensor.Shape{15}, 0), shape)
		tiles := b.Emit(ir.Value{
			Op: ir.WinogradIn, Args: []*ir.Value{image}, Attrs: ir.Attrs{Count: step, Low: []int{1, 1}},
			Type: ir.Type{Shape: tensor.Shape{1, ir.CeilDiv(5, step), ir.CeilDiv(3, step), points, 1}},
		})
		var middle []float64
		for _, down := range winograd.Filter(step) {
			for _, across := range winograd.Filter(step) {
				middle = append(middle, down[1]*across[1])
			}
		}
		products := b.Mul(tiles, b.Const(tensors.FromFloats(tensor.Float32, middle, points, 1)))
		back := b.Emit(ir.Value{Op: ir.WinogradOut, Args: []*ir.Value{products}, Type: image.Type, Attrs: ir.Attrs{Count: step}})
		got, err := Run(t.Context(), b.Finish(image, back), Env{})
		require.NoError(t, err)
		assert.InDeltaSlice(t, tensors.Floats(got[0]), tensors.Floats(got[1]), 1e-4)
	}
}

func TestAFailedCheckNamesItsFirstElement(t *testing.T) {
	_, err := Run(t.Context(), parse(t, operands+`%ok = lt %edges %by; %c = check %ok %edges text="got {}" @"node" return`), Env{})
	assert.Equal(t, &ir.CheckError{Source: "node", Text: "got 7"}, err)
}

func TestEnv(t *testing.T) {
	f := parse(t, `%w = weight index=3 : f32[]; %t = exchange %w text="root" : (f32[]); %r = result %t; return %r`)
	_, err := Run(t.Context(), f, Env{})
	assert.EqualError(t, err, "weight 3 is not bound")

	env := Env{Weight: func(index int) (*tensor.Tensor, error) { return tensors.Scalar(float32(index * index)), nil }}
	_, err = Run(t.Context(), f, env)
	assert.EqualError(t, err, "nothing is connected to root")

	env.Exchange = func(_ string, args []*tensor.Tensor, _ []ir.Type) ([]*tensor.Tensor, error) {
		return []*tensor.Tensor{tensors.Scalar(float32(math.Sqrt(tensors.Floats(args[0])[0])))}, nil
	}
	got, err := Run(t.Context(), f, env)
	require.NoError(t, err)
	assert.Equal(t, []float64{3}, tensors.Floats(got[0]))

	env.Weight = func(int) (*tensor.Tensor, error) { return tensors.Scalar(int32(0)), nil }
	_, err = Run(t.Context(), f, env)
	assert.EqualError(t, err, "expected a tensor of type f32[], but got i32[]")
}

func TestAnEndlessLoopCanBeCancelled(t *testing.T) {
	f := parse(t, "%t = while { func c() { %yes = constant [1] : bool[]; return %yes } func g() { return } } return")
	ctx, cancel := context.WithCancel(t.Context())
	trips := 0
	_, err := Run(ctx, f, Env{Observe: func(*ir.Value, *tensor.Tensor) {
		if trips++; trips == 10 {
			cancel()
		}
	}})
	cancel()
	assert.ErrorIs(t, err, context.Canceled)
}
