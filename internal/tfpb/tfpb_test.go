package tfpb

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTextSpellsOutAnyValues(t *testing.T) {
	var list CollectionDef_AnyList
	require.NoError(t, UnmarshalText([]byte(`
		value { [type.googleapis.com/tensorflow.AssetFileDef] { filename: "words.txt" } }
		value { [type.googleapis.com/other.Message] { field: 1 } }`), &list))
	var asset AssetFileDef
	require.NoError(t, Unmarshal(list.GetValue()[0].GetValue(), &asset))
	assert.Equal(t, "words.txt", asset.GetFilename())
}

func TestBracesInStringsAndCommentsDoNotNest(t *testing.T) {
	braces := strings.Repeat("{", 2*maxDepth)
	var node NodeDef
	require.NoError(t, UnmarshalText([]byte(`name: "\"`+braces+`" # it's `+braces+"\\\nop: '"+braces+"'"), &node))
	assert.Equal(t, braces, node.GetOp())
}
