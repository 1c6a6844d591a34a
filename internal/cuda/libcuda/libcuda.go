// Package libcuda calls NVIDIA's driver, without cgo. On Linux, a program that imports it is dynamically linked.
package libcuda

import (
	"errors"
	"fmt"
	"runtime"
	"structs"
	"sync"
	"unsafe"

	"github.com/kiln-aot/kiln/internal/cuda/driver"
)

// Open loads the driver's library. It stays loaded, as the driver keeps threads of its own.
var Open = sync.OnceValues(func() (driver.API, error) { return open(libraryName) })

// function is one of the library's entry points.
type function struct {
	name    string
	address uintptr
}

type library struct {
	errorName, initialize, deviceCount, device, deviceName, deviceAttribute function
	retainContext, releaseContext, pushContext, popContext                  function
	loadModule, unloadModule, moduleFunction, setFunctionAttribute          function
	allocate, free, allocatePinned, freePinned                              function
	createStream, destroyStream, synchronizeStream                          function
	copyToCard, copyToHost, setBytes, launch                                function
	createEvent, destroyEvent, recordEvent, synchronizeEvent, elapsed       function
	createGraph, destroyGraph, addKernel, instantiate, destroyExec          function
	updateKernel, launchGraph                                               function
}

// symbols pairs each function with its names, the newest first. Most names without a suffix belong to a
// 32-bit interface, so an older name is listed only where it takes the same arguments.
func (l *library) symbols() []symbol {
	return []symbol{
		bind(&l.errorName, "cuGetErrorName"),
		bind(&l.initialize, "cuInit"),
		bind(&l.deviceCount, "cuDeviceGetCount"),
		bind(&l.device, "cuDeviceGet"),
		bind(&l.deviceName, "cuDeviceGetName"),
		bind(&l.deviceAttribute, "cuDeviceGetAttribute"),
		bind(&l.retainContext, "cuDevicePrimaryCtxRetain"),
		bind(&l.releaseContext, "cuDevicePrimaryCtxRelease_v2"),
		bind(&l.pushContext, "cuCtxPushCurrent_v2"),
		bind(&l.popContext, "cuCtxPopCurrent_v2"),
		bind(&l.loadModule, "cuModuleLoadDataEx"),
		bind(&l.unloadModule, "cuModuleUnload"),
		bind(&l.moduleFunction, "cuModuleGetFunction"),
		bind(&l.setFunctionAttribute, "cuFuncSetAttribute"),
		bind(&l.allocate, "cuMemAlloc_v2"),
		bind(&l.free, "cuMemFree_v2"),
		bind(&l.allocatePinned, "cuMemHostAlloc"),
		bind(&l.freePinned, "cuMemFreeHost"),
		bind(&l.createStream, "cuStreamCreate"),
		bind(&l.destroyStream, "cuStreamDestroy_v2"),
		bind(&l.synchronizeStream, "cuStreamSynchronize"),
		bind(&l.copyToCard, "cuMemcpyHtoDAsync_v2"),
		bind(&l.copyToHost, "cuMemcpyDtoHAsync_v2"),
		bind(&l.setBytes, "cuMemsetD8Async"),
		bind(&l.launch, "cuLaunchKernel"),
		bind(&l.createEvent, "cuEventCreate"),
		bind(&l.destroyEvent, "cuEventDestroy_v2"),
		bind(&l.recordEvent, "cuEventRecord"),
		bind(&l.synchronizeEvent, "cuEventSynchronize"),
		bind(&l.elapsed, "cuEventElapsedTime_v2", "cuEventElapsedTime"),
		bind(&l.createGraph, "cuGraphCreate"),
		bind(&l.destroyGraph, "cuGraphDestroy"),
		bind(&l.addKernel, "cuGraphAddKernelNode_v2", "cuGraphAddKernelNode"),
		bind(&l.instantiate, "cuGraphInstantiateWithFlags"),
		bind(&l.destroyExec, "cuGraphExecDestroy"),
		bind(&l.updateKernel, "cuGraphExecKernelNodeSetParams_v2", "cuGraphExecKernelNodeSetParams"),
		bind(&l.launchGraph, "cuGraphLaunch"),
	}
}

type symbol struct {
	function *function
	names    []string
}

func bind(f *function, names ...string) symbol { return symbol{f, names} }

func open(path string) (driver.API, error) {
	find, err := load(path)
	if err != nil {
		return nil, err
	}
	l := new(library)
	for _, s := range l.symbols() {
		for _, name := range s.names {
			if s.function.address == 0 {
				*s.function = function{name, find(name)}
			}
		}
		if s.function.address == 0 {
			return nil, fmt.Errorf("the NVIDIA driver is too old: %s lacks %s", path, s.function.name)
		}
	}
	return l, nil
}

// kernelNodeParams is CUDA_KERNEL_NODE_PARAMS. The first version of that ends before kernel.
type kernelNodeParams struct {
	_               structs.HostLayout
	function        uintptr
	grid, block     [3]uint32
	sharedBytes     uint32
	params, extra   uintptr
	kernel, context uintptr
}

// frame holds whatever one call points the driver to. It is on the heap, where nothing moves, and is pooled so
// that a call allocates nothing.
type frame struct {
	args         [11]uintptr
	handle       uintptr
	number       int32
	milliseconds float32
	pointer      *byte // to the driver's own memory
	node         kernelNodeParams
	values       []uint64
	table        []uintptr // the address of each value
	// kept holds any other memory that the call is pointed to.
	kept []unsafe.Pointer
}

var frames = sync.Pool{New: func() any { return new(frame) }}

func newFrame() *frame { return frames.Get().(*frame) }

func (f *frame) release() {
	clear(f.kept)
	f.kept, f.pointer, f.handle = f.kept[:0], nil, 0
	frames.Put(f)
}

// lend returns the address of memory that then stays alive, and off the stack, until the frame is released.
func lend[T any](f *frame, memory *T) uintptr {
	f.kept = append(f.kept, unsafe.Pointer(memory))
	return uintptr(unsafe.Pointer(memory))
}

func (l *library) invoke(f *frame, callee *function, args ...uintptr) error {
	// The result is a C int, and the rest of its register is undefined.
	code := driver.Code(call(callee.address, f.args[:copy(f.args[:], args)]))
	runtime.KeepAlive(f)
	if code == 0 {
		return nil
	}
	failure := &driver.Error{Call: callee.name, Code: code}
	if uint32(call(l.errorName.address, []uintptr{uintptr(code), lend(f, &f.pointer)})) == 0 {
		failure.Name = cString(f.pointer)
	}
	return failure
}

// do calls a function that is given no Go memory.
func (l *library) do(callee *function, args ...uintptr) error {
	f := newFrame()
	defer f.release()
	return l.invoke(f, callee, args...)
}

// create calls a function that stores a handle through its first argument. It may take fewer than two more,
// since on these platforms a C function ignores spare ones.
func create[Handle ~uintptr](l *library, callee *function, first, second uintptr) (Handle, error) {
	f := newFrame()
	defer f.release()
	if err := l.invoke(f, callee, lend(f, &f.handle), first, second); err != nil {
		return 0, err
	}
	return Handle(f.handle), nil
}

func cString(start *byte) string {
	length := 0
	for start != nil && *(*byte)(unsafe.Add(unsafe.Pointer(start), length)) != 0 {
		length++
	}
	return string(unsafe.Slice(start, length))
}

func withDetail(err error, detail string) error {
	if failure, ok := errors.AsType[*driver.Error](err); ok {
		failure.Detail = detail
	}
	return err
}
