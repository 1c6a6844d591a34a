package compiler_test

import (
	"testing"

	"github.com/kiln-aot/kiln/compiler"
	"github.com/kiln-aot/kiln/internal/cuda"
	"github.com/kiln-aot/kiln/internal/cuda/cudatest"
	"github.com/kiln-aot/kiln/internal/cuda/driver"
	"github.com/kiln-aot/kiln/internal/cudacode"
)

// These models have loops, variables, and host ops between their launches.
func TestRecordedModelsOnAGPU(t *testing.T) {
	for _, mode := range []cuda.Mode{cuda.Graphs, cuda.Branches} {
		t.Setenv(cuda.ModeVariable, string(mode))
		for name := range recordings {
			t.Run(string(mode)+"/"+name, func(t *testing.T) {
				cudatest.EachAPI(t, cudacode.SM80, func(t *testing.T, api driver.API) {
					cudatest.Install(t, api)
					replay(t, name, compiler.Options{Targets: []string{cudacode.SM80}})
				})
			})
		}
	}
}
