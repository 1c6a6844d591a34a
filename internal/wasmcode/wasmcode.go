// Package wasmcode is what the code generator of the wasm target and the programs that run its
// modules agree on: the exports, and where everything lies in memory.
package wasmcode

import (
	"github.com/kiln-aot/kiln/internal/limits"
	pb "github.com/kiln-aot/kiln/internal/schedule/schedulepb"
)

// Target is the target's name.
const Target = "wasm"

// A module imports nothing, and exports these.
const (
	// Memory starts with the size that Run needs, and may grow.
	Memory = "memory"
	// Run, of type () -> i32, carries out the whole schedule on the memory that a Layout describes. It
	// returns 0, or n if it stopped at the nth of the schedule's Stops.
	Run = "run"
	// Launch, of type (kernel, table, scratch, begin, end i32), runs some tasks of one kernel. The table
	// holds an i32 address for each of a step's refs. Calls that write different memory may overlap.
	Launch = "launch"
)

const (
	// PageBytes is the unit of a memory's size.
	PageBytes = 64 << 10
	// MemoryBytes is the size of the largest memory. wazero keeps a memory's length in 32 bits.
	MemoryBytes = 1<<32 - PageBytes
	// PointerBytes is the size of an address in a table.
	PointerBytes = 4
	// Reach bounds the constant that an access adds to a pointer. Such sums don't wrap around, and a
	// kernel may point this far below what it reads, so no buffer starts below this address.
	Reach = 256 << 10

	// DetailAddress is where Run leaves the i64 that explains a failed check.
	DetailAddress = 0
	// TableAddress is where the module holds the address of each of the schedule's refs, in the order of Walk.
	TableAddress = 64

	alignment = 64
)

// Span is a range of addresses.
type Span struct{ Address, Bytes int64 }

// End returns the first address after the span.
func (s Span) End() int64 { return s.Address + s.Bytes }

// Layout places a schedule's buffers in memory: first the weights, then all that one call writes. It
// follows from the schedule alone, so a parameter or result has room only as far as some step uses it.
type Layout struct {
	AllWeights, Call Span
	Weights          []Span
	// The parts of Call.
	Params, Results map[int]Span
	Arena, Scratch  Span
}

// LayoutOf lays out a schedule whose refs are in range, or reports that it doesn't fit.
func LayoutOf(schedule *pb.Schedule) (*Layout, error) {
	var refs int64
	used := map[pb.Space][]int64{}
	Walk(schedule.Steps, func(step *pb.Step) {
		refs += int64(len(step.Refs))
		for _, ref := range step.Refs {
			if ref.Space != pb.Space_PARAM && ref.Space != pb.Space_RESULT {
				continue
			}
			sizes := used[ref.Space]
			for len(sizes) <= int(ref.Index) {
				sizes = append(sizes, 0)
			}
			sizes[ref.Index] = max(sizes[ref.Index], ref.Offset+ref.Size)
			used[ref.Space] = sizes
		}
	})
	next := max(Reach, Align(TableAddress+PointerBytes*refs))
	take := func(bytes int64) Span {
		span := Span{next, bytes}
		next += Align(bytes)
		return span
	}
	takeEach := func(sizes []int64) map[int]Span {
		spans := map[int]Span{}
		for i, size := range sizes {
			spans[i] = take(size)
		}
		return spans
	}
	l := &Layout{AllWeights: Span{Address: next}}
	for _, size := range schedule.WeightBytes {
		l.Weights = append(l.Weights, take(size))
	}
	l.AllWeights.Bytes = next - l.AllWeights.Address
	l.Params, l.Results = takeEach(used[pb.Space_PARAM]), takeEach(used[pb.Space_RESULT])
	l.Arena, l.Scratch = take(schedule.ArenaBytes), take(schedule.ScratchBytes)
	l.Call = Span{l.AllWeights.End(), next - l.AllWeights.End()}
	// A runtime may keep a second table.
	if needed := next + Align(PointerBytes*refs); needed > MemoryBytes {
		return nil, limits.Exceeded(
			"WebAssembly can address 4 GiB, but the weights take %d MiB, and a call's own memory %d MiB",
			l.AllWeights.Bytes>>20, l.Call.Bytes>>20,
		).WithHint("compile for a smaller batch, or leave wasm out of --target")
	}
	return l, nil
}

// Align rounds a size up to the alignment of every buffer.
func Align(bytes int64) int64 { return (bytes + alignment - 1) &^ (alignment - 1) }

// Pages returns how many pages hold this many bytes.
func Pages(bytes int64) uint32 { return uint32((bytes + PageBytes - 1) / PageBytes) }

// Address returns where a ref points.
func (l *Layout) Address(ref *pb.Ref) int64 {
	span := l.Arena
	switch ref.Space {
	case pb.Space_PARAM:
		span = l.Params[int(ref.Index)]
	case pb.Space_RESULT:
		span = l.Results[int(ref.Index)]
	case pb.Space_WEIGHT:
		span = l.Weights[ref.Index]
	}
	return span.Address + ref.Offset
}

// Walk calls visit for each step, before those in its bodies.
func Walk(steps []*pb.Step, visit func(*pb.Step)) {
	for _, step := range steps {
		visit(step)
		for _, body := range step.Bodies {
			Walk(body.Steps, visit)
		}
	}
}

// Stops returns the steps at which Run may end early: checks, and exchanges, which need a host.
func Stops(schedule *pb.Schedule) (stops []*pb.Step) {
	Walk(schedule.Steps, func(step *pb.Step) {
		if step.Kind == pb.Step_CHECK || step.Kind == pb.Step_EXCHANGE {
			stops = append(stops, step)
		}
	})
	return stops
}
