//go:build !amd64 && !arm64

package native

// Call is never reached here, since Check refuses every target.
func Call(uintptr, *uintptr, uintptr, int, int) { panic("native code can't run on this processor") }

// Pause tells the processor that the caller is waiting in a loop.
func Pause() {}
