package codegen_test

import (
	"testing"

	"github.com/kiln-aot/kiln/internal/backend/backendtest"
	"github.com/kiln-aot/kiln/internal/device/cpu"
	"github.com/kiln-aot/kiln/internal/native"
)

func nativeTarget(name string) backendtest.Target {
	return backendtest.Target{Name: name, Driver: cpu.Driver, InPlace: true}
}

func TestNative(t *testing.T) {
	for _, name := range native.Targets {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			backendtest.Conform(t, nativeTarget(name), 120)
		})
	}
}
