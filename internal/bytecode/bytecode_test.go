package bytecode_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/bundle/bundletest"
	"github.com/kiln-aot/kiln/internal/bytecode"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/tensor"
)

var oneFloat = []tensor.DType{tensor.Float32}

// resolve has an int32 constant, a table, a cluster from float32 to float32, and a host op that gives a float32.
func resolve(op bytecode.Opcode, index int) (bytecode.Operand, bool) {
	operand, ok := map[bytecode.Opcode]bytecode.Operand{
		bytecode.Constant: {Text: "int32[]", Results: []tensor.DType{tensor.Int32}},
		bytecode.Table:    {Results: []tensor.DType{graph.Resource}},
		bytecode.Launch:   {Text: "cafe", Args: oneFloat, Results: oneFloat},
		bytecode.Host:     {AnyArgs: true, Results: oneFloat},
	}[op]
	return operand, ok && index == 0
}

func verify(p bytecode.Program) error { return bytecode.Verify(&p, oneFloat, oneFloat, resolve) }

func TestVerifyAccepts(t *testing.T) {
	for name, assembly := range map[string]string{
		"an input as the output":    "return r0",
		"assigned on both paths":    "branch r0 -> 1, 3; r1 = move r0; jump -> 4; r1 = launch #0 r0; return r1",
		"a loop to the start":       "r0 = launch #0 r0; branch r0 -> 0, 2; return r0",
		"assigned later, run first": "jump -> 2; return r1; r1 = move r0; jump -> 1",
		"a register of two types":   "r1 = constant #0; switch r1 -> 2; r1 = launch #0 r0; return r1",
		"a host op of any arity":    "r1 = host #0 r0, r0, r0; return r1",
	} {
		assert.NoError(t, verify(bundletest.Assemble(1, assembly)), name)
	}
}

func TestVerifyRefuses(t *testing.T) {
	for assembly, want := range map[string]string{
		"":                                 "the program runs past its end",
		"r1 = move r0":                     "the program runs past its end",
		"r1 = launch #1 r0; return r1":     "instruction 0 (launch): index 1 refers to nothing",
		"r1 = launch #0; return r1":        "instruction 0 (launch): it has 0 arguments, but needs 1",
		"launch #0 r0; return r0":          "instruction 0 (launch): it has 0 results, but needs 1",
		"r1, r1 = move r0, r0; return r0":  "instruction 0 (move): it assigns r1 twice",
		"r1 = move r0, r0; return r0":      "instruction 0 (move): it has 1 results, but needs 2",
		"return r0, r0":                    "instruction 0 (return): it has 2 arguments, but needs 1",
		"jump -> 1":                        "instruction 0 (jump): there is no instruction 1 to go to",
		"branch r0 -> 0":                   "instruction 0 (branch): it cannot have 1 targets",
		"branch -> 0, 0":                   "instruction 0 (branch): it has 0 arguments, but needs 1",
		"r1 = constant #0; switch r1":      "instruction 1 (switch): it cannot have 0 targets",
		"switch r0 -> 0":                   "instruction 0 (switch): r0 holds float32, but argument 0 must be int32",
		"r1 = table #0; branch r1 -> 0, 0": "instruction 1 (branch): r1 does not hold a tensor",

		"r1 = constant #0; r2 = move r1; return r2": "instruction 2 (return): r2 holds int32, but argument 0 must be float32",
		"return r1":                                        "r1 may be used before it is assigned",
		"r1 = launch #0 r1; return r1":                     "r1 may be used before it is assigned",
		"branch r0 -> 1, 2; r1 = move r0; return r1":       "r1 may be used before it is assigned",
		"jump -> 1; r0 = move r1; r1 = move r0; jump -> 1": "r1 may be used before it is assigned",
	} {
		assert.EqualError(t, verify(bundletest.Assemble(1, assembly)), want, assembly)
	}
}

func TestVerifyBoundsRegisters(t *testing.T) {
	p := bundletest.Assemble(1, "r1 = move r0; return r1")
	p.Registers = 1
	require.ErrorContains(t, verify(p), "there is no register r1")
	p.Registers = 1 << 30
	require.ErrorContains(t, verify(p), "declares 1073741824 registers")
}

func TestDisassemble(t *testing.T) {
	p := bundletest.Assemble(1, "r1 = constant #0; r2, r0 = move r0, r1; switch r1 -> 3, 4; r2 = launch #0 r2; return r2")
	assert.Equal(t, `0  r1 = constant #0  ; int32[]
1  r2, r0 = move r0, r1
2  switch r1 -> 3, 4
3  r2 = launch #0 r2  ; cafe
4  return r2
`, bytecode.Disassemble(&p, resolve))
}

func TestLastUsesKeepWhatALoopReads(t *testing.T) {
	p := bundletest.Assemble(1, "r1 = move r0; r2 = launch #0 r1; branch r2 -> 1, 3; r3 = move r2; return r3")
	assert.Equal(t, [][]int{{0}, nil, nil, {2}, {3}}, bytecode.LastUses(&p))
}
