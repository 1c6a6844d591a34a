package main

import (
	"testing"

	"github.com/spf13/pflag"

	"github.com/kiln-aot/kiln/internal/promise"
)

func TestCommandsAndFlagsOnlyGrow(t *testing.T) {
	var lines []string
	for _, command := range newRootCommand().Commands() {
		lines = append(lines, command.Name())
		command.Flags().VisitAll(func(flag *pflag.Flag) {
			lines = append(lines, command.Name()+" --"+flag.Name+" "+flag.Value.Type())
			if flag.Shorthand != "" {
				lines = append(lines, command.Name()+" -"+flag.Shorthand+" is --"+flag.Name)
			}
		})
	}
	promise.Keep(t, "testdata/promised/flags.txt", lines, *update)
}
