package export

import (
	"debug/elf"
	"encoding/binary"

	"github.com/kiln-aot/kiln/internal/native"
)

// processor is what an object file needs to know of a native target.
type processor struct {
	machine elf.Machine
	// Macro is what C compilers define for the architecture.
	Macro string
	// enter is a C function of (table, scratch, begin, end, kernel) that does what native.Call does. It also
	// keeps the registers and the floating-point mode of its caller, since kernels follow no C convention.
	enter []byte

	// On amd64: the bits that must be set in ECX of CPUID's leaf 1, in EBX of its leaf 7, and in XCR0.
	Leaf1, Leaf7, SavedState uint32
	Needs                    string
}

// The bits of CPUID and XCR0 for the features that native.Check asks for.
const (
	leaf1FMA, leaf1XSave, leaf1AVX = 1 << 12, 1 << 27, 1 << 28

	leaf7AVX2, leaf7BMI2 = 1 << 5, 1 << 8
	leaf7AVX512          = 1<<16 | 1<<17 | 1<<30 | 1<<31 // F, DQ, BW and VL

	savesYMM = 0b110
	savesZMM = 0b1110_0110
)

var processors = map[string]processor{
	native.AVX2: {
		machine: elf.EM_X86_64, Macro: "__x86_64__", enter: []byte(enterAMD64), Needs: "AVX2, FMA and BMI2",
		Leaf1: leaf1FMA | leaf1XSave | leaf1AVX, Leaf7: leaf7AVX2 | leaf7BMI2, SavedState: savesYMM,
	},
	native.AVX512: {
		machine: elf.EM_X86_64, Macro: "__x86_64__", enter: []byte(enterAMD64),
		Needs: "AVX-512 (F, BW, DQ and VL), FMA and BMI2",
		Leaf1: leaf1FMA | leaf1XSave | leaf1AVX, Leaf7: leaf7AVX2 | leaf7BMI2 | leaf7AVX512, SavedState: savesZMM,
	},
	native.ARM64: {machine: elf.EM_AARCH64, Macro: "__aarch64__", enter: enterARM64(), Needs: "NEON"},
}

const enterAMD64 = "" +
	"\x53" + //                             push rbx
	"\x41\x54\x41\x55\x41\x56\x41\x57" + // push r12, r13, r14 and r15
	"\x48\x83\xec\x10" + //                 sub rsp, 16
	"\x0f\xae\x1c\x24" + //                 stmxcsr [rsp]
	"\xc7\x44\x24\x04\xc0\x9f\x00\x00" + // mov dword [rsp+4], 0x9fc0: the default, with subnormals flushed
	"\x0f\xae\x54\x24\x04" + //             ldmxcsr [rsp+4]
	"\x41\xff\xd0" + //                     call r8
	"\x0f\xae\x14\x24" + //                 ldmxcsr [rsp]
	"\x48\x83\xc4\x10" + //                 add rsp, 16
	"\x41\x5f\x41\x5e\x41\x5d\x41\x5c" + // pop r15, r14, r13 and r12
	"\x5b" + //                             pop rbx
	"\xc3" //                               ret

func enterARM64() []byte {
	code, _ := binary.Append(nil, binary.LittleEndian, []uint32{
		0xa9b67bfd, // stp x29, x30, [sp, #-160]!
		0x910003fd, // mov x29, sp
		0xa90153f3, // stp x19, x20, [sp, #16]
		0xa9025bf5, // stp x21, x22, [sp, #32]
		0xa90363f7, // stp x23, x24, [sp, #48]
		0xa9046bf9, // stp x25, x26, [sp, #64]
		0xd53b4405, // mrs x5, fpcr
		0xa90517fb, // stp x27, x5, [sp, #80]
		0x6d0627e8, // stp d8, d9, [sp, #96]
		0x6d072fea, // stp d10, d11, [sp, #112]
		0x6d0837ec, // stp d12, d13, [sp, #128]
		0x6d093fee, // stp d14, d15, [sp, #144]
		0xd2a02005, // mov x5, #1<<24: the default, with subnormals flushed
		0xd51b4405, // msr fpcr, x5
		0xd63f0080, // blr x4
		0x6d493fee, // ldp d14, d15, [sp, #144]
		0x6d4837ec, // ldp d12, d13, [sp, #128]
		0x6d472fea, // ldp d10, d11, [sp, #112]
		0x6d4627e8, // ldp d8, d9, [sp, #96]
		0xa94517fb, // ldp x27, x5, [sp, #80]
		0xd51b4405, // msr fpcr, x5
		0xa9446bf9, // ldp x25, x26, [sp, #64]
		0xa94363f7, // ldp x23, x24, [sp, #48]
		0xa9425bf5, // ldp x21, x22, [sp, #32]
		0xa94153f3, // ldp x19, x20, [sp, #16]
		0xa8ca7bfd, // ldp x29, x30, [sp], #160
		0xd65f03c0, // ret
	})
	return code
}
