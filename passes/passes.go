// Package passes holds the compiler's transformations. Applications use package compiler, which runs
// them; this package offers only their names, their options and an entry point for each level.
package passes

import (
	"context"
	"time"

	"github.com/kiln-aot/kiln/internal/plan"
	"github.com/kiln-aot/kiln/internal/program"
	"github.com/kiln-aot/kiln/passes/internal/graphpass"
	"github.com/kiln-aot/kiln/passes/internal/irpass"
	"github.com/kiln-aot/kiln/passes/internal/manager"
)

// Options apply to the passes of every level.
type Options struct {
	// Disabled names optional passes to skip.
	Disabled []string
	// DumpTo, if set, is a folder that receives the program after each pass that changed it.
	DumpTo string
	// Verify checks the program after every pass, and not only after the last.
	Verify bool
	// Timing, if set, is told how long each pass took. It may be called concurrently.
	Timing func(pass string, elapsed time.Duration)
}

// Info describes a pass.
type Info struct {
	Name     string
	Level    string // "graph" or "ir"
	Summary  string
	Required bool // it can't be disabled
}

// List describes the passes in the order in which they run.
func List() []Info {
	return append(describe("graph", graphpass.Table), describe("ir", irpass.Table)...)
}

func describe[U manager.Unit](level string, table []manager.Pass[U]) []Info {
	var infos []Info
	for _, pass := range table {
		infos = append(infos, Info{Name: pass.Name, Level: level, Summary: pass.Summary, Required: pass.Required})
	}
	return infos
}

// Graph runs the graph passes, which leave each entry of the program as clusters of IR and the host
// ops between them.
func Graph(ctx context.Context, p *program.Program, options Options) error {
	return manager.Run(ctx, graphpass.Table, p, "graph", manager.Options(options))
}

// IR runs the IR passes, which take one cluster to a plan of kernels for a target. label starts the
// names of its dump files.
func IR(ctx context.Context, unit *plan.Unit, label string, options Options) error {
	return manager.Run(ctx, irpass.Table, unit, label, manager.Options(options))
}
