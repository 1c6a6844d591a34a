// Package bench times a model through the public runner API, as an application would call it.
package bench

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/kiln-aot/kiln/runner"
	"github.com/kiln-aot/kiln/tensor"
)

// Options say what to measure.
type Options struct {
	Duration    time.Duration // for the latency, and again for the throughput
	Concurrency int           // how many callers the throughput is measured with; below 2 it is not measured
	Profile     bool
}

// Report is the output of `kiln bench --json`. Its own latency is that of Execute on device buffers.
type Report struct {
	Signature string  `json:"signature"`
	Target    string  `json:"target"`
	Device    string  `json:"device"`
	LoadMS    float64 `json:"load_ms"` // for the caller to fill in
	Latency
	// Run is the latency of Run, which includes the transfers and makes new outputs.
	Run        Latency     `json:"run"`
	Throughput *Throughput `json:"throughput,omitempty"`
	Profile    []Step      `json:"profile,omitempty"`
}

// Throughput is the rate of several callers together.
type Throughput struct {
	Concurrency    int     `json:"concurrency"`
	CallsPerSecond float64 `json:"calls_per_second"`
}

// Step is a kernel or a host op, with its figures for an average call.
type Step struct {
	Name   string   `json:"name"`
	Host   bool     `json:"host"`
	Nodes  []string `json:"nodes"`
	Runs   float64  `json:"runs"`
	MS     float64  `json:"ms"`
	Share  float64  `json:"share"` // of the time in all steps
	GFlops float64  `json:"gflops"`
	GBps   float64  `json:"gb_per_second"`
}

// sideShare is how many times shorter than the main measurement the ones beside it are.
const sideShare = 4

// Measure times one signature on the given inputs.
func Measure(
	ctx context.Context, model *runner.Model, signature runner.Signature, inputs tensor.Map, options Options,
) (*Report, error) {
	run := func() error {
		_, err := model.Run(ctx, signature.Key, inputs)
		return err
	}
	if err := run(); err != nil { // it explains wrong inputs best
		return nil, err
	}
	newCall := func() (*call, error) { return bind(ctx, model, signature, inputs) }
	c, err := newCall()
	if err != nil {
		return nil, err
	}
	defer c.free()
	report := &Report{Signature: signature.Key, Target: model.Device().Target, Device: model.Device().Name}
	if report.Latency, err = measureLatency(c.execute, options.Duration); err != nil {
		return nil, err
	}
	if report.Run, err = measureLatency(run, options.Duration/sideShare); err != nil {
		return nil, err
	}
	if options.Concurrency > 1 {
		if report.Throughput, err = measureThroughput(newCall, report.CallsPerSample, options); err != nil {
			return nil, err
		}
	}
	if options.Profile {
		if report.Profile, err = c.profile(options.Duration / sideShare); err != nil {
			return nil, err
		}
	}
	return report, nil
}

// call is a signature with buffers of its own.
type call struct {
	execute     func() error
	profileOnce func() ([]runner.Step, error)
	buffers     []*runner.Buffer
}

func bind(ctx context.Context, model *runner.Model, signature runner.Signature, inputs tensor.Map) (*call, error) {
	c := &call{}
	for range len(signature.Inputs) + len(signature.Outputs) {
		c.buffers = append(c.buffers, model.NewBuffer())
	}
	args, results := c.buffers[:len(signature.Inputs)], c.buffers[len(signature.Inputs):]
	for i, port := range signature.Inputs {
		if input, given := inputs[port.Key]; !given {
			args[i] = nil // it has a default
		} else if err := args[i].Upload(input); err != nil {
			return nil, err
		}
	}
	c.execute = func() error { return model.Execute(ctx, signature.Key, args, results) }
	c.profileOnce = func() ([]runner.Step, error) { return model.Profile(ctx, signature.Key, args, results) }
	return c, nil
}

func (c *call) free() {
	for _, buffer := range c.buffers {
		if buffer != nil {
			buffer.Free()
		}
	}
}

func measureThroughput(newCall func() (*call, error), batch int, options Options) (*Throughput, error) {
	callers := make([]*call, options.Concurrency)
	for i := range callers {
		var err error
		if callers[i], err = newCall(); err != nil {
			return nil, err
		}
		defer callers[i].free()
	}
	counts, failures := make([]int, len(callers)), make([]error, len(callers))
	var running sync.WaitGroup
	start := time.Now()
	for i, c := range callers {
		running.Go(func() {
			var count int
			var err error
			for ; err == nil && (count == 0 || time.Since(start) < options.Duration); count += batch {
				err = repeat(c.execute, batch)
			}
			counts[i], failures[i] = count, err
		})
	}
	running.Wait()
	elapsed, total := time.Since(start), 0
	for _, count := range counts {
		total += count
	}
	return &Throughput{Concurrency: len(callers), CallsPerSecond: ratio(float64(total), elapsed.Seconds())},
		cmp.Or(failures...)
}

// profile averages the steps of several calls, and puts the slowest first.
func (c *call) profile(duration time.Duration) ([]Step, error) {
	var totals []runner.Step
	positions := map[string]int{}
	var calls float64
	var whole time.Duration
	for start := time.Now(); calls == 0 || time.Since(start) < duration; calls++ {
		steps, err := c.profileOnce()
		if err != nil {
			return nil, err
		}
		for _, step := range steps {
			key := step.Name + "\x00" + strings.Join(step.Nodes, "\x00")
			if _, seen := positions[key]; !seen {
				positions[key] = len(totals)
				totals = append(totals, runner.Step{Name: step.Name, Host: step.Host, Nodes: step.Nodes})
			}
			total := &totals[positions[key]]
			total.Runs += step.Runs
			total.Elapsed += step.Elapsed
			total.Flops += step.Flops
			total.Bytes += step.Bytes
			whole += step.Elapsed
		}
	}
	slices.SortStableFunc(totals, func(a, b runner.Step) int { return cmp.Compare(b.Elapsed, a.Elapsed) })
	steps := make([]Step, len(totals))
	for i, total := range totals {
		nanoseconds := float64(total.Elapsed)
		steps[i] = Step{
			Name: total.Name, Host: total.Host, Nodes: append([]string{}, total.Nodes...),
			Runs: float64(total.Runs) / calls, MS: Milliseconds(total.Elapsed) / calls,
			Share:  ratio(nanoseconds, float64(whole)),
			GFlops: ratio(float64(total.Flops), nanoseconds), GBps: ratio(float64(total.Bytes), nanoseconds),
		}
	}
	return steps, nil
}

// ratio gives 0 where a coarse clock saw no time pass, since JSON has no infinity.
func ratio(amount, per float64) float64 {
	if per == 0 {
		return 0
	}
	return amount / per
}
