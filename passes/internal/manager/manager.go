// Package manager runs a table of passes. One loop owns their timing, dumps and checks.
package manager

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/kiln-aot/kiln/internal/diag"
)

// Unit is what a table of passes works on.
type Unit interface {
	// Verify reports a broken invariant, which is a fault of the pass that ran last.
	Verify() error
	// Dump returns the unit as text.
	Dump() string
}

// Pass is one row of a table.
type Pass[U Unit] struct {
	Name    string
	Summary string
	Run     func(ctx context.Context, unit U) error // it may also throw
	// Required passes can't be disabled.
	Required bool
	// After names a pass that must come earlier in the table.
	After string
}

// Options apply to every table.
type Options struct {
	// Disabled names optional passes to skip.
	Disabled []string
	// DumpTo, if set, is a folder that receives the unit after each pass that changed it.
	DumpTo string
	// Verify checks the unit after every pass, and not only after the last.
	Verify bool
	// Timing, if set, is told how long each pass took. It may be called concurrently.
	Timing func(pass string, elapsed time.Duration)
}

// Run runs a table on a unit. label starts the names of its dump files.
func Run[U Unit](ctx context.Context, table []Pass[U], unit U, label string, options Options) error {
	dumps := dumper{folder: options.DumpTo, label: label}
	if err := dumps.write(0, "input", unit); err != nil {
		return err
	}
	runs := func(pass Pass[U]) bool { return pass.Required || !slices.Contains(options.Disabled, pass.Name) }
	for i, pass := range table {
		if err := ctx.Err(); err != nil {
			return err
		}
		if !runs(pass) {
			continue
		}
		start := time.Now()
		if err := runPass(ctx, pass, unit); err != nil {
			return err
		}
		if options.Timing != nil {
			options.Timing(pass.Name, time.Since(start))
		}
		if err := dumps.write(i+1, pass.Name, unit); err != nil {
			return err
		}
		if options.Verify || !slices.ContainsFunc(table[i+1:], runs) {
			if err := unit.Verify(); err != nil {
				return diag.Errorf("internal error after pass %s: %w", pass.Name, err).
					WithHint("this is a fault in kiln; --dump-to shows each stage")
			}
		}
	}
	return nil
}

func runPass[U Unit](ctx context.Context, pass Pass[U], unit U) (err error) {
	defer diag.Catch(&err)
	return pass.Run(ctx, unit)
}

// CheckOrder reports a row whose After does not name an earlier row.
func CheckOrder[U Unit](table []Pass[U]) error {
	seen := map[string]bool{"": true}
	for _, pass := range table {
		if !seen[pass.After] {
			return fmt.Errorf("pass %s must come after %s", pass.Name, pass.After)
		}
		seen[pass.Name] = true
	}
	return nil
}

type dumper struct {
	folder, label string
	previous      string
}

func (d *dumper) write(position int, pass string, unit Unit) error {
	if d.folder == "" {
		return nil
	}
	text := unit.Dump()
	if text == d.previous {
		return nil
	}
	d.previous = text
	if err := os.MkdirAll(d.folder, 0o777); err != nil {
		return err
	}
	name := fmt.Sprintf("%s.%02d.%s.txt", d.label, position, pass)
	return os.WriteFile(filepath.Join(d.folder, name), []byte(text), 0o666)
}
