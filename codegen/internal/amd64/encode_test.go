package amd64

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/kiln-aot/kiln/codegen/internal/asmtest"
)

// A row's text has a pattern for each operand. "reg:", "src:" and "rm:" name the field that holds it. Then
// comes its class of register: V for a vector of the instruction's width, H for half of that, X for an XMM
// register, K for a mask, and R, E, W or B for 64, 32, 16 or 8 bits of a general one. An "rm:" that may be
// memory ends in a slash and its bytes, or a V. A number is an immediate.

var generalRows = []struct {
	form generalForm
	text string
}{
	{mov, "mov reg:R rm:R/8"}, {movStore, "mov rm:R/8 reg:R"}, {mov32, "mov reg:E rm:E/4"}, {store32, "mov rm:E/4 reg:E"},
	{movsxd, "movsxd reg:R rm:E/4"}, {movsxb, "movsx reg:R rm:B/1"}, {movsxw, "movsx reg:R rm:W/2"},
	{movzxb, "movzx reg:R rm:B/1"}, {movzxw, "movzx reg:R rm:W/2"}, {lea, "lea reg:R rm:/0"},
	{add, "add reg:R rm:R/8"}, {or, "or reg:R rm:R/8"}, {and, "and reg:R rm:R/8"}, {sub, "sub reg:R rm:R/8"},
	{xor, "xor reg:R rm:R/8"}, {cmp, "cmp reg:R rm:R/8"}, {imul, "imul reg:R rm:R/8"},
	{movImm, "mov rm:R -70000"}, {addImm, "add rm:R 70000"}, {orImm, "or rm:R 70000"}, {andImm, "and rm:R -70000"},
	{subImm, "sub rm:R 70000"}, {xorImm, "xor rm:R 70000"}, {cmpImm, "cmp rm:R/8 -70000"},
	{imulImm, "imul reg:R rm:R 70000"}, {shlImm, "shl rm:R 63"}, {shrImm, "shr rm:R 5"}, {sarImm, "sar rm:R 32"},
	{test32, "test rm:E reg:E"}, {neg, "neg rm:R"}, {div, "div rm:R"}, {idiv, "idiv rm:R"},
	{prefetcht0, "prefetcht0 rm:/1"}, {prefetcht1, "prefetcht1 rm:/1"},
	{cmov(equal), "cmove reg:R rm:R"}, {cmov(notEqual), "cmovne reg:R rm:R"}, {cmov(less), "cmovl reg:R rm:R"},
	{cmov(greater), "cmovg reg:R rm:R"}, {cmov(less ^ 1), "cmovge reg:R rm:R"}, {cmov(lessEqual), "cmovle reg:R rm:R"},
	{setcc(equal), "sete rm:B"}, {setcc(less), "setl rm:B"}, {setcc(lessEqual), "setle rm:B"},
}

const threeVectors, threeDoubles = " reg:V src:V rm:V/V", " reg:X src:X rm:X/8"

// encodings has x or y for VEX with that width, and X, Y or Z for EVEX.
var vectorRows = []struct {
	form            vectorForm
	encodings, text string
}{
	{vmovups, "xyXYZ", "vmovups reg:V rm:V/V"}, {vmovupsStore, "xyXYZ", "vmovups rm:/V reg:V"},
	{vmovss, "xX", "vmovss reg:X rm:/4"}, {vmovssStore, "xX", "vmovss rm:/4 reg:X"},
	{vmovsd, "xX", "vmovsd reg:X rm:/8"}, {vmovsdStore, "xX", "vmovsd rm:/8 reg:X"},
	{vmovdIn, "xX", "vmovd reg:X rm:E"}, {vmovdOut, "xX", "vmovd rm:E reg:X"},
	{vmovqIn, "xX", "vmovq reg:X rm:R"}, {vmovqOut, "xX", "vmovq rm:R reg:X"},
	{vbroadcastss, "yZ", "vbroadcastss reg:V rm:X/4"}, {vmaskmovps, "y", "vmaskmovps reg:V src:V rm:/V"},
	{vextractps, "xX", "vextractps rm:/4 reg:X 2"},
	{vpextrb, "xX", "vpextrb rm:/1 reg:X 0"}, {vpextrw, "xX", "vpextrw rm:/2 reg:X 0"},

	{vsqrtps, "yZ", "vsqrtps reg:V rm:V"}, {vsqrtps.scalarDouble(), "xX", "vsqrtsd reg:X src:X rm:X"},
	{vandps, "yZ", "vandps" + threeVectors}, {vorps, "yZ", "vorps" + threeVectors}, {vxorps, "xyXZ", "vxorps" + threeVectors},
	{vaddps, "yZ", "vaddps" + threeVectors}, {vaddps.scalarDouble(), "xX", "vaddsd" + threeDoubles},
	{vmulps, "yZ", "vmulps" + threeVectors}, {vmulps.scalarDouble(), "xX", "vmulsd" + threeDoubles},
	{vsubps, "yZ", "vsubps" + threeVectors}, {vsubps.scalarDouble(), "xX", "vsubsd" + threeDoubles},
	{vminps, "yZ", "vminps" + threeVectors}, {vminps.scalarDouble(), "xX", "vminsd" + threeDoubles},
	{vdivps, "yZ", "vdivps" + threeVectors}, {vdivps.scalarDouble(), "xX", "vdivsd" + threeDoubles},
	{vmaxps, "yZ", "vmaxps" + threeVectors}, {vmaxps.scalarDouble(), "xX", "vmaxsd" + threeDoubles},
	{vcmpps, "y", "vcmpltps" + threeVectors}, {vcmpps, "Z", "vcmpltps reg:K src:V rm:V/V"},
	{vcmpps.scalarDouble(), "x", "vcmpltsd" + threeDoubles}, {vcmpps.scalarDouble(), "X", "vcmpltsd reg:K src:X rm:X/8"},
	{vroundps, "y", "vroundps reg:V rm:V 9"}, {vroundps, "Z", "vrndscaleps reg:V rm:V 9"},
	{vroundsd, "x", "vroundsd reg:X src:X rm:X 10"}, {vroundsd, "X", "vrndscalesd reg:X src:X rm:X 10"},
	{vblendps, "y", "vblendps" + threeVectors + " 6"}, {vblendvps, "y", "vblendvps" + threeVectors + " ymm13"},
	{vfmadd132ps, "yZ", "vfmadd132ps" + threeVectors}, {vfmadd132ps.scalarDouble(), "xX", "vfmadd132sd" + threeDoubles},
	{vfmadd213ps, "yZ", "vfmadd213ps" + threeVectors}, {vfmadd213ps.scalarDouble(), "xX", "vfmadd213sd" + threeDoubles},
	{vfmadd231ps, "yZ", "vfmadd231ps" + threeVectors}, {vfmadd231ps.scalarDouble(), "xX", "vfmadd231sd" + threeDoubles},

	{vpaddd, "yZ", "vpaddd" + threeVectors}, {vpsubd, "yZ", "vpsubd" + threeVectors}, {vpmulld, "yZ", "vpmulld" + threeVectors},
	{vpminsd, "yZ", "vpminsd" + threeVectors}, {vpmaxsd, "yZ", "vpmaxsd" + threeVectors},
	{vpcmpeqd, "y", "vpcmpeqd" + threeVectors}, {vpcmpeqd, "Z", "vpcmpeqd reg:K src:V rm:V"},
	{vpcmpgtd, "y", "vpcmpgtd" + threeVectors}, {vpcmpgtd, "Z", "vpcmpgtd reg:K src:V rm:V"},
	{vpshiftd, "yZ", "vpslld src:V rm:V 3"}, {vpshiftd, "yZ", "vpsrld src:V rm:V 16"}, {vpshiftd, "yZ", "vpsrad src:V rm:V 31"},
	{vpshufb, "y", "vpshufb" + threeVectors},
	{vpmovsxbd, "yZ", "vpmovsxbd reg:V rm:X"}, {vpmovsxwd, "yZ", "vpmovsxwd reg:V rm:H"},
	{vpmovzxbd, "yZ", "vpmovzxbd reg:V rm:X"}, {vpmovzxwd, "yZ", "vpmovzxwd reg:V rm:H"},
	{vpermilps, "xyZ", "vpermilps reg:V rm:V 78"}, {vpermq, "y", "vpermq reg:V rm:V 8"},
	{vperm2f128, "y", "vperm2f128 reg:V src:V rm:V 17"},

	{vcvtdq2ps, "yZ", "vcvtdq2ps reg:V rm:V"}, {vcvttps2dq, "yZ", "vcvttps2dq reg:V rm:V"},
	{vcvtss2sd, "xX", "vcvtss2sd reg:X src:X rm:X"}, {vcvtsd2ss, "xX", "vcvtsd2ss reg:X src:X rm:X"},
	{vcvtsi2ss, "xX", "vcvtsi2ss reg:X src:X rm:R"}, {vcvtsi2sd, "xX", "vcvtsi2sd reg:X src:X rm:R"},
	{vcvttsd2si, "xX", "vcvttsd2si reg:R rm:X"},
	{shlx, "x", "shlx reg:R rm:R src:R"}, {sarx, "x", "sarx reg:R rm:R src:R"}, {shrx, "x", "shrx reg:R rm:R src:R"},

	{kmovw, "x", "kmovw reg:K rm:E"}, {vblendmps, "Z", "vblendmps" + threeVectors},
	{vpmovm2d, "Z", "vpmovm2d reg:V rm:K"}, {vpmovd2m, "Z", "vpmovd2m reg:K rm:V"},
	{vpmovdb, "Z", "vpmovdb rm:X reg:V"}, {vpmovdw, "Z", "vpmovdw rm:H reg:V"},
	{vshuff32x4, "Z", "vshuff32x4 reg:V src:V rm:V 78"},
}

var (
	generalNames = strings.Fields("rax rcx rdx rbx rsp rbp rsi rdi r8 r9 r10 r11 r12 r13 r14 r15")
	vectorNames  = map[int]string{xmm: "xmm", ymm: "ymm", zmm: "zmm"}
	sizeNames    = map[int]string{1: "byte", 2: "word", 4: "dword", 8: "qword", xmm: "xmmword", ymm: "ymmword", zmm: "zmmword"}
)

// named returns the register of a class that is most like a number, and its name.
func named(class string, number, width int) (int, string) {
	general := generalNames[number%16]
	switch {
	case class == "V" || class == "H" || class == "X":
		return number, vectorNames[map[string]int{"V": width, "H": width / 2, "X": xmm}[class]] + strconv.Itoa(number)
	case class == "K":
		return number % 8, "k" + strconv.Itoa(number%8)
	case class == "B": // only RAX is used this way
		return rax, "al"
	case class == "R":
		return number % 16, general
	case number%16 >= 8:
		return number % 16, general + map[string]string{"E": "d", "W": "w"}[class]
	}
	return number % 16, map[string]string{"E": "e"}[class] + general[1:]
}

func addressText(o operand, size int) string {
	text := "[" + generalNames[o.register]
	if o.scale == 1 {
		text += " + " + generalNames[o.index]
	} else if o.scale > 1 {
		text += fmt.Sprintf(" + %d*%s", o.scale, generalNames[o.index])
	}
	if o.displacement > 0 {
		text += fmt.Sprint(" + ", o.displacement)
	} else if o.displacement < 0 {
		text += fmt.Sprint(" - ", -o.displacement)
	}
	if size > 0 {
		text = sizeNames[size] + " ptr " + text
	}
	return text + "]"
}

// instance fills in a row's text with registers, and with memory if there is any. It reports false if the row
// takes no such operand.
func instance(text string, width int, numbers [3]int, address *operand) (in vectorInstr, _ string, ok bool) {
	words := strings.Fields(text)
	for i, word := range words {
		field, pattern, _ := strings.Cut(word, ":")
		class, size, mayBeMemory := strings.Cut(pattern, "/")
		switch value, err := strconv.Atoi(word); {
		case field == "reg":
			in.reg, words[i] = named(class, numbers[0], width)
		case field == "src":
			in.source, words[i] = named(class, numbers[1], width)
		case field == "rm" && address == nil && class != "":
			in.rm.register, words[i] = named(class, numbers[2], width)
		case field == "rm" && address != nil && mayBeMemory:
			bytes, _ := strconv.Atoi(strings.Replace(size, "V", strconv.Itoa(width), 1))
			in.rm, words[i] = *address, addressText(*address, bytes)
		case field == "rm":
			return in, "", false
		case err == nil && value == int(int8(value)):
			in.immediate = []byte{byte(value)}
		case err == nil:
			in.immediate = imm32(value)
		case word == "ymm13":
			in.immediate = []byte{13 << 4}
		case strings.HasPrefix(word, "vcmplt"):
			in.immediate = []byte{1}
		}
	}
	if digit, isShift := map[string]int{
		"vpslld": digitShiftLeft, "vpsrld": digitShiftRightLogical, "vpsrad": digitShiftRightArithmetic,
	}[words[0]]; isShift {
		in.reg = digit
	}
	in.width = width
	return in, words[0] + " " + strings.Join(words[1:], ", "), true
}

func indexed(base, index, scale, displacement int) operand {
	return operand{inMemory: true, register: base, index: index, scale: scale, displacement: displacement}
}

// addresses returns a few, which show how a form scales a short displacement, or else every mode there is.
func addresses(every bool) []operand {
	all := []operand{memory(3, 0), memory(13, -64), memory(6, 129), indexed(12, 9, 4, 128)}
	if !every {
		return all
	}
	for base := range 16 {
		all = append(all, memory(base, 0), memory(base, 64), indexed(base, 15-base|1, 1<<(base%4), 0))
	}
	for _, displacement := range []int{1, 127, 128, -128, -129, 127 * zmm, 128 * zmm, -128 * zmm, math.MaxInt32, math.MinInt32} {
		all = append(all, memory(rsi, displacement), indexed(rbp, 12, 8, displacement))
	}
	return all
}

// eachInstance calls emit for a row with each combination of registers, and then with memory.
func eachInstance(table *asmtest.Table, text string, width int, numbers [][3]int, emit func(*assembler, vectorInstr)) {
	add := func(numbers [3]int, address *operand) {
		if in, text, ok := instance(text, width, numbers, address); ok {
			a := new(assembler)
			emit(a, in)
			table.Add(a.code, "%s", text)
		}
	}
	for _, combination := range numbers {
		add(combination, nil)
	}
	for i, address := range addresses(strings.HasPrefix(text, "mov reg:R") || strings.HasPrefix(text, "vaddps")) {
		add(numbers[i%len(numbers)], &address)
	}
}

func TestEncodings(t *testing.T) {
	table := new(asmtest.Table)
	low := [][3]int{{1, 2, 3}, {9, 6, 0}, {7, 10, 5}, {0, 15, 12}}
	high := [][3]int{{1, 2, 3}, {25, 10, 4}, {6, 18, 13}, {8, 7, 19}, {23, 31, 28}}
	for _, row := range generalRows {
		eachInstance(table, row.text, 0, low, func(a *assembler, in vectorInstr) {
			a.general(row.form, in.reg, in.rm, in.immediate...)
		})
	}
	for _, row := range vectorRows {
		for _, encoding := range row.encodings {
			width, isEVEX := xmm<<(strings.IndexRune("xyzXYZ", encoding)%3), encoding < 'a'
			numbers := map[bool][][3]int{false: low, true: high}[isEVEX]
			eachInstance(table, row.text, width, numbers, func(a *assembler, in vectorInstr) {
				// High registers must bring EVEX about by themselves.
				in.form, in.evex = row.form, isEVEX && max(in.reg, in.source, in.rm.register) < 16
				a.vector(in)
			})
		}
	}
	addOthers(table)
	table.Check(t, asmtest.AMD64)
	asmtest.RequireMentioned(t, "forms.go", "encode_test.go",
		"noDigit", "noPrefix", "prefix66", "prefixF3", "prefixF2", "map0F", "map0F38", "map0F3A", "w0", "w1", "w1InEVEX")
}

func addOthers(table *asmtest.Table) {
	add := func(text string, emit func(a *assembler)) {
		a := new(assembler)
		emit(a)
		table.Add(a.code, "%s", text)
	}
	add("mov r9, -1; movabs rbx, 2147483648; movabs r15, -9223372036854775808", func(a *assembler) {
		a.moveImmediate(9, -1)
		a.moveImmediate(3, 1<<31)
		a.moveImmediate(15, math.MinInt64)
	})
	add("cqo; vzeroupper; ret", func(a *assembler) { a.signExtendRax(); a.leave() })
	add("je 0; jge 0", func(a *assembler) { a.jump(equal); a.jump(less ^ 1) })
	add("vmovups zmm17 {k2} {z}, zmmword ptr [r8 + 64]; vmovups zmmword ptr [rcx + 4] {k2}, zmm9", func(a *assembler) {
		a.vector(vectorInstr{form: vmovups, width: zmm, reg: 17, rm: memory(8, 64), mask: constantMask, zeroing: true})
		a.vector(vectorInstr{form: vmovupsStore, width: zmm, reg: 9, rm: memory(rcx, 4), mask: constantMask})
	})
	add("vblendmps zmm1 {k1}, zmm30, zmm3", func(a *assembler) {
		a.vector(vectorInstr{form: vblendmps, width: zmm, reg: 1, source: 30, rm: register(3), mask: comparisonMask})
	})
	// The pool starts at byte 64, and each displacement counts from the end of its instruction.
	add("vaddps ymm1, ymm2, ymmword ptr [rip + 56]; vcmpltps ymm9, ymm2, ymmword ptr [rip + 79]", func(a *assembler) {
		a.op(vaddps, ymm, 1, 2, a.constant(make([]byte, ymm)))
		a.op(vcmpps, ymm, 9, 2, a.constant(slices.Repeat([]byte{1}, ymm)), 1)
		length := len(a.code)
		a.code = a.finish()[:length]
	})
	for i, text := range []string{
		"nop", "nop", "nop dword ptr [rax]", "nop dword ptr [rax]", "nop dword ptr [rax + rax]", "nop word ptr [rax + rax]",
		"nop dword ptr [rax]", "nop dword ptr [rax + rax]", "nop dword ptr [rax + rax]; nop",
	} {
		add(text, func(a *assembler) {
			a.code = make([]byte, 15-i)
			a.align(16)
			a.code = a.code[15-i:]
		})
	}
}
