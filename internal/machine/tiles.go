package machine

// Tiles describes a run of kernels that is computed a tile at a time.
type Tiles struct {
	Count  int
	Whole  float64 // the same, with a partial tile counted as a fraction
	Stages []Stage // the last kernel first
}

// Stage describes one kernel of such a run: for the whole result, and for one tile.
type Stage struct {
	Cycles, TileCycles   float64
	Bytes, TileBytes     int // of its result
	Weights, TileWeights int // bytes
	Inputs, TileInputs   int // bytes of other values that it reads
	SharedInputs         int // the part of Inputs that later kernels of the run read too
	IsOutput             bool
}

// The cycles that it takes to write a byte, or to read one.
const (
	inOwnCache = 0.04
	// Even a value that fits the cache often moves to another core between two kernels.
	inAnyCache    = 0.28
	inSharedCache = 0.35
)

// Gain estimates the cycles that tiling saves over running the kernels one after another. It reports
// false if neither this run nor any longer one can be worth it.
func (m *Model) Gain(t Tiles) (gain float64, fits bool) {
	const handOver = 2500 // per kernel: both sides of the hand-over, and the wait for the last task
	held, weights := 0, 0
	for i, s := range t.Stages {
		held, weights = max(held, s.TileBytes+s.TileInputs), weights+s.TileWeights
		gain += withTraffic(s.Cycles, m.betweenKernels(s.Bytes)+m.betweenKernels(s.Inputs))
		if i > 0 {
			gain += min(handOver, s.Cycles/2)
		}
	}
	if held > 2*m.L2 {
		return 0, false
	}
	return gain - m.tiledCycles(t, held, weights), true
}

// tiledCycles estimates all the tiles, given the most bytes that a stage holds and those of a tile's weights.
func (m *Model) tiledCycles(t Tiles, held, weights int) (cycles float64) {
	const stageEntry, imbalance = 60, 0.25
	withinTile := inOwnCache
	if workingSet := held + min(weights, m.L2/2); workingSet <= m.L1 {
		withinTile = 0
	} else if workingSet > m.L2*6/5 { // a stage's input is dying while its result grows
		withinTile = inSharedCache
	}
	// A value comes from outside at most once, and not at all if a stage makes it. Each stage's result is set
	// against the inputs of the one that follows it, and what is left over against those of earlier ones.
	credit := 0
	for i, s := range t.Stages {
		if i+1 < len(t.Stages) {
			credit += t.Stages[i+1].Bytes
		}
		outside := max(s.Inputs-s.SharedInputs-credit, 0)
		credit = max(credit-(s.Inputs-s.SharedInputs), 0)
		traffic, inside := m.betweenKernels(outside), times(t.Whole, float64(s.TileInputs))-float64(outside)
		if s.IsOutput {
			traffic += m.betweenKernels(s.Bytes)
		} else {
			inside += times(t.Whole, float64(s.TileBytes))
		}
		traffic += times(max(inside, 0), withinTile)
		if reread := times(t.Whole, float64(s.TileWeights)) - float64(s.Weights); reread > 0 {
			// Every thread waits for all the weights in its first tile, and later ones may have to fetch them again.
			cycles += times(float64(s.Weights), 0.5/memoryBytesPerCycle)
			if held+weights > m.L2 {
				traffic += times(reread, 1.0/sharedBytesPerCycle)
			}
		}
		cycles += withTraffic(times(t.Whole, s.TileCycles+stageEntry), traffic)
	}
	// Threads finish up to a tile apart.
	return cycles + times(cycles/t.Whole, imbalance+times(imbalance, float64(t.Count%2*3)))
}

// withTraffic returns the cycles of arithmetic and of the loads and stores that feed it, which partly overlap.
func withTraffic(arithmetic, traffic float64) float64 {
	const exposed = 0.4
	return overlapped(arithmetic, traffic, exposed)
}

// betweenKernels estimates writing, or reading, a value that passes from one kernel to another.
func (m *Model) betweenKernels(bytes int) float64 {
	switch {
	case bytes <= m.L1: // too little for a second thread
		return times(float64(bytes), inOwnCache)
	case bytes <= m.L2/2:
		return times(float64(bytes), inAnyCache)
	}
	return times(float64(bytes), inSharedCache)
}
