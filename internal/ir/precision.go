package ir

import "github.com/kiln-aot/kiln/tensor"

// Precision is a format to which a product may round its arguments. It still sums in float32.
type Precision string

// The precisions. They are named as on the command line.
const (
	Exact Precision = ""
	TF32  Precision = "tf32"
	F16   Precision = "f16"
	BF16  Precision = "bf16"
)

// Storage returns the narrowest data type that holds a rounded value.
func (p Precision) Storage() tensor.DType {
	switch p {
	case F16:
		return tensor.Float16
	case BF16:
		return tensor.BFloat16
	}
	return tensor.Float32
}

func (p Precision) takes(dtype tensor.DType) bool {
	return (p == TF32 || p == F16 || p == BF16) && (dtype == tensor.Float32 || dtype == p.Storage())
}

func productType(v *Value) tensor.DType {
	if v.Precision != Exact {
		return tensor.Float32
	}
	return v.Args[0].DType()
}

// RoundTo rounds an f32 as a GPU's tensor cores are fed it. The result has the precision's storage type.
func (b *Builder) RoundTo(x *Value, precision Precision) *Value {
	if precision != TF32 {
		return b.Convert(x, precision.Storage())
	}
	return b.Apply(RoundTF32, x)
}

// TF32Unit is the last bit of an f32 that tf32 keeps.
const TF32Unit = 1 << 13

func roundTF32Rule(v *Value) Type {
	require(v.Args[0].DType() == tensor.Float32, "%v takes f32", v.Op)
	return v.Args[0].Type
}
