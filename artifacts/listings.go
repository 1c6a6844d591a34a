package artifacts

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/kiln-aot/kiln/internal/bytecode"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/listing"
)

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

func (b *Bundle) executables(target string) ([]*listing.Executable, error) {
	if b.closed {
		return nil, os.ErrClosed
	}
	return listing.Read(b.stored, target)
}

// list puts a heading before the text of each executable that has any. text may throw.
func (b *Bundle) list(target string, text func(*listing.Executable) string) (_ string, err error) {
	defer diag.Catch(&err)
	var listings []string
	for _, e := range diag.Must(b.executables(target)) {
		if body := text(e); body != "" {
			listings = append(listings, fmt.Sprintf("// %s\n%s", e.Title(), body))
		}
	}
	return strings.Join(listings, "\n"), nil
}

// irSource matches the position by which an executable's IR names a node.
var irSource = regexp.MustCompile(`@"\d+"`)

// IR returns the optimised IR of a target's executables, or of all if target is empty. Nodes have their names in
// the first cluster that uses the executable. The text is for people, and may change.
func (b *Bundle) IR(target string) (string, error) {
	return b.list(target, func(e *listing.Executable) string {
		return irSource.ReplaceAllStringFunc(string(diag.Must(b.stored.Bytes(e.IR))), func(source string) string {
			if name := e.NodeName(strings.Trim(source, `@"`)); name != "" {
				return "@" + strconv.Quote(name)
			}
			return source
		})
	})
}

// Schedule is like IR, for the launches, loops and checks that make up a call.
func (b *Bundle) Schedule(target string) (string, error) {
	return b.list(target, (*listing.Executable).Schedule)
}

// Assembly is like IR, for the kernels' code: disassembled machine code, PTX, or WebAssembly in hexadecimal.
func (b *Bundle) Assembly(target string) (string, error) {
	return b.list(target, (*listing.Executable).Assembly)
}

// Kernel is a piece of an executable's code. Equal launches share one.
type Kernel struct {
	Executable string `json:"executable"` // its hash
	Target     string `json:"target"`
	Number     int    `json:"number"` // within the executable
	Name       string `json:"name"`
	Offset     int64  `json:"offset"` // in the executable's code
	CodeBytes  int64  `json:"code_bytes"`
	// Launches counts those in a call, with every branch taken once, and one trip for a loop whose count varies.
	Launches int64 `json:"launches"`
	// Tasks are the pieces that threads can share, Flops the arithmetic and Bytes the memory traffic of one launch.
	Tasks int64    `json:"tasks"`
	Flops int64    `json:"flops"`
	Bytes int64    `json:"bytes"`
	Nodes []string `json:"nodes"` // that it computes, in the first cluster that uses the executable
}

// Kernels lists those of a target's executables, or of all if target is empty.
func (b *Bundle) Kernels(target string) ([]Kernel, error) {
	executables, err := b.executables(target)
	kernels := []Kernel{}
	for _, e := range executables {
		uses, _ := e.Usage()
		for i, k := range e.Plan.Kernels {
			kernels = append(kernels, Kernel{
				Executable: e.Hash.String(), Target: e.Target, Number: i, Name: k.Name, Offset: k.Offset, CodeBytes: k.Size,
				Launches: uses[i].Launches, Tasks: k.Tasks, Flops: k.Flops, Bytes: k.Bytes,
				Nodes: each(uses[i].Sources, e.NodeName),
			})
		}
	}
	return kernels, err
}
