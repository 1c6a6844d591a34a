package codegen_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/backend/backendtest"
	"github.com/kiln-aot/kiln/internal/device"
	"github.com/kiln-aot/kiln/internal/wasmcode"
	_ "github.com/kiln-aot/kiln/runner/wasm"
)

func TestWasm(t *testing.T) {
	driver, registered := device.DriverFor(wasmcode.Target)
	require.True(t, registered)
	backendtest.Conform(t, backendtest.Target{Name: wasmcode.Target, Driver: driver}, 40)
}
