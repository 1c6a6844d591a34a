package ops

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/tensor"
)

// Lower appends a node's IR to b and returns its outputs. The error is a *row.Declined if the node is
// sound but has to run on the host; b may then hold part of the lowering.
func Lower(b *ir.Builder, n *row.Node) (outputs []*ir.Value, err error) {
	defer diag.Catch(&err)
	definition, _ := Lookup(n.Op)
	if definition.Lower == nil {
		row.Decline("%s", definition.Why)
	}
	hasComplex := slices.ContainsFunc(n.OutputTypes, tensor.DType.IsComplex) ||
		slices.ContainsFunc(n.Inputs, func(input row.Input) bool { return input.DType.IsComplex() })
	if hasComplex && definition.Complex == row.Linear {
		outputs = lowerParts(b, n, definition.Lower)
	} else {
		outputs = definition.Lower(b, n)
	}
	if len(outputs) != len(n.OutputTypes) {
		diag.Throwf("it gives %d outputs, but the graph expects %d", len(outputs), len(n.OutputTypes))
	}
	for i, output := range outputs {
		if want := row.IRType(tensor.Spec{DType: n.OutputTypes[i]}).DType; output.DType() != want {
			diag.Throwf("output %d has type %v, but the graph expects %v", i, output.DType(), n.OutputTypes[i])
		}
	}
	return outputs, nil
}

// lowerParts runs a linear lowering on the real parts and on the imaginary parts.
func lowerParts(b *ir.Builder, n *row.Node, lower row.Lowering) []*ir.Value {
	site := n.Site
	site.OutputTypes = slices.Clone(n.OutputTypes)
	for i, dtype := range n.OutputTypes {
		if dtype.IsComplex() {
			site.OutputTypes[i] = row.PartType(dtype)
		}
	}
	realInputs, imaginaryInputs := slices.Clone(n.Inputs), slices.Clone(n.Inputs)
	for i := range n.Inputs {
		if n.IsComplex(i) {
			re, im := n.Complex(b, i)
			realInputs[i] = row.Input{Value: re, DType: re.DType()}
			imaginaryInputs[i] = row.Input{Value: im, DType: im.DType()}
		}
	}
	outputs := lower(b, &row.Node{Site: site, Inputs: realInputs})
	imaginary := lower(b, &row.Node{Site: site, Inputs: imaginaryInputs})
	for i := range min(len(outputs), len(n.OutputTypes)) {
		if n.OutputTypes[i].IsComplex() {
			outputs[i] = row.Pair(b, outputs[i], imaginary[i])
		}
	}
	return outputs
}
