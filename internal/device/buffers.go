package device

import (
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ir"
)

// CheckBuffers reports whether buffers in host memory have the sizes that an executable expects.
func CheckBuffers(image Image, args, results []Buffer) error {
	if !fit(image.Params, args) || !fit(image.Results, results) {
		return diag.Errorf("the buffers don't fit an executable that takes %v and gives %v", image.Params, image.Results)
	}
	return nil
}

func fit(types []ir.Type, buffers []Buffer) bool {
	if len(types) != len(buffers) {
		return false
	}
	for i := range types {
		if len(buffers[i].Host) != types[i].Bytes() {
			return false
		}
	}
	return true
}
