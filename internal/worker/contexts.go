package worker

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/limits"
	pb "github.com/kiln-aot/kiln/internal/worker/eagerpb"
)

// devices describes the one device. TensorFlow places ops by the device's type and has kernels for few
// types, so it is a CPU whatever the target.
func (s *Server) devices(def *pb.ServerDef) []*pb.DeviceAttributes {
	return []*pb.DeviceAttributes{{
		Name: ownTask(def).String() + "/device:CPU:0", DeviceType: "CPU",
		MemoryLimit: int64(s.options.MaxMemoryBytes), Incarnation: s.incarnation,
	}}
}

// ownTask returns the task that the worker is in a cluster. Without one, it is what clients assume.
func ownTask(def *pb.ServerDef) task {
	return task{cmp.Or(def.GetJobName(), "worker"), def.GetTaskIndex()}
}

func (s *Server) getStatus(context.Context, *pb.Nothing) (*pb.GetStatusResponse, error) {
	return &pb.GetStatusResponse{DeviceAttributes: s.devices(nil)}, nil
}

// RegisterContext adds a context that never expires, and that clients can neither close nor replace.
func (s *Server) RegisterContext(id uint64) error {
	session := s.newSession(id, 0)
	session.permanent = true
	return s.addSession(session)
}

func (s *Server) createContext(_ context.Context, request *pb.CreateContextRequest) (*pb.CreateContextResponse, error) {
	const longestSeconds = math.MaxInt64 / int64(time.Second)
	session := s.newSession(request.GetContextId(), request.GetContextViewId())
	session.lifetime = time.Duration(min(max(request.GetKeepAliveSecs(), 0), longestSeconds)) * time.Second
	if err := session.peers.setCluster(request.GetServerDef()); err != nil {
		session.close()
		return nil, err
	}
	if err := s.addSession(session); err != nil {
		return nil, err
	}
	return &pb.CreateContextResponse{DeviceAttributes: s.devices(request.GetServerDef())}, nil
}

// addSession closes the session if it fails. A client may start over under the same id, as in TensorFlow.
func (s *Server) addSession(added *session) error {
	s.mutex.Lock()
	replaced := s.sessions[added.id]
	err := s.checkRoom(added, replaced)
	if err == nil {
		s.sessions[added.id] = added
		if added.lifetime > 0 {
			added.expiry = s.system.afterFunc(added.lifetime, func() { s.removeSession(added, "context expired") })
		}
	}
	s.mutex.Unlock()
	if err != nil {
		added.close()
		return err
	}
	if replaced != nil {
		replaced.close()
	}
	s.logger.Info("context created", "context", added.id, "keep_alive", added.lifetime)
	return nil
}

func (s *Server) checkRoom(added, replaced *session) error {
	switch {
	case s.sessions == nil:
		return errDraining
	case replaced == nil && len(s.sessions) >= s.options.MaxContexts:
		return limits.Exceeded("the worker has its limit of %d contexts", s.options.MaxContexts).
			WithHint("a client that has exited keeps its context until that expires; wait, or raise --max-contexts")
	case replaced == nil:
		return nil
	case replaced.permanent || added.permanent:
		return status.Errorf(codes.AlreadyExists, "there is a context %d already", added.id)
	case added.view.Load() < replaced.view.Load():
		return diag.Errorf("context %d exists with a later view than %d", added.id, added.view.Load())
	}
	return nil
}

// removeSession closes a session, unless it is gone already.
func (s *Server) removeSession(session *session, event string) {
	s.mutex.Lock()
	present := s.sessions[session.id] == session
	if present {
		delete(s.sessions, session.id)
	}
	s.mutex.Unlock()
	if present {
		session.close()
		s.logger.Info(event, "context", session.id)
	}
}

// session finds a context, and notes that its client was heard from.
func (s *Server) session(id uint64) (*session, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	found := s.sessions[id]
	if found == nil {
		// TensorFlow's clients know this failure by its words.
		return nil, diag.Errorf("Unable to find a context_id matching the specified one (%d)", id).
			WithHint("the context has expired, or the worker was restarted; connect again")
	}
	if found.expiry != nil {
		found.expiry.Reset(found.lifetime)
	}
	return found, nil
}

func (s *Server) updateContext(_ context.Context, request *pb.UpdateContextRequest) (*pb.UpdateContextResponse, error) {
	session, err := s.session(request.GetContextId())
	if err != nil {
		return nil, err
	}
	view := request.GetContextViewId()
	if !session.view.CompareAndSwap(view-1, view) {
		return nil, diag.Errorf("the context's next view is %d, not %d", session.view.Load()+1, view)
	}
	def := request.GetServerDef()
	if def == nil {
		return &pb.UpdateContextResponse{}, nil
	}
	if err := session.peers.setCluster(def); err != nil {
		session.view.CompareAndSwap(view, view-1)
		return nil, err
	}
	return &pb.UpdateContextResponse{DeviceAttributes: s.devices(def)}, nil
}

func (s *Server) keepAlive(_ context.Context, request *pb.KeepAliveRequest) (*pb.KeepAliveResponse, error) {
	session, err := s.session(request.GetContextId())
	if err != nil {
		return nil, err
	}
	return &pb.KeepAliveResponse{ContextViewId: session.view.Load()}, nil
}

// closeContext ignores an unknown context, and a request that an update has overtaken.
func (s *Server) closeContext(_ context.Context, request *pb.CloseContextRequest) (*pb.Nothing, error) {
	session, _ := s.session(request.GetContextId())
	if session != nil && !session.permanent && request.GetContextViewId() >= session.view.Load() {
		s.removeSession(session, "context closed")
	}
	return &pb.Nothing{}, nil
}

// task is one process of a cluster.
type task struct {
	job   string
	index int32
}

func (t task) String() string { return fmt.Sprintf("/job:%s/replica:0/task:%d", t.job, t.index) }
