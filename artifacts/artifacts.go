// Package artifacts looks inside the bundles that kiln compiles. It runs none of their code.
package artifacts

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/bytecode"
	"github.com/kiln-aot/kiln/internal/diag"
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

// Verify checks every byte of the bundle, for all of its targets.
func (b *Bundle) Verify() error {
	if b.closed {
		return os.ErrClosed
	}
	return b.stored.Verify()
}

// Bytecode disassembles the program of each signature and shape set. The text is for people, and may change.
func (b *Bundle) Bytecode() string {
	var programs []string
	for _, signature := range b.stored.Signatures {
		for _, set := range signature.ShapeSets {
			var inputs []string
			for i, port := range signature.Inputs {
				inputs = append(inputs, fmt.Sprintf("r%d %q %v", i, port.Key, set.Inputs[i]))
			}
			head := fmt.Sprintf("signature %q(%s)\n", signature.Key, strings.Join(inputs, ", "))
			programs = append(programs, head+bytecode.Disassemble(&set.Program, b.stored.Operand))
		}
	}
	return strings.Join(programs, "\n")
}

// irSource matches the position by which an executable's IR names a node.
var irSource = regexp.MustCompile(`@"\d+"`)

// IR returns the optimised IR of each executable that has it, with the node names of the first cluster
// that uses the executable. The text is for people, and may change.
func (b *Bundle) IR() (string, error) {
	if b.closed {
		return "", os.ErrClosed
	}
	firstUse := map[bundle.Hash]*bundle.Cluster{}
	for i := len(b.stored.Clusters) - 1; i >= 0; i-- {
		firstUse[b.stored.Clusters[i].Hash] = &b.stored.Clusters[i]
	}
	var listings []string
	for _, e := range b.stored.Executables {
		text, err := b.stored.Bytes(e.IR)
		if err != nil {
			return "", diag.At(err, "executable %s", e.Hash.Short())
		}
		if cluster := firstUse[e.Hash]; cluster != nil && len(text) > 0 {
			named := irSource.ReplaceAllStringFunc(string(text), func(source string) string {
				if node, known := cluster.NodeOf(strings.Trim(source, `@"`)); known {
					return "@" + strconv.Quote(node.Name)
				}
				return source
			})
			listings = append(listings, fmt.Sprintf("// executable %s for %s\n%s", e.Hash.Short(), e.Target, named))
		}
	}
	return strings.Join(listings, "\n"), nil
}
