package export

import (
	"debug/elf"
	"encoding/binary"
	"io"
)

// alignment is that of every kernel, weight and buffer.
const alignment = 64

func alignUp(size int) int { return (size + alignment - 1) &^ (alignment - 1) }

// section lays out pieces of memory without copying them.
type section struct {
	pieces [][]byte
	size   int
}

// add returns the offset of a new piece.
func (s *section) add(piece []byte) int {
	offset := alignUp(s.size)
	s.pieces, s.size = append(s.pieces, make([]byte, offset-s.size), piece), offset+len(piece)
	return offset
}

// The positions of an object's sections.
const (
	textSection = iota + 1
	dataSection
	stackNoteSection
	symbolSection
	stringSection
)

type symbol struct {
	name         string
	section      int
	kind         elf.SymType
	offset, size int
}

// object is an ELF file for a linker. Kernels are position-independent and get every address from a
// table, so it has no relocations.
type object struct {
	machine         elf.Machine
	text, data      section
	locals, globals []symbol
}

// stringTable holds the names of both sections and symbols.
type stringTable []byte

func (t *stringTable) add(name string) uint32 {
	offset := len(*t)
	*t = append(append(*t, name...), 0)
	return uint32(offset)
}

func encode(value any) []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, value) // which fails only for a type of no fixed size
	return data
}

func (o *object) symbolTable(names *stringTable) []byte {
	table := make([]elf.Sym64, 1)
	add := func(symbols []symbol, binding elf.SymBind, visibility elf.SymVis) {
		for _, s := range symbols {
			table = append(table, elf.Sym64{
				Name: names.add(s.name), Info: elf.ST_INFO(binding, s.kind), Other: uint8(visibility),
				Shndx: uint16(s.section), Value: uint64(s.offset), Size: uint64(s.size),
			})
		}
	}
	add(o.locals, elf.STB_LOCAL, elf.STV_DEFAULT)
	// A shared library can reach hidden symbols directly, and does not export them.
	add(o.globals, elf.STB_GLOBAL, elf.STV_HIDDEN)
	return encode(table)
}

func (o *object) write(w io.Writer) error {
	header := elf.Header64{
		Type: uint16(elf.ET_REL), Machine: uint16(o.machine), Version: uint32(elf.EV_CURRENT),
		Ehsize: uint16(binary.Size(elf.Header64{})), Shentsize: uint16(binary.Size(elf.Section64{})),
		Shnum: stringSection + 1, Shstrndx: stringSection,
	}
	copy(header.Ident[:], append([]byte(elf.ELFMAG), byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)))

	names, headers := stringTable{0}, make([]elf.Section64, header.Shnum)
	describe := func(position int, name string, kind elf.SectionType, flags elf.SectionFlag, align uint64) {
		headers[position] = elf.Section64{Name: names.add(name), Type: uint32(kind), Flags: uint64(flags), Addralign: align}
	}
	describe(textSection, ".text", elf.SHT_PROGBITS, elf.SHF_ALLOC|elf.SHF_EXECINSTR, alignment)
	describe(dataSection, ".rodata", elf.SHT_PROGBITS, elf.SHF_ALLOC, alignment)
	describe(stackNoteSection, ".note.GNU-stack", elf.SHT_PROGBITS, 0, 1) // the stack need not be executable
	describe(symbolSection, ".symtab", elf.SHT_SYMTAB, 0, 8)
	describe(stringSection, ".strtab", elf.SHT_STRTAB, 0, 1)
	table := &headers[symbolSection]
	table.Link, table.Info, table.Entsize = stringSection, uint32(1+len(o.locals)), elf.Sym64Size

	var symbols, strings section
	symbols.add(o.symbolTable(&names))
	strings.add(names)
	body := section{size: int(header.Ehsize)}
	for i, contents := range []section{o.text, o.data, {}, symbols, strings} {
		headers[i+1].Off, headers[i+1].Size = uint64(body.add(nil)), uint64(contents.size)
		body.pieces, body.size = append(body.pieces, contents.pieces...), body.size+contents.size
	}
	header.Shoff = uint64(body.add(encode(headers)))

	for _, piece := range append([][]byte{encode(header)}, body.pieces...) {
		if _, err := w.Write(piece); err != nil {
			return err
		}
	}
	return nil
}
