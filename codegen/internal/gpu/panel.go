package gpu

import (
	"github.com/kiln-aot/kiln/codegen/internal/index"
	"github.com/kiln-aot/kiln/codegen/internal/loop"
	"github.com/kiln-aot/kiln/internal/ir"
)

// panel is a matrix in shared memory, with the depth along its rows. The 16-byte chunks of each row are
// shuffled by an exclusive or with the row's number, so that the same chunk of eight neighbouring rows lies
// in eight different groups of banks.
type panel struct {
	start       index.Expr // bytes into the workspace
	rows, depth int
	size        int // of an element
	// byPairs marks float32 that is to be rounded to halves. It is read two chunks of four rows at a time.
	byPairs bool
}

func newPanel(start, rows, depth, size int, precision ir.Precision) panel {
	return panel{index.Const(start), rows, depth, size, size > precision.Storage().Size()}
}

func (p panel) bytes() int { return p.rows * p.depth * p.size }

// perChunk returns the elements in a chunk.
func (p panel) perChunk() int { return vectorBytes / p.size }

func (p panel) moved(bytes index.Expr) panel {
	p.start = p.start.Add(bytes)
	return p
}

// place returns where an element lies. Any lanes must stay within one chunk.
func (p panel) place(w *worker, row, k index.Expr) loop.Place {
	const chunksInBanks = bankRow / vectorBytes
	period, chunk := min(p.depth/p.perChunk(), chunksInBanks), k.Div(p.perChunk())
	key := row.Div(chunksInBanks / period).Mod(period)
	if p.byPairs {
		key = row.Mod(period / 2).Times(2)
	}
	chunk = chunk.Div(period).Times(period).Add(w.exclusiveOr(chunk.Mod(period), key, period))
	elem := loop.Bits32
	if p.size == 2 {
		elem = loop.Uint16
	}
	at := row.Times(p.depth).Add(chunk.Times(p.perChunk())).Add(k.Mod(p.perChunk()))
	return w.workspace(elem, p.start.Div(p.size).Add(at))
}

// exclusiveOr combines two indices that lie below a power of two. Equal results are the same variable, so
// that addresses which differ by a constant share a register.
func (w *worker) exclusiveOr(x, y index.Expr, limit int) index.Expr {
	r := w.Op(loop.Xor, w.Builder.Value(x), w.Builder.Value(y))
	if _, known := w.named[r]; !known {
		w.named[r] = w.Var(r, 0, limit-1)
	}
	return w.named[r]
}
