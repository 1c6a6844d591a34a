// Package asmtest checks an encoder against an independent disassembler. A test says what each instruction
// should be, in the disassembler's words. With -update, llvm-mc must read the encoder's bytes as that text,
// and the pairs are then written to a file. Without it, the file stands in for llvm-mc.
package asmtest

import (
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "confirm the encodings with llvm-mc, and rewrite the record of them")

// Architecture says how to disassemble.
type Architecture struct {
	flags      []string
	breakpoint []byte // separates the rows
	separator  string // its text
}

// The architectures.
var (
	AMD64 = Architecture{[]string{"-triple=x86_64", "-output-asm-variant=1"}, []byte{0xcc}, "int3"}
	ARM64 = Architecture{[]string{"-triple=aarch64"}, []byte{0, 0, 0x20, 0xd4}, "brk #0"}
)

// Table collects encodings.
type Table struct {
	texts []string
	codes [][]byte
}

// Add adds some code and what it should say. A semicolon separates instructions.
func (table *Table) Add(code []byte, format string, args ...any) {
	table.texts, table.codes = append(table.texts, fmt.Sprintf(format, args...)), append(table.codes, code)
}

// Check compares the table with testdata/encodings.txt.
func (table *Table) Check(t *testing.T, architecture Architecture) {
	const path = "testdata/encodings.txt"
	lines := make([]string, len(table.texts))
	for i, text := range table.texts {
		lines[i] = fmt.Sprintf("%x %s", table.codes[i], text)
	}
	if *update {
		read := architecture.disassemble(t, table.codes)
		for i, text := range table.texts[:min(len(read), len(lines))] {
			assert.Equal(t, text, read[i], "%x", table.codes[i])
		}
		require.False(t, t.Failed() || len(read) != len(lines), "llvm-mc disagrees")
		require.NoError(t, os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o666))
	}
	recorded, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, strings.Split(strings.TrimSpace(string(recorded)), "\n"), lines)
}

func (a Architecture) disassemble(t *testing.T, codes [][]byte) (rows []string) {
	var input strings.Builder
	for _, code := range codes {
		fmt.Fprintf(&input, "% #x % #x\n", code, a.breakpoint)
	}
	command := exec.CommandContext(t.Context(), "llvm-mc", append([]string{"--disassemble"}, a.flags...)...)
	command.Stdin = strings.NewReader(input.String())
	output, err := command.CombinedOutput()
	require.NoError(t, err, "%s", output)
	var row []string
	for line := range strings.Lines(string(output)) {
		for _, comment := range []string{"//", "# "} {
			line, _, _ = strings.Cut(line, comment)
		}
		switch line = strings.Join(strings.Fields(line), " "); line {
		case "", ".text":
		case a.separator:
			rows, row = append(rows, strings.Join(row, "; ")), nil
		default:
			row = append(row, line)
		}
	}
	return rows
}

// RequireMentioned fails unless a test file names everything that a file of forms declares as a variable or
// constant, so that no form is added without a row.
func RequireMentioned(t *testing.T, forms, test string, except ...string) {
	parse := func(path string) *ast.File {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		require.NoError(t, err)
		return file
	}
	mentioned := map[string]bool{}
	for _, name := range except {
		mentioned[name] = true
	}
	ast.Inspect(parse(test), func(node ast.Node) bool {
		if name, ok := node.(*ast.Ident); ok {
			mentioned[name.Name] = true
		}
		return true
	})
	ast.Inspect(parse(forms), func(node ast.Node) bool {
		if declared, ok := node.(*ast.ValueSpec); ok {
			for _, name := range declared.Names {
				assert.True(t, mentioned[name.Name], "%s has no row in %s", name.Name, test)
			}
		}
		return true
	})
}
