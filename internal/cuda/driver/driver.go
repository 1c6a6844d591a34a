// Package driver is the part of NVIDIA's driver API that kiln uses. Package libcuda implements it with the real
// driver, and package simcard with a simulator.
package driver

import "time"

// Handles of the driver's objects. Zero is none.
type (
	Context  uintptr
	Module   uintptr
	Function uintptr
	Stream   uintptr
	Event    uintptr
	Graph    uintptr
	Node     uintptr
	Exec     uintptr // a graph that is ready to launch
)

// Card describes a GPU.
type Card struct {
	Name       string
	Capability int // 10 × major + minor
}

// Launch is a kernel with its arguments, on a grid in one dimension.
type Launch struct {
	Function                     Function
	Blocks, Threads, SharedBytes int
	Args                         []Arg
}

// Arg is one argument of a kernel. A card sees only the value. A simulator holds the kernel to the rest.
type Arg struct {
	Value     uint64
	IsPointer bool
	Size      int // of what it points to
	Written   bool
}

// API is safe for concurrent use, except that a graph or an exec serves one caller at a time. Its errors are
// of type *Error. No method keeps a slice or a Launch, except the pinned memory of a copy.
type API interface {
	// Cards starts the driver, and counts the GPUs. It comes before any other call.
	Cards() (int, error)
	Describe(ordinal int) (Card, error)
	// RetainContext returns a card's primary context, which it shares with any other user of CUDA in the process.
	RetainContext(ordinal int) (Context, error)
	ReleaseContext(ordinal int) error
	// PushContext makes a context current on the calling OS thread. All the methods below need that.
	PushContext(Context) error
	PopContext() error

	// LoadModule takes a cubin, or PTX that ends with a zero byte.
	LoadModule(image []byte) (Module, error)
	UnloadModule(Module) error
	Function(module Module, name string) (Function, error)
	// AllowSharedBytes sets the most dynamic shared memory that a launch may ask for. Until then, a block can
	// have 48 KiB in all.
	AllowSharedBytes(function Function, bytes int) error

	// Allocate returns an address that is aligned to 256 bytes. The size must be positive.
	Allocate(size int) (uint64, error)
	Free(address uint64) error
	AllocatePinned(size int) ([]byte, error)
	FreePinned([]byte) error

	// CreateStream returns a queue of work that waits for no other. Work may begin at any time after it is
	// queued, and is only known to be done once a synchronisation returns.
	CreateStream() (Stream, error)
	DestroyStream(Stream) error
	SynchronizeStream(Stream) error
	CopyToCard(to uint64, pinned []byte, stream Stream) error
	CopyToHost(pinned []byte, from uint64, stream Stream) error
	Zero(address uint64, size int, stream Stream) error
	Launch(launch *Launch, stream Stream) error

	CreateEvent() (Event, error)
	DestroyEvent(Event) error
	RecordEvent(event Event, stream Stream) error
	SynchronizeEvent(Event) error
	Elapsed(start, end Event) (time.Duration, error)

	CreateGraph() (Graph, error)
	DestroyGraph(Graph) error
	// AddKernel adds a node that waits for others, which must be distinct.
	AddKernel(graph Graph, launch *Launch, after []Node) (Node, error)
	Instantiate(Graph) (Exec, error)
	DestroyExec(Exec) error
	// UpdateKernel changes a node for later launches of an exec. The node's graph must still exist.
	UpdateKernel(exec Exec, node Node, launch *Launch) error
	LaunchGraph(exec Exec, stream Stream) error
}
