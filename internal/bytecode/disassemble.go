package bytecode

import (
	"fmt"
	"strings"
)

// Disassemble prints a verified program, one instruction a line:
//
//	0  r1 = host #0 r0  ; AsString "text"
//	1  branch r1 -> 2, 4
func Disassemble(p *Program, resolve Resolver) string {
	var text strings.Builder
	width := len(fmt.Sprint(len(p.Instructions) - 1))
	for at, in := range p.Instructions {
		fmt.Fprintf(&text, "%*d ", width, at)
		if len(in.Results) > 0 {
			text.WriteString(list(" r", in.Results) + " =")
		}
		text.WriteString(" " + in.Op.String())
		if opcodes[in.Op].indexed {
			fmt.Fprintf(&text, " #%d", in.Index)
		}
		text.WriteString(list(" r", in.Args))
		if len(in.Targets) > 0 {
			text.WriteString(" ->" + list(" ", in.Targets))
		}
		if opcodes[in.Op].indexed {
			operand, _ := resolve(in.Op, in.Index)
			text.WriteString("  ; " + operand.Text)
		}
		text.WriteString("\n")
	}
	return text.String()
}

func list(prefix string, numbers []int) string {
	items := make([]string, len(numbers))
	for i, number := range numbers {
		items[i] = fmt.Sprint(prefix, number)
	}
	return strings.Join(items, ",")
}
