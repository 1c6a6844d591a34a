//go:build unix

package native

import "golang.org/x/sys/unix"

func mapPages(size int) ([]byte, error) {
	return unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
}

func unmapPages(mapping []byte) error { return unix.Munmap(mapping) }

// The kernel brings the instruction cache up to date when a page becomes executable.
func makeExecutable(mapping []byte) error {
	return unix.Mprotect(mapping, unix.PROT_READ|unix.PROT_EXEC)
}
