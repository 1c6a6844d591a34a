//go:build amd64 || arm64

package native

// Call runs the tasks from begin up to end of the kernel at an address, with subnormals flushed to zero.
//
//go:noescape
func Call(kernel uintptr, table *uintptr, scratch uintptr, begin, end int)

// Pause tells the processor that the caller is waiting in a loop.
func Pause()
