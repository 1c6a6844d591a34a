package host

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/mathx"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
)

func ctcOps() row.Table {
	return row.Table{
		"CTCGreedyDecoder":     {Host: row.Simple(decodeGreedily), Why: whyDataShape, Infer: inferCTC},
		"CTCBeamSearchDecoder": {Host: row.Simple(decodeByBeam), Why: whyDataShape, Infer: inferCTC},
	}
}

// ctcInput holds logits of shape [time, batch, classes].
type ctcInput struct {
	logits  []float64
	lengths []int64
	classes int
}

func ctcIn(c *row.Call) ctcInput {
	shape := rankedIn(c, 0, "inputs", 3).Shape()
	in := ctcInput{logits: tensors.Floats(c.In(0)), lengths: intsIn(c, 1, "sequence_length"), classes: shape[2]}
	ensure(shape[0] > 0 && shape[2] > 0, "inputs of shape %v have no steps or no classes", shape)
	ensure(len(in.lengths) == shape[1], "there are %d sequence lengths for a batch of %d", len(in.lengths), shape[1])
	for _, length := range in.lengths {
		if length > int64(shape[0]) {
			diag.Throwf("the sequence length %d is more than the %d steps of the input", length, shape[0])
		}
	}
	return in
}

func (in ctcInput) step(sequence, time int) []float64 {
	return in.logits[(time*len(in.lengths)+sequence)*in.classes:][:in.classes]
}

func decodeGreedily(c *row.Call) []row.Value {
	in, merge := ctcIn(c), c.Bool("merge_repeated")
	blank := c.Int("blank_index")
	if blank < 0 {
		blank += in.classes
	}
	checkIndex(int64(blank), in.classes, "blank_index")
	var labels []int64
	splits, costs := []int64{0}, make([]float64, len(in.lengths))
	for sequence, length := range in.lengths {
		previous := absent
		for time := range int(length) {
			logits, best := in.step(sequence, time), 0
			for class, logit := range logits {
				if logit > logits[best] {
					best = class
				}
			}
			if best != blank && (!merge || best != previous) {
				labels = append(labels, int64(best))
			}
			costs[sequence] -= logits[best]
			previous = best
		}
		splits = append(splits, int64(len(labels)))
	}
	return append(sparseOfRows(tensors.Vector(labels), splits), narrow(costs, c.In(0).DType(), len(costs), 1))
}

func inferCTC(n *row.Inference) {
	batch, paths := firstKnown(dimOf(n.In(0), 1), dimOf(n.In(1), 0)), len(n.Outputs)/3
	for path := range paths {
		setSparse(n, path, paths+path, 2*paths+path, unknown, batch, unknown)
	}
	n.SetShape(3*paths, batch, paths)
}

var logZero = math.Inf(-1)

func logAdd(a, b float64) float64 {
	if a == logZero || b == logZero {
		return max(a, b)
	}
	return max(a, b) + mathx.Log1p(mathx.Float64, mathx.Exp(mathx.Float64, -math.Abs(a-b)))
}

// pathOdds holds the log probabilities of reading a prefix with a blank last, a label last, and either.
type pathOdds struct{ blank, label, total float64 }

var impossible = pathOdds{logZero, logZero, logZero}

// prefix is a node in the tree of label sequences. It is in the beam if now is possible.
type prefix struct {
	parent      *prefix
	label       int
	children    map[int]*prefix
	before, now pathOdds
}

// extending returns the log probability, before this step, of the paths that a new label can follow.
func (p *prefix) extending(label int) float64 {
	if label == p.label {
		return p.before.blank // the same label twice needs a blank between
	}
	return p.before.total
}

// advanceBeam takes one step of prefix search. The beam is ordered from best to worst, and the last
// class is the blank.
func advanceBeam(beam []*prefix, width int, logits []float64) []*prefix {
	blank, largest, sum := len(logits)-1, slices.Max(logits), 0.0
	for _, logit := range logits {
		sum += mathx.Exp(mathx.Float64, logit-largest)
	}
	normalizer := largest + mathx.Log(mathx.Float64, sum)
	for _, p := range beam {
		p.before = p.now
	}
	for _, p := range beam {
		if p.parent != nil {
			if p.parent.now.total != logZero {
				p.now.label = logAdd(p.now.label, p.parent.extending(p.label))
			}
			p.now.label += logits[p.label] - normalizer
		}
		p.now.blank = p.before.total + logits[blank] - normalizer
		p.now.total = logAdd(p.now.blank, p.now.label)
	}
	next := slices.Clone(beam)
	slices.SortStableFunc(next, func(a, b *prefix) int { return cmp.Compare(b.now.total, a.now.total) })
	qualifies := func(total float64) bool {
		return total > logZero && (len(next) < width || total > next[len(next)-1].now.total)
	}
	for _, p := range beam {
		if !qualifies(p.before.total) {
			continue
		}
		for label, logit := range logits[:blank] {
			child, total := p.children[label], logit-normalizer+p.extending(label)
			if child != nil && child.now.total != logZero {
				continue
			}
			if !qualifies(total) {
				if child != nil {
					child.before = impossible
				}
				continue
			}
			if child == nil {
				child = p.addChild(label)
			}
			child.now = pathOdds{logZero, total, total}
			if len(next) == width {
				next[width-1].now, next = impossible, next[:width-1]
			}
			next = slices.Insert(next, sort.Search(len(next), func(i int) bool { return next[i].now.total < total }), child)
		}
	}
	return next
}

func (p *prefix) addChild(label int) *prefix {
	if p.children == nil {
		p.children = map[int]*prefix{}
	}
	p.children[label] = &prefix{parent: p, label: label, before: impossible}
	return p.children[label]
}

func (p *prefix) appendLabels(labels []int64, merge bool) []int64 {
	start := len(labels)
	for ; p.parent != nil; p = p.parent {
		if !merge || p.label != p.parent.label {
			labels = append(labels, int64(p.label))
		}
	}
	slices.Reverse(labels[start:])
	return labels
}

func decodeByBeam(c *row.Call) []row.Value {
	const widestBeam = 1 << 14
	in, width, paths := ctcIn(c), c.Int("beam_width"), len(c.OutputTypes)/3
	ensure(0 < paths && paths <= width && width <= widestBeam,
		"beam_width must lie between top_paths and %d, but is %d", widestBeam, width)
	labels, splits := make([][]int64, paths), make([][]int64, paths)
	var odds []float64
	for sequence, length := range in.lengths {
		beam := []*prefix{{label: absent, now: pathOdds{label: logZero}}}
		for time := range int(length) {
			checkCanceled(c)
			beam = advanceBeam(beam, width, in.step(sequence, time))
		}
		ensure(len(beam) >= paths, "sequence %d has fewer than top_paths readings", sequence)
		for path, p := range beam[:paths] {
			splits[path] = append(splits[path], int64(len(labels[path])))
			labels[path], odds = p.appendLabels(labels[path], c.Bool("merge_repeated")), append(odds, p.now.total)
		}
	}
	outputs := make([]row.Value, 3*paths)
	for path, decoded := range labels {
		for kind, output := range sparseOfRows(tensors.Vector(decoded), append(splits[path], int64(len(decoded)))) {
			outputs[kind*paths+path] = output
		}
	}
	return append(outputs, narrow(odds, c.In(0).DType(), len(in.lengths), paths))
}
