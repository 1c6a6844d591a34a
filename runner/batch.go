package runner

import (
	"cmp"
	"slices"

	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/internal/vm"
	"github.com/kiln-aot/kiln/tensor"
)

// batch is a call whose number of rows was not compiled, to be run in pieces.
type batch struct {
	*bundle.Batching
	inputs   []*tensor.Tensor
	rows     int
	programs []*vm.Program // that fit the inputs but for the number of rows; fewest rows first
}

// splittable leaves out stateful programs, whose pieces would each see what the one before had written.
func splittable(p *vm.Program) bool { return p.Batching != nil && !p.Stateful }

// allowsRows reports whether a shape fits a spec in all but dimension 0.
func allowsRows(spec tensor.Spec, shape tensor.Shape) bool {
	return len(spec.Shape) > 0 && len(shape) > 0 && tensor.Spec{Shape: spec.Shape[1:]}.Allows(shape[1:])
}

// rowsFor returns the number of rows in the inputs, if p can run them in pieces.
func rowsFor(p *vm.Program, inputs []*tensor.Tensor) (rows int, ok bool) {
	if !splittable(p) {
		return 0, false
	}
	rows = tensor.Unknown
	for i, input := range inputs {
		shape := input.Shape()
		switch {
		case !p.Batching.Inputs[i] && p.Inputs[i].Allows(shape):
		case p.Batching.Inputs[i] && allowsRows(p.Inputs[i], shape) && (rows == tensor.Unknown || rows == shape[0]):
			rows = shape[0]
		default:
			return 0, false
		}
	}
	return rows, true
}

func (s *signature) batchOf(inputs []*tensor.Tensor) (b batch, ok bool) {
	for _, p := range s.programs {
		rows, fits := rowsFor(p, inputs)
		if fits && b.Batching == nil {
			b = batch{Batching: p.Batching, inputs: inputs, rows: rows}
		}
		if fits && slices.Equal(b.Inputs, p.Batching.Inputs) && slices.Equal(b.Outputs, p.Batching.Outputs) {
			b.programs = append(b.programs, p)
		}
	}
	slices.SortStableFunc(b.programs, func(p, q *vm.Program) int { return cmp.Compare(p.Rows(), q.Rows()) })
	return b, b.Batching != nil
}

// nextPiece returns the program that should take the first of the remaining rows, and the cost of them
// all. It either pads them to the next size up, or fills the next size down. A piece costs its rows,
// and one more for the call.
func nextPiece(programs []*vm.Program, rows int) (p *vm.Program, cost int) {
	if rows == 0 {
		return nil, 0
	}
	above, _ := slices.BinarySearchFunc(programs, rows, func(p *vm.Program, rows int) int { return p.Rows() - rows })
	if above < len(programs) {
		p, cost = programs[above], programs[above].Rows()+1
	}
	if above > 0 {
		below := programs[above-1]
		_, rest := nextPiece(programs, rows%below.Rows())
		if filled := rows/below.Rows()*(below.Rows()+1) + rest; p == nil || filled < cost {
			p, cost = below, filled
		}
	}
	return p, cost
}

func (b *batch) run(call vm.Call) (outputs []*tensor.Tensor, err error) {
	defer diag.Catch(&err) // tensors.Zeros throws at the limits
	if b.rows == 0 {
		return b.emptyOutputs()
	}
	outputs = make([]*tensor.Tensor, len(b.Outputs))
	inputs, results := slices.Clone(b.inputs), make([]*tensor.Tensor, len(outputs))
	for start := 0; start < b.rows; {
		p, _ := nextPiece(b.programs, b.rows-start)
		count := min(p.Rows(), b.rows-start)
		for i, input := range b.inputs {
			if b.Inputs[i] {
				inputs[i] = padded(sliceRows(input, start, count), p.Rows())
			}
		}
		err := p.Run(&call, inputs, results)
		for i := 0; err == nil && i < len(results); i++ {
			err = b.collect(&outputs[i], results[i], i, p.Rows(), start, count)
		}
		if err != nil {
			return nil, diag.At(err, "rows %d to %d", start, start+count-1)
		}
		start += count
	}
	return outputs, nil
}

// collect copies the real rows of one piece's result into the whole output.
func (b *batch) collect(whole **tensor.Tensor, result *tensor.Tensor, output, size, start, count int) error {
	if !b.Outputs[output] {
		*whole = result
		return nil
	}
	shape := result.Shape()
	if len(shape) == 0 || shape[0] != size || *whole != nil && !shape[1:].Equal((*whole).Shape()[1:]) {
		return diag.Errorf("output %d has shape %v, which does not line up with the other rows", output, shape).
			WithHint("compile the model for a batch of %d", b.rows)
	}
	if *whole == nil {
		*whole = tensors.Zeros(result.DType(), withRows(shape, b.rows))
	}
	copyTensor(sliceRows(*whole, start, count), result)
	return nil
}

// emptyOutputs answers a batch without rows, which leaves nothing to pad with.
func (b *batch) emptyOutputs() (outputs []*tensor.Tensor, err error) {
	for i, spec := range b.programs[0].Outputs {
		if !b.Outputs[i] || !spec.Static() || len(spec.Shape) == 0 {
			return nil, diag.Errorf("the batch is empty").WithHint("give at least one row")
		}
		outputs = append(outputs, tensors.Zeros(spec.DType, withRows(spec.Shape, 0)))
	}
	return outputs, nil
}

func withRows(shape tensor.Shape, rows int) tensor.Shape {
	return append(tensor.Shape{rows}, shape[1:]...)
}

// sliceRows shares t's memory.
func sliceRows(t *tensor.Tensor, start, count int) *tensor.Tensor {
	shape, width := withRows(t.Shape(), count), t.Shape()[1:].Size()
	if t.DType() == tensor.String {
		return tensor.Of(tensors.Data[string](t)[start*width:][:count*width], shape...)
	}
	width *= t.DType().Size()
	return tensor.FromBytes(t.DType(), t.Bytes()[start*width:][:count*width], shape...)
}

// padded repeats the last row, since a made-up one might fail the model's checks.
func padded(t *tensor.Tensor, rows int) *tensor.Tensor {
	count := t.Shape()[0]
	if count == rows {
		return t
	}
	full, last := tensors.Zeros(t.DType(), withRows(t.Shape(), rows)), sliceRows(t, count-1, 1)
	copyTensor(full, t)
	for row := count; row < rows; row++ {
		copyTensor(sliceRows(full, row, 1), last)
	}
	return full
}

// copyTensor copies as many elements as both tensors have.
func copyTensor(to, from *tensor.Tensor) {
	if to.DType() == tensor.String {
		copy(tensors.Data[string](to), tensors.Data[string](from))
	} else {
		copy(to.Bytes(), from.Bytes())
	}
}
