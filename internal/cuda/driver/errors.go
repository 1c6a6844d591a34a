package driver

import (
	"fmt"
	"strings"
)

// Code is a result of the driver, and an error that errors.Is can look for.
type Code uint32

// The results that kiln acts on, explains or simulates.
const (
	InvalidValue          Code = 1
	OutOfMemory           Code = 2
	NotInitialized        Code = 3
	StubLibrary           Code = 34
	NoDevice              Code = 100
	InvalidDevice         Code = 101
	InvalidImage          Code = 200
	InvalidContext        Code = 201
	NoBinaryForGPU        Code = 209
	InvalidPTX            Code = 218
	JITCompilerNotFound   Code = 221
	UnsupportedPTXVersion Code = 222
	InvalidHandle         Code = 400
	NotFound              Code = 500
	NotReady              Code = 600
	IllegalAddress        Code = 700
	IllegalInstruction    Code = 715
	MisalignedAddress     Code = 716
	LaunchFailed          Code = 719
	SystemDriverMismatch  Code = 803
)

const kernelFaulted = "a kernel faulted, which is a bug in kiln; this process cannot use the card again"

var codes = map[Code]struct{ name, meaning string }{
	InvalidValue:          {"INVALID_VALUE", ""},
	OutOfMemory:           {"OUT_OF_MEMORY", ""},
	NotInitialized:        {"NOT_INITIALIZED", ""},
	StubLibrary:           {"STUB_LIBRARY", "the library is the toolkit's stub, not the driver's; check LD_LIBRARY_PATH"},
	NoDevice:              {"NO_DEVICE", "the driver sees no GPU"},
	InvalidDevice:         {"INVALID_DEVICE", ""},
	InvalidImage:          {"INVALID_IMAGE", ""},
	InvalidContext:        {"INVALID_CONTEXT", ""},
	NoBinaryForGPU:        {"NO_BINARY_FOR_GPU", ""},
	InvalidPTX:            {"INVALID_PTX", ""},
	JITCompilerNotFound:   {"JIT_COMPILER_NOT_FOUND", "the driver's PTX compiler is missing; compile with --ptxas"},
	UnsupportedPTXVersion: {"UNSUPPORTED_PTX_VERSION", "the driver is too old for this code"},
	InvalidHandle:         {"INVALID_HANDLE", ""},
	NotFound:              {"NOT_FOUND", ""},
	NotReady:              {"NOT_READY", ""},
	IllegalAddress:        {"ILLEGAL_ADDRESS", kernelFaulted},
	IllegalInstruction:    {"ILLEGAL_INSTRUCTION", kernelFaulted},
	MisalignedAddress:     {"MISALIGNED_ADDRESS", kernelFaulted},
	LaunchFailed:          {"LAUNCH_FAILED", kernelFaulted},
	SystemDriverMismatch:  {"SYSTEM_DRIVER_MISMATCH", "the library and the kernel module have different versions"},
}

func (c Code) Error() string {
	if known, ok := codes[c]; ok {
		return "CUDA_ERROR_" + known.name
	}
	return fmt.Sprintf("CUDA error %d", uint32(c))
}

// Error is a call that failed.
type Error struct {
	Call string
	Code Code
	// Name is the driver's own for the code, if it has one.
	Name string
	// Detail is what the PTX compiler or the simulator had to say.
	Detail string
}

func (e *Error) Error() string {
	text := e.Call + ": " + e.Name
	if e.Name == "" {
		text += e.Code.Error()
	}
	if meaning := codes[e.Code].meaning; meaning != "" {
		text += " (" + meaning + ")"
	}
	if detail := strings.TrimSpace(e.Detail); detail != "" {
		text += ": " + detail
	}
	return text
}

func (e *Error) Unwrap() error { return e.Code }
