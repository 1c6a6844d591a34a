package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/kiln-aot/kiln/artifacts"
	"github.com/kiln-aot/kiln/internal/diag"
)

func newVerifyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "verify BUNDLE",
		Short: "Check every checksum and the bytecode of a bundle, without running it",
		RunE:  verify,
	}
}

func verify(cmd *cobra.Command, args []string) error {
	path, err := onePath(args, "bundle")
	if err != nil {
		return err
	}
	bundle, err := artifacts.Open(path)
	if err != nil {
		return err
	}
	defer bundle.Close()
	if err := bundle.Verify(); err != nil {
		return diag.At(err, "%s", path)
	}
	fmt.Fprintf(cmd.OutOrStdout(), "%s: ok\n", path)
	return nil
}
