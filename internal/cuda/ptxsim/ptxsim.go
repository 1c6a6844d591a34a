// Package ptxsim executes PTX on the CPU, so that the GPU target can be tested without a card. Only tests
// may import it.
//
// It follows NVIDIA's description of the instruction set, and turns what that leaves undefined into errors:
// an access that is misaligned or leaves the buffer that its pointer came from, a read of shared memory that
// nothing wrote or that cp.async is still filling, a race between threads, a barrier or a warp-wide
// instruction that only some threads reach, and a store, branch or address that depends on an undefined
// value. It does not check operands' types, which is the assembler's job, and says nothing about speed.
package ptxsim

import (
	"fmt"

	"github.com/kiln-aot/kiln/internal/diag"
)

// Module is parsed PTX. It is safe for concurrent use.
type Module struct {
	// Version is that of the instruction set, times ten: 78 for 7.8.
	Version int
	// Target is the oldest compute capability that can run the module, times ten: 80 for sm_80.
	Target int
	// TargetOnly means that newer cards cannot, as with sm_90a.
	TargetOnly bool
	Kernels    map[string]*Kernel
}

// Kernel is one entry point of a module.
type Kernel struct {
	Name string
	// ParamBytes holds the size of each parameter.
	ParamBytes []int
	// StaticShared is the number of bytes of shared memory that the kernel declares with a size.
	StaticShared int

	module        *Module
	code          []instruction
	registers     int
	constants     []register
	specials      []specialUse
	variables     []*variable // those that it uses
	mostThreads   int
	requiredBlock [3]int
}

// Launch says how to run a kernel.
type Launch struct {
	Grid, Block [3]int
	// SharedBytes is the size of the dynamic shared memory.
	SharedBytes int
	Args        []Arg
	// Report, if set, has this launch's counts added to it, which slows the launch.
	Report *Report
}

// Arg is a pointer to Size bytes at an Offset in Memory, or else the plain Value.
type Arg struct {
	Memory       *Memory
	Offset, Size int
	ReadOnly     bool
	Value        uint64
}

// Limits that every card from sm_80 on shares.
const (
	warpSize         = 32
	mostBlockThreads = 1024
	mostStaticShared = 48 << 10
	mostParamBytes   = 4096
)

var (
	largestGrid  = [3]int{1<<31 - 1, 65535, 65535}
	largestBlock = [3]int{1024, 1024, 64}
)

// Check reports whether a card would accept the launch.
func (k *Kernel) Check(launch Launch) error {
	for axis := range largestGrid {
		if size := launch.Grid[axis]; size < 1 || size > largestGrid[axis] {
			return fmt.Errorf("kernel %s: the grid %v is out of range", k.Name, launch.Grid)
		}
		if size := launch.Block[axis]; size < 1 || size > largestBlock[axis] {
			return fmt.Errorf("kernel %s: the block %v is out of range", k.Name, launch.Block)
		}
	}
	mostShared := 163 << 10
	if k.module.Target >= 90 {
		mostShared = 227 << 10
	}
	switch {
	case product(launch.Block) > k.mostThreads:
		return fmt.Errorf("kernel %s: the block %v has more than %d threads", k.Name, launch.Block, k.mostThreads)
	case k.requiredBlock != [3]int{} && k.requiredBlock != launch.Block:
		return fmt.Errorf("kernel %s: it requires the block %v, not %v", k.Name, k.requiredBlock, launch.Block)
	case launch.SharedBytes < 0 || k.StaticShared+launch.SharedBytes > mostShared:
		return fmt.Errorf("kernel %s: %d bytes of shared memory are more than sm_%d has",
			k.Name, k.StaticShared+launch.SharedBytes, k.module.Target)
	case len(launch.Args) != len(k.ParamBytes):
		return fmt.Errorf("kernel %s: it takes %d parameters, not %d", k.Name, len(k.ParamBytes), len(launch.Args))
	}
	for i, arg := range launch.Args {
		if arg.Memory == nil {
			continue
		}
		if k.ParamBytes[i] != 8 || arg.Offset < 0 || arg.Size < 0 || arg.Offset+arg.Size > arg.Memory.Size() {
			return fmt.Errorf("kernel %s: parameter %d is not a pointer into its memory", k.Name, i)
		}
	}
	return nil
}

// Run executes the grid, one block after another, and stops at the first fault.
func (k *Kernel) Run(launch Launch) error {
	if err := k.Check(launch); err != nil {
		return err
	}
	g := newGrid(k, launch)
	defer g.release()
	if err := diag.Try(g.run); err != nil {
		return fmt.Errorf("kernel %s, %s: %w", k.Name, g.place(), err)
	}
	return nil
}

func product(dims [3]int) int { return dims[0] * dims[1] * dims[2] }

// coordinates splits a linear index, with x varying fastest.
func coordinates(index int, dims [3]int) [3]int {
	return [3]int{index % dims[0], index / dims[0] % dims[1], index / (dims[0] * dims[1])}
}
