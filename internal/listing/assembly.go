package listing

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/arch/arm64/arm64asm"
	"golang.org/x/arch/x86/x86asm"

	"github.com/kiln-aot/kiln/internal/cudacode"
	"github.com/kiln-aot/kiln/internal/native"
)

// decoder reads the instruction at the start of code, which lies at an offset. Its size is 0 if it is not known.
type decoder func(code []byte, offset int64) (text string, size int)

var decoders = map[string]decoder{native.AVX2: decodeAMD64, native.AVX512: decodeAMD64, native.ARM64: decodeARM64}

func decodeAMD64(code []byte, offset int64) (string, int) {
	// The library takes one byte too many for this instruction.
	if vzeroupper := []byte{0xc5, 0xf8, 0x77}; bytes.HasPrefix(code, vzeroupper) {
		return "vzeroupper", len(vzeroupper)
	}
	instruction, err := x86asm.Decode(code, 64)
	if err != nil || instruction.Op == 0 {
		return "", 0
	}
	for i, arg := range instruction.Args {
		// In a vector instruction, it also leaves out RIP. Kernels have no absolute addresses.
		if memory, ok := arg.(x86asm.Mem); ok && memory.Base == 0 && memory.Index == 0 {
			memory.Base = x86asm.RIP
			instruction.Args[i] = memory
		}
	}
	return x86asm.IntelSyntax(instruction, uint64(offset), nil), instruction.Len
}

func decodeARM64(code []byte, _ int64) (string, int) {
	instruction, err := arm64asm.Decode(code)
	if err != nil {
		return "?", min(4, len(code))
	}
	return strings.TrimSpace(arm64asm.GNUSyntax(instruction)), 4
}

// Assembly prints the code: PTX as it is, machine code disassembled, and WebAssembly in hexadecimal. Offsets count
// from the start of the executable's code.
func (e *Executable) Assembly() string {
	if cudacode.IsTarget(e.Target) {
		ptx, _, _ := bytes.Cut(e.Image.Code, []byte{0})
		return string(ptx)
	}
	var text strings.Builder
	for i, kernel := range e.Plan.Kernels {
		fmt.Fprintf(&text, "\n// kernel #%d, %s: %d bytes at %#x, %d tasks\n",
			i, kernel.Name, kernel.Size, kernel.Offset, kernel.Tasks)
		code, offset := e.Image.Code[kernel.Offset:][:kernel.Size], kernel.Offset
		// A kernel returns in one place, and its constants follow.
		for decode := decoders[e.Target]; decode != nil && len(code) > 0; {
			instruction, size := decode(code, offset)
			if size == 0 {
				text.WriteString("// the disassembler does not know the next instruction\n")
				break
			}
			fmt.Fprintf(&text, "%6x  %-22x  %s\n", offset, code[:size], instruction)
			if code, offset = code[size:], offset+int64(size); instruction == "ret" {
				break
			}
		}
		const bytesPerLine = 32
		for line := range slices.Chunk(code, bytesPerLine) {
			fmt.Fprintf(&text, "%6x  % x\n", offset, line)
			offset += bytesPerLine
		}
	}
	return text.String()
}
