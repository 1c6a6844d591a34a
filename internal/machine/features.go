package machine

// Feature is a way of compiling that is off unless the user names it.
type Feature string

// The features. Those that aim at speed are here because they have not been timed on a card.
const (
	// FusedAttention computes softmax(Q·Kᵀ)·V in one kernel that never stores the scores.
	FusedAttention Feature = "attention"
	// FusedProducts lets products and windows be stages of a tile, as in an inverted residual block.
	FusedProducts Feature = "fuse-products"
	// EmulatePrecision makes CPU targets round what a GPU's tensor cores would, to show the error without a card.
	EmulatePrecision Feature = "emulate-precision"
)

// Features lists them all.
var Features = []Feature{FusedAttention, FusedProducts, EmulatePrecision}
