package hlo

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheManualListsEveryOpcode(t *testing.T) {
	manual, err := os.ReadFile("../../docs/replay.md")
	assert.NoError(t, err)
	for opcode := range rules {
		assert.Contains(t, string(manual), "`"+opcode+"`")
	}
}
