package worker

import (
	"cmp"
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"time"

	"github.com/kiln-aot/kiln/internal/backend"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/limits"
)

// Options are described in the public package worker, whose own are converted to these.
type Options struct {
	Target          string
	Threads         int
	TLS             *tls.Config
	Insecure        bool
	AllowDial       []string
	MaxMessageBytes int
	MaxContexts     int
	MaxMemoryBytes  int
	MaxCompiled     int
	DrainTimeout    time.Duration
	Logger          *slog.Logger
}

// The defaults of the options.
const (
	DefaultMessageBytes = 256 << 20
	DefaultContexts     = 256
	DefaultMemoryBytes  = 4 << 30
	DefaultCompiled     = 2048
	DefaultDrainTimeout = 30 * time.Second
)

func (o Options) withDefaults() (Options, error) {
	if min(o.Threads, o.MaxMessageBytes, o.MaxContexts, o.MaxMemoryBytes, o.MaxCompiled) < 0 || o.DrainTimeout < 0 {
		return o, diag.Errorf("a limit can't be negative")
	}
	o.Target = cmp.Or(o.Target, backend.HostTarget)
	o.MaxMessageBytes = min(cmp.Or(o.MaxMessageBytes, DefaultMessageBytes), limits.GraphFileBytes)
	o.MaxContexts = cmp.Or(o.MaxContexts, DefaultContexts)
	o.MaxMemoryBytes = cmp.Or(o.MaxMemoryBytes, DefaultMemoryBytes)
	o.MaxCompiled = cmp.Or(o.MaxCompiled, DefaultCompiled)
	o.DrainTimeout = cmp.Or(o.DrainTimeout, DefaultDrainTimeout)
	o.Logger = cmp.Or(o.Logger, slog.Default())
	return o, nil
}

// system is what a server takes from the world around it, so that tests can replace it.
type system struct {
	afterFunc func(time.Duration, func()) timer
	listen    func(network, address string) (net.Listener, error)
	dial      func(ctx context.Context, network, address string) (net.Conn, error)
}

// timer is the part of a time.Timer that a server uses.
type timer interface {
	Reset(time.Duration) bool
	Stop() bool
}

func realSystem() system {
	return system{
		afterFunc: func(d time.Duration, f func()) timer { return time.AfterFunc(d, f) },
		listen:    net.Listen,
		dial:      new(net.Dialer).DialContext,
	}
}
