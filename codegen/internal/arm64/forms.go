package arm64

// form is an instruction with zeros for its operands. Most have a result in bits 0-4, and arguments in
// bits 5-9 and 16-20.
type form uint32

// Instructions on 64-bit general registers.
const (
	add     form = 0x8b000000 // may shift its second argument left
	sub     form = 0xcb000000 // likewise
	subs    form = 0xeb000000
	and     form = 0x8a000000
	orr     form = 0xaa000000
	eor     form = 0xca000000
	madd    form = 0x9b000000
	sdiv    form = 0x9ac00c00
	udiv    form = 0x9ac00800
	lslv    form = 0x9ac02000
	lsrv    form = 0x9ac02400
	asrv    form = 0x9ac02800
	csel    form = 0x9a800000
	csinv   form = 0xda800000
	ubfm    form = 0xd3400000
	sbfm    form = 0x93400000
	addImm  form = 0x91000000
	subImm  form = 0xd1000000
	addsImm form = 0xb1000000
	subsImm form = 0xf1000000
	movz    form = 0xd2800000
	movn    form = 0x92800000
	movk    form = 0xf2800000
	adr     form = 0x10000000

	branch   form = 0x14000000
	branchIf form = 0x54000000
	ret      form = 0xd65f03c0
	nop      form = 0xd503201f
)

// Instructions on four 32-bit lanes.
const (
	fadd4s   form = 0x4e20d400
	fsub4s   form = 0x4ea0d400
	fmul4s   form = 0x6e20dc00
	fdiv4s   form = 0x6e20fc00
	fmax4s   form = 0x4e20f400
	fmin4s   form = 0x4ea0f400
	fmla4s   form = 0x4e20cc00
	fmlaLane form = 0x4f801000
	fcmeq4s  form = 0x4e20e400
	fcmge4s  form = 0x6e20e400
	fcmgt4s  form = 0x6ea0e400
	fsqrt4s  form = 0x6ea1f800
	frintn4s form = 0x4e218800
	frintm4s form = 0x4e219800
	frintp4s form = 0x4ea18800
	scvtf4s  form = 0x4e21d800
	fcvtzs4s form = 0x4ea1b800

	add4s  form = 0x4ea08400
	sub4s  form = 0x6ea08400
	mul4s  form = 0x4ea09c00
	smax4s form = 0x4ea06400
	smin4s form = 0x4ea06c00
	cmeq4s form = 0x6ea08c00
	cmgt4s form = 0x4ea03400
	shl4s  form = 0x4f205400 // the count takes the place of a second argument
	sshr4s form = 0x4f200400 // likewise, as 32 less the count
	ushr4s form = 0x6f200400

	and16b form = 0x4e201c00
	orr16b form = 0x4ea01c00
	eor16b form = 0x6e201c00
	bsl    form = 0x6e601c00 // the result holds the mask
	bit    form = 0x6ea01c00 // inserts the first argument where the second is set
	bif    form = 0x6ee01c00 // likewise, where it is clear

	moviZero   form = 0x6f00e400
	rev64      form = 0x4ea00800
	extHalf    form = 0x6e004000
	dupLane    form = 0x4e040400
	dupGeneral form = 0x4e040c00
	insLane    form = 0x6e040400
	smovFirst  form = 0x4e042c00
	ld1r       form = 0x4d40c800

	xtn4h  form = 0x0e612800
	xtn8b  form = 0x0e212800
	sxtl8h form = 0x0f08a400
	uxtl8h form = 0x2f08a400
	sxtl4s form = 0x0f10a400
	uxtl4s form = 0x2f10a400
)

// Instructions on one float. Letters name the result and then the argument: S for 32 bits, D for 64, and
// X for a general register.
const (
	faddD   form = 0x1e602800
	fsubD   form = 0x1e603800
	fmulD   form = 0x1e600800
	fdivD   form = 0x1e601800
	fmaxD   form = 0x1e604800
	fminD   form = 0x1e605800
	fmaddD  form = 0x1f400000
	fcmeqD  form = 0x5e60e400
	fcmgeD  form = 0x7e60e400
	fcmgtD  form = 0x7ee0e400
	fsqrtD  form = 0x1e61c000
	frintnD form = 0x1e644000
	frintmD form = 0x1e654000
	frintpD form = 0x1e64c000

	fcvtDS   form = 0x1e22c000
	fcvtSD   form = 0x1e624000
	scvtfDX  form = 0x9e620000
	scvtfSX  form = 0x9e220000
	fcvtzsXD form = 0x9e780000
	fmovDX   form = 0x9e670000
	fmovXD   form = 0x9e660000
)

// memoryForm is a load or a store.
type memoryForm struct {
	unscaled form // the variant with a displacement in bytes, from which the others follow
	size     int
}

var (
	ldrb  = memoryForm{0x38400000, 1}
	ldrsb = memoryForm{0x38800000, 1}
	ldrh  = memoryForm{0x78400000, 2}
	ldrsh = memoryForm{0x78800000, 2}
	ldrsw = memoryForm{0xb8800000, 4}
	ldrX  = memoryForm{0xf8400000, 8}
	strX  = memoryForm{0xf8000000, 8}
	ldrS  = memoryForm{0xbc400000, 4}
	ldrD  = memoryForm{0xfc400000, 8}
	ldrQ  = memoryForm{0x3cc00000, 16}
	strB  = memoryForm{0x3c000000, 1}
	strH  = memoryForm{0x7c000000, 2}
	strS  = memoryForm{0xbc000000, 4}
	strD  = memoryForm{0xfc000000, 8}
	strQ  = memoryForm{0x3c800000, 16}
	prfm  = memoryForm{0xf8800000, 8}
)

// The hints of prfm, which take the place of its register.
const (
	keepInL1 = 0
	keepInL2 = 2
)

// condition is the code of a test on the flags. Flipping its last bit negates it.
type condition int

const (
	equal     condition = 0x0
	notEqual  condition = 0x1
	less      condition = 0xb
	greater   condition = 0xc
	lessEqual condition = 0xd
)
