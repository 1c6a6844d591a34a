package worker

import (
	"context"
	"errors"
	"io"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	pb "github.com/kiln-aot/kiln/internal/worker/eagerpb"
)

var errDraining = status.Error(codes.Unavailable, "the worker is shutting down")

// A stream is read ahead of the work, so that other calls know what to wait for: by this many
// requests, and by as many bytes as one message may have.
const readAhead = 1024

// arrival is a request that was read from a stream, or the error that ended the reading.
type arrival struct {
	request *pb.EnqueueRequest
	session *session
	finish  func()
	err     error
}

// streamingEnqueue answers requests in order. An error can only be the stream's status, so it ends the
// stream. The client then opens another, and finds its handles as they were.
func (s *Server) streamingEnqueue(stream grpc.ServerStream) error {
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	arrivals := make(chan arrival, readAhead)
	go s.readStream(ctx, stream, arrivals)
	for {
		select {
		case next := <-arrivals:
			if err := next.answer(ctx, stream); errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		case <-s.draining.Done():
			// A client never ends its stream, so a drain answers what has arrived, and no more.
			for range len(arrivals) {
				if err := (<-arrivals).answer(ctx, stream); err != nil && !errors.Is(err, io.EOF) {
					return err
				}
			}
			return errDraining
		}
	}
}

func (s *Server) readStream(ctx context.Context, stream grpc.ServerStream, arrivals chan<- arrival) {
	room := semaphore.NewWeighted(int64(s.options.MaxMessageBytes))
	for {
		next := s.readRequest(ctx, stream, room)
		select {
		case arrivals <- next:
		case <-ctx.Done():
			return
		}
		if next.err != nil {
			return
		}
	}
}

func (s *Server) readRequest(ctx context.Context, stream grpc.ServerStream, room *semaphore.Weighted) arrival {
	request := &pb.EnqueueRequest{}
	if err := stream.RecvMsg(request); err != nil {
		return arrival{err: err}
	}
	session, err := s.session(request.GetContextId())
	if err != nil {
		return arrival{err: err}
	}
	answered := session.streamed.add(ctx)
	size := int64(min(proto.Size(request), s.options.MaxMessageBytes))
	if err := room.Acquire(ctx, size); err != nil {
		return arrival{err: err}
	}
	return arrival{request: request, session: session, finish: func() {
		answered()
		room.Release(size)
	}}
}

func (a arrival) answer(ctx context.Context, stream grpc.ServerStream) error {
	if a.err != nil {
		return a.err
	}
	response, err := a.session.runQueue(ctx, a.request.GetQueue())
	a.finish()
	if err != nil {
		return err
	}
	return stream.SendMsg(response)
}
