package savedmodel_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/model"
	"github.com/kiln-aot/kiln/savedmodel"
	"github.com/kiln-aot/kiln/tensor"
)

func Example() {
	m, err := savedmodel.Open("../testdata/reader/tf1", savedmodel.Options{})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer m.Close()
	fmt.Println(m.TagSets(), m.Signatures()[0])

	batched, err := m.WithShapes("serving_default", map[string]tensor.Shape{"features": {8, 2}})
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(batched.Signatures()[0].Inputs)
	// Output:
	// [[serve] [gpu serve]] {serving_default map[features:float32[-1,2]] map[scores:float32[-1,3]]}
	// map[features:float32[8,2]]
}

func TestResultsAreCopies(t *testing.T) {
	m, err := savedmodel.Open("../testdata/reader/tf1", savedmodel.Options{})
	require.NoError(t, err)
	defer m.Close()
	m.Signatures()[0].Inputs["features"].Shape[0] = 7
	m.TagSets()[0][0] = "changed"
	assert.Equal(t, tensor.Shape{-1, 2}, model.Unwrap(m).Signatures[0].Inputs[0].Spec.Shape)
	assert.Equal(t, "serve", m.TagSets()[0][0])
	assert.Equal(t, "saved_model.pb", filepath.Base(m.Path()))
	assert.Empty(t, m.Version())
}
