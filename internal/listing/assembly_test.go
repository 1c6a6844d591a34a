package listing

import (
	"encoding/hex"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The encoders' tables hold every form of instruction that kernels use. A row may have several.
func TestDecodersKnowEveryInstruction(t *testing.T) {
	for architecture, decode := range map[string]decoder{"amd64": decodeAMD64, "arm64": decodeARM64} {
		table, err := os.ReadFile("../../codegen/internal/" + architecture + "/testdata/encodings.txt")
		require.NoError(t, err)
		for row := range strings.Lines(string(table)) {
			digits, _, _ := strings.Cut(row, " ")
			code, err := hex.DecodeString(digits)
			require.NoError(t, err, row)
			for range strings.Count(row, ";") + 1 {
				text, size := decode(code, 0)
				require.True(t, size > 0 && text != "?", row)
				code = code[size:]
			}
			assert.Empty(t, code, row)
		}
	}
}

func TestConstantsAreRelativeToRIP(t *testing.T) {
	text, _ := decodeAMD64([]byte{0xc5, 0xfc, 0x10, 0x0d, 0x5e, 0, 0, 0}, 0x1a)
	assert.Equal(t, "vmovups ymm1, ymmword ptr [rip+0x5e]", text)
}
