package worker_test

import (
	"context"
	"log"
	"log/slog"
	"net"
	"os/signal"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	pb "github.com/kiln-aot/kiln/internal/worker/eagerpb"
	"github.com/kiln-aot/kiln/worker"
)

func Example() {
	w, err := worker.New(worker.Options{MaxMemoryBytes: 1 << 30})
	if err != nil {
		log.Fatal(err)
	}
	if err := w.RegisterContext(42); err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	if err := w.ListenAndServe(ctx, "127.0.0.1:7000"); err != nil {
		log.Print(err)
	}
}

func TestEmbeddedWorkerServesItsOwnContext(t *testing.T) {
	w, err := worker.New(worker.Options{Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	require.NoError(t, w.RegisterContext(42))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	served := make(chan error)
	go func() { served <- w.Serve(ctx, listener) }()

	connection, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	defer connection.Close()
	keepAlive := func(id uint64) error {
		request := &pb.KeepAliveRequest{ContextId: id}
		return connection.Invoke(ctx, "/tensorflow.eager.EagerService/KeepAlive", request, &pb.KeepAliveResponse{})
	}
	assert.NoError(t, keepAlive(42))
	assert.ErrorContains(t, keepAlive(43), "Unable to find a context_id")

	stop()
	assert.NoError(t, <-served)
	assert.NoError(t, w.Close())
	assert.Error(t, w.RegisterContext(43))
}

func TestBadOptions(t *testing.T) {
	for words, options := range map[string]worker.Options{
		"no target": {Target: "abacus"}, "negative": {MaxContexts: -1}, "not a host": {AllowDial: []string{"a b"}},
	} {
		_, err := worker.New(options)
		assert.ErrorContains(t, err, words)
	}
}
