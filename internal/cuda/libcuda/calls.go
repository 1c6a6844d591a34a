package libcuda

import (
	"time"
	"unsafe"

	"github.com/kiln-aot/kiln/internal/cuda/driver"
)

// Values of the driver's enumerations.
const (
	attributeCapabilityMajor   = 75
	attributeCapabilityMinor   = 76
	attributeMostDynamicShared = 8
	jitErrorLog                = 5
	jitErrorLogSize            = 6
	streamNonBlocking          = 1
	noFlags                    = 0
)

// query calls a function that stores an int through its first argument.
func (l *library) query(callee *function, first, second uintptr) (int, error) {
	f := newFrame()
	defer f.release()
	if err := l.invoke(f, callee, lend(f, &f.number), first, second); err != nil {
		return 0, err
	}
	return int(f.number), nil
}

func (l *library) Cards() (int, error) {
	if err := l.do(&l.initialize, noFlags); err != nil {
		return 0, err
	}
	return l.query(&l.deviceCount, 0, 0)
}

func (l *library) deviceAt(ordinal int) (uintptr, error) {
	device, err := l.query(&l.device, uintptr(ordinal), 0)
	return uintptr(device), err
}

func (l *library) Describe(ordinal int) (driver.Card, error) {
	device, err := l.deviceAt(ordinal)
	if err != nil {
		return driver.Card{}, err
	}
	f, name := newFrame(), make([]byte, 256)
	defer f.release()
	if err := l.invoke(f, &l.deviceName, lend(f, &name[0]), uintptr(len(name)-1), device); err != nil {
		return driver.Card{}, err
	}
	major, err := l.query(&l.deviceAttribute, attributeCapabilityMajor, device)
	if err != nil {
		return driver.Card{}, err
	}
	minor, err := l.query(&l.deviceAttribute, attributeCapabilityMinor, device)
	return driver.Card{Name: cString(&name[0]), Capability: 10*major + minor}, err
}

func (l *library) RetainContext(ordinal int) (driver.Context, error) {
	device, err := l.deviceAt(ordinal)
	if err != nil {
		return 0, err
	}
	return create[driver.Context](l, &l.retainContext, device, 0)
}

func (l *library) ReleaseContext(ordinal int) error {
	device, err := l.deviceAt(ordinal)
	if err != nil {
		return err
	}
	return l.do(&l.releaseContext, device)
}

func (l *library) PushContext(context driver.Context) error {
	return l.do(&l.pushContext, uintptr(context))
}

func (l *library) PopContext() error {
	_, err := create[driver.Context](l, &l.popContext, 0, 0)
	return err
}

func (l *library) LoadModule(image []byte) (driver.Module, error) {
	f, log := newFrame(), make([]byte, 4096)
	defer f.release()
	// A size is passed in the place of a pointer, and the driver overwrites it.
	options, values := [2]int32{jitErrorLog, jitErrorLogSize}, [2]uintptr{lend(f, &log[0]), uintptr(len(log) - 1)}
	err := l.invoke(f, &l.loadModule,
		lend(f, &f.handle), lend(f, &image[0]), uintptr(len(options)), lend(f, &options), lend(f, &values))
	if err != nil {
		return 0, withDetail(err, cString(&log[0]))
	}
	return driver.Module(f.handle), nil
}

func (l *library) UnloadModule(module driver.Module) error {
	return l.do(&l.unloadModule, uintptr(module))
}

func (l *library) Function(module driver.Module, name string) (driver.Function, error) {
	f, terminated := newFrame(), append([]byte(name), 0)
	defer f.release()
	found, err := create[driver.Function](l, &l.moduleFunction, uintptr(module), lend(f, &terminated[0]))
	return found, withDetail(err, name)
}

func (l *library) AllowSharedBytes(function driver.Function, bytes int) error {
	return l.do(&l.setFunctionAttribute, uintptr(function), attributeMostDynamicShared, uintptr(bytes))
}

func (l *library) Allocate(size int) (uint64, error) {
	address, err := create[uintptr](l, &l.allocate, uintptr(size), 0)
	return uint64(address), err
}

func (l *library) Free(address uint64) error { return l.do(&l.free, uintptr(address)) }

func (l *library) AllocatePinned(size int) ([]byte, error) {
	f := newFrame()
	defer f.release()
	if err := l.invoke(f, &l.allocatePinned, lend(f, &f.pointer), uintptr(size), noFlags); err != nil {
		return nil, err
	}
	return unsafe.Slice(f.pointer, size), nil
}

// pinnedAddress needs no care for the garbage collector, since the memory is the driver's.
func pinnedAddress(pinned []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(pinned))) }

func (l *library) FreePinned(pinned []byte) error { return l.do(&l.freePinned, pinnedAddress(pinned)) }

func (l *library) CreateStream() (driver.Stream, error) {
	return create[driver.Stream](l, &l.createStream, streamNonBlocking, 0)
}

func (l *library) DestroyStream(stream driver.Stream) error {
	return l.do(&l.destroyStream, uintptr(stream))
}

func (l *library) SynchronizeStream(stream driver.Stream) error {
	return l.do(&l.synchronizeStream, uintptr(stream))
}

func (l *library) CopyToCard(to uint64, pinned []byte, stream driver.Stream) error {
	return l.do(&l.copyToCard, uintptr(to), pinnedAddress(pinned), uintptr(len(pinned)), uintptr(stream))
}

func (l *library) CopyToHost(pinned []byte, from uint64, stream driver.Stream) error {
	return l.do(&l.copyToHost, pinnedAddress(pinned), uintptr(from), uintptr(len(pinned)), uintptr(stream))
}

func (l *library) Zero(address uint64, size int, stream driver.Stream) error {
	return l.do(&l.setBytes, uintptr(address), 0, uintptr(size), uintptr(stream))
}

// describe lays a launch out for the driver, which reads as many bytes of each value as the kernel takes.
// Hosts are little-endian, so those are the low ones.
func (f *frame) describe(launch *driver.Launch) *kernelNodeParams {
	f.values, f.table = f.values[:0], f.table[:0]
	for _, arg := range launch.Args {
		f.values = append(f.values, arg.Value)
	}
	for i := range f.values {
		f.table = append(f.table, uintptr(unsafe.Pointer(&f.values[i])))
	}
	f.node = kernelNodeParams{
		function: uintptr(launch.Function), sharedBytes: uint32(launch.SharedBytes),
		grid: [3]uint32{uint32(launch.Blocks), 1, 1}, block: [3]uint32{uint32(launch.Threads), 1, 1},
		params: lend(f, unsafe.SliceData(f.table)),
	}
	return &f.node
}

func (l *library) Launch(launch *driver.Launch, stream driver.Stream) error {
	f := newFrame()
	defer f.release()
	params := f.describe(launch).params
	return l.invoke(f, &l.launch, uintptr(launch.Function), uintptr(launch.Blocks), 1, 1, uintptr(launch.Threads), 1, 1,
		uintptr(launch.SharedBytes), uintptr(stream), params, 0)
}

func (l *library) CreateEvent() (driver.Event, error) {
	return create[driver.Event](l, &l.createEvent, noFlags, 0)
}

func (l *library) DestroyEvent(event driver.Event) error {
	return l.do(&l.destroyEvent, uintptr(event))
}

func (l *library) RecordEvent(event driver.Event, stream driver.Stream) error {
	return l.do(&l.recordEvent, uintptr(event), uintptr(stream))
}

func (l *library) SynchronizeEvent(event driver.Event) error {
	return l.do(&l.synchronizeEvent, uintptr(event))
}

func (l *library) Elapsed(start, end driver.Event) (time.Duration, error) {
	f := newFrame()
	defer f.release()
	if err := l.invoke(f, &l.elapsed, lend(f, &f.milliseconds), uintptr(start), uintptr(end)); err != nil {
		return 0, err
	}
	return time.Duration(float64(f.milliseconds) * float64(time.Millisecond)), nil
}

func (l *library) CreateGraph() (driver.Graph, error) {
	return create[driver.Graph](l, &l.createGraph, noFlags, 0)
}

func (l *library) DestroyGraph(graph driver.Graph) error {
	return l.do(&l.destroyGraph, uintptr(graph))
}

func (l *library) AddKernel(graph driver.Graph, launch *driver.Launch, after []driver.Node) (driver.Node, error) {
	f := newFrame()
	defer f.release()
	var dependencies uintptr
	if len(after) > 0 {
		dependencies = lend(f, &after[0])
	}
	err := l.invoke(f, &l.addKernel,
		lend(f, &f.handle), uintptr(graph), dependencies, uintptr(len(after)), lend(f, f.describe(launch)))
	return driver.Node(f.handle), err
}

func (l *library) Instantiate(graph driver.Graph) (driver.Exec, error) {
	return create[driver.Exec](l, &l.instantiate, uintptr(graph), noFlags)
}

func (l *library) DestroyExec(exec driver.Exec) error { return l.do(&l.destroyExec, uintptr(exec)) }

func (l *library) UpdateKernel(exec driver.Exec, node driver.Node, launch *driver.Launch) error {
	f := newFrame()
	defer f.release()
	return l.invoke(f, &l.updateKernel, uintptr(exec), uintptr(node), lend(f, f.describe(launch)))
}

func (l *library) LaunchGraph(exec driver.Exec, stream driver.Stream) error {
	return l.do(&l.launchGraph, uintptr(exec), uintptr(stream))
}
