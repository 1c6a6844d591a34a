package cuda

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kiln-aot/kiln/internal/schedule"
	pb "github.com/kiln-aot/kiln/internal/schedule/schedulepb"
)

func TestDependencies(t *testing.T) {
	reads := func(offset, size int64) *pb.Ref { return &pb.Ref{Offset: offset, Size: size} }
	writes := func(offset, size int64) *pb.Ref { return &pb.Ref{Offset: offset, Size: size, Written: true} }
	param := &pb.Ref{Space: pb.Space_PARAM, Size: 8}
	var launches []launch
	for _, refs := range [][]*pb.Ref{
		{writes(0, 8), param},
		{writes(8, 8), reads(0, 8), param},
		{writes(16, 8), reads(0, 4)},
		{writes(24, 8), reads(0, 24)},
		{writes(4, 4), param},
		{{Space: pb.Space_RESULT, Size: 8, Written: true}, param},
		{writes(32, 8), {Space: pb.Space_RESULT, Index: 1, Size: 8, Written: true}},
	} {
		launches = append(launches, launch{Step: &schedule.Step{Step: &pb.Step{Refs: refs}}})
	}
	assert.Equal(t, [][]int{nil, {0}, {0}, {1, 2}, {3}, nil, nil}, dependencies(launches))
}
