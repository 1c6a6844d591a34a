// Package artifacts looks inside the bundles that kiln compiles. It runs none of their code.
package artifacts

import (
	"io"
	"os"

	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/listing"
	"github.com/kiln-aot/kiln/internal/page"
)

// Bundle is an open bundle. It is safe for concurrent use, Close aside.
type Bundle struct {
	stored *bundle.Bundle
	closed bool
}

// IsBundle reports whether path is a regular file that starts as a bundle does.
func IsBundle(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start := make([]byte, len(bundle.Magic))
	_, err = io.ReadFull(file, start)
	return err == nil && string(start) == bundle.Magic
}

// Open reads and checks a bundle's manifest, bytecode included. It leaves weights and code unread.
func Open(path string) (*Bundle, error) { return wrap(bundle.Open(path)) }

// Load is Open for a bundle in memory.
func Load(data []byte) (*Bundle, error) { return wrap(bundle.Load(data)) }

func wrap(stored *bundle.Bundle, err error) (*Bundle, error) {
	if err != nil {
		return nil, err
	}
	return &Bundle{stored: stored}, nil
}

// Close releases the file.
func (b *Bundle) Close() error {
	b.closed = true
	return b.stored.Close()
}

// Verify checks every byte of the bundle, and the schedule of each executable, for all of its targets.
func (b *Bundle) Verify() error {
	if b.closed {
		return os.ErrClosed
	}
	return listing.Verify(b.stored)
}

// WriteHTML writes a page about the bundle that needs no other file: its graph, sizes, kernels and arenas.
func (b *Bundle) WriteHTML(w io.Writer, title string) error {
	executables, err := b.executables("")
	if err != nil {
		return err
	}
	return page.Write(w, title, b.stored, executables, b.Describe())
}
