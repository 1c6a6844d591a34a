package ptxsim

import (
	"fmt"
	"slices"
)

// Report counts what launches did, as a guide to where a card would lose time. It leaves out accesses
// through generic addresses.
type Report struct {
	// Instructions counts each thread's.
	Instructions int64
	// SharedPasses is how many turns warps took at the 32 banks of shared memory. BankConflicts is how
	// many of those they took only because threads wanted different words of one bank.
	SharedPasses, BankConflicts int64
	// GlobalSectors is how many pieces of 32 bytes warps asked for. ExcessSectors is how many of those
	// they would have saved had the same bytes been adjacent.
	GlobalSectors, ExcessSectors int64
}

func (r Report) String() string {
	return fmt.Sprintf("%d instructions, %d of %d shared passes from conflicts, %d of %d global sectors in excess",
		r.Instructions, r.BankConflicts, r.SharedPasses, r.ExcessSectors, r.GlobalSectors)
}

// count notes one warp's access, of size bytes in each thread.
func (r *Report) count(in space, addresses *[warpSize]uint64, active laneSet, size int) {
	const sectorBytes, banks, bankBytes = 32, 32, 4
	switch {
	case r == nil:
	case in == globalSpace:
		sectors := len(distinct(addresses, active, sectorBytes))
		needed := roundUp(len(distinct(addresses, active, 1))*size, sectorBytes) / sectorBytes
		r.GlobalSectors += int64(sectors)
		r.ExcessSectors += int64(sectors - needed)
	case in == sharedSpace:
		// Wide accesses are served for a part of the warp at a time.
		unit := max(size, bankBytes)
		together := banks * bankBytes / unit
		for first := 0; first < warpSize; first += together {
			var demand [banks]int64
			for _, index := range distinct(addresses, active&laneSet(lowBits(together)<<first), unit) {
				demand[index%uint64(together)]++
			}
			passes := slices.Max(demand[:])
			r.SharedPasses += passes
			r.BankConflicts += max(passes-1, 0)
		}
	}
}

// distinct returns the indices of the units of memory that some threads point into.
func distinct(addresses *[warpSize]uint64, lanes laneSet, unit int) []uint64 {
	indices := make([]uint64, 0, warpSize)
	for lane := range lanes.all {
		indices = append(indices, addresses[lane]/uint64(unit))
	}
	slices.Sort(indices)
	return slices.Compact(indices)
}
