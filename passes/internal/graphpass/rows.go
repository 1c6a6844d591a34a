package graphpass

import (
	"context"
	"fmt"
	"maps"
	"math/big"
	"slices"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/program"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// proveRowsIndependent finds out whether an entry computes each row of its batch by itself, and in
// the same way at any batch size. The runner may then split a batch and pad it. In doubt the answer is no.
//
// The entry is specialised once more, for a batch size that is a prime which divides nothing else in
// the model. Every dimension and every integer that follows the batch size is then a multiple of that
// prime, and no other is. This file checks that such integers end up in shapes alone, and
// rows_layout.go that no op mixes the rows.
func proveRowsIndependent(ctx context.Context, p *program.Program) error {
	proofs := map[string][]bool{} // of the outputs; entries that differ only in their batch size share one
	return forEntries(ctx, p, func(entry *program.Entry) {
		batched := batchedInputs(entry)
		if batched == nil {
			return
		}
		key := fmt.Sprintf("%q %v", entry.Signature.Key, withBatch(entry.Inputs, batched, tensor.Unknown))
		if _, tried := proofs[key]; !tried {
			proof := rowProof{prime: unusedPrime(entry.Graph), inner: map[graph.Edge]int{}}
			proofs[key] = nil
			_ = diag.Try(func() { proofs[key] = proof.run(newSpecialiser(ctx, p), entry, batched) }) // a throw is a no
		}
		if proofs[key] != nil {
			entry.BatchedInputs, entry.BatchedOutputs = batched, proofs[key]
		}
	})
}

// batchedInputs marks the inputs whose first dimension the model leaves open. It returns nil unless
// there are some, all with the same number of rows.
func batchedInputs(entry *program.Entry) []bool {
	batched, rows := make([]bool, len(entry.Inputs)), 0
	for i, spec := range entry.Inputs {
		declared := entry.Signature.Inputs[i].Spec
		if batched[i] = len(spec.Shape) > 0 && (declared.UnknownRank || declared.Shape[0] == tensor.Unknown); batched[i] {
			if spec.Shape[0] <= 0 || rows > 0 && spec.Shape[0] != rows {
				return nil
			}
			rows = spec.Shape[0]
		}
	}
	if rows == 0 {
		return nil
	}
	return batched
}

func withBatch(inputs []tensor.Spec, batched []bool, rows int) []tensor.Spec {
	specs := slices.Clone(inputs)
	for i := range specs {
		if batched[i] {
			specs[i].Shape = ir.WithDim(specs[i].Shape, 0, rows)
		}
	}
	return specs
}

// unusedPrime returns a prime that divides no dimension and no baked integer of a specialised graph. It is
// larger than any constant that is folded or tracked by element, so none of those can have a row for each.
func unusedPrime(g *graph.Graph) int {
	numbers := map[int]bool{}
	note := func(values []int) {
		for _, value := range values {
			numbers[value] = true
		}
	}
	eachValue(g, func(e graph.Edge) {
		note(e.Output().Shape)
		if e.Node.Code != nil {
			e.Node.Code.Walk(func(v *ir.Value) {
				if note(v.Shape()); v.Op == ir.Constant && v.DType().IsInteger() {
					note(tensors.Ints(v.Literal))
				}
			})
		}
	})
	delete(numbers, 0)
	taken := slices.Collect(maps.Keys(numbers))
	for prime := row.MaxPartial + 1; ; prime++ {
		isMultiple := func(number int) bool { return number%prime == 0 }
		if big.NewInt(int64(prime)).ProbablyPrime(0) && !slices.ContainsFunc(taken, isMultiple) {
			return prime
		}
	}
}

type rowProof struct {
	prime int
	inner map[graph.Edge]int // see rows_layout.go
}

// insist gives up the proof unless ok.
func insist(ok bool) {
	if !ok {
		diag.Throwf("the rows may depend on each other")
	}
}

// run returns which outputs have a row for each row of the batched inputs, or throws.
func (p *rowProof) run(s *specialiser, entry *program.Entry, batched []bool) []bool {
	s.observe = p.checkBatchSizeUse
	g := s.entry(entry.Generic, withBatch(entry.Inputs, batched, p.prime))
	listsToTensors(g)
	params := mapSlice(g.Params, func(param *graph.Node) int { return p.outermost(param.Outputs[0].Shape) })
	outputs := make([]bool, len(g.Results))
	for i, inner := range p.followGraph(g, params) {
		shape := g.Results[i].Output().Shape
		outputs[i] = inner != 0
		insist(!outputs[i] || shape[0] == p.prime)
	}
	return outputs
}

// holdsBatchSize reports whether an edge is a constant with an element that follows the batch size.
func (p *rowProof) holdsBatchSize(e graph.Edge) bool {
	if e.Output().Weight {
		return false
	}
	known := constantElements(e)
	return known != nil && slices.ContainsFunc(known.Values, p.follows)
}

func constantElements(e graph.Edge) *row.Partial { return outputFact(e).elements() }

func (p *rowProof) follows(number int) bool { return number != 0 && number%p.prime == 0 }

// shapeInputs gives the input of each op that does nothing but set a shape.
var shapeInputs = map[string]int{
	"Reshape": 1, "BroadcastTo": 1, "Tile": 1, "Slice": 2, "Fill": 0, "Empty": 0,
	"Conv2DBackpropInput": 0, "Conv3DBackpropInputV2": 0, "DepthwiseConv2dNativeBackpropInput": 0,
	"TensorListReserve": 0, "TensorListFromTensor": 1, "TensorListGetItem": 2, "TensorListStack": 1,
}

// sizeCarriers gives the ops whose integer results are each a product of elements of their first
// input, or of all their inputs if the entry is true. So a multiple of the batch size stays one.
var sizeCarriers = map[string]bool{
	"Pack": true, "ConcatV2": true, "Mul": true,
	"StridedSlice": false, "Slice": false, "Gather": false, "GatherV2": false, "Unpack": false, "ReverseV2": false,
	"Reshape": false, "ExpandDims": false, "Squeeze": false, "Prod": false, "Cast": false,
}

// checkBatchSizeUse sees each node before it is folded away, and throws if it may do something else
// at another batch size.
func (p *rowProof) checkBatchSizeUse(n *graph.Node, lowered *lowering) {
	if n.IsConditional() {
		insist(!p.holdsBatchSize(n.Inputs[0]))
		return
	}
	for i, input := range n.Inputs {
		position, setsShape := shapeInputs[n.Op]
		isMessage := n.Op == "Assert" && i > 0
		insist(!p.holdsBatchSize(input) || setsShape && position == i || isMessage || p.carriesSize(n, i))
	}
	hasRows := func(e graph.Edge) bool { return p.batchAxis(e.Output().Shape) >= 0 }
	switch {
	case !slices.ContainsFunc(n.Inputs, hasRows):
	case n.Op == "Squeeze": // without axes, it would drop a batch of 1
		insist(len(n.Attrs.Ints("squeeze_dims")) > 0)
	case n.Op == "StridedSlice": // x[:1000] is all of x here, but not of a larger batch
		insist(takesWholeAxis(n, p.batchAxis(n.Inputs[0].Output().Shape)))
	}
	if n.IsConstant() && slices.ContainsFunc(n.Inputs, hasRows) {
		insist(lowered != nil)
		p.followCode(lowered.code, mapSlice(lowered.code.Params, func(v *ir.Value) int { return p.outermost(v.Shape()) }))
	}
}

// carriesSize reports whether a folded node does nothing to an input that holds the batch size but
// move it, scale it, or compare it with itself.
func (p *rowProof) carriesSize(n *graph.Node, input int) bool {
	if !n.IsConstant() || n.Outputs[0].Weight || n.Outputs[0].Shape.Size() > mostBaked {
		return false
	}
	if n.Op == "Equal" || n.Op == "NotEqual" {
		x, y := constantElements(n.Inputs[0]), constantElements(n.Inputs[1])
		alike := func(a, b int) bool { return a == b || !p.follows(a) && !p.follows(b) }
		return x != nil && y != nil && slices.EqualFunc(x.Values, y.Values, alike)
	}
	fromAll, isCarrier := sizeCarriers[n.Op]
	dtype := n.Outputs[0].DType
	return isCarrier && (fromAll || input == 0) && (dtype == tensor.Int32 || dtype == tensor.Int64)
}

// takesWholeAxis reports whether a StridedSlice takes all of an axis, whatever its size.
func takesWholeAxis(n *graph.Node, axis int) bool {
	begin, strides := constantElements(n.Inputs[1]), constantElements(n.Inputs[3])
	if !strides.Complete() {
		return false
	}
	has := func(mask string, entry int) bool { return n.Attrs.Int(mask)>>entry&1 == 1 }
	entries := positionsWhere(len(strides.Values), func(entry int) bool {
		return has("ellipsis_mask", entry) || !has("new_axis_mask", entry)
	})
	// The entries after an ellipsis address the last axes.
	position := axis
	ellipsis := slices.IndexFunc(entries, func(entry int) bool { return has("ellipsis_mask", entry) })
	if ellipsis >= 0 && axis >= ellipsis {
		position = max(ellipsis, axis+len(entries)-len(n.Inputs[0].Output().Shape))
	}
	if position >= len(entries) || has("ellipsis_mask", entries[position]) {
		return true
	}
	entry := entries[position]
	start, isKnown := begin.At(entry)
	fromStart := has("begin_mask", entry) || isKnown && start == 0
	return fromStart && has("end_mask", entry) && strides.Values[entry] == 1 && !has("shrink_axis_mask", entry)
}
