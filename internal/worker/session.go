package worker

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/kiln-aot/kiln/internal/worker/jit"
)

// session is what TensorFlow calls a context: all that one client keeps on the worker.
type session struct {
	server    *Server
	id        uint64
	view      atomic.Uint64
	permanent bool
	lifetime  time.Duration // of silence, after which it expires; 0 for never
	expiry    timer         // may be nil

	alive   context.Context
	end     context.CancelFunc
	scope   *jit.Scope
	handles *handles
	peers   *peers
	// The requests that have arrived and are not yet answered: those on streams, and the others.
	streamed, unary backlog
}

func (s *Server) newSession(id, view uint64) *session {
	made := &session{
		server: s, id: id, scope: s.engine.NewScope(), handles: newHandles(s.engine.Memory), peers: newPeers(s),
	}
	made.view.Store(view)
	made.alive, made.end = context.WithCancel(context.Background())
	return made
}

// close ends the session's calls, and frees all that it holds.
func (s *session) close() {
	if s.expiry != nil {
		s.expiry.Stop()
	}
	s.end()
	s.handles.close()
	s.scope.Close()
	s.peers.close()
	s.server.rendezvous.dropAllOf(s)
}

// serve runs one request's work, which is cancelled if the session ends.
func (s *session) serve(ctx context.Context, work func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.alive, cancel)()
	err := work(ctx)
	if err != nil && s.alive.Err() != nil {
		return jit.ErrClosed
	}
	return err
}

// eagerStep is the step under which an op outside any component function sends and receives.
func (s *session) eagerStep() int64 { return int64(s.id) }
