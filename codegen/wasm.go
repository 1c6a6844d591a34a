package codegen

import (
	"context"

	"github.com/kiln-aot/kiln/codegen/internal/wasm"
	pb "github.com/kiln-aot/kiln/internal/schedule/schedulepb"
)

// wasmGenerator uses the CPU schedules as a native target does, and links the kernels into a module.
type wasmGenerator struct{ nativeGenerator }

func (wasmGenerator) link(_ context.Context, kernels []kernelCode, schedule *pb.Schedule) ([]byte, error) {
	functions := make([][]byte, len(kernels))
	for i, kernel := range kernels {
		functions[i] = kernel.code
	}
	return wasm.Link(functions, schedule)
}
