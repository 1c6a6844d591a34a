package host

import (
	"cmp"
	"math"
	"slices"

	"github.com/kiln-aot/kiln/internal/mathx"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

const whySuppression = "it picks boxes one at a time"

func suppressionOps() row.Table {
	return rowsByNames(row.Table{
		"NonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV3 NonMaxSuppressionV4 NonMaxSuppressionV5": {
			Host: row.Simple(suppressBoxes), Why: whySuppression, Infer: inferSuppression,
		},
		"NonMaxSuppressionWithOverlaps": {Host: row.Simple(suppressOverlaps), Why: whySuppression, Infer: inferSuppression},
		"CombinedNonMaxSuppression":     {Host: row.Simple(suppressCombined), Why: whySuppression, Infer: inferCombined},
	})
}

const boxCoordinates = 4

// box has its corners in order.
type box struct{ top, left, bottom, right, area float32 }

func boxesOf(coordinates []float32) []box {
	boxes := make([]box, len(coordinates)/boxCoordinates)
	for i := range boxes {
		c := coordinates[i*boxCoordinates:]
		b := box{top: min(c[0], c[2]), left: min(c[1], c[3]), bottom: max(c[0], c[2]), right: max(c[1], c[3])}
		b.area = (b.bottom - b.top) * (b.right - b.left)
		boxes[i] = b
	}
	return boxes
}

// intersectionOverUnion is 0 for an empty box.
func intersectionOverUnion(a, b *box) float32 {
	if a.area <= 0 || b.area <= 0 || a.bottom <= b.top || b.bottom <= a.top || a.right <= b.left || b.right <= a.left {
		return 0
	}
	shared := float32((min(a.bottom, b.bottom) - max(a.top, b.top)) * (min(a.right, b.right) - max(a.left, b.left)))
	return shared / (a.area + b.area - shared)
}

type candidate struct {
	index int32
	score float32
	// compared is how many of the selected boxes have already lowered the score.
	compared int32
}

func (a candidate) precedes(b candidate) bool {
	return a.score > b.score || a.score == b.score && a.index < b.index
}

// siftDown restores a heap whose best candidate is first, after element i got worse.
func siftDown(heap []candidate, i int) {
	for child := 2*i + 1; child < len(heap); i, child = child, 2*child+1 {
		if child+1 < len(heap) && heap[child+1].precedes(heap[child]) {
			child++
		}
		if !heap[child].precedes(heap[i]) {
			return
		}
		heap[i], heap[child] = heap[child], heap[i]
	}
}

// suppression is greedy non-max suppression. With a positive sigma it is the soft kind, which lowers
// the scores of overlapping boxes instead of dropping them.
type suppression struct {
	most                          int
	overlapLimit, minScore, sigma float32
}

// run selects among scores[0], scores[stride] and so on.
func (s suppression) run(c *row.Call, scores []float32, stride int, overlap func(i, j int32) float32) []candidate {
	var heap, selected []candidate
	for i := 0; i*stride < len(scores); i++ {
		if score := scores[i*stride]; score > s.minScore {
			heap = append(heap, candidate{index: int32(i), score: score})
		}
	}
	for i := len(heap)/2 - 1; i >= 0; i-- {
		siftDown(heap, i)
	}
	for len(selected) < s.most && len(heap) > 0 {
		next, dropped := heap[0], false
		for j := len(selected) - 1; j >= int(next.compared) && !dropped; j-- {
			similarity := overlap(next.index, selected[j].index)
			if s.sigma > 0 && similarity != 0 {
				next.score *= float32(mathx.Exp(mathx.Float64, float64(-0.5/s.sigma*similarity*similarity)))
			}
			dropped = s.sigma == 0 && similarity > s.overlapLimit || !(next.score > s.minScore)
		}
		next.compared = int32(len(selected))
		if !dropped && next.score == heap[0].score {
			selected, dropped = append(selected, next), true
			checkCanceled(c)
		}
		if heap[0] = next; dropped {
			heap[0], heap = heap[len(heap)-1], heap[:len(heap)-1]
		}
		siftDown(heap, 0)
	}
	return selected
}

func padsOutput(site row.Site) bool {
	return site.Has("pad_to_max_output_size") && site.Bool("pad_to_max_output_size")
}

func checkOverlapLimit(limit float32) {
	ensure(0 <= limit && limit <= 1, "iou_threshold must lie in [0, 1], but is %v", limit)
}

// suppressBoxes serves all versions, each of which adds to the inputs or outputs of the one before.
func suppressBoxes(c *row.Call) []row.Value {
	scores := rankedIn(c, 1, "scores", 1)
	ensure(c.In(0).Shape().Equal(tensor.Shape{scores.Shape()[0], boxCoordinates}),
		"boxes of shape %v don't fit scores of shape %v", c.In(0).Shape(), scores.Shape())
	s := suppression{most: countIn(c, 2, "max_output_size"), minScore: -math.MaxFloat32}
	if len(c.Inputs) > 3 {
		s.overlapLimit = floatIn(c, 3, "iou_threshold")
	} else {
		s.overlapLimit = float32(c.Float("iou_threshold"))
	}
	checkOverlapLimit(s.overlapLimit)
	if len(c.Inputs) > 4 {
		s.minScore = floatIn(c, 4, "score_threshold")
	}
	if len(c.Inputs) > 5 {
		s.sigma = floatIn(c, 5, "soft_nms_sigma")
		ensure(s.sigma >= 0, "soft_nms_sigma must not be negative, but is %v", s.sigma)
	}
	boxes := boxesOf(widen[float32](c.In(0)))
	return s.outputs(c, s.run(c, widen[float32](scores), 1, func(i, j int32) float32 {
		return intersectionOverUnion(&boxes[i], &boxes[j])
	}))
}

func suppressOverlaps(c *row.Call) []row.Value {
	scores := widen[float32](rankedIn(c, 1, "scores", 1))
	ensure(c.In(0).Shape().Equal(tensor.Shape{len(scores), len(scores)}),
		"overlaps of shape %v don't fit %d scores", c.In(0).Shape(), len(scores))
	s := suppression{
		most:         countIn(c, 2, "max_output_size"),
		overlapLimit: floatIn(c, 3, "overlap_threshold"), minScore: floatIn(c, 4, "score_threshold"),
	}
	overlaps := widen[float32](c.In(0))
	return s.outputs(c, s.run(c, scores, 1, func(i, j int32) float32 { return overlaps[int(i)*len(scores)+int(j)] }))
}

// outputs returns the indices and, if the op has such outputs, the scores and the count.
func (s suppression) outputs(c *row.Call, selected []candidate) []row.Value {
	length := len(selected)
	if padsOutput(c.Site) {
		length = s.most
	}
	indices, scores := allocate[int32](length), allocate[float32](length)
	for i, chosen := range selected {
		indices[i], scores[i] = chosen.index, chosen.score
	}
	outputs := []row.Value{tensors.Vector(indices)}
	if len(c.OutputTypes) > 2 {
		outputs = append(outputs, narrow(scores, c.OutputTypes[1], length))
	}
	if len(c.OutputTypes) > 1 {
		outputs = append(outputs, tensors.Scalar(int32(len(selected))))
	}
	return outputs
}

func inferSuppression(n *row.Inference) {
	length := unknown
	if padsOutput(n.Site) {
		length = sizeAt(n.In(2), 0)
	}
	for i := range n.Outputs {
		n.SetShape(i, length)
	}
	if len(n.Outputs) > 1 {
		n.SetShape(len(n.Outputs) - 1)
	}
}

func suppressCombined(c *row.Call) []row.Value {
	boxShape, scoreShape := rankedIn(c, 0, "boxes", 4).Shape(), rankedIn(c, 1, "scores", 3).Shape()
	batch, count, classes, perBox := scoreShape[0], scoreShape[1], scoreShape[2], boxShape[2]
	ensure(boxShape.Equal(tensor.Shape{batch, count, perBox, boxCoordinates}) && (perBox == 1 || perBox == classes),
		"boxes of shape %v don't fit scores of shape %v", boxShape, scoreShape)
	s := suppression{
		most:         intIn(c, 2, "max_output_size_per_class"),
		overlapLimit: floatIn(c, 4, "iou_threshold"), minScore: floatIn(c, 5, "score_threshold"),
	}
	checkOverlapLimit(s.overlapLimit)
	length, clip := intIn(c, 3, "max_total_size"), c.Bool("clip_boxes")
	ensure(s.most > 0 && length > 0, "max_output_size_per_class and max_total_size must be positive")
	if c.Bool("pad_per_class") {
		length = min(length, s.most*classes)
	}
	coordinates, scores := widen[float32](c.In(0)), widen[float32](c.In(1))
	boxes, keptBoxes := boxesOf(coordinates), allocate[float32](batch, length, boxCoordinates)
	keptScores, keptClasses := make([]float32, batch*length), make([]float32, batch*length)
	valid := make([]int32, batch)
	type detection struct {
		box, class int
		score      float32
	}
	for image := 0; image < batch && count > 0; image++ {
		var found []detection
		for class := range classes {
			boxAt := func(i int32) int { return (image*count+int(i))*perBox + class%perBox }
			overlap := func(i, j int32) float32 { return intersectionOverUnion(&boxes[boxAt(i)], &boxes[boxAt(j)]) }
			for _, chosen := range s.run(c, scores[image*count*classes+class:(image+1)*count*classes], classes, overlap) {
				found = append(found, detection{boxAt(chosen.index), class, chosen.score})
			}
		}
		slices.SortStableFunc(found, func(a, b detection) int { return cmp.Compare(b.score, a.score) })
		valid[image] = int32(min(len(found), length))
		for i, d := range found[:valid[image]] {
			at := image*length + i
			keptScores[at], keptClasses[at] = d.score, float32(d.class)
			for j, value := range coordinates[d.box*boxCoordinates:][:boxCoordinates] {
				if clip {
					value = max(min(value, 1), 0)
				}
				keptBoxes[at*boxCoordinates+j] = value
			}
		}
	}
	return []row.Value{
		tensor.Of(keptBoxes, batch, length, boxCoordinates), tensor.Of(keptScores, batch, length),
		tensor.Of(keptClasses, batch, length), tensors.Vector(valid),
	}
}

func inferCombined(n *row.Inference) {
	batch, length := firstKnown(dimOf(n.In(0), 0), dimOf(n.In(1), 0)), sizeAt(n.In(3), 0)
	if n.Bool("pad_per_class") { // min is unknown if either is
		length = min(length, tensor.Shape{sizeAt(n.In(2), 0), dimOf(n.In(1), 2)}.Size())
	}
	n.SetShape(0, batch, length, boxCoordinates)
	n.SetShape(1, batch, length)
	n.SetShape(2, batch, length)
	n.SetShape(3, batch)
}
