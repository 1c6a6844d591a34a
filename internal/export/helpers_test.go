package export_test

import (
	"bytes"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/compiler"
	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/bundle/bundletest"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/savedmodel"
	"github.com/kiln-aot/kiln/tensor"
)

const digits = "../../testdata/digits"

// awkwardKeys are in the order in which a signature has them.
var awkwardKeys = []string{
	"", "*/ \n\"??/\\", "0", "Input Ids", "class", "errno", "func", "input-ids", "input_ids", "\u202e\ufeff", "图像", "\xff",
}

func compile(t *testing.T, path string, options compiler.Options) *bundle.Bundle {
	t.Helper()
	model, err := savedmodel.Open(path, savedmodel.Options{})
	require.NoError(t, err)
	defer model.Close()
	var file bytes.Buffer
	_, err = compiler.Compile(t.Context(), model, options, &file)
	require.NoError(t, err)
	loaded, err := bundle.Load(file.Bytes())
	require.NoError(t, err)
	return loaded
}

func finish(t *testing.T, b *bundletest.Builder) *bundle.Bundle {
	t.Helper()
	file, err := b.Bytes()
	require.NoError(t, err)
	loaded, err := bundle.Load(file)
	require.NoError(t, err)
	return loaded
}

// addAwkwardSignatures adds, under each awkward key, a signature that returns its inputs.
func addAwkwardSignatures(b *bundletest.Builder) {
	ports := bundletest.Ports{}
	for _, key := range awkwardKeys {
		ports[key] = bundletest.Spec(tensor.Int32, 1)
	}
	for _, key := range append([]string{"close", "model", "inputs", "0_input", "0 inputs"}, awkwardKeys...) {
		b.ShapeSet(key, ports, ports, false, "return r0 r1 r2 r3 r4 r5 r6 r7 r8 r9 r10 r11")
	}
}

func run(t *testing.T, command *exec.Cmd, stdin []byte) []byte {
	t.Helper()
	var stderr strings.Builder
	command.Stdin, command.Stderr = bytes.NewReader(stdin), &stderr
	stdout, err := command.Output()
	require.NoError(t, err, "%v\n%s", command.Args, &stderr)
	return stdout
}

// digitImages returns the bytes of some images, and the digit that TensorFlow sees in each.
func digitImages(t *testing.T, count int) (pixels []byte, seen string) {
	inputs, err := tensor.ReadFile(digits+"/inputs.npz", nil)
	require.NoError(t, err)
	expected, err := tensor.ReadFile(digits+"/expected.npz", nil)
	require.NoError(t, err)
	probabilities := tensors.Floats(expected["probabilities"])
	for image := range count {
		row, best := probabilities[10*image:][:10], 0
		for digit := range row {
			if row[digit] > row[best] {
				best = digit
			}
		}
		seen += string(rune('0' + best))
	}
	return inputs["image"].Bytes()[:count*8*8*4], seen
}
