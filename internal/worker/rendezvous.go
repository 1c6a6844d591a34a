package worker

import (
	"context"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kiln-aot/kiln/internal/tfpb"
	pb "github.com/kiln-aot/kiln/internal/worker/eagerpb"
	"github.com/kiln-aot/kiln/internal/worker/jit"
)

var errStepEnded = status.Error(codes.Aborted, "the step ended before the tensor was sent")

// rendezvous holds the tensors that were sent until they are fetched. A request for one names no
// context, so it serves the whole worker. Either side may come first.
type rendezvous struct {
	memory *jit.Memory

	mutex sync.Mutex
	steps map[int64]*step // those with parcels or waiters
}

type step struct {
	owner   *session // that sent the parcels
	parcels map[string][]parcel
	waiters int
	changed chan struct{} // closed, and replaced, at each change
	failure error         // set when the step is dropped
}

// parcel is a tensor that waits for its receiver.
type parcel struct {
	message *tfpb.TensorProto
	value   *jit.Value // keeps the message's memory counted
	bytes   int        // reserved for the parcel itself
}

func (r *rendezvous) discard(p parcel) {
	p.value.Release()
	r.memory.Release(p.bytes)
}

func (r *rendezvous) step(id int64) *step {
	if r.steps[id] == nil {
		r.steps[id] = &step{parcels: map[string][]parcel{}, changed: make(chan struct{})}
	}
	return r.steps[id]
}

func (s *step) wake() {
	close(s.changed)
	s.changed = make(chan struct{})
}

func (r *rendezvous) send(owner *session, id int64, t jit.Transfer, value *jit.Value) error {
	message, err := value.Encode()
	if err != nil {
		return err
	}
	message.Dtype = t.DType
	bytes := jit.RecordBytes + len(t.Key)
	if err := r.memory.Reserve(bytes); err != nil {
		return err
	}
	sent := parcel{message, value.Retain(), bytes}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if owner.alive.Err() != nil { // nothing would drop the parcel
		r.discard(sent)
		return jit.ErrClosed
	}
	s := r.step(id)
	s.owner, s.parcels[t.Key] = owner, append(s.parcels[t.Key], sent)
	s.wake()
	return nil
}

// take waits for a tensor, and hands it over once.
func (r *rendezvous) take(ctx context.Context, id int64, key string) (*tfpb.TensorProto, error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	s := r.step(id)
	s.waiters++
	defer func() {
		if s.waiters--; s.waiters == 0 && len(s.parcels) == 0 && r.steps[id] == s {
			delete(r.steps, id)
		}
	}()
	for len(s.parcels[key]) == 0 {
		if s.failure != nil {
			return nil, s.failure
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		changed := s.changed
		r.mutex.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		r.mutex.Lock()
	}
	first, rest := s.parcels[key][0], s.parcels[key][1:]
	s.parcels[key][0] = parcel{}
	if s.parcels[key] = rest; len(rest) == 0 {
		delete(s.parcels, key)
	}
	r.discard(first)
	return first.message, nil
}

// drop frees what is left of a step, and fails those who wait for it.
func (r *rendezvous) drop(id int64, failure error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.dropLocked(id, failure)
}

// dropAllOf drops the steps of a session that has ended.
func (r *rendezvous) dropAllOf(owner *session) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for id, s := range r.steps {
		if s.owner == owner || s.owner == nil && id == owner.eagerStep() {
			r.dropLocked(id, jit.ErrClosed)
		}
	}
}

func (r *rendezvous) dropLocked(id int64, failure error) {
	s := r.steps[id]
	if s == nil {
		return
	}
	for _, parcels := range s.parcels {
		for _, p := range parcels {
			r.discard(p)
		}
	}
	s.parcels, s.failure = nil, failure
	s.wake()
	delete(r.steps, id)
}

func (s *Server) recvTensor(ctx context.Context, request *pb.RecvTensorRequest) (*pb.RecvTensorResponse, error) {
	message, err := s.rendezvous.take(ctx, request.GetStepId(), request.GetRendezvousKey())
	return &pb.RecvTensorResponse{Tensor: message}, err
}

// link is the jit.Link of one step.
type link struct {
	session *session
	step    int64
}

func (l link) Send(t jit.Transfer, value *jit.Value) error {
	return l.session.server.rendezvous.send(l.session, l.step, t, value)
}

func (l link) Receive(ctx context.Context, t jit.Transfer) (*jit.Value, error) {
	sender, err := taskOf(t.SendDevice)
	if err != nil {
		return nil, err
	}
	var message *tfpb.TensorProto
	if l.session.peers.isSelf(sender) {
		message, err = l.session.server.rendezvous.take(ctx, l.step, t.Key)
	} else {
		message, err = l.session.peers.fetch(ctx, sender, l.step, t.Key)
	}
	if err != nil {
		return nil, err
	}
	return l.session.server.engine.Decode(message)
}
