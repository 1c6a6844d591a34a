package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/kiln-aot/kiln/artifacts"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/replay"
)

type verifyFlags struct {
	snapshots []string
	device    string
	replay    replay.Options
}

func newVerifyCommand() *cobra.Command {
	var f verifyFlags
	cmd := &cobra.Command{
		Use:   "verify BUNDLE",
		Short: "Check every checksum, the bytecode and the schedules of a bundle, without running it",
		Long: "Check every checksum, the bytecode and the schedules of a bundle, without running it.\n\n" +
			"With --snapshot, also run it and check its answers.",
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringArrayVar(&f.snapshots, "snapshot", nil, "check the answer to the call in this `FILE` (repeatable)")
	flags.StringVar(&f.device, "device", "", "run it on this `TARGET` (default: the best)")
	registerToleranceFlags(flags, &f.replay.Tolerance)
	return cmd
}

func (f *verifyFlags) run(cmd *cobra.Command, args []string) error {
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
	f.replay.Bundle, f.replay.Compile.Targets = path, []string{f.device}
	var failures []error
	for _, file := range f.snapshots {
		failures = append(failures, diag.At(f.checkAnswer(cmd, file), "%s", file))
	}
	if err := errors.Join(failures...); err != nil {
		return err
	}
	if len(f.snapshots) > 0 {
		fmt.Fprintf(cmd.OutOrStdout(), "%s: ok, and it agrees with %s\n", path, plural(len(f.snapshots), "snapshot"))
	} else {
		fmt.Fprintf(cmd.OutOrStdout(), "%s: ok\n", path)
	}
	return nil
}

func (f *verifyFlags) checkAnswer(cmd *cobra.Command, file string) error {
	outcome, err := replay.File(cmd.Context(), file, f.replay)
	if err != nil {
		return err
	}
	if outcome.Recorded == nil {
		return diag.Errorf("it holds no recorded result")
	}
	for _, text := range outcome.Notes {
		note(cmd, file+": "+text)
	}
	return outcome.Mismatch
}
