package tensor

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/limits"
)

// A .npy file is the magic, two bytes of version, the header's length, the header, and the elements.
// The header is a Python dictionary: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
const (
	npyMagic     = "\x93NUMPY"
	npyAlignment = 64
)

var npyTypes = map[DType]string{
	Bool: "b1", Float16: "f2", Float32: "f4", Float64: "f8", Complex64: "c8", Complex128: "c16",
	Int8: "i1", Int16: "i2", Int32: "i4", Int64: "i8", Uint8: "u1", Uint16: "u2", Uint32: "u4", Uint64: "u8",
}

var (
	npyDescr   = regexp.MustCompile(`['"]descr['"]\s*:\s*(?:['"]([<>|=]?)([^'"]+)['"]|\[)`)
	npyFortran = regexp.MustCompile(`['"]fortran_order['"]\s*:\s*(True|False)`)
	npyShape   = regexp.MustCompile(`['"]shape['"]\s*:\s*\(([\d\s,L]*)\)`) // Python 2 wrote "3L"
)

type npyHeader struct {
	dtype     DType
	shape     Shape
	itemBytes int
	wordBytes int // the unit of byte order
	bigEndian bool
	fortran   bool
}

// decodeNPY may change data, and the tensor may share its memory.
func decodeNPY(data []byte) (*Tensor, error) {
	text, data, err := splitNPY(data)
	if err != nil {
		return nil, err
	}
	header, err := parseNPYHeader(text)
	if err != nil {
		return nil, err
	}
	if want := header.shape.Size() * header.itemBytes; len(data) < want {
		return nil, diag.Errorf("the array is truncated: shape %v needs %d bytes, but has %d", header.shape, want, len(data))
	} else if len(data) > want {
		return nil, diag.Errorf("%d bytes follow the array", len(data)-want).WithHint("save several arrays with np.savez")
	}
	if header.bigEndian {
		for word := range slices.Chunk(data, header.wordBytes) {
			slices.Reverse(word)
		}
	}
	if header.fortran {
		data = toRowMajor(data, header.shape, header.itemBytes)
	}
	switch header.dtype {
	case String:
		return decodeNPYStrings(data, header)
	case Bool:
		for i, value := range data {
			data[i] = min(value, 1)
		}
	}
	return FromBytes(header.dtype, data, header.shape...), nil
}

func splitNPY(data []byte) (header string, elements []byte, err error) {
	const versionBytes, shortestStart = 2, 6
	rest, ok := bytes.CutPrefix(data, []byte(npyMagic))
	if !ok || len(rest) < shortestStart {
		return "", nil, diag.Errorf("this is not a NumPy array")
	}
	var length int
	switch version := rest[0]; version {
	case 1:
		length, rest = int(binary.LittleEndian.Uint16(rest[versionBytes:])), rest[versionBytes+2:]
	case 2, 3:
		length, rest = int(binary.LittleEndian.Uint32(rest[versionBytes:])), rest[versionBytes+4:]
	default:
		return "", nil, diag.Errorf("version %d of the .npy format is not supported", version)
	}
	if length > len(rest) {
		return "", nil, diag.Errorf("the array is truncated within its header")
	}
	return string(rest[:length]), rest[length:], nil
}

func parseNPYHeader(text string) (npyHeader, error) {
	descr := npyDescr.FindStringSubmatch(text)
	fortran := npyFortran.FindStringSubmatch(text)
	shape := npyShape.FindStringSubmatch(text)
	if descr == nil || fortran == nil || shape == nil {
		return npyHeader{}, diag.Errorf("the array's header is damaged")
	}
	header := npyHeader{bigEndian: descr[1] == ">", fortran: fortran[1] == "True"}
	if err := header.setType(descr[2]); err != nil {
		return header, err
	}
	for digits := range strings.FieldsFuncSeq(shape[1], func(r rune) bool { return r < '0' || r > '9' }) {
		dim, _ := strconv.Atoi(digits) // too many digits give the largest int, which is past the limit
		header.shape = append(header.shape, dim)
	}
	if err := limits.CheckTensor(header.dtype, header.shape); err != nil {
		return header, err
	}
	return header, limits.CheckTensor(Uint8, Shape{header.shape.Size(), header.itemBytes})
}

func (h *npyHeader) setType(code string) error {
	for dtype, known := range npyTypes {
		if code == known {
			h.dtype, h.itemBytes, h.wordBytes = dtype, dtype.Size(), dtype.partType().Size()
			return nil
		}
	}
	if code == "" {
		return diag.Errorf("structured arrays are not supported").WithHint("save each field under its own key")
	}
	if code[0] == 'O' {
		return diag.Errorf("the array holds pickled Python objects, which are not safe to read").
			WithHint("save strings as np.array(values, dtype=bytes), and numbers as a rectangular array")
	}
	wordBytes, isText := map[byte]int{'S': 1, 'U': 4}[code[0]]
	if width, err := strconv.ParseUint(code[1:], 10, 31); isText && err == nil && width > 0 {
		h.dtype, h.itemBytes, h.wordBytes = String, int(width)*wordBytes, wordBytes
		return nil
	}
	return diag.Errorf("NumPy's type %.40q is not supported", code).
		WithHint("convert the array first, as with astype(np.float32)")
}

// toRowMajor reorders elements whose first index varies fastest.
func toRowMajor(data []byte, shape Shape, itemBytes int) []byte {
	reordered := make([]byte, len(data))
	for from := range shape.Size() {
		to, rest := 0, from
		for _, size := range shape {
			to, rest = to*size+rest%size, rest/size
		}
		copy(reordered[to*itemBytes:], data[from*itemBytes:][:itemBytes])
	}
	return reordered
}

// decodeNPYStrings reads bytes or UTF-32, padded with zeros to one width.
func decodeNPYStrings(data []byte, header npyHeader) (*Tensor, error) {
	values := make([]string, 0, header.shape.Size())
	for item := range slices.Chunk(data, header.itemBytes) {
		if header.wordBytes > 1 {
			var text []byte
			for word := range slices.Chunk(item, header.wordBytes) {
				char := rune(binary.LittleEndian.Uint32(word))
				if !utf8.ValidRune(char) {
					return nil, diag.Errorf("the string%s is not valid Unicode", position(header.shape, len(values))).
						WithHint("save binary strings with dtype=bytes")
				}
				text = utf8.AppendRune(text, char)
			}
			item = text
		}
		values = append(values, string(bytes.TrimRight(item, "\x00")))
	}
	return Of(values, header.shape...), nil
}

func writeNPY(w io.Writer, t *Tensor) (err error) {
	if t.dtype == BFloat16 {
		if t, err = Convert(t, Float32); err != nil {
			return err
		}
	}
	if err := limits.CheckTensor(t.dtype, t.shape); err != nil {
		return err
	}
	descr, data := "<"+npyTypes[t.dtype], t.data
	if t.dtype.Size() == 1 {
		descr = "|" + npyTypes[t.dtype]
	}
	if t.dtype == String {
		width := 1
		for _, value := range t.strings {
			width = max(width, len(value))
		}
		padded, err := zeros(Uint8, Shape{len(t.strings), width})
		if err != nil {
			return err
		}
		for i, value := range t.strings {
			copy(padded.data[i*width:], value)
		}
		descr, data = "|S"+strconv.Itoa(width), padded.data
	}
	if _, err := w.Write(npyPreamble(descr, t.shape)); err != nil {
		return err
	}
	_, err = w.Write(data)
	return err
}

func npyPreamble(descr string, shape Shape) []byte {
	dims := strings.ReplaceAll(strings.Trim(shape.String(), "[]"), ",", ", ")
	if len(shape) == 1 {
		dims += ","
	}
	header := fmt.Sprintf("{'descr': '%s', 'fortran_order': False, 'shape': (%s), }", descr, dims)
	preamble := []byte(npyMagic + "\x01\x00")
	const lengthBytes = 2
	unpadded := len(preamble) + lengthBytes + len(header) + len("\n")
	header += strings.Repeat(" ", -unpadded&(npyAlignment-1)) + "\n"
	return append(binary.LittleEndian.AppendUint16(preamble, uint16(len(header))), header...)
}
