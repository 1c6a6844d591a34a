package native

import (
	"unsafe"

	"golang.org/x/sys/windows"
)

var flushInstructionCache = windows.NewLazySystemDLL("kernel32.dll").NewProc("FlushInstructionCache")

func mapPages(size int) ([]byte, error) {
	address, err := windows.VirtualAlloc(0, uintptr(size), windows.MEM_COMMIT|windows.MEM_RESERVE, windows.PAGE_READWRITE)
	if err != nil {
		return nil, err
	}
	return unsafe.Slice((*byte)(unsafe.Add(nil, address)), size), nil
}

func unmapPages(mapping []byte) error {
	return windows.VirtualFree(Address(mapping), 0, windows.MEM_RELEASE)
}

func makeExecutable(mapping []byte) error {
	var previous uint32
	address, size := Address(mapping), uintptr(len(mapping))
	if err := windows.VirtualProtect(address, size, windows.PAGE_EXECUTE_READ, &previous); err != nil {
		return err
	}
	if ok, _, err := flushInstructionCache.Call(uintptr(windows.CurrentProcess()), address, size); ok == 0 {
		return err
	}
	return nil
}
