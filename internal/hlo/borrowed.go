package hlo

import (
	"fmt"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/hlo/hlopb"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// The opcodes here are long algorithms that package ops already has for a TensorFlow op.

// borrow lowers a TensorFlow op whose one output has the instruction's element type.
func (s *site) borrow(op string, attrs graph.Attrs, inputs ...row.Input) value {
	require(s.shape.isArray(), "its shape must be that of an array")
	node := &row.Node{Site: row.Site{Op: op, Attrs: attrs, OutputTypes: []tensor.DType{s.shape.DType}}, Inputs: inputs}
	return s.shape.fromStored(s.b, diag.Must(ops.Lower(s.b, node)))
}

func (s *site) input(v value) row.Input { return row.Input{Value: v.stored(s.b)[0], DType: v.dtype()} }

func fourier(s *site) value {
	rank, op := len(s.FftLength), s.FftKind.String()
	require(rank >= 1 && rank <= 3 && hlopb.FourierKind_name[int32(s.FftKind)] != "",
		"there is no transform %s of %d dimensions", op, rank)
	if rank > 1 {
		op += fmt.Sprintf("%dD", rank)
	}
	lengths := tensors.FromInts(tensor.Int32, integers(s.FftLength), rank)
	return s.borrow(op, nil, s.input(s.operand(0)),
		row.Input{Value: s.b.Const(lengths), DType: tensor.Int32, Demand: func() *tensor.Tensor { return lengths }})
}

// flipIf transposes each matrix of a batch, if a condition holds.
func flipIf(condition bool, b *ir.Builder, x *ir.Value) *ir.Value {
	if !condition {
		return x
	}
	return b.MoveAxis(x, x.Rank()-1, x.Rank()-2)
}

func cholesky(s *site) *ir.Value {
	isUpper := !s.GetCholesky().GetLower()
	return flipIf(isUpper, s.b, s.borrow("Cholesky", nil, s.input(array(flipIf(isUpper, s.b, s.arg(0))))).re)
}

// triangularSolve turns X·A = B into Aᵀ·Xᵀ = Bᵀ.
func triangularSolve(s *site) *ir.Value {
	b, matrix, options := s.b, s.arg(0), s.GetTriangle()
	if options.GetUnitDiagonal() {
		counting := func(axis int) *ir.Value { return b.Iota(tensor.Int32, matrix.Shape(), axis) }
		matrix = b.Select(b.Equal(counting(matrix.Rank()-1), counting(matrix.Rank()-2)), b.Like(matrix, 1), matrix)
	}
	onRight, transposed := !options.GetLeftSide(), options.GetTransposition() > hlopb.Triangle_NO_TRANSPOSE
	attrs := graph.Attrs{"lower": options.GetLower(), "adjoint": transposed != onRight}
	solved := s.borrow("MatrixTriangularSolve", attrs, s.input(array(matrix)), s.input(array(flipIf(onRight, b, s.arg(1)))))
	return flipIf(onRight, b, solved.re)
}
