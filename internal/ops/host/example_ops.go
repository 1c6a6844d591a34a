package host

import (
	"slices"
	"sync/atomic"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// The six parsing ops differ in where they keep their keys, and in the outputs that they have. Each
// is described by an exampleLayout, which serves one kernel and one Infer function.

func exampleOps() row.Table {
	return row.Table{
		"ParseExample":               parsesExamples(layoutOfParseExample),
		"ParseExampleV2":             parsesExamples(layoutOfParseExampleV2),
		"ParseSingleExample":         parsesExamples(layoutOfParseSingleExample),
		"ParseSequenceExample":       parsesExamples(layoutOfParseSequenceExample),
		"ParseSequenceExampleV2":     parsesExamples(layoutOfParseSequenceExampleV2),
		"ParseSingleSequenceExample": parsesExamples(layoutOfParseSingleSequenceExample),
	}
}

type featureForm uint8

const (
	sparseFeature featureForm = iota
	denseFeature
	raggedFeature
)

// featureSpec is a feature that a node wants.
type featureSpec struct {
	key   string
	slot  int // see featureSet
	form  featureForm
	dtype tensor.DType
	// shape is a dense feature's. If its first dimension is unknown, examples are padded to the longest.
	shape tensor.Shape
	// fallback is the input that holds a dense feature's default.
	fallback int
	// optional marks a dense feature list that an example may lack.
	optional bool
	// outputs holds the positions of: indices, values and shape; values and, for a list, perhaps
	// lengths; or values and one or two row splits.
	outputs []int
}

type exampleLayout struct {
	features, lists featureSet
	// keyInputs hold the keys of features and then lists, in order, if the attributes don't.
	keyInputs []int
	// optionalInput, unless it is 0, holds the keys of the optional lists or a flag for each dense list.
	optionalInput int
	outputCount   int
}

// add appends a spec for each type. An op lists its outputs by kind, so that a group's first outputs
// come before all of its second ones.
func (l *exampleLayout) add(set *featureSet, form featureForm, dtypes []tensor.DType, outputs int) []featureSpec {
	start := len(set.specs)
	for i, dtype := range dtypes {
		spec := featureSpec{form: form, dtype: dtype}
		for kind := range outputs {
			spec.outputs = append(spec.outputs, l.outputCount+kind*len(dtypes)+i)
		}
		set.specs = append(set.specs, spec)
	}
	l.outputCount += outputs * len(dtypes)
	return set.specs[start:]
}

func setDenseShapes(specs []featureSpec, shapes []graph.ShapeAttr, firstDefault int) {
	ensure(len(shapes) == len(specs), "there are %d shapes for %d dense features", len(shapes), len(specs))
	for i, shape := range shapes {
		inner := shape.Dims[min(1, len(shape.Dims)):]
		ensure(!shape.UnknownRank && inner.Size() != unknown, "only the first dimension of a dense feature may be unknown")
		specs[i].shape, specs[i].fallback = shape.Dims, firstDefault+i
	}
}

// addFeatures adds the sparse and dense features, whose attributes have a prefix in the sequence ops.
func (l *exampleLayout) addFeatures(site row.Site, prefix string, firstDefault int) {
	l.add(&l.features, sparseFeature, site.DTypes(prefix+"sparse_types"), 3)
	dense := l.add(&l.features, denseFeature, site.DTypes("T"+prefix+"dense"), 1)
	setDenseShapes(dense, site.Shapes(prefix+"dense_shapes"), firstDefault)
}

func (l *exampleLayout) addLists(site row.Site, denseOutputs int) {
	l.add(&l.lists, sparseFeature, site.DTypes("feature_list_sparse_types"), 3)
	dense := l.add(&l.lists, denseFeature, site.DTypes("feature_list_dense_types"), denseOutputs)
	setDenseShapes(dense, site.Shapes("feature_list_dense_shapes"), 0)
}

func (l *exampleLayout) setKeys(keys []string) {
	count := len(l.features.specs)
	ensure(len(keys) == count+len(l.lists.specs), "there are %d keys for %d features", len(keys), count+len(l.lists.specs))
	for i, key := range keys {
		if i < count {
			l.features.specs[i].key = key
		} else {
			l.lists.specs[i-count].key = key
		}
	}
	l.features.index()
	l.lists.index()
}

func (l *exampleLayout) setOptional(keys []string) {
	for i := range l.lists.specs {
		l.lists.specs[i].optional = slices.Contains(keys, l.lists.specs[i].key)
	}
}

func inputRange(first, count int) []int { return ascending(first + count)[first:] }

func countTypes(site row.Site, attributes ...string) (count int) {
	for _, name := range attributes {
		count += len(site.DTypes(name))
	}
	return count
}

func layoutOfParseExample(site row.Site) *exampleLayout {
	keys := countTypes(site, "sparse_types", "Tdense")
	l := &exampleLayout{keyInputs: inputRange(2, keys)}
	l.addFeatures(site, "", 2+keys)
	return l
}

func layoutOfParseExampleV2(site row.Site) *exampleLayout {
	l := &exampleLayout{keyInputs: inputRange(2, 3)}
	l.addFeatures(site, "", 5)
	l.add(&l.features, raggedFeature, site.DTypes("ragged_value_types"), 2)
	return l
}

func layoutOfParseSingleExample(site row.Site) *exampleLayout {
	l := &exampleLayout{}
	l.addFeatures(site, "", 1)
	l.setKeys(slices.Concat(site.Strs("sparse_keys"), site.Strs("dense_keys")))
	return l
}

func layoutOfParseSequenceExample(site row.Site) *exampleLayout {
	l := &exampleLayout{}
	l.addFeatures(site, "context_", 2)
	l.addLists(site, 2)
	l.setKeys(slices.Concat(site.Strs("context_sparse_keys"), site.Strs("context_dense_keys"),
		site.Strs("feature_list_sparse_keys"), site.Strs("feature_list_dense_keys")))
	l.setOptional(site.Strs("feature_list_dense_missing_assumed_empty"))
	return l
}

func layoutOfParseSequenceExampleV2(site row.Site) *exampleLayout {
	l := &exampleLayout{keyInputs: inputRange(2, 6), optionalInput: 8}
	l.addFeatures(site, "context_", 9)
	l.add(&l.features, raggedFeature, site.DTypes("context_ragged_value_types"), 2)
	l.addLists(site, 2)
	l.add(&l.lists, raggedFeature, site.DTypes("feature_list_ragged_value_types"), 3)
	return l
}

func layoutOfParseSingleSequenceExample(site row.Site) *exampleLayout {
	keys := countTypes(site, "context_sparse_types", "Tcontext_dense",
		"feature_list_sparse_types", "feature_list_dense_types")
	l := &exampleLayout{keyInputs: inputRange(2, keys), optionalInput: 1}
	l.addFeatures(site, "context_", 2+keys)
	l.addLists(site, 1)
	return l
}

// keyedLayout is a layout with the keys that came from these inputs. They are nearly always
// constants, so a node keeps the last one.
type keyedLayout struct {
	*exampleLayout
	sources map[int]*tensor.Tensor
}

func bindKeys(c *row.Call, l *exampleLayout) *keyedLayout {
	keyed := &keyedLayout{exampleLayout: l, sources: map[int]*tensor.Tensor{}}
	ensure(l.outputCount == len(c.OutputTypes), "its attributes give %d outputs, not %d", l.outputCount, len(c.OutputTypes))
	if l.keyInputs == nil {
		return keyed
	}
	var keys []string
	for _, i := range l.keyInputs {
		keys, keyed.sources[i] = append(keys, c.Strings(i)...), tensors.Clone(c.In(i))
	}
	l.setKeys(keys)
	if l.optionalInput == 0 {
		return keyed
	}
	optional := tensors.Clone(c.In(l.optionalInput))
	keyed.sources[l.optionalInput] = optional
	if optional.DType() == tensor.String {
		l.setOptional(tensors.Data[string](optional))
		return keyed
	}
	flags := tensors.Data[bool](optional)
	for i := range l.lists.specs {
		if spec := &l.lists.specs[i]; spec.form == denseFeature {
			ensure(len(flags) > 0, "feature_list_dense_missing_assumed_empty needs a flag for each dense feature list")
			spec.optional, flags = flags[0], flags[1:]
		}
	}
	return keyed
}

func (k *keyedLayout) fits(c *row.Call) bool {
	for i, source := range k.sources {
		if !tensors.Identical(source, c.In(i)) {
			return false
		}
	}
	return true
}

func parsesExamples(layoutOf func(row.Site) *exampleLayout) row.Row {
	return row.Row{
		Why:   "it parses tf.Example messages",
		Infer: func(n *row.Inference) { layoutOf(n.Site).infer(n) },
		Host: func(site row.Site) func(*row.Call) []row.Value {
			var last atomic.Pointer[keyedLayout]
			return func(c *row.Call) []row.Value {
				keyed := last.Load()
				if keyed == nil || !keyed.fits(c) {
					keyed = bindKeys(c, layoutOf(site))
					last.Store(keyed)
				}
				return keyed.parse(c)
			}
		},
	}
}

// serializedRank returns the rank that an op demands of its examples, or unknown if it takes 0 and 1.
func serializedRank(op string) int {
	switch op {
	case "ParseExample", "ParseSequenceExample":
		return 1
	case "ParseSingleExample", "ParseSingleSequenceExample":
		return 0
	}
	return unknown
}

func (l *exampleLayout) parse(c *row.Call) []row.Value {
	batch := rankedIn(c, 0, "serialized", firstKnown(serializedRank(c.Op), min(len(c.In(0).Shape()), 1))).Shape()
	p := exampleParse{c: c, batch: batch, outputs: make([]row.Value, l.outputCount)}
	features := l.features.read(c.Strings(0), exampleFeatures)
	for i := range features {
		p.emit(&features[i])
	}
	if len(l.lists.specs) > 0 {
		lists := l.lists.read(c.Strings(0), exampleFeatureLists)
		for i := range lists {
			p.emit(&lists[i])
		}
	}
	return p.outputs
}

// exampleParse turns columns into one call's outputs.
type exampleParse struct {
	c       *row.Call
	batch   tensor.Shape // empty for a single example
	outputs []row.Value
}

func (p *exampleParse) emit(column *featureColumn) {
	spec, values := column.spec, column.values()
	nested := [][]int64{column.splits}
	if column.steps != nil {
		nested = [][]int64{column.steps, column.splits}
	}
	switch {
	case spec.form == sparseFeature:
		indices, shape := sparseIndicesOfSplits(nested...)
		if len(p.batch) == 0 {
			indices, shape = dropFirstColumn(indices), sliceRows(shape, 1, len(nested)+1)
		}
		p.outputs[spec.outputs[0]], p.outputs[spec.outputs[1]], p.outputs[spec.outputs[2]] = indices, values, shape
	case spec.form == raggedFeature:
		p.outputs[spec.outputs[0]] = values
		for i, splits := range nested {
			output := spec.outputs[1+i]
			p.outputs[output] = indexVector(splits, outputType(p.c.Site, output))
		}
		if output := spec.outputs[1]; len(p.batch) == 0 {
			p.outputs[output] = tensors.Zeros(outputType(p.c.Site, output), unbatchedSplitsShape(p.c.Op))
		}
	case column.steps != nil:
		p.emitDenseList(column, values)
	case len(spec.shape) > 0 && spec.shape[0] == unknown:
		p.outputs[spec.outputs[0]] = p.padded(column, values)
	default:
		p.outputs[spec.outputs[0]] = p.fixed(column, values)
	}
}

// unbatchedSplitsShape returns the shape of the placeholder that stands for the row splits of a single example.
func unbatchedSplitsShape(op string) tensor.Shape {
	if op == "ParseExampleV2" {
		return tensor.Shape{0}
	}
	return nil
}

func dropFirstColumn(matrix *tensor.Tensor) *tensor.Tensor {
	rows, width := matrix.Shape()[0], matrix.Shape()[1]
	kept := make([]int64, 0, rows*(width-1))
	for index := range slices.Chunk(tensors.Data[int64](matrix), width) {
		kept = append(kept, index[1:]...)
	}
	return tensor.Of(kept, rows, width-1)
}

func (p *exampleParse) fixed(column *featureColumn, values *tensor.Tensor) *tensor.Tensor {
	spec, missing := column.spec, column.missing
	shape, width, fallback := slices.Concat(p.batch, spec.shape), spec.shape.Size(), p.c.In(spec.fallback)
	if size := fallback.Shape().Size(); size != 0 && size != width {
		diag.Throwf("the default of feature %q has shape %v, not %v", spec.key, fallback.Shape(), spec.shape)
	}
	var source, defaults, result *cells
	if len(missing) > 0 {
		ensure(fallback.Shape().Size() > 0, "example %d lacks the feature %q, which has no default", missing[0], spec.key)
		source, defaults, result = cellsOf(values), cellsOf(fallback), newCells(spec.dtype, shape...)
	}
	for i := range len(column.splits) - 1 {
		switch start := int(column.splits[i]); {
		case len(missing) > 0 && missing[0] == i:
			result.set(i*width, defaults, 0, width)
			missing = missing[1:]
		case int(column.splits[i+1])-start != width:
			diag.Throwf("example %d has %d values for the feature %q, whose shape is %v",
				i, int(column.splits[i+1])-start, spec.key, spec.shape)
		case result != nil:
			result.set(i*width, source, start, width)
		}
	}
	if result != nil {
		return result.tensor(shape...)
	}
	checkResult(0, shape...)
	return tensors.Reshape(values, shape)
}

func (p *exampleParse) padded(column *featureColumn, values *tensor.Tensor) *tensor.Tensor {
	spec := column.spec
	width, longest := max(spec.shape[1:].Size(), 1), 0
	for i := range len(column.splits) - 1 {
		count := int(column.splits[i+1] - column.splits[i])
		if count%width != 0 || count > 0 && spec.shape[1:].Size() == 0 {
			diag.Throwf("example %d has %d values for the feature %q, whose shape is %v", i, count, spec.key, spec.shape)
		}
		longest = max(longest, count/width)
	}
	shape := slices.Concat(p.batch, withRows(spec.shape, longest))
	result := newCells(spec.dtype, shape...)
	result.fill(cellsOf(singleIn(p.c, spec.fallback, "the padding value")))
	placeRows(result, longest*width, values, column.splits, 1)
	return result.tensor(shape...)
}

// placeRows copies each row of values to the start of a row of target. splits count groups of width elements.
func placeRows(target *cells, stride int, values *tensor.Tensor, splits []int64, width int) {
	source := cellsOf(values)
	for i := range len(splits) - 1 {
		target.set(i*stride, source, int(splits[i])*width, int(splits[i+1]-splits[i])*width)
	}
}

func (p *exampleParse) emitDenseList(column *featureColumn, values *tensor.Tensor) {
	spec, width := column.spec, column.spec.shape.Size()
	if len(column.missing) > 0 && !spec.optional {
		diag.Throw(diag.Errorf("example %d lacks the feature list %q", column.missing[0], spec.key).
			WithHint("give it, or export the model with allow_missing=True"))
	}
	for i := range len(column.splits) - 1 {
		if count := int(column.splits[i+1] - column.splits[i]); count != width {
			diag.Throwf("a step of the feature list %q has %d values, but its shape is %v", spec.key, count, spec.shape)
		}
	}
	lengths, longest := make([]int64, len(column.steps)-1), 0
	for i := range lengths {
		lengths[i] = column.steps[i+1] - column.steps[i]
		longest = max(longest, int(lengths[i]))
	}
	shape := slices.Concat(p.batch, tensor.Shape{longest}, spec.shape)
	result := newCells(spec.dtype, shape...)
	placeRows(result, longest*width, values, column.steps, width)
	p.outputs[spec.outputs[0]] = result.tensor(shape...)
	if len(spec.outputs) > 1 {
		p.outputs[spec.outputs[1]] = tensor.Of(lengths, p.batch...)
	}
}

func (l *exampleLayout) infer(n *row.Inference) {
	rank := firstKnown(serializedRank(n.Op), rankOf(n.In(0)))
	if rank == unknown {
		return
	}
	batch, examples := tensor.Shape{}, 1
	if rank > 0 {
		examples = dimOf(n.In(0), 0)
		batch = tensor.Shape{examples}
	}
	for levels, set := range []featureSet{l.features, l.lists} {
		outer := slices.Concat(batch, unknownDims(levels))
		for _, spec := range set.specs {
			switch outputs := spec.outputs; spec.form {
			case sparseFeature:
				setSparse(n, outputs[0], outputs[1], outputs[2], unknown, slices.Concat(outer, unknownDims(1))...)
			case denseFeature:
				n.SetShape(outputs[0], slices.Concat(outer, spec.shape)...)
				if len(outputs) > 1 {
					n.SetShape(outputs[1], batch...)
				}
			case raggedFeature:
				for _, output := range outputs {
					n.SetShape(output, unknown)
				}
				if n.SetShape(outputs[1], plus(examples, 1)); rank == 0 {
					n.SetShape(outputs[1], unbatchedSplitsShape(n.Op)...)
				}
			}
		}
	}
}
