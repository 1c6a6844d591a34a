//go:build !unix

package backendtest

import "github.com/kiln-aot/kiln/internal/tensors"

// betweenGuardPages gives plain memory here: Windows would end the process at a fault in generated code.
func betweenGuardPages(size int) (room []byte, release func() error) {
	return tensors.AlignedBytes(size), func() error { return nil }
}
