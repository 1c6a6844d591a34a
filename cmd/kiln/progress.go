package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/kiln-aot/kiln/compiler"
)

// compileWithProgress shows a compilation's progress if standard error is a terminal, and then its notes.
func compileWithProgress(
	cmd *cobra.Command, options compiler.Options, compile func(compiler.Options) (*compiler.Report, error),
) (*compiler.Report, error) {
	var line progressLine
	if file, ok := cmd.ErrOrStderr().(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		line.out = file
		line.columns, _, _ = term.GetSize(int(file.Fd()))
		options.Progress = line.show
	}
	report, err := compile(options)
	line.erase()
	if err != nil {
		return nil, err
	}
	for _, text := range report.Notes {
		note(cmd, text)
	}
	return report, nil
}

// progressLine redraws one line in place. It needs only the carriage return, which every console has.
type progressLine struct {
	out     io.Writer
	columns int // 0 if unknown
	stage   string
	drawnAt time.Time
	width   int
}

func (p *progressLine) show(progress compiler.Progress) {
	const barWidth, redrawInterval = 24, 50 * time.Millisecond
	if progress.Stage == p.stage && time.Since(p.drawnAt) < redrawInterval {
		return
	}
	text := printable(progress.Stage)
	if progress.Total > 0 {
		filled := barWidth * min(max(progress.Done, 0), progress.Total) / progress.Total
		text = fmt.Sprintf("[%-*s] %s %d/%d", barWidth, strings.Repeat("#", filled), text, progress.Done, progress.Total)
	}
	if p.columns > 1 {
		text = text[:min(len(text), p.columns-1)] // a line that wraps can't be redrawn
	}
	fmt.Fprintf(p.out, "\r%-*s", p.width, text)
	p.stage, p.drawnAt, p.width = progress.Stage, time.Now(), len(text)
}

func (p *progressLine) erase() {
	if p.width > 0 {
		fmt.Fprintf(p.out, "\r%*s\r", p.width, "")
	}
}
