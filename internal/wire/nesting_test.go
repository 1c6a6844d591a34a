package wire_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/kiln-aot/kiln/internal/limits"
	"github.com/kiln-aot/kiln/internal/wire"
)

func nested(levels int) (message []byte) {
	for range levels {
		for _, field := range []protowire.Number{1, 4} {
			message = protowire.AppendBytes(protowire.AppendTag(nil, field, protowire.BytesType), message)
		}
	}
	return message
}

func TestCheckNesting(t *testing.T) {
	assert.NoError(t, wire.CheckNesting(nested(limits.Nesting), wire.Recursive(4, 1)))
	assert.ErrorContains(t, wire.CheckNesting(nested(limits.Nesting+1), wire.Recursive(4, 1)), "nested more than")
	assert.NoError(t, wire.CheckNesting(nested(limits.Nesting+1), wire.Recursive(4, 2)), "field 1 may be mere bytes")
	assert.Error(t, wire.CheckNesting(nested(2)[:5], wire.Recursive(4, 1)))
}
