package checkpoint

import (
	"encoding/binary"
	"hash/crc32"
	"math/bits"

	"github.com/golang/snappy"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/limits"
)

// The index is a LevelDB table: blocks of sorted keys and values, then a block that lists those
// blocks, then a footer that points at it.
const (
	footerBytes  = 48
	tableMagic   = 0xdb4775248b80fb57
	trailerBytes = 5 // after each block: its compression, and a checksum

	uncompressed     = 0
	snappyCompressed = 1
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// mask turns a CRC into the form that is stored.
func mask(crc uint32) uint32 { return bits.RotateLeft32(crc, -15) + 0xa282ead8 }

func throwDamaged(format string, args ...any) {
	diag.Throw(diag.Errorf("the checkpoint is damaged: "+format, args...).WithHint("copy or export the model again"))
}

// table reads an index. Its methods throw.
type table struct {
	data     []byte
	unpacked int // bytes of blocks and keys so far
}

// scanTable visits every key in order.
func scanTable(data []byte, visit func(key string, value []byte)) {
	if len(data) < footerBytes || binary.LittleEndian.Uint64(data[len(data)-8:]) != tableMagic {
		throwDamaged("the index is truncated, or is not a checkpoint index")
	}
	t := table{data: data[:len(data)-footerBytes]}
	footer := cursor(data[len(data)-footerBytes:])
	footer.uvarint() // the offset and size of a block that TensorFlow leaves empty
	footer.uvarint()
	t.scanBlock(footer, func(_ string, handle []byte) { t.scanBlock(handle, visit) })
}

func (t *table) scanBlock(handle cursor, visit func(key string, value []byte)) {
	block := t.block(handle)
	// A block ends with offsets for binary search, and their count.
	const offsetBytes = 4
	if len(block) < offsetBytes {
		throwDamaged("a block of the index is too short")
	}
	tail := (uint64(binary.LittleEndian.Uint32(block[len(block)-offsetBytes:])) + 1) * offsetBytes
	if tail > uint64(len(block)) {
		throwDamaged("a block of the index is too short")
	}
	key := ""
	for entries := cursor(block[:len(block)-int(tail)]); len(entries) > 0; {
		shared, fresh, valueBytes := entries.uvarint(), entries.uvarint(), entries.uvarint()
		if shared > uint64(len(key)) {
			throwDamaged("a key of the index is malformed")
		}
		key = key[:shared] + string(entries.take(fresh))
		t.spend(len(key))
		visit(key, entries.take(valueBytes))
	}
}

func (t *table) block(handle cursor) []byte {
	rest := cursor(t.data)
	rest.take(handle.uvarint())
	stored := rest.take(handle.uvarint())
	trailer := rest.take(trailerBytes)
	t.spend(len(stored))
	crc := crc32.Update(crc32.Checksum(stored, castagnoli), castagnoli, trailer[:1])
	if mask(crc) != binary.LittleEndian.Uint32(trailer[1:]) {
		throwDamaged("a block of the index fails its checksum")
	}
	switch compression := trailer[0]; compression {
	case uncompressed:
		return stored
	case snappyCompressed:
		size, _ := snappy.DecodedLen(stored) // Decode reports the error
		t.spend(size)
		block, err := snappy.Decode(nil, stored)
		if err != nil {
			throwDamaged("a block of the index cannot be unpacked")
		}
		return block
	default:
		throwDamaged("a block of the index has the unknown compression %d", compression)
		return nil
	}
}

func (t *table) spend(size int) {
	if t.unpacked += size; t.unpacked > limits.CheckpointIndexBytes {
		diag.Throw(limits.Exceeded("the index unpacks to more than the limit of %d MiB", limits.CheckpointIndexBytes>>20))
	}
}

// cursor is the unread rest of some bytes.
type cursor []byte

func (c *cursor) take(count uint64) []byte {
	if count > uint64(len(*c)) {
		throwDamaged("a length in the index reaches past its end")
	}
	taken := (*c)[:count]
	*c = (*c)[count:]
	return taken
}

func (c *cursor) uvarint() uint64 {
	value, used := binary.Uvarint(*c)
	if used <= 0 {
		throwDamaged("a number in the index is malformed")
	}
	*c = (*c)[used:]
	return value
}
