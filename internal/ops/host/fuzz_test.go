package host_test

import (
	"flag"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/ops/opstest"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// Package opstest damages the shapes, numbers and attributes of the recorded cases. These tests damage their bytes.

var damages = flag.Int("damages", 20, "how many damaged copies of each case's strings to try")

// withString returns a case in which one string of an input is another.
func withString(c *opstest.Case, input, element int, text string) *opstest.Case {
	changed := *c
	changed.Inputs = slices.Clone(c.Inputs)
	changed.Inputs[input] = tensors.Clone(c.Inputs[input])
	tensors.Data[string](changed.Inputs[input])[element] = text
	return &changed
}

// requireSoundOutcome runs a case, which may fail but must not panic or give a malformed tensor.
func requireSoundOutcome(t *testing.T, c *opstest.Case) {
	outputs, _ := c.Run(t.Context())
	for i, output := range outputs {
		require.NoError(t, output.Check(), c.Name)
		require.Equal(t, c.Site.OutputTypes[i], output.DType(), c.Name)
	}
}

func damage(text string, random *rand.Rand) string {
	at := random.IntN(len(text) + 1)
	rest := text[min(at+random.IntN(3), len(text)):]
	switch random.IntN(4) {
	case 0:
		return text[:at]
	case 1:
		return text[:at] + text[random.IntN(at+1):]
	case 2:
		return text[:at] + []string{"\x00", "\xff", `"`, `\`, "\x80"}[random.IntN(5)] + rest
	}
	return text[:at] + string([]byte{byte(random.Uint32())}) + rest
}

func TestDamagedStringsNeverPanic(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for _, c := range opstest.Cases() {
		for input, given := range c.Inputs {
			if given.DType() != tensor.String || given.Shape().Size() == 0 {
				continue
			}
			texts := tensors.Data[string](given)
			for range *damages {
				element := random.IntN(len(texts))
				requireSoundOutcome(t, withString(c, input, element, damage(texts[element], random)))
			}
		}
	}
}

// fuzzOps feeds any bytes to the recorded nodes of some ops, starting from their recorded inputs.
func fuzzOps(f *testing.F, names string) {
	var cases []*opstest.Case
	for _, c := range opstest.Cases() {
		if slices.Contains(strings.Fields(names), c.Site.Op) && c.Inputs[0].Shape().Size() > 0 {
			f.Add(uint(len(cases)), tensors.Data[string](c.Inputs[0])[0])
			cases = append(cases, c)
		}
	}
	f.Fuzz(func(t *testing.T, node uint, data string) {
		requireSoundOutcome(t, withString(cases[node%uint(len(cases))], 0, 0, data))
	})
}

func FuzzExample(f *testing.F) {
	fuzzOps(f, "ParseExample ParseExampleV2 ParseSingleExample ParseSequenceExampleV2 ParseSingleSequenceExample")
}

func FuzzWav(f *testing.F) { fuzzOps(f, "DecodeWav") }

func FuzzJpeg(f *testing.F) { fuzzOps(f, "DecodeJpeg DecodeAndCropJpeg ExtractJpegShape") }

func FuzzOtherImages(f *testing.F) { fuzzOps(f, "DecodeImage DecodePng DecodeGif DecodeBmp") }

func FuzzText(f *testing.F) {
	fuzzOps(f, "ParseTensor DecodeCSV DecodeCompressed UnicodeDecodeWithOffsets StringToNumber StringLower")
}
