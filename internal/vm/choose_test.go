package vm

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/bundle/bundletest"
	"github.com/kiln-aot/kiln/internal/device"
)

type noExecutablePages struct{ device.Device }

func (noExecutablePages) Load(device.Image, [][]byte) (device.Executable, error) {
	return nil, errors.New("executable pages are refused")
}

func TestDeviceChoice(t *testing.T) {
	var opened device.Options
	device.Register(device.Driver{
		Targets: []string{"amd64-avx512", "amd64-avx2", "arm64"},
		Open: func(target string, options device.Options) (device.Device, error) {
			opened = options
			switch target {
			case "amd64-avx512":
				return nil, errors.New("this CPU lacks AVX-512")
			case "amd64-avx2":
				return noExecutablePages{bundletest.Interpreter()}, nil
			}
			return bundletest.Interpreter(), nil
		},
	})
	b := finish(t, bundletest.Sample("mystery", "interp", "arm64", "amd64-avx2", "cuda-sm80", "amd64-avx512"))

	m, err := Open(b, Options{})
	require.NoError(t, err)
	assert.Equal(t, "arm64", m.Target)
	assert.Equal(t, []string{
		"cuda-sm80: this program does not import github.com/kiln-aot/kiln/runner/cuda",
		"amd64-avx512: this CPU lacks AVX-512",
		"amd64-avx2: cluster 0: executable pages are refused",
	}, m.Skipped)
	require.NoError(t, m.Close())

	m, err = Open(b, Options{Device: "arm64:2", Threads: 3})
	require.NoError(t, err)
	assert.Empty(t, m.Skipped)
	assert.Equal(t, device.Options{Threads: 3, Ordinal: 2}, opened)
	require.NoError(t, m.Close())

	_, err = Open(b, Options{Device: "amd64"})
	require.EqualError(t, err, `no executable in the bundle can run on this machine:
  amd64-avx512: this CPU lacks AVX-512
  amd64-avx2: cluster 0: executable pages are refused
  hint: compile the model again with this machine's target, or wasm, in --target`)

	_, err = Open(b, Options{Device: "wasm"})
	require.ErrorContains(t, err, `the bundle was not compiled for "wasm"; its targets are "mystery", "interp"`)
	_, err = Open(b, Options{Device: "cuda:first"})
	require.ErrorContains(t, err, `"cuda:first" is not a device`)
}
