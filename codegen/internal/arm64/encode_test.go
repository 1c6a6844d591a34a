package arm64

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"

	"github.com/kiln-aot/kiln/codegen/internal/asmtest"
)

const (
	generals   = " xD, xN, xM"
	twoVectors = " vD.4s, vN.4s"
	vectors    = twoVectors + ", vM.4s"
	bitVectors = " vD.16b, vN.16b, vM.16b"
	doubles    = " dD, dN, dM"
)

// In a row's text, D, N and M stand for the numbers of the result and the arguments.
var registerRows = []struct {
	form form
	text string
}{
	{add, "add" + generals}, {sub, "sub" + generals}, {subs, "subs" + generals},
	{and, "and" + generals}, {orr, "orr" + generals}, {eor, "eor" + generals},
	{sdiv, "sdiv" + generals}, {udiv, "udiv" + generals},
	{lslv, "lsl" + generals}, {lsrv, "lsr" + generals}, {asrv, "asr" + generals}, {adr, "adr xD, #0"},

	{fadd4s, "fadd" + vectors}, {fsub4s, "fsub" + vectors}, {fmul4s, "fmul" + vectors}, {fdiv4s, "fdiv" + vectors},
	{fmax4s, "fmax" + vectors}, {fmin4s, "fmin" + vectors}, {fmla4s, "fmla" + vectors},
	{fcmeq4s, "fcmeq" + vectors}, {fcmge4s, "fcmge" + vectors}, {fcmgt4s, "fcmgt" + vectors},
	{fsqrt4s, "fsqrt" + twoVectors}, {frintn4s, "frintn" + twoVectors}, {frintm4s, "frintm" + twoVectors},
	{frintp4s, "frintp" + twoVectors}, {scvtf4s, "scvtf" + twoVectors}, {fcvtzs4s, "fcvtzs" + twoVectors},
	{add4s, "add" + vectors}, {sub4s, "sub" + vectors}, {mul4s, "mul" + vectors},
	{smax4s, "smax" + vectors}, {smin4s, "smin" + vectors}, {cmeq4s, "cmeq" + vectors}, {cmgt4s, "cmgt" + vectors},
	{and16b, "and" + bitVectors}, {orr16b, "orr" + bitVectors}, {eor16b, "eor" + bitVectors},
	{bsl, "bsl" + bitVectors}, {bit, "bit" + bitVectors}, {bif, "bif" + bitVectors},
	{moviZero, "movi vD.2d, #0000000000000000"}, {rev64, "rev64" + twoVectors}, {extHalf, "ext" + bitVectors + ", #8"},
	{dupLane, "dup vD.4s, vN.s[0]"}, {dupGeneral, "dup vD.4s, wN"}, {insLane, "mov vD.s[0], vN.s[0]"},
	{smovFirst, "smov xD, vN.s[0]"}, {ld1r, "ld1r { vD.4s }, [xN]"}, {fmlaLane, "fmla" + twoVectors + ", vM.s[0]"},
	{xtn4h, "xtn vD.4h, vN.4s"}, {xtn8b, "xtn vD.8b, vN.8h"},
	{sxtl8h, "sshll vD.8h, vN.8b, #0"}, {uxtl8h, "ushll vD.8h, vN.8b, #0"},
	{sxtl4s, "sshll vD.4s, vN.4h, #0"}, {uxtl4s, "ushll vD.4s, vN.4h, #0"}, {shl4s, "shl" + twoVectors + ", #M"},
	{sshr4s, "sshr" + twoVectors + ", #32"}, {ushr4s, "ushr" + twoVectors + ", #32"},

	{faddD, "fadd" + doubles}, {fsubD, "fsub" + doubles}, {fmulD, "fmul" + doubles}, {fdivD, "fdiv" + doubles},
	{fmaxD, "fmax" + doubles}, {fminD, "fmin" + doubles},
	{fcmeqD, "fcmeq" + doubles}, {fcmgeD, "fcmge" + doubles}, {fcmgtD, "fcmgt" + doubles},
	{fsqrtD, "fsqrt dD, dN"}, {frintnD, "frintn dD, dN"}, {frintmD, "frintm dD, dN"}, {frintpD, "frintp dD, dN"},
	{fcvtDS, "fcvt dD, sN"}, {fcvtSD, "fcvt sD, dN"}, {scvtfDX, "scvtf dD, xN"}, {scvtfSX, "scvtf sD, xN"},
	{fcvtzsXD, "fcvtzs xD, dN"}, {fmovDX, "fmov dD, xN"}, {fmovXD, "fmov xD, dN"},
}

// memoryRows give the mnemonic for a scaled displacement, and the class of register.
var memoryRows = []struct {
	form            memoryForm
	mnemonic, class string
}{
	{ldrb, "ldrb", "w"}, {ldrsb, "ldrsb", "x"}, {ldrh, "ldrh", "w"}, {ldrsh, "ldrsh", "x"}, {ldrsw, "ldrsw", "x"},
	{ldrX, "ldr", "x"}, {strX, "str", "x"}, {ldrS, "ldr", "s"}, {ldrD, "ldr", "d"}, {ldrQ, "ldr", "q"},
	{strB, "str", "b"}, {strH, "str", "h"}, {strS, "str", "s"}, {strD, "str", "d"}, {strQ, "str", "q"},
}

type encodings struct{ asmtest.Table }

func (table *encodings) add(text string, emit func(e *emitter)) {
	e := new(emitter)
	emit(e)
	table.Add(e.bytes(), "%s", text)
}

func TestEncodings(t *testing.T) {
	table := new(encodings)
	for _, row := range registerRows {
		for _, numbers := range [][3]int{{1, 2, 4}, {27, 8, 16}, {0, 21, 10}} {
			text := row.text
			for i, field := range []string{"D", "N", "M"} {
				if !strings.Contains(text, field) {
					numbers[i] = 0
				}
				text = strings.Replace(text, field, strconv.Itoa(numbers[i]), 1)
			}
			table.add(text, func(e *emitter) { e.op(row.form, numbers[0], numbers[1], numbers[2]) })
		}
	}
	table.addAccesses()
	table.addConstants()
	table.addOthers()
	table.Check(t, asmtest.ARM64)
	// These are reached through the methods that fill in their fields.
	asmtest.RequireMentioned(t, "forms.go", "encode_test.go", "movz", "movn", "movk", "addImm", "subImm", "branch", "branchIf")
}

func (table *encodings) addAccesses() {
	for _, row := range memoryRows {
		size, unscaled := row.form.size, row.mnemonic[:2]+"u"+row.mnemonic[2:]
		add := func(register, base, displacement int, format string, args ...any) {
			text := fmt.Sprintf(strings.Replace(format, "R", fmt.Sprint(row.class, register), 1), args...)
			table.add(text, func(e *emitter) { e.access(row.form, register, base, displacement) })
		}
		add(1, 2, 0, "%s R, [x2]", row.mnemonic)
		add(26, 19, 4095*size, "%s R, [x19, #%d]", row.mnemonic, 4095*size)
		add(5, 27, -256, "%s R, [x27, #-256]", unscaled)
		add(20, 4, -257, "mov x16, #-257; %s R, [x4, x16]", row.mnemonic)
		add(3, 9, 4096*size, "mov x16, #%d; %s R, [x9, x16]", 4096*size, row.mnemonic)
		if size > 1 {
			add(7, 8, 255, "%s R, [x8, #255]", unscaled)
			add(7, 8, 257, "mov x16, #257; %s R, [x8, x16]", row.mnemonic)
		}
	}
	table.add("prfm pldl1keep, [x4, #64]; prfum pldl2keep, [x20, #4]", func(e *emitter) {
		e.access(prfm, keepInL1, 4, 64)
		e.access(prfm, keepInL2, 20, 4)
	})
}

func (table *encodings) addConstants() {
	for _, row := range []struct {
		value int
		text  string
	}{
		{0, "mov x21, #0"}, {-1, "mov x21, #-1"}, {0xffff, "mov x21, #65535"}, {-0x10001, "mov x21, #-65537"},
		{0x30000, "mov x21, #196608"}, {0x10002, "mov x21, #2; movk x21, #1, lsl #16"},
		{0x0004000000020001, "mov x21, #1; movk x21, #2, lsl #16; movk x21, #4, lsl #48"},
		{-0x12345, "mov x21, #-9029; movk x21, #65534, lsl #16"},
		{math.MinInt64, "mov x21, #-65536; movk x21, #0, lsl #16; movk x21, #0, lsl #32; movk x21, #32768, lsl #48"},
	} {
		table.add(row.text, func(e *emitter) { e.moveImmediate(21, row.value) })
	}
	table.add("add x4, x20, #4095; sub x4, x20, #1; add x4, x20, #4095, lsl #12; mov x16, #4097; add x4, x20, x16",
		func(e *emitter) {
			for _, value := range []int{4095, -1, 4095 << 12, 4097} {
				e.addConstant(4, 20, value)
			}
		})
	table.add("cmp x5, #7; cmn x22, #2, lsl #12", func(e *emitter) {
		e.arithmetic(subsImm, addsImm, zeroRegister, 5, 7)
		e.arithmetic(subsImm, addsImm, zeroRegister, 22, -8192)
	})
	table.add("add x4, x5, x6, lsl #4; sub x4, x5, x6, lsl #2; mov x16, #12; madd x4, x6, x16, x5", func(e *emitter) {
		for _, bytes := range []int{16, -4, 12} {
			e.offset(4, 5, 6, bytes)
		}
	})
	table.add("lsl x4, x25, #3; asr x4, x25, #63; ubfx x4, x25, #0, #5", func(e *emitter) {
		e.op3(ubfm, 4, 25, 61, 60)
		e.op3(sbfm, 4, 25, 63, 63)
		e.op3(ubfm, 4, 25, 0, 4)
	})
}

func (table *encodings) addOthers() {
	for lane := range lanes {
		text := fmt.Sprintf("fmla v30.4s, v1.4s, v29.s[%d]; dup v2.4s, v31.s[%[1]d]; mov v17.s[%[1]d], v3.s[%d]", lane, 3-lane)
		table.add(text, func(e *emitter) {
			e.mulAddLane(30, 1, 29, lane)
			e.spread(2, 31, lane)
			e.insert(17, lane, 3, 3-lane)
		})
	}
	table.add("mul x4, x5, x26; fmadd d1, d18, d3, d30; mov x7, x24; mov v31.16b, v2.16b; nop; ret", func(e *emitter) {
		e.op3(madd, 4, 5, 26, zeroRegister)
		e.op3(fmaddD, 1, 18, 3, 30)
		e.copyGeneral(7, 24)
		e.copyVector(31, 2)
		e.word(nop)
		e.word(ret)
	})
	names, opposites := strings.Fields("eq ne lt gt le"), strings.Fields("ne eq ge le gt")
	for i, c := range []condition{equal, notEqual, less, greater, lessEqual} {
		text := fmt.Sprintf("csel x4, x19, x6, %s; csetm x16, %[1]s; b.%[1]s #-8; b.%s #8; b #-16", names[i], opposites[i])
		table.add(text, func(e *emitter) {
			e.conditional(csel, c, 4, 19, 6)
			e.conditional(csinv, c^1, temporary, zeroRegister, zeroRegister)
			e.aim(e.jump(c, false), 0)
			e.aim(e.jump(c, true), 0)
		})
	}
}
