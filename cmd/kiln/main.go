// Command kiln compiles TensorFlow models ahead of time, and runs, times and inspects the results.
// docs/commands.md is its manual.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kiln-aot/kiln/internal/diag"
	_ "github.com/kiln-aot/kiln/runner/wasm" // the command runs every target
)

const (
	exitFailure = 1
	exitUsage   = 2
)

// The ballast is never touched, so it takes no memory, but the collector counts it. Without it the heap is so small
// that a model with host ops, or a small compile, spends half its time collecting.
const ballastBytes = 16 << 20

func main() {
	ballast := make([]byte, ballastBytes)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C ends the process at once
	status := execute(ctx, os.Args[1:], os.Stdout, os.Stderr)
	runtime.KeepAlive(ballast)
	os.Exit(status)
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "kiln",
		Short: "kiln compiles TensorFlow models into bundles that run without TensorFlow",
		Example: "  kiln compile resnet50/ -o resnet50.kiln\n" +
			"  kiln run resnet50.kiln --inputs in.npz",
		Version:       versionText(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("{{.Version}}")
	root.AddCommand(
		newCompileCommand(), newRunCommand(), newBenchCommand(), withExtract(newInspectCommand()), newVerifyCommand(),
		newDiffCommand(), newExportCommand(), newClusterCommand(), newWorkerCommand(), newVersionCommand(),
		newSnapshotCommand(), newReplayCommand(), newDebugCommand(),
	)
	root.SetGlobalNormalizationFunc(normalizeFlag)
	return root
}

// flagAliases maps saved_model_cli's names to ours.
var flagAliases = map[string]string{"tag-set": "tags", "signature-def": "signature", "signature-def-key": "signature"}

func normalizeFlag(_ *pflag.FlagSet, name string) pflag.NormalizedName {
	name = strings.ReplaceAll(name, "_", "-")
	if ours, ok := flagAliases[name]; ok {
		name = ours
	}
	return pflag.NormalizedName(name)
}

// usageError is a mistake in the command line that only a command's own code can see.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// execute runs a command line and returns its exit status.
func execute(ctx context.Context, args []string, stdout, stderr io.Writer) (status int) {
	if os.Getenv("KILN_DEBUG") == "" {
		defer func() {
			if failure := recover(); failure != nil {
				fmt.Fprintf(stderr, "kiln: internal error: %v\n  hint: this is a bug; KILN_DEBUG=1 shows where\n", failure)
				status = exitFailure
			}
		}()
	}
	// The buffer also remembers a failure to write, so commands need not check each line.
	results := bufio.NewWriter(stdout)
	root, started := newRootCommand(), false
	root.PersistentPreRun = func(*cobra.Command, []string) { started = true }
	root.SetArgs(args)
	root.SetOut(results)
	root.SetErr(stderr)
	command, err := root.ExecuteContextC(ctx)
	if flushErr := results.Flush(); err == nil && flushErr != nil {
		err, started = flushErr, true
	}
	_, misused := errors.AsType[usageError](err)
	switch {
	case err == nil:
		return 0
	case ctx.Err() != nil:
		fmt.Fprintln(stderr, "kiln: interrupted")
	case misused || !started:
		message := printableLines(strings.TrimSpace(err.Error()))
		fmt.Fprintf(stderr, "kiln: %s\nRun '%s --help' for usage.\n", message, command.CommandPath())
		return exitUsage
	default:
		fmt.Fprintf(stderr, "kiln: %s\n", printableLines(err.Error()))
		if fault, ok := errors.AsType[*diag.Panic](err); ok && os.Getenv("KILN_DEBUG") != "" {
			fmt.Fprint(stderr, fault.Stack)
		}
	}
	return exitFailure
}
