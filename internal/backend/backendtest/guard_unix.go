//go:build unix

package backendtest

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ir"
)

// betweenGuardPages returns whole pages of at least this size.
func betweenGuardPages(size int) (room []byte, release func() error) {
	// Wide guards also catch an access that is a whole row out.
	const guardPages = 16
	page := os.Getpagesize()
	size, margin := ir.CeilDiv(max(size, 1), page)*page, guardPages*page
	mapping := diag.Must(unix.Mmap(-1, 0, size+2*margin, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON))
	room = mapping[margin : margin+size]
	must(unix.Mprotect(room, unix.PROT_READ|unix.PROT_WRITE))
	return room, func() error { return unix.Munmap(mapping) }
}
