package main

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log/slog"
	"math"
	"os"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/kiln-aot/kiln/internal/diag"
	defaults "github.com/kiln-aot/kiln/internal/worker"
	"github.com/kiln-aot/kiln/worker"
)

type workerFlags struct {
	options                     worker.Options
	listen                      string
	certificate, key, authority string
	logLevel                    slog.Level
	logJSON                     bool
}

func newWorkerCommand() *cobra.Command {
	f := &workerFlags{options: worker.Options{
		MaxMessageBytes: defaults.DefaultMessageBytes, MaxMemoryBytes: defaults.DefaultMemoryBytes,
	}}
	cmd := &cobra.Command{
		Use:     "worker",
		Short:   "Run the ops and functions of TensorFlow clients, over gRPC",
		Example: "  kiln worker --listen 127.0.0.1:7000",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return f.serve(cmd) },
	}
	flags, options := cmd.Flags(), &f.options
	flags.StringVar(&f.listen, "listen", "127.0.0.1:7000", "the `ADDRESS` to serve, as HOST:PORT")
	flags.StringVar(&options.Target, "target", "host", "the `TARGET` to compile for and run on")
	flags.IntVar(&options.Threads, "threads", 0, "the most threads, `N`, that a call may use (default: one for each CPU)")
	flags.StringVar(&f.certificate, "tls-cert", "", "the worker's certificate, a PEM `FILE`")
	flags.StringVar(&f.key, "tls-key", "", "the certificate's private key, a PEM `FILE`")
	flags.StringVar(&f.authority, "tls-client-ca", "", "admit only the clients of the authorities in this PEM `FILE`")
	flags.BoolVar(&options.Insecure, "insecure", false, "serve beyond loopback without mutual TLS, to whoever connects")
	flags.StringSliceVar(&options.AllowDial, "allow-dial", nil,
		"`LIST` of hosts and networks from which tensors may be fetched, besides loopback")
	flags.Var((*sizeFlag)(&options.MaxMessageBytes), "max-message", "the `SIZE` of the largest request or answer")
	flags.Var((*sizeFlag)(&options.MaxMemoryBytes), "max-memory", "the `SIZE` of all tensors, functions and code")
	flags.IntVar(&options.MaxContexts, "max-contexts", defaults.DefaultContexts, "the most contexts, `N`, at a time")
	flags.IntVar(&options.MaxCompiled, "max-compiled", defaults.DefaultCompiled, "keep `N` compiled ops and functions")
	flags.DurationVar(&options.DrainTimeout, "drain-timeout", defaults.DefaultDrainTimeout,
		"how long calls may go on after SIGTERM")
	flags.TextVar(&f.logLevel, "log-level", slog.LevelInfo, "log from this `LEVEL` up: debug, info, warn or error")
	flags.BoolVar(&f.logJSON, "log-json", false, "log a JSON object on each line")
	return cmd
}

func (f *workerFlags) serve(cmd *cobra.Command) (err error) {
	options := f.options
	if options.MaxContexts < 1 || options.MaxCompiled < 1 || options.DrainTimeout <= 0 || options.Threads < 0 {
		return usagef("--max-contexts, --max-compiled, --drain-timeout and --threads must be positive")
	}
	if options.TLS, err = f.loadTLS(); err != nil {
		return err
	}
	logOptions := &slog.HandlerOptions{Level: f.logLevel}
	options.Logger = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), logOptions))
	if f.logJSON {
		options.Logger = slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), logOptions))
	}
	server, err := worker.New(options)
	if err != nil {
		return err
	}
	return server.ListenAndServe(cmd.Context(), f.listen)
}

// loadTLS returns nil if no file was given.
func (f *workerFlags) loadTLS() (*tls.Config, error) {
	if f.certificate == "" && f.key == "" && f.authority == "" {
		return nil, nil
	}
	if f.certificate == "" || f.key == "" || f.authority == "" {
		return nil, usagef("mutual TLS needs all of --tls-cert, --tls-key and --tls-client-ca")
	}
	certificate, err := tls.LoadX509KeyPair(f.certificate, f.key)
	if err != nil {
		return nil, diag.At(err, "--tls-cert and --tls-key")
	}
	text, err := os.ReadFile(f.authority)
	if err != nil {
		return nil, diag.At(err, "--tls-client-ca")
	}
	authorities := x509.NewCertPool()
	if !authorities.AppendCertsFromPEM(text) {
		return nil, diag.Errorf("--tls-client-ca: %s holds no certificate in PEM form", f.authority)
	}
	return &tls.Config{
		Certificates: []tls.Certificate{certificate}, ClientCAs: authorities, ClientAuth: tls.RequireAndVerifyClientCert,
	}, nil
}

// sizeFlag is a number of bytes, such as 512MiB.
type sizeFlag int

func (*sizeFlag) Type() string     { return "size" }
func (f *sizeFlag) String() string { return humanize.IBytes(uint64(*f)) }

func (f *sizeFlag) Set(text string) error {
	bytes, err := humanize.ParseBytes(text)
	if err != nil || bytes == 0 || bytes > math.MaxInt {
		return errors.New("write a positive size, as in 512MiB or 2GiB")
	}
	*f = sizeFlag(bytes)
	return nil
}
