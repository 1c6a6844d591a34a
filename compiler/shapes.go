package compiler

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/model"
	"github.com/kiln-aot/kiln/internal/program"
	"github.com/kiln-aot/kiln/tensor"
)

// chooseSignatures returns the signatures with the given keys, or else all that can be called, sorted by key.
func chooseSignatures(m *model.Model, keys []string, report *reporter) ([]*model.Signature, error) {
	if len(keys) == 0 {
		for _, signature := range m.Signatures {
			if signature.Err == nil {
				keys = append(keys, signature.Key)
			} else {
				report.note("leaving out %v", signature.Err)
			}
		}
	}
	if len(keys) == 0 { // the error for this key says what is wrong
		keys = []string{model.DefaultSignatureKey}
		if len(m.Signatures) > 0 {
			keys[0] = m.Signatures[0].Key
		}
	}
	var signatures []*model.Signature
	for _, key := range slices.Compact(slices.Sorted(slices.Values(keys))) {
		signature, err := m.Signature(key)
		if err != nil {
			return nil, err
		}
		signatures = append(signatures, signature)
	}
	return signatures, nil
}

// planEntries returns an entry for each signature and shape set.
func planEntries(m *model.Model, signatures []*model.Signature, options Options, report *reporter,
) ([]*program.Entry, error) {
	if err := checkShapeKeys(signatures, options.Shapes); err != nil {
		return nil, err
	}
	var entries []*program.Entry
	usesBatch := false
	for _, signature := range signatures {
		planner := shapePlanner{model: m, signature: signature, batch: options.Batch, report: report}
		sets, err := planner.plan(options.Shapes)
		if err != nil {
			return nil, err
		}
		for _, inputs := range sets {
			if err := checkPorts(signature, inputs); err != nil {
				return nil, diag.At(err, "signature %q", signature.Key)
			}
			entries = append(entries, &program.Entry{Signature: signature, Inputs: inputs})
		}
		usesBatch = usesBatch || planner.usedBatch
	}
	if len(options.Batch) > 0 && !usesBatch {
		report.note("--batch has no effect: no input has an unknown leading dimension")
	}
	return entries, nil
}

// inputFor returns the position of the input of a signature that a shape's key names, or -1.
func inputFor(signature *model.Signature, key string) int {
	if position := signature.Input(key); position >= 0 {
		return position
	}
	if key, isQualified := strings.CutPrefix(key, signature.Key+"/"); isQualified {
		return signature.Input(key)
	}
	return -1
}

func checkShapeKeys(signatures []*model.Signature, shapes []InputShape) error {
	for _, shape := range shapes {
		if slices.ContainsFunc(signatures, func(s *model.Signature) bool { return inputFor(s, shape.Key) >= 0 }) {
			continue
		}
		var keys []string
		for _, signature := range signatures {
			for _, input := range signature.Inputs {
				keys = append(keys, input.Key)
			}
		}
		return diag.Errorf("a shape is given for %q, but no compiled signature has such an input", shape.Key).
			WithHint("the inputs are %s", diag.List(slices.Compact(slices.Sorted(slices.Values(keys)))))
	}
	return nil
}

// shapePlanner works out the shape sets of one signature.
type shapePlanner struct {
	model     *model.Model
	signature *model.Signature
	batch     []int
	report    *reporter
	usedBatch bool
}

// plan returns the inputs of each distinct shape set. Dimensions that the options leave open stay unknown.
func (p *shapePlanner) plan(shapes []InputShape) (sets [][]tensor.Spec, err error) {
	defer diag.Catch(&err)
	for _, given := range p.split(shapes) {
		partial := p.apply(given)
		for _, rows := range p.batchSizes(partial) {
			batched := map[string]tensor.Shape{}
			for i, spec := range partial {
				if hasOpenBatch(spec) {
					spec.Shape = slices.Concat([]int{rows}, spec.Shape[1:])
				}
				if !spec.UnknownRank {
					batched[p.signature.Inputs[i].Key] = spec.Shape
				}
			}
			inputs := p.apply(batched)
			isRepeat := func(set []tensor.Spec) bool { return slices.EqualFunc(set, inputs, graph.SameSpec) }
			if !slices.ContainsFunc(sets, isRepeat) {
				sets = append(sets, inputs)
			}
		}
	}
	return sets, nil
}

// split starts a new set each time that an input is named again. A set keeps the shapes of the one
// before it for the inputs that it doesn't name.
func (p *shapePlanner) split(shapes []InputShape) []map[string]tensor.Shape {
	sets, named := []map[string]tensor.Shape{{}}, map[int]bool{}
	for _, shape := range shapes {
		position := inputFor(p.signature, shape.Key)
		if position < 0 {
			continue
		}
		if named[position] {
			sets, named = append(sets, maps.Clone(sets[len(sets)-1])), map[int]bool{}
		}
		sets[len(sets)-1][p.signature.Inputs[position].Key], named[position] = shape.Shape, true
	}
	return sets
}

// apply returns the inputs' specs with some shapes fixed. It throws if those don't fit the model.
func (p *shapePlanner) apply(shapes map[string]tensor.Shape) []tensor.Spec {
	inputs := diag.Must(p.model.WithShapes(p.signature.Key, shapes)).Signatures[0].Inputs
	specs := make([]tensor.Spec, len(inputs))
	for i, input := range inputs {
		specs[i] = input.Spec
		if _, given := shapes[input.Key]; !given && input.Default != nil {
			specs[i], _ = graph.Narrow(input.Spec, input.Default.Spec)
		}
	}
	return specs
}

func hasOpenBatch(spec tensor.Spec) bool {
	return len(spec.Shape) > 0 && spec.Shape[0] == tensor.Unknown
}

// batchSizes returns the sizes for the leading dimensions that are still unknown. Without --batch they
// follow the other inputs, if the user gave those one batch size, and are otherwise 1.
func (p *shapePlanner) batchSizes(inputs []tensor.Spec) []int {
	if !slices.ContainsFunc(inputs, hasOpenBatch) {
		return []int{1}
	}
	if len(p.batch) > 0 {
		p.usedBatch = true
		return p.batch
	}
	var given []int
	for i, input := range inputs {
		if hasOpenBatch(p.signature.Inputs[i].Spec) && !hasOpenBatch(input) {
			given = append(given, input.Shape[0])
		}
	}
	if given = slices.Compact(given); len(given) != 1 {
		given = []int{1}
	}
	p.report.note("the batch size is unknown, so compiling for %d; choose others with --batch 1,8,32", given[0])
	return given
}

// checkPorts refuses a shape set that leaves a dimension open, and values that aren't tensors.
func checkPorts(signature *model.Signature, inputs []tensor.Spec) error {
	for _, port := range slices.Concat(signature.Inputs, signature.Outputs) {
		// The outputs of an unknown op have no type, and the graph passes report that op.
		if dtype := port.Spec.DType; dtype != 0 && !dtype.Valid() {
			return diag.Errorf("%q is a handle, a list or of another type (%v) that a call can't carry", port.Key, dtype)
		}
	}
	for i, spec := range inputs {
		key := signature.Inputs[i].Key
		switch {
		case spec.UnknownRank:
			return diag.At(diag.Errorf("the model does not declare its shape").
				WithHint("give it, for example --shape %s=1x10, or --shape %[1]s=scalar", key), "input %q", key)
		case !spec.Static():
			return diag.At(diag.Errorf("shape %v has unknown dimensions", signature.Inputs[i].Spec.Shape).
				WithHint("give every size, for example --shape %s=%s", key, exampleShape(spec.Shape)), "input %q", key)
		}
	}
	return nil
}

func exampleShape(shape tensor.Shape) string {
	const imageRank, imageSide, sequenceLength = 4, 224, 128
	sizes := make([]string, len(shape))
	for axis, size := range shape {
		switch {
		case size != tensor.Unknown:
		case len(shape) == imageRank:
			size = imageSide
		default:
			size = sequenceLength
		}
		sizes[axis] = strconv.Itoa(size)
	}
	return strings.Join(sizes, "x")
}
