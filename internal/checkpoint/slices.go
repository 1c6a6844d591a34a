package checkpoint

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/internal/tfpb"
	"github.com/kiln-aot/kiln/tensor"
)

// region is a box within a tensor.
type region struct {
	start []int
	shape tensor.Shape
}

func wholeRegion(shape tensor.Shape) region { return region{make([]int, len(shape)), shape} }

func (r region) equal(other region) bool {
	return slices.Equal(r.start, other.start) && r.shape.Equal(other.shape)
}

func (r region) within(shape tensor.Shape) bool {
	for axis, size := range shape {
		if r.start[axis] < 0 || r.shape[axis] < 0 || r.shape[axis] > size-r.start[axis] {
			return false
		}
	}
	return true
}

func (r region) intersect(other region) region {
	common := wholeRegion(make(tensor.Shape, len(r.shape)))
	for axis := range r.shape {
		end := min(r.start[axis]+r.shape[axis], other.start[axis]+other.shape[axis])
		common.start[axis] = max(r.start[axis], other.start[axis])
		common.shape[axis] = max(0, end-common.start[axis])
	}
	return common
}

// offset returns the row-major position within r of a point of the whole tensor.
func (r region) offset(point []int) int {
	offset := 0
	for axis, size := range r.shape {
		offset = offset*size + point[axis] - r.start[axis]
	}
	return offset
}

// eachRow visits the first point and the length of each run along the last dimension.
func (r region) eachRow(visit func(point []int, length int)) {
	length, outer := 1, tensor.Shape(nil)
	if last := len(r.shape) - 1; last >= 0 {
		length, outer = r.shape[last], r.shape[:last]
	}
	point := slices.Clone(r.start)
	for row := range outer.Size() {
		for axis := len(outer) - 1; axis >= 0; axis-- {
			point[axis] = r.start[axis] + row%outer[axis]
			row /= outer[axis]
		}
		visit(point, length)
	}
}

// Slice returns what RestoreV2 does for a key and an item of shape_and_slices. That is empty for the
// whole tensor, or its dimensions and then a range for each: "100 8 50,25:-" is rows 50 to 74.
// The tensor may have been saved whole, or in any other slices.
func (c *Checkpoint) Slice(key, shapeAndSlice string) (*graph.Literal, error) {
	whole, err := c.Literal(key)
	if err != nil || shapeAndSlice == "" {
		return whole, err
	}
	wanted, ok := parseSlice(shapeAndSlice, whole.Spec.Shape)
	if !ok {
		return nil, diag.Errorf("slice %q does not fit the checkpoint's tensor %q, of shape %v",
			shapeAndSlice, key, whole.Spec.Shape)
	}
	if wanted.shape.Equal(whole.Spec.Shape) {
		return whole, nil
	}
	return c.assemble(key, whole.Spec, wanted), nil
}

func parseSlice(text string, shape tensor.Shape) (region, bool) {
	fields := strings.Fields(text)
	if len(fields) != len(shape)+1 {
		return region{}, false
	}
	ranges := strings.Split(fields[len(shape)], ":")
	wanted := wholeRegion(slices.Clone(shape))
	for axis, size := range shape {
		if len(ranges) != len(shape) || fields[axis] != strconv.Itoa(size) {
			return region{}, false
		}
		if ranges[axis] == "-" {
			continue
		}
		startText, lengthText, _ := strings.Cut(ranges[axis], ",")
		start, startError := strconv.Atoi(startText)
		length, lengthError := strconv.Atoi(lengthText)
		if startError != nil || lengthError != nil {
			return region{}, false
		}
		wanted.start[axis], wanted.shape[axis] = start, length
	}
	return wanted, wanted.within(shape)
}

// piece is a stored part of a tensor.
type piece struct {
	region
	literal *graph.Literal
}

// assemble returns a region of the tensor under key, which is put together on first use.
func (c *Checkpoint) assemble(key string, whole tensor.Spec, wanted region) *graph.Literal {
	spec := tensor.Spec{DType: whole.DType, Shape: wanted.shape}
	return graph.NewLiteral(spec, func() (t *tensor.Tensor, err error) {
		err = diag.Try(func() { t = join(c.pieces(key, whole), whole.DType, wanted) })
		return t, diag.At(err, "slices of %q", key)
	})
}

func (c *Checkpoint) pieces(key string, whole tensor.Spec) []piece {
	stored := c.entries[key]
	if len(stored.def.GetSlices()) == 0 {
		return []piece{{wholeRegion(whole.Shape), stored.literal}}
	}
	var pieces []piece
	for _, slice := range stored.def.GetSlices() {
		part := c.entries[sliceKey(key, slice)]
		if part == nil || len(part.def.GetSlices()) > 0 || len(slice.GetExtent()) != len(whole.Shape) {
			throwDamaged("a slice is missing")
		}
		box := wholeRegion(slices.Clone(whole.Shape))
		for axis, extent := range slice.GetExtent() {
			if extent.Length != nil {
				box.start[axis], box.shape[axis] = int(extent.GetStart()), int(extent.GetLength())
			}
		}
		if spec := part.literal.Spec; !box.within(whole.Shape) || spec.DType != whole.DType || !spec.Shape.Equal(box.shape) {
			throwDamaged("a slice of type %v does not fit %v", spec, whole)
		}
		pieces = append(pieces, piece{box, part.literal})
	}
	return pieces
}

func join(pieces []piece, dtype tensor.DType, wanted region) *tensor.Tensor {
	pieces = slices.DeleteFunc(pieces, func(p piece) bool { return p.intersect(wanted).shape.Size() == 0 })
	if len(pieces) == 1 && pieces[0].equal(wanted) {
		return diag.Must(pieces[0].literal.Tensor())
	}
	// The pieces are read first, which shows that the files do hold this much before it is allocated.
	missing := wanted.shape.Size()
	for _, p := range pieces {
		diag.Must(p.literal.Tensor())
		missing -= p.intersect(wanted).shape.Size()
	}
	if missing != 0 {
		throwDamaged("the slices overlap or leave a gap")
	}
	joined := tensors.Zeros(dtype, wanted.shape)
	filled := make([]bool, wanted.shape.Size())
	for _, p := range pieces {
		source := diag.Must(p.literal.Tensor())
		p.intersect(wanted).eachRow(func(point []int, length int) {
			to := wanted.offset(point)
			for i := to; i < to+length; i++ {
				if filled[i] {
					throwDamaged("the slices overlap")
				}
				filled[i] = true
			}
			copyElements(joined, to, source, p.offset(point), length)
		})
	}
	return joined
}

func copyElements(target *tensor.Tensor, to int, source *tensor.Tensor, from, count int) {
	if size := target.DType().Size(); size > 0 {
		copy(target.Bytes()[to*size:], source.Bytes()[from*size:][:count*size])
	} else {
		copy(tensors.Data[string](target)[to:], tensors.Data[string](source)[from:][:count])
	}
}

// sliceKeyPrefix sorts the keys of slices before all names.
const sliceKeyPrefix = "\x00"

var sliceNameEscaper = strings.NewReplacer("\x00", "\x00\xff", "\xff", "\xff\x00")

// sliceKey returns the key of one slice of a tensor, in an encoding that keeps numbers in order.
func sliceKey(name string, slice *tfpb.TensorSliceProto) string {
	key := []byte(sliceKeyPrefix + sliceNameEscaper.Replace(name) + "\x00\x01")
	// The rank is its length in bytes, then those bytes.
	if rank := len(slice.GetExtent()); rank == 0 {
		key = append(key, 0)
	} else {
		key = append(key, 1, byte(rank))
	}
	for _, extent := range slice.GetExtent() {
		length := int64(-1)
		if extent.Length != nil {
			length = extent.GetLength()
		}
		key = appendOrdered(appendOrdered(key, extent.GetStart()), length)
	}
	return string(key)
}

// appendOrdered writes a big-endian number in as few bytes as leave one bit free for each byte.
// Those leading bits are then flipped, which tells the length.
func appendOrdered(key []byte, value int64) []byte {
	sign := byte(value >> 63)
	length := bits.Len64(uint64(value^value>>63))/7 + 1
	extended := binary.BigEndian.AppendUint64([]byte{sign, sign}, uint64(value))
	encoded := extended[len(extended)-length:]
	for bit := range length {
		encoded[bit/8] ^= 0x80 >> (bit % 8)
	}
	return append(key, encoded...)
}
