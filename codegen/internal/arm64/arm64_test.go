package arm64

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kiln-aot/kiln/codegen/internal/regalloc"
	"github.com/kiln-aot/kiln/internal/machine"
)

func TestRegisters(t *testing.T) {
	const platform, goroutine, goFrame, link = 18, 28, 29, 30
	for _, reserved := range []uint8{
		tablePointer, scratchPointer, beginTask, endTask, framePointer, temporary, poolPointer,
		platform, goroutine, goFrame, link, zeroRegister,
	} {
		assert.NotContains(t, NEON.machine.Registers[regalloc.General], reserved)
	}
	assert.Len(t, NEON.machine.Registers[regalloc.Vector], machine.NEON.Registers)
	assert.Equal(t, 6, machine.NEON.TileRows(4))
}
