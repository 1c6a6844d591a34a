package main

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kiln-aot/kiln/compiler"
	"github.com/kiln-aot/kiln/internal/backend"
	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/device/interpreter"
	"github.com/kiln-aot/kiln/internal/divergence"
	"github.com/kiln-aot/kiln/runner"
)

type debugFlags struct {
	callFlags
	search divergence.Options
}

func newDebugCommand() *cobra.Command {
	var f debugFlags
	cmd := &cobra.Command{
		Use:   "debug MODEL --inputs FILE",
		Short: "Name the first node where compiled code and the interpreter part",
		Long: "Run a model's compiled code beside the interpreter, and name the first node where they part.\n\n" +
			"It exits with 1 if they do.",
		Example: "  kiln debug resnet50/ --inputs in.npz --target amd64-avx2",
		RunE:    f.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	f.register(flags)
	registerToleranceFlags(flags, &f.search.Tolerance)
	return cmd
}

func (f *debugFlags) run(cmd *cobra.Command, args []string) error {
	path, err := f.model.path(args, "model")
	if err != nil {
		return err
	}
	if isBundle(path) {
		return usagef("%s is a compiled bundle, but `kiln debug` needs a model", path)
	}
	targets, err := backend.ResolveTargets(f.targets())
	if err != nil {
		return err
	}
	if len(targets) > 1 {
		return usagef("give one target, not %d", len(targets))
	}
	f.options.Targets = []string{targets[0], interpreter.Target}
	if f.device == "" {
		f.device = targets[0]
	}
	// Loading the model checks the device and the inputs as `run` does.
	call, err := f.prepare(cmd, args)
	if err != nil {
		return err
	}
	if err := call.model.Close(); err != nil {
		return err
	}
	report, err := f.find(cmd, call)
	if err != nil {
		return err
	}
	printReport(cmd.OutOrStdout(), targets[0], call.signature, report)
	if report.Parting != nil {
		return errors.New("the compiled model and the interpreter differ")
	}
	return nil
}

func (f *debugFlags) find(cmd *cobra.Command, call *preparedCall) (report *divergence.Report, err error) {
	compiled, err := bundle.Load(call.compiled)
	if err != nil {
		return nil, err
	}
	search := f.search
	search.Device, search.Threads = f.device, f.threads
	search.Build = backend.Options{Precision: f.options.Precision, StrictMath: f.options.StrictMath}
	search.Build.Passes.Disabled = f.options.DisabledPasses
	_, err = compileWithProgress(cmd, f.options, func(options compiler.Options) (*compiler.Report, error) {
		if show := options.Progress; show != nil {
			search.Progress = func(stage string, done, total int) {
				show(compiler.Progress{Stage: stage, Done: done, Total: total})
			}
		}
		report, err = divergence.Find(cmd.Context(), compiled, call.signature.Key, call.inputs, search)
		return &compiler.Report{}, err
	})
	return report, err
}

var causes = map[divergence.Cause]string{
	divergence.Itself: "It also differs when it is compiled alone and given the interpreter's inputs.",
	divergence.Context: "It agrees when it is compiled alone and given the interpreter's inputs. So either it magnifies\n" +
		"  small differences in its inputs, or it goes wrong when it is merged with the nodes around it.",
	divergence.HostOp:  "It is a host op, which is the same code in both runs. It magnifies differences in its inputs.",
	divergence.Elusive: "It is the last node of a cluster that agreed when it was run again, so the fault comes and goes.",
}

func printReport(w io.Writer, target string, signature runner.Signature, report *divergence.Report) {
	parting := report.Parting
	if parting == nil {
		fmt.Fprintf(w, "No difference: %s and the interpreter agree on %s and %s.\n",
			target, plural(len(signature.Outputs), "output"), plural(report.Steps, "step"))
		return
	}
	fmt.Fprintf(w, "%s and the interpreter part at %s\n", target, printable(parting.Node.Place()))
	for _, scope := range parting.Within {
		if scope.Loops {
			fmt.Fprintf(w, "  in trip %d of %s\n", scope.Index+1, printable(scope.Node.Place()))
		} else {
			fmt.Fprintf(w, "  in a branch of %s\n", printable(scope.Node.Place()))
		}
	}
	fmt.Fprintf(w, "  %s\n  %s\n", printableLines(parting.Difference.Error()), causes[parting.Cause])
	if len(parting.Remedies) > 0 {
		fmt.Fprintf(w, "  hint: the difference vanishes with %s\n", strings.Join(parting.Remedies, ", or with "))
	} else if parting.Cause == divergence.Itself || parting.Cause == divergence.Context {
		fmt.Fprintln(w, "  hint: no one pass is the cause; try another --target, or raise --rtol if this is rounding")
	}
	for i, difference := range report.Outputs {
		verdict := "agrees"
		if difference != nil {
			verdict = difference.Error()
		}
		fmt.Fprintf(w, "output %q: %s\n", signature.Outputs[i].Key, verdict)
	}
}
