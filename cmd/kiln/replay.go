package main

import (
	"fmt"
	"io"
	"math"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kiln-aot/kiln/compiler"
	"github.com/kiln-aot/kiln/internal/compare"
	"github.com/kiln-aot/kiln/internal/hlo"
	"github.com/kiln-aot/kiln/internal/limits"
	"github.com/kiln-aot/kiln/internal/replay"
)

type replayFlags struct {
	options                            replay.Options
	infeedShape                        string
	fake, zeros, printResult, noPasses bool
}

func newReplayCommand() *cobra.Command {
	var f replayFlags
	cmd := &cobra.Command{
		Use:   "replay FILE...",
		Short: "Run recorded calls and XLA modules again, and compare the results",
		Long: "Run recorded calls and XLA modules again, and compare the results.\n\n" +
			"A FILE is a kiln snapshot, one of XLA's HloSnapshot, HloProto and HloModuleProto, or HLO text.\n" +
			"It goes on after a failure or a result that differs, and then exits with 1.",
		Example: "  kiln replay cat.snapshot --bundle next-release.kiln\n" +
			"  kiln replay dump/*.hlo_snapshot.pb --print-result=false\n" +
			"  kiln replay module.hlo --use-fake-data --num-runs 10",
		RunE: f.run,
	}
	flags, options := cmd.Flags(), &f.options
	flags.SortFlags = false
	registerToleranceFlags(flags, &options.Tolerance)
	flags.BoolVar(&f.printResult, "print-result", true, "print each result, and the recorded one")
	flags.BoolVar(&f.fake, "use-fake-data", false, "make up the arguments, and compare nothing")
	flags.BoolVar(&f.zeros, "zeros", false, "the same, with zeros")
	flags.IntVar(&options.Runs, "num-runs", 1, "run `N` times, and print the time of each")
	flags.IntVar(&options.Replicas, "replicas", 0, "run `N` replicas at once (default: as many as the module names)")
	flags.StringVar(&f.infeedShape, "fake-infeed-shape", "", "feed a made-up value of this `SHAPE` to every infeed")
	flags.IntVar(&options.Threads, "threads", 0, "use at most `N` threads in a call (default: one for each CPU)")
	flags.StringVar(&options.Bundle, "bundle", "", "run this `BUNDLE` in place of the one that was recorded")
	flags.StringVar(&options.Model, "model", "", "compile and run this `MODEL` in place of the one that was recorded")
	flags.StringSliceVar(&options.Open.Tags, "tags", nil, "that model's tag set, a `LIST` (default: as recorded)")
	flags.StringArrayVar(&options.Open.Feeds, "feed", nil, "`NAME` of one of its input tensors (default: as recorded)")
	flags.StringArrayVar(&options.Open.Fetches, "fetch", nil, "`NAME` of one of its output tensors (default: as recorded)")
	registerCodeFlags(flags, &options.Compile)
	flags.BoolVar(&f.noPasses, "no-passes", false, "skip every optional pass")
	return cmd
}

func (f *replayFlags) complete(cmd *cobra.Command, args []string) error {
	options := &f.options
	switch {
	case len(args) == 0:
		return usagef("give the path of a snapshot or an XLA module")
	case options.Runs < 1:
		return usagef("--num-runs must be at least 1")
	case cmd.Flags().Changed("replicas") && (options.Replicas < 1 || options.Replicas > limits.Replicas):
		return usagef("--replicas must be from 1 to %d", limits.Replicas)
	case options.Threads < 0:
		return usagef("--threads cannot be %d", options.Threads)
	case options.Model != "" && options.Bundle != "":
		return usagef("give --model or --bundle, not both")
	case len(options.Compile.Targets) > 1:
		return usagef("give one target, not %d", len(options.Compile.Targets))
	case f.zeros:
		options.Arguments = replay.Zeros
	case f.fake:
		options.Arguments = replay.Fake
	}
	if f.infeedShape != "" {
		shape, err := hlo.ParseShape(f.infeedShape)
		if err != nil {
			return usagef("--fake-infeed-shape: %w", err)
		}
		options.Infeed = &shape
	}
	for _, pass := range compiler.Passes() {
		if f.noPasses && !pass.Required {
			options.Compile.DisabledPasses = append(options.Compile.DisabledPasses, pass.Name)
		}
	}
	return nil
}

func (f *replayFlags) run(cmd *cobra.Command, args []string) error {
	if err := f.complete(cmd, args); err != nil {
		return err
	}
	failed := 0
	for _, path := range args {
		outcome, err := replay.File(cmd.Context(), path, f.options)
		if cmd.Context().Err() != nil {
			return cmd.Context().Err()
		}
		if err == nil {
			f.print(cmd, printable(path), outcome)
			err = outcome.Mismatch
		}
		if err != nil {
			failed++
			fmt.Fprintf(cmd.ErrOrStderr(), "%s: error: %s\n", printable(path), printableLines(err.Error()))
		}
	}
	if failed > 0 {
		return fmt.Errorf("%d of %s failed", failed, plural(len(args), "file"))
	}
	return nil
}

func (f *replayFlags) print(cmd *cobra.Command, path string, outcome *replay.Outcome) {
	for _, text := range outcome.Notes {
		note(cmd, path+": "+text)
	}
	if cmd.Flags().Changed("num-runs") {
		for i, elapsed := range outcome.Times {
			fmt.Fprintf(cmd.ErrOrStderr(), "%s: run %d: %s\n", path, i+1, formatTime(elapsed.Seconds()*1000))
		}
	}
	if !f.printResult {
		return
	}
	out := cmd.OutOrStdout()
	defer flush(out)
	for i, replica := range outcome.Replicas {
		which := ""
		if len(outcome.Replicas) > 1 {
			which = fmt.Sprintf(" (replica %d)", i)
		}
		for _, sent := range replica.Outfeed {
			fmt.Fprintf(out, "%s: outfeed%s :: %v:%v\n", path, which, sent.Shape, sent)
		}
		if len(replica.Outfeed) < replica.Outfeeds {
			note(cmd, fmt.Sprintf("%s: only %d of %d outfeeds%s are shown",
				path, len(replica.Outfeed), replica.Outfeeds, which))
		}
		fmt.Fprintf(out, "%s: %s%s :: %v:%v\n", path, printable(outcome.Name), which, replica.Result.Shape, replica.Result)
		if i == 0 && outcome.Recorded != nil {
			fmt.Fprintf(out, "was %v:%v\n", outcome.Recorded.Shape, outcome.Recorded)
		}
	}
}

// flush puts what has been printed before the errors that follow. The buffer remembers a failure.
func flush(out io.Writer) {
	if buffered, ok := out.(interface{ Flush() error }); ok {
		_ = buffered.Flush()
	}
}

func registerToleranceFlags(flags *pflag.FlagSet, tolerance *compare.Tolerance) {
	register := func(name, usage string, field **float64) {
		flags.Func(name, usage, func(text string) error {
			value, err := strconv.ParseFloat(text, 64)
			if err != nil || value < 0 || math.IsNaN(value) || math.IsInf(value, 0) {
				return usagef("it must be a number that is not negative")
			}
			*field = &value
			return nil
		})
	}
	register("rtol", "let a float be off by this `SHARE` of its expected value (default 1e-4 for float32)",
		&tolerance.Relative)
	register("atol", "and by this `AMOUNT` more (default: rtol times the median expected size)", &tolerance.Absolute)
}
