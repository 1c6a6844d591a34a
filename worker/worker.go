// Package worker serves TensorFlow's eager protocol over gRPC, so that an unmodified TensorFlow client
// can run ops and tf.functions through kiln's compiler. It is what `kiln worker` runs.
package worker

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"time"

	"github.com/kiln-aot/kiln/internal/worker"
)

// Options configure a worker. The zero value is safe: it serves and dials only loopback addresses.
type Options struct {
	// Target is the machine to compile for and to run on, such as "amd64-avx2". The default is "host".
	// For "wasm" or a GPU, the program must also import that device's package under runner.
	Target string
	// Threads is the most threads that one call may use. The default is one for each CPU.
	Threads int

	// TLS, if set, secures every connection. It lets the worker serve beyond loopback only if it is
	// mutual: ClientCAs is set, and ClientAuth is tls.RequireAndVerifyClientCert.
	TLS *tls.Config
	// Insecure lets the worker serve beyond loopback without that. Whoever reaches it can then run ops.
	Insecure bool
	// AllowDial lists the host names, IP addresses and networks (such as "192.0.2.0/24") from which the
	// worker may fetch tensors, besides loopback.
	AllowDial []string

	// MaxMessageBytes is the size of the largest request or answer. The default is 256 MiB.
	MaxMessageBytes int
	// MaxContexts is the most contexts at a time. The default is 256.
	MaxContexts int
	// MaxMemoryBytes bounds the tensors, functions and compiled code of all contexts. The default is 4 GiB.
	MaxMemoryBytes int
	// MaxCompiled is how many compiled ops and functions are kept. The default is 2048.
	MaxCompiled int
	// DrainTimeout is how long the calls in flight may go on once the worker is told to stop.
	// The default is 30 seconds.
	DrainTimeout time.Duration

	// Logger receives the worker's log. The default is slog.Default().
	Logger *slog.Logger
}

// Worker is a server for TensorFlow clients. It serves once, and is safe for concurrent use.
type Worker struct{ server *worker.Server }

// New opens the target's device.
func New(options Options) (*Worker, error) {
	server, err := worker.New(worker.Options(options))
	if err != nil {
		return nil, err
	}
	return &Worker{server}, nil
}

// RegisterContext adds a context of the program's own, which TensorFlow calls a master context. Requests
// may name its id without creating it. It never expires, and clients can neither close nor replace it.
func (w *Worker) RegisterContext(id uint64) error { return w.server.RegisterContext(id) }

// ListenAndServe is Serve on a TCP address, such as "127.0.0.1:7000".
func (w *Worker) ListenAndServe(ctx context.Context, address string) error {
	return w.server.ListenAndServe(ctx, address)
}

// Serve answers calls until ctx is done, lets those in flight finish, and returns nil. It refuses a
// listener that the network can reach, unless the options allow one. The listener and the worker are
// closed when it returns.
func (w *Worker) Serve(ctx context.Context, listener net.Listener) error {
	return w.server.Serve(ctx, listener)
}

// Close stops the worker at once, and frees its contexts and its device. It may be called again.
func (w *Worker) Close() error { return w.server.Close() }
