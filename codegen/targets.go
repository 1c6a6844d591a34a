package codegen

import (
	"bytes"
	"context"

	"github.com/kiln-aot/kiln/codegen/internal/amd64"
	"github.com/kiln-aot/kiln/codegen/internal/arm64"
	"github.com/kiln-aot/kiln/codegen/internal/cpu"
	"github.com/kiln-aot/kiln/codegen/internal/loop"
	"github.com/kiln-aot/kiln/codegen/internal/wasm"
	"github.com/kiln-aot/kiln/internal/cudacode"
	"github.com/kiln-aot/kiln/internal/machine"
	"github.com/kiln-aot/kiln/internal/native"
	"github.com/kiln-aot/kiln/internal/plan"
	pb "github.com/kiln-aot/kiln/internal/schedule/schedulepb"
	"github.com/kiln-aot/kiln/internal/wasmcode"
)

var targets = []struct {
	name      string
	generator generator
}{
	{native.AVX2, nativeGenerator{amd64.AVX2}},
	{native.AVX512, nativeGenerator{amd64.AVX512}},
	{native.ARM64, nativeGenerator{arm64.NEON}},
	{cudacode.SM80, cudaGenerator{cudacode.SM80}},
	{cudacode.SM90, cudaGenerator{cudacode.SM90}},
	{wasmcode.Target, wasmGenerator{nativeGenerator{wasm.Backend{}}}},
}

func generatorFor(target string) (generator, bool) {
	for _, t := range targets {
		if t.name == target {
			return t.generator, true
		}
	}
	return nil, false
}

// encoder turns a kernel into a CPU's instructions.
type encoder interface {
	Target() loop.Target
	Compile(k *loop.Kernel) (code []byte, frame int)
}

// nativeGenerator pairs the CPU schedules with an encoder.
type nativeGenerator struct{ encoder encoder }

func (g nativeGenerator) kernel(launch *plan.Step, model *machine.Model, described *pb.Kernel) kernelCode {
	k := cpu.Generate(launch, model, g.encoder.Target())
	described.Tasks, described.Cycles = int64(k.Tasks), int64(k.Cycles)
	code, frame := g.encoder.Compile(k.Kernel)
	return kernelCode{code, frame}
}

func (nativeGenerator) link(_ context.Context, kernels []kernelCode, schedule *pb.Schedule) (code []byte, _ error) {
	const alignment = 64
	for i, kernel := range kernels {
		code = append(code, bytes.Repeat([]byte{0}, -len(code)&(alignment-1))...)
		schedule.Kernels[i].Offset, schedule.Kernels[i].Size = int64(len(code)), int64(len(kernel.code))
		code = append(code, kernel.code...)
	}
	return code, nil
}
