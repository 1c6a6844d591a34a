package amd64

// generalForm is an instruction on general registers, encoded with a REX prefix and a ModRM byte.
type generalForm struct {
	opcode string
	wide   bool // 64-bit operands
	digit  int  // replaces the register field if it is not noDigit
}

const noDigit = -1

var (
	mov      = generalForm{"\x8b", true, noDigit}
	movStore = generalForm{"\x89", true, noDigit}
	mov32    = generalForm{"\x8b", false, noDigit}
	store32  = generalForm{"\x89", false, noDigit}
	movImm   = generalForm{"\xc7", true, 0}
	movsxd   = generalForm{"\x63", true, noDigit}
	movsxb   = generalForm{"\x0f\xbe", true, noDigit}
	movsxw   = generalForm{"\x0f\xbf", true, noDigit}
	movzxb   = generalForm{"\x0f\xb6", true, noDigit}
	movzxw   = generalForm{"\x0f\xb7", true, noDigit}
	lea      = generalForm{"\x8d", true, noDigit}
	add      = generalForm{"\x03", true, noDigit}
	or       = generalForm{"\x0b", true, noDigit}
	and      = generalForm{"\x23", true, noDigit}
	sub      = generalForm{"\x2b", true, noDigit}
	xor      = generalForm{"\x33", true, noDigit}
	cmp      = generalForm{"\x3b", true, noDigit}
	imul     = generalForm{"\x0f\xaf", true, noDigit}
	addImm   = generalForm{"\x81", true, 0}
	orImm    = generalForm{"\x81", true, 1}
	andImm   = generalForm{"\x81", true, 4}
	subImm   = generalForm{"\x81", true, 5}
	xorImm   = generalForm{"\x81", true, 6}
	cmpImm   = generalForm{"\x81", true, 7}
	imulImm  = generalForm{"\x69", true, noDigit}
	shlImm   = generalForm{"\xc1", true, 4}
	shrImm   = generalForm{"\xc1", true, 5}
	sarImm   = generalForm{"\xc1", true, 7}
	test32   = generalForm{"\x85", false, noDigit}
	neg      = generalForm{"\xf7", true, 3}
	div      = generalForm{"\xf7", true, 6}
	idiv     = generalForm{"\xf7", true, 7}

	prefetcht0 = generalForm{"\x0f\x18", false, 1}
	prefetcht1 = generalForm{"\x0f\x18", false, 2}
)

// condition is the low half of the opcode of a conditional instruction. Flipping its last bit negates it.
type condition byte

const (
	equal     condition = 0x4
	notEqual  condition = 0x5
	less      condition = 0xc
	lessEqual condition = 0xe
	greater   condition = 0xf
)

func cmov(c condition) generalForm {
	return generalForm{string([]byte{0x0f, 0x40 | byte(c)}), true, noDigit}
}
func setcc(c condition) generalForm {
	return generalForm{string([]byte{0x0f, 0x90 | byte(c)}), false, 0}
}

// vectorForm is an instruction with a VEX or EVEX prefix.
type vectorForm struct {
	prefix byte // the mandatory prefix, as the encodings number them
	table  byte // the opcode map
	opcode byte
	w      wBit
	// element is the bytes of a memory operand, which scale a short EVEX displacement. 0 means a whole vector.
	element int
}

const (
	noPrefix byte = iota
	prefix66
	prefixF3
	prefixF2
)

const (
	map0F byte = iota + 1
	map0F38
	map0F3A
)

// wBit says in which encodings an instruction sets the W bit.
type wBit byte

const (
	w0 wBit = iota
	w1
	w1InEVEX
)

var (
	vmovups      = vectorForm{noPrefix, map0F, 0x10, w0, 0}
	vmovupsStore = vectorForm{noPrefix, map0F, 0x11, w0, 0}
	vmovss       = vectorForm{prefixF3, map0F, 0x10, w0, 4}
	vmovssStore  = vectorForm{prefixF3, map0F, 0x11, w0, 4}
	vmovsd       = vectorForm{prefixF2, map0F, 0x10, w1InEVEX, 8}
	vmovsdStore  = vectorForm{prefixF2, map0F, 0x11, w1InEVEX, 8}
	vmovdIn      = vectorForm{prefix66, map0F, 0x6e, w0, 4}
	vmovdOut     = vectorForm{prefix66, map0F, 0x7e, w0, 4}
	vmovqIn      = vectorForm{prefix66, map0F, 0x6e, w1, 8}
	vmovqOut     = vectorForm{prefix66, map0F, 0x7e, w1, 8}
	vbroadcastss = vectorForm{prefix66, map0F38, 0x18, w0, 4}
	vmaskmovps   = vectorForm{prefix66, map0F38, 0x2c, w0, 0}
	vextractps   = vectorForm{prefix66, map0F3A, 0x17, w0, 4}
	vpextrb      = vectorForm{prefix66, map0F3A, 0x14, w0, 1}
	vpextrw      = vectorForm{prefix66, map0F3A, 0x15, w0, 2}

	vsqrtps   = vectorForm{noPrefix, map0F, 0x51, w0, 0}
	vandps    = vectorForm{noPrefix, map0F, 0x54, w0, 0}
	vorps     = vectorForm{noPrefix, map0F, 0x56, w0, 0}
	vxorps    = vectorForm{noPrefix, map0F, 0x57, w0, 0}
	vaddps    = vectorForm{noPrefix, map0F, 0x58, w0, 0}
	vmulps    = vectorForm{noPrefix, map0F, 0x59, w0, 0}
	vsubps    = vectorForm{noPrefix, map0F, 0x5c, w0, 0}
	vminps    = vectorForm{noPrefix, map0F, 0x5d, w0, 0}
	vdivps    = vectorForm{noPrefix, map0F, 0x5e, w0, 0}
	vmaxps    = vectorForm{noPrefix, map0F, 0x5f, w0, 0}
	vcmpps    = vectorForm{noPrefix, map0F, 0xc2, w0, 0}
	vroundps  = vectorForm{prefix66, map0F3A, 0x08, w0, 0}
	vroundsd  = vectorForm{prefix66, map0F3A, 0x0b, w1InEVEX, 8}
	vblendps  = vectorForm{prefix66, map0F3A, 0x0c, w0, 0}
	vblendvps = vectorForm{prefix66, map0F3A, 0x4a, w0, 0}

	vfmadd132ps = vectorForm{prefix66, map0F38, 0x98, w0, 0}
	vfmadd213ps = vectorForm{prefix66, map0F38, 0xa8, w0, 0}
	vfmadd231ps = vectorForm{prefix66, map0F38, 0xb8, w0, 0}

	vpaddd    = vectorForm{prefix66, map0F, 0xfe, w0, 0}
	vpsubd    = vectorForm{prefix66, map0F, 0xfa, w0, 0}
	vpmulld   = vectorForm{prefix66, map0F38, 0x40, w0, 0}
	vpminsd   = vectorForm{prefix66, map0F38, 0x39, w0, 0}
	vpmaxsd   = vectorForm{prefix66, map0F38, 0x3d, w0, 0}
	vpcmpeqd  = vectorForm{prefix66, map0F, 0x76, w0, 0}
	vpcmpgtd  = vectorForm{prefix66, map0F, 0x66, w0, 0}
	vpshiftd  = vectorForm{prefix66, map0F, 0x72, w0, 0} // the register field picks the shift
	vpshufb   = vectorForm{prefix66, map0F38, 0x00, w0, 0}
	vpmovsxbd = vectorForm{prefix66, map0F38, 0x21, w0, 0}
	vpmovsxwd = vectorForm{prefix66, map0F38, 0x23, w0, 0}
	vpmovzxbd = vectorForm{prefix66, map0F38, 0x31, w0, 0}
	vpmovzxwd = vectorForm{prefix66, map0F38, 0x33, w0, 0}

	vpermilps  = vectorForm{prefix66, map0F3A, 0x04, w0, 0}
	vpermq     = vectorForm{prefix66, map0F3A, 0x00, w1, 0}
	vperm2f128 = vectorForm{prefix66, map0F3A, 0x06, w0, 0}

	vcvtdq2ps  = vectorForm{noPrefix, map0F, 0x5b, w0, 0}
	vcvttps2dq = vectorForm{prefixF3, map0F, 0x5b, w0, 0}
	vcvtss2sd  = vectorForm{prefixF3, map0F, 0x5a, w0, 4}
	vcvtsd2ss  = vectorForm{prefixF2, map0F, 0x5a, w1InEVEX, 8}
	vcvtsi2ss  = vectorForm{prefixF3, map0F, 0x2a, w1, 8}
	vcvtsi2sd  = vectorForm{prefixF2, map0F, 0x2a, w1, 8}
	vcvttsd2si = vectorForm{prefixF2, map0F, 0x2c, w1, 8}

	// These work on general registers.
	shlx = vectorForm{prefix66, map0F38, 0xf7, w1, 8}
	sarx = vectorForm{prefixF3, map0F38, 0xf7, w1, 8}
	shrx = vectorForm{prefixF2, map0F38, 0xf7, w1, 8}

	// These need AVX-512.
	kmovw      = vectorForm{noPrefix, map0F, 0x92, w0, 2}
	vblendmps  = vectorForm{prefix66, map0F38, 0x65, w0, 0}
	vpmovm2d   = vectorForm{prefixF3, map0F38, 0x38, w0, 0}
	vpmovd2m   = vectorForm{prefixF3, map0F38, 0x39, w0, 0}
	vpmovdb    = vectorForm{prefixF3, map0F38, 0x31, w0, 0}
	vpmovdw    = vectorForm{prefixF3, map0F38, 0x33, w0, 0}
	vshuff32x4 = vectorForm{prefix66, map0F3A, 0x23, w0, 0}
)

// The register fields of vpshiftd.
const (
	digitShiftRightLogical    = 2
	digitShiftRightArithmetic = 4
	digitShiftLeft            = 6
)

// scalarDouble returns the form of a packed-single arithmetic instruction that works on one float64.
func (f vectorForm) scalarDouble() vectorForm {
	if f.table == map0F38 { // a fused multiply-add
		return vectorForm{prefix66, map0F38, f.opcode + 1, w1, 8}
	}
	return vectorForm{prefixF2, f.table, f.opcode, w1InEVEX, 8}
}
