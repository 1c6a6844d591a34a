package hlo

import (
	"strconv"
	"strings"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/hlo/hlopb"
	"github.com/kiln-aot/kiln/internal/limits"
)

// calleePositions says where a binary module lists the computation that each attribute names.
var calleePositions = map[string]int{
	"to_apply": 0, "calls": 0,
	"body": 0, "condition": 1,
	"true_computation": 0, "false_computation": 1,
	"select": 0, "scatter": 1,
}

// attribute reads a value into the field that a binary module has it in. It skips those, such as metadata and
// shardings, that don't bear on a result.
func (p parser) attribute(in *instruction, name string) {
	if position, isCallee := calleePositions[name]; isCallee {
		for len(in.called) <= position {
			in.called = append(in.called, missingCallee)
		}
		in.called[position] = p.callee()
		return
	}
	switch field := attributeField(in.Instruction, name).(type) {
	case *int64:
		*field = p.integer()
	case *int32:
		*field = int32(integer(p.integer()))
	case *[]int64:
		*field = p.integers("{}")
	case *bool:
		*field = p.boolean()
	case *string:
		*field = p.word("a word")
	default:
		p.structuredAttribute(in, name)
	}
}

// missingCallee holds the place of a computation that the text has not named.
var missingCallee = &computation{}

func (p parser) callee() *computation {
	name := p.name()
	require(p.computations[name] != nil, "computation %q is not defined before its use", name)
	return p.computations[name]
}

// attributeField returns the address of a plain attribute, or nil.
func attributeField(in *hlopb.Instruction, name string) any {
	indexAxes := &in.Gather
	if in.Opcode == "scatter" {
		indexAxes = &in.Scatter
	}
	switch name {
	case "index":
		return &in.TupleIndex
	case "dimensions":
		return &in.Dimensions
	case "direction":
		return &in.Direction
	case "type":
		return &in.ComparisonType
	case "feature_group_count":
		return &in.FeatureGroups
	case "batch_group_count":
		return &in.BatchGroups
	case "feature_index":
		return &in.FeatureIndex
	case "exponent_bits":
		return &in.ExponentBits
	case "mantissa_bits":
		return &in.MantissaBits
	case "largest":
		return &in.Largest
	case "fft_length":
		return &in.FftLength
	case "slice_sizes":
		return &in.SliceSizes
	case "lhs_contracting_dims":
		return &ensure(&in.Dot).LeftContracting
	case "rhs_contracting_dims":
		return &ensure(&in.Dot).RightContracting
	case "lhs_batch_dims":
		return &ensure(&in.Dot).LeftBatch
	case "rhs_batch_dims":
		return &ensure(&in.Dot).RightBatch
	case "offset_dims", "update_window_dims":
		return &ensure(indexAxes).Window
	case "collapsed_slice_dims", "inserted_window_dims":
		return &ensure(indexAxes).Collapsed
	case "start_index_map", "scatter_dims_to_operand_dims":
		return &ensure(indexAxes).Indexed
	case "index_vector_dim":
		return &ensure(indexAxes).IndexVector
	case "operand_batching_dims", "input_batching_dims":
		return &ensure(indexAxes).OperandBatch
	case "start_indices_batching_dims", "scatter_indices_batching_dims":
		return &ensure(indexAxes).IndicesBatch
	case "left_side":
		return &ensure(&in.Triangle).LeftSide
	case "unit_diagonal":
		return &ensure(&in.Triangle).UnitDiagonal
	case "lower":
		if in.Opcode == "cholesky" {
			return &ensure(&in.Cholesky).Lower
		}
		return &ensure(&in.Triangle).Lower
	}
	return nil
}

func ensure[T any](message **T) *T {
	if *message == nil {
		*message = new(T)
	}
	return *message
}

func (p parser) structuredAttribute(in *instruction, name string) {
	switch name {
	case "branch_computations":
		p.list("{}", func() { in.called = append(in.called, p.callee()) })
	case "iota_dimension":
		in.Dimensions = []int64{p.integer()}
	case "custom_call_target":
		in.CustomCallTarget = p.quoted()
	case "epsilon":
		epsilon, err := strconv.ParseFloat(p.word("a number"), 32)
		require(err == nil, "epsilon is not a number")
		in.Epsilon = float32(epsilon)
	case "fft_type":
		in.FftKind = hlopb.FourierKind(p.choice(hlopb.FourierKind_value))
	case "transpose_a":
		ensure(&in.Triangle).Transposition = hlopb.Triangle_Transposition(p.choice(hlopb.Triangle_Transposition_value))
	case "slice":
		p.list("{}", func() { in.Slice = append(in.Slice, p.sliceRange()) })
	case "padding":
		in.Padding = &hlopb.Padding{Axes: mapSlice(p.perAxis(), paddingAxis)}
	case "window":
		in.Window = p.window()
	case "dim_labels":
		in.Convolution = p.convolutionAxes()
	case "replica_groups":
		in.Devices = p.deviceList()
	default:
		p.skipValue()
	}
}

func (s *scanner) choice(numbers map[string]int32) int32 {
	word := s.word("a word")
	number, known := numbers[strings.ToUpper(word)]
	require(known, "%q is not one of the choices", word)
	return number
}

// sliceRange reads "[start:limit]" or "[start:limit:stride]".
func (s *scanner) sliceRange() *hlopb.SliceRange {
	s.expect("[")
	bounds := &hlopb.SliceRange{Start: s.integer(), Stride: 1}
	s.expect(":")
	if bounds.Limit = s.integer(); s.accept(":") {
		bounds.Stride = s.integer()
	}
	s.expect("]")
	return bounds
}

// perAxis reads a value such as "1_0x-2_3", which has some numbers for each dimension.
func (s *scanner) perAxis() [][]int64 {
	axes := strings.SplitN(s.word("a size for each dimension"), "x", limits.Rank+1)
	return mapSlice(axes, func(axis string) []int64 { return mapSlice(strings.SplitN(axis, "_", 3), parseInteger) })
}

func paddingAxis(numbers []int64) *hlopb.PaddingAxis {
	require(len(numbers) >= 2, "padding is written low_high or low_high_interior")
	return &hlopb.PaddingAxis{Low: numbers[0], High: numbers[1], Interior: append(numbers, 0)[2]}
}

// window reads "{size=3x3 stride=2x2 pad=0_1x0_1}".
func (s *scanner) window() *hlopb.Window {
	window := &hlopb.Window{}
	for s.expect("{"); !s.accept("}"); {
		field := s.word("a field of the window")
		s.expect("=")
		perAxis := s.perAxis()
		if window.Axes == nil {
			for range perAxis {
				window.Axes = append(window.Axes, &hlopb.WindowAxis{Stride: 1, WindowDilation: 1, BaseDilation: 1})
			}
		}
		require(len(perAxis) == len(window.Axes), "the window's fields differ in their number of dimensions")
		for i, axis := range window.Axes {
			setWindowField(axis, field, perAxis[i])
		}
	}
	return window
}

func setWindowField(axis *hlopb.WindowAxis, field string, numbers []int64) {
	switch field {
	case "size":
		axis.Size = numbers[0]
	case "stride":
		axis.Stride = numbers[0]
	case "pad":
		padding := paddingAxis(numbers)
		axis.Low, axis.High = padding.Low, padding.High
	case "lhs_dilate":
		axis.BaseDilation = numbers[0]
	case "rhs_dilate":
		axis.WindowDilation = numbers[0]
	case "rhs_reversal":
		axis.Reversed = numbers[0] != 0
	default:
		diag.Throwf("a window has no field %q", field)
	}
}

// convolutionAxes reads "b01f_01io->b01f". The translation checks that each part names every dimension once.
func (s *scanner) convolutionAxes() *hlopb.ConvolutionAxes {
	input, kernel, _ := strings.Cut(s.word("the labels of the dimensions"), "_")
	s.expect("->")
	output := s.word("the labels of the result's dimensions")
	position := func(labels string, label byte) int64 { return int64(strings.IndexByte(labels, label)) }
	space := func(labels string) (axes []int64) {
		for digit := byte('0'); digit <= '9' && position(labels, digit) >= 0; digit++ {
			axes = append(axes, position(labels, digit))
		}
		return axes
	}
	return &hlopb.ConvolutionAxes{
		InputBatch: position(input, 'b'), InputFeature: position(input, 'f'), InputSpace: space(input),
		KernelInput: position(kernel, 'i'), KernelOutput: position(kernel, 'o'), KernelSpace: space(kernel),
		OutputBatch: position(output, 'b'), OutputFeature: position(output, 'f'), OutputSpace: space(output),
	}
}

// deviceList reads "{{0,1},{2,3}}" or "[2,2]<=[2,2]T(1,0)".
func (s *scanner) deviceList() *hlopb.DeviceList {
	devices := &hlopb.DeviceList{}
	if s.sees("{") {
		s.list("{}", func() { devices.Groups = append(devices.Groups, &hlopb.ReplicaGroup{Replicas: s.integers("{}")}) })
		return devices
	}
	counts := s.integers("[]")
	require(len(counts) == 2, "replica groups start with their number and their size")
	s.expect("<=")
	devices.Iota = &hlopb.IotaGroups{Groups: counts[0], Size: counts[1], Shape: s.integers("[]")}
	if s.acceptWord("T") {
		devices.Iota.Order = mapSlice(s.integers("()"), func(axis int64) int32 { return int32(integer(axis)) })
	}
	return devices
}
