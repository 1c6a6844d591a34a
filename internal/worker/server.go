// Package worker speaks TensorFlow's eager protocol over gRPC. It keeps each client's context and
// handles, and moves tensors; package jit does the computing. docs/worker.md is its manual.
package worker

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"net"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/worker/jit"
)

// Server is a worker. It is safe for concurrent use.
type Server struct {
	options     Options
	system      system
	logger      *slog.Logger
	engine      *jit.Engine
	dialGuard   *dialGuard
	grpc        *grpc.Server
	incarnation uint64
	rendezvous  rendezvous

	// draining is done once the server has begun to stop.
	draining      context.Context
	startDraining context.CancelFunc
	close         func() error

	mutex    sync.Mutex
	sessions map[uint64]*session // nil once the server is closed
}

// concurrentCalls bounds the calls on one connection. Further ones wait in the client.
const concurrentCalls = 4096

// New opens the target's device.
func New(options Options) (*Server, error) { return newServer(options, realSystem()) }

func newServer(options Options, system system) (*Server, error) {
	options, err := options.withDefaults()
	if err != nil {
		return nil, err
	}
	s := &Server{
		options: options, system: system, logger: options.Logger,
		incarnation: rand.Uint64() | 1, // TensorFlow takes 0 for no incarnation
		sessions:    map[uint64]*session{},
	}
	if s.dialGuard, err = newDialGuard(options.AllowDial); err != nil {
		return nil, err
	}
	s.engine, err = jit.NewEngine(jit.Options{
		Target: options.Target, Threads: options.Threads,
		MemoryBytes: options.MaxMemoryBytes, CacheSize: options.MaxCompiled, Logger: s.logger,
	})
	if err != nil {
		return nil, err
	}
	s.rendezvous = rendezvous{memory: s.engine.Memory, steps: map[int64]*step{}}
	s.draining, s.startDraining = context.WithCancel(context.Background())
	s.close = sync.OnceValue(s.free)

	serverOptions := []grpc.ServerOption{
		grpc.ForceServerCodec(codec{}), grpc.WaitForHandlers(true), grpc.MaxConcurrentStreams(concurrentCalls),
		grpc.MaxRecvMsgSize(options.MaxMessageBytes), grpc.MaxSendMsgSize(options.MaxMessageBytes),
	}
	if options.TLS != nil {
		serverOptions = append(serverOptions, grpc.Creds(credentials.NewTLS(options.TLS)))
	}
	s.grpc = grpc.NewServer(serverOptions...)
	s.registerServices()
	grpc_health_v1.RegisterHealthServer(s.grpc, &health{draining: s.draining})
	return s, nil
}

// ListenAndServe is Serve on a TCP address, which is checked before it is bound.
func (s *Server) ListenAndServe(ctx context.Context, address string) error {
	defer s.Close()
	if err := checkListenAddress(address, s.options); err != nil {
		return err
	}
	listener, err := s.system.listen("tcp", address)
	if err != nil {
		return diag.Errorf("cannot listen on %s: %w", address, err).WithHint("choose another address with --listen")
	}
	return s.Serve(ctx, listener)
}

// Serve answers calls until ctx is done. It then drains, and closes the listener and the server.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	defer s.Close()
	if err := checkListener(listener.Addr(), s.options); err != nil {
		listener.Close()
		return err
	}
	s.logger.Info("listening", "address", listener.Addr().String(), "target", s.engine.Target, "tls", s.options.TLS != nil)
	if checkListener(listener.Addr(), Options{TLS: s.options.TLS}) != nil {
		s.logger.Warn("clients are not authenticated: whoever reaches this address can run ops here")
	}
	served := make(chan error, 1)
	go func() { served <- s.grpc.Serve(listener) }()
	var err error
	select {
	case err = <-served:
	case <-ctx.Done():
		s.drain()
		err = <-served
	}
	if errors.Is(err, grpc.ErrServerStopped) { // it was told to stop before it had started
		err = nil
	}
	return cmp.Or(err, s.Close())
}

// drain refuses new calls, and gives those in flight some time to finish.
func (s *Server) drain() {
	s.logger.Info("draining", "timeout", s.options.DrainTimeout)
	deadline := s.system.afterFunc(s.options.DrainTimeout, func() {
		s.logger.Warn("cancelling the calls that are still running")
		s.grpc.Stop()
	})
	defer deadline.Stop()
	s.startDraining()
	s.grpc.GracefulStop()
	s.logger.Info("stopped")
}

// Close cancels the calls in flight, and frees every context and the device.
func (s *Server) Close() error { return s.close() }

func (s *Server) free() error {
	s.startDraining()
	s.grpc.Stop()
	s.mutex.Lock()
	sessions := s.sessions
	s.sessions = nil
	s.mutex.Unlock()
	for _, session := range sessions {
		session.close()
	}
	return s.engine.Close()
}
