package main

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/version"
)

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the versions of kiln and of its bundle format",
		Args:  cobra.NoArgs,
		Run:   func(cmd *cobra.Command, _ []string) { fmt.Fprint(cmd.OutOrStdout(), versionText()) },
	}
}

func versionText() string {
	return fmt.Sprintf("kiln %s (%s/%s, %s)\nbundle format %d\n",
		version.Number, runtime.GOOS, runtime.GOARCH, runtime.Version(), bundle.FormatVersion)
}
