package ptxsim_test

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// scalarKernel moves its sources through 64-bit memory, around one instruction.
func scalarKernel(name, instruction string, sources int) string {
	letters := map[string]string{}
	for _, match := range regexp.MustCompile(`\b([phrd])(\d)\b`).FindAllStringSubmatch(instruction, -1) {
		letters[match[2]] = match[1]
	}
	widths := map[string]int{"h": 16, "r": 32, "d": 64}
	var text strings.Builder
	fmt.Fprintf(&text, `.entry %s(.param .u64 result, .param .u64 sources) {
		.reg .pred p<4>; .reg .b16 h<4>; .reg .b32 r<4>; .reg .b64 d<4>, out, in, wide;
		ld.param.u64 out, [result]; ld.param.u64 in, [sources];
	`, name)
	for i := 1; i <= sources; i++ {
		if letter := letters[strconv.Itoa(i)]; letter == "p" {
			fmt.Fprintf(&text, "ld.global.b64 wide, [in+%d]; setp.ne.b64 p%d, wide, 0;\n", 8*i, i)
		} else {
			fmt.Fprintf(&text, "ld.global.b%d %s%d, [in+%d];\n", widths[letter], letter, i, 8*i)
		}
	}
	text.WriteString(instruction + ";\n")
	if letter := letters["0"]; letter == "p" {
		text.WriteString("@p0 st.global.b8 [out], 1;\n}\n")
	} else {
		fmt.Fprintf(&text, "st.global.b%d [out], %s0;\n}\n", widths[letter], letter)
	}
	return text.String()
}

func TestScalarInstructions(t *testing.T) {
	table, err := os.ReadFile("testdata/scalars.txt")
	require.NoError(t, err)
	hexadecimal := func(fields string) (values []uint64) {
		for field := range strings.FieldsSeq(fields) {
			value, err := strconv.ParseUint(field, 16, 64)
			require.NoError(t, err)
			values = append(values, value)
		}
		return values
	}
	var rows [][]string
	text := header
	for line := range strings.Lines(string(table)) {
		if row := strings.Split(line, ";"); len(row) == 3 && line[0] != '#' {
			text += scalarKernel(fmt.Sprint("row", len(rows)), row[0], len(strings.Fields(row[1])))
			rows = append(rows, row)
		}
	}
	require.Greater(t, len(rows), 100)
	p := parse(t, text)
	for i, row := range rows {
		t.Run(strings.Fields(row[0])[0], func(t *testing.T) {
			sources := bytesOf(hexadecimal("0 " + row[1]))
			p.expect(t, fmt.Sprint("row", i), shape{blocks: 1, threads: 1}, bytesOf(hexadecimal(row[2])), sources)
		})
	}
}
