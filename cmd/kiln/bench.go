package main

import (
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/kiln-aot/kiln/internal/bench"
)

type benchFlags struct {
	callFlags
	measure bench.Options
	json    bool
}

// mostCallers keeps a slip in --concurrency from using up the memory.
const mostCallers = 4096

func newBenchCommand() *cobra.Command {
	var f benchFlags
	cmd := &cobra.Command{
		Use:   "bench BUNDLE|MODEL",
		Short: "Time calls of a signature",
		Long: "Time whole calls of a signature through the library, after a warm-up.\n\n" +
			"\"execute\" is a call on buffers that are already on the device, and \"run\" includes the transfers.\n" +
			"Without --inputs, the inputs are made up.",
		Example: "  kiln bench resnet50.kiln --threads 2 --profile",
		RunE:    f.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.DurationVar(&f.measure.Duration, "duration", 2*time.Second, "measure for this `TIME`")
	flags.IntVar(&f.measure.Concurrency, "concurrency", 1, "also measure the throughput of `N` callers")
	flags.BoolVar(&f.measure.Profile, "profile", false, "also time each kernel and host op")
	flags.BoolVar(&f.json, "json", false, "print JSON")
	f.register(flags)
	return cmd
}

func (f *benchFlags) run(cmd *cobra.Command, args []string) error {
	if f.measure.Duration <= 0 {
		return usagef("--duration must be above zero")
	}
	if f.measure.Concurrency < 1 || f.measure.Concurrency > mostCallers {
		return usagef("--concurrency must be between 1 and %d", mostCallers)
	}
	f.fake = f.fake || len(f.inputs) == 0
	call, err := f.prepare(cmd, args)
	if err != nil {
		return err
	}
	defer call.model.Close()
	if len(f.inputs) == 0 && len(call.inputs) > 0 {
		note(cmd, "timing made-up inputs; give real ones with --inputs")
	}
	report, err := bench.Measure(cmd.Context(), call.model, call.signature, call.inputs, f.measure)
	if err != nil {
		return err
	}
	report.LoadMS = bench.Milliseconds(call.loadTime)
	if f.json {
		return printJSON(cmd.OutOrStdout(), report)
	}
	printBench(cmd.OutOrStdout(), report)
	return nil
}

func printBench(w io.Writer, report *bench.Report) {
	head := newTable()
	head.add("Signature", report.Signature)
	head.add("Device", fmt.Sprintf("%s (%s)", report.Target, report.Device))
	head.add("Load", formatTime(report.LoadMS))
	if rate := report.Throughput; rate != nil {
		head.add("Throughput", fmt.Sprintf("%.1f calls/s with %d callers", rate.CallsPerSecond, rate.Concurrency))
	}
	head.print(w, "")

	times := newTable("CALL", "MEDIAN", "MIN", "P90", "P99", "MAX", "CALLS", "ALLOCATIONS")
	addTimes := func(name string, l bench.Latency) {
		times.add(name, formatTime(l.MedianMS), formatTime(l.MinMS), formatTime(l.P90MS), formatTime(l.P99MS),
			formatTime(l.MaxMS), l.Calls, l.Allocations)
	}
	addTimes("execute", report.Latency)
	addTimes("run", report.Run)
	title := "Latency"
	if report.CallsPerSample > 1 {
		title += " (timed in batches, as the calls are short)"
	}
	times.printSection(w, title)

	steps := newTable("TIME", "SHARE", "RUNS", "GFLOP/s", "GB/s", "KERNEL", "NODES")
	for _, step := range report.Profile {
		const nodesShown = 2
		name := step.Name
		if step.Host {
			name = "host " + name
		}
		steps.add(formatTime(step.MS), fmt.Sprintf("%.1f%%", 100*step.Share), fmt.Sprintf("%.4g", step.Runs),
			formatRate(step.GFlops), formatRate(step.GBps), name, formatSome(step.Nodes, nodesShown))
	}
	steps.printSection(w, "Profile of an average call")
}

func formatRate(rate float64) string {
	if rate == 0 {
		return "-"
	}
	return fmt.Sprintf("%.1f", rate)
}
