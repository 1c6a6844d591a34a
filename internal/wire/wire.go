// Package wire reads the protocol buffer wire format from strings, so that the bytes in a request
// become string tensors without a copy. It throws (see diag.Throw) on malformed input.
package wire

import "github.com/kiln-aot/kiln/internal/diag"

// Type says how a field's value is encoded.
type Type uint8

// The wire types.
const (
	Varint  Type = 0
	Fixed64 Type = 1
	Bytes   Type = 2
	Fixed32 Type = 5
)

// Reader steps through the fields of a message.
type Reader struct {
	rest string

	// These describe the field that Next read.
	Number int
	Type   Type
	// Data holds the value's bytes, without a length. One number is thus a packed list of one.
	Data string
}

// NewReader starts before a message's first field.
func NewReader(message string) Reader { return Reader{rest: message} }

// Next reads a field, and reports whether there was one.
func (r *Reader) Next() bool {
	if r.rest == "" {
		return false
	}
	tag, rest := CutVarint(r.rest)
	r.Number, r.Type = int(uint32(tag)>>3), Type(tag&7)
	var size uint64
	switch r.Type {
	case Bytes:
		size, rest = CutVarint(rest)
	case Varint:
		_, after := CutVarint(rest)
		size = uint64(len(rest) - len(after))
	case Fixed64:
		size = 8
	case Fixed32:
		size = 4
	default:
		Malformed()
	}
	if size > uint64(len(rest)) {
		Malformed()
	}
	r.Data, r.rest = rest[:size], rest[size:]
	return true
}

// Is reports whether the field has this number and holds bytes or a message.
func (r *Reader) Is(number int) bool { return r.Number == number && r.Type == Bytes }

// Int returns the value of a field that holds one integer.
func (r *Reader) Int() int64 {
	if r.Type != Varint {
		Malformed()
	}
	value, _ := CutVarint(r.Data)
	return int64(value)
}

// AppendInts appends the values of a repeated integer field, packed or not.
func (r *Reader) AppendInts(values []int64) []int64 {
	if r.Type != Varint && r.Type != Bytes {
		Malformed()
	}
	for data := r.Data; data != ""; {
		var value uint64
		value, data = CutVarint(data)
		values = append(values, int64(value))
	}
	return values
}

// Fixed returns the bytes of a repeated field of 4- or 8-byte numbers, packed or not.
func (r *Reader) Fixed(size int) string {
	if r.Type == Varint || len(r.Data)%size != 0 || r.Type != Bytes && len(r.Data) != size {
		Malformed()
	}
	return r.Data
}

// CutVarint reads the number at the start of data.
func CutVarint(data string) (value uint64, rest string) {
	const longest = 10
	for i := 0; i < len(data) && i < longest; i++ {
		value |= uint64(data[i]&0x7f) << (7 * i)
		if data[i] < 0x80 {
			return value, data[i+1:]
		}
	}
	Malformed()
	return 0, ""
}

// Malformed throws the error for bytes that are not the expected message.
func Malformed() { diag.Throwf("the bytes are not a valid protocol buffer message") }
