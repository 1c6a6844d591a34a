// Package cudacode holds what the compiler and the runtime must agree on for NVIDIA's GPUs: the targets,
// their limits, and the layout of an executable's code. schedule.proto says how its kernels are launched.
package cudacode

import (
	"bytes"

	"github.com/kiln-aot/kiln/internal/diag"
)

// The targets. Each one's PTX runs on cards of that compute capability or any later one.
const (
	SM80 = "cuda-sm80"
	SM90 = "cuda-sm90"
)

// Limits that hold on every such card.
const (
	WarpSize    = 32
	MostThreads = 1024 // in a block
	// MostSharedBytes is what any card can give one block. Those of compute capability 8.6, 8.9 and 12 have no more.
	MostSharedBytes = 99 << 10
	// MostParameterBytes bounds a kernel's arguments.
	MostParameterBytes = 4096
)

// StatusBytes is the size of a schedule's status.
const StatusBytes = 16

// IsTarget reports whether a target is one of these.
func IsTarget(target string) bool { return Capability(target) != 0 }

// Capability returns a target's compute capability, as 10 × major + minor, or 0 for any other target.
func Capability(target string) int {
	switch target {
	case SM80:
		return 80
	case SM90:
		return 90
	}
	return 0
}

// Join returns an executable's code: the text of one PTX module, at least one zero byte, and then the
// module's cubin, if there is one, at a multiple of 64 bytes.
func Join(ptx, cubin []byte) []byte {
	const alignment = 64
	code := append(bytes.Clone(ptx), 0)
	if len(cubin) == 0 {
		return code
	}
	code = append(code, make([]byte, -len(code)&(alignment-1))...)
	return append(code, cubin...)
}

// Split undoes Join. The results share code's memory, where a zero byte follows the text, as the driver
// wants it. A cubin runs only on cards with the target's major version: others need the text.
func Split(code []byte) (ptx, cubin []byte, err error) {
	ptx, rest, terminated := bytes.Cut(code, []byte{0})
	cubin = bytes.TrimLeft(rest, "\x00")
	if !terminated || len(cubin) > 0 && !bytes.HasPrefix(cubin, []byte("\x7fELF")) {
		return nil, nil, diag.Errorf("a GPU executable's code is damaged")
	}
	return ptx, cubin, nil
}
