package worker

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/tfpb"
)

// The names of TensorFlow's services on the wire.
const (
	eagerService  = "tensorflow.eager.EagerService"
	workerService = "tensorflow.WorkerService"
)

func (s *Server) registerServices() {
	s.grpc.RegisterService(&grpc.ServiceDesc{
		ServiceName: eagerService,
		Methods: []grpc.MethodDesc{
			unary(s, "CreateContext", s.createContext),
			unary(s, "UpdateContext", s.updateContext),
			unary(s, "KeepAlive", s.keepAlive),
			unary(s, "CloseContext", s.closeContext),
			unary(s, "Enqueue", s.enqueue),
			unary(s, "WaitQueueDone", s.waitQueueDone),
			unary(s, "RunComponentFunction", s.runComponentFunction),
		},
		Streams: []grpc.StreamDesc{{
			StreamName: "StreamingEnqueue", ClientStreams: true, ServerStreams: true,
			Handler: func(_ any, stream grpc.ServerStream) error {
				return s.answer("StreamingEnqueue", func() error { return s.streamingEnqueue(stream) })
			},
		}},
	}, nil)
	s.grpc.RegisterService(&grpc.ServiceDesc{
		ServiceName: workerService,
		Methods:     []grpc.MethodDesc{unary(s, "GetStatus", s.getStatus), unary(s, "RecvTensor", s.recvTensor)},
	}, nil)
}

func unary[Request, Response any](s *Server, method string, handle func(context.Context, *Request) (*Response, error),
) grpc.MethodDesc {
	handler := func(_ any, ctx context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		var response *Response
		err := s.answer(method, func() (err error) {
			request := new(Request)
			if err = decode(request); err == nil {
				response, err = handle(ctx, request)
			}
			return err
		})
		return response, err
	}
	return grpc.MethodDesc{MethodName: method, Handler: handler}
}

// answer runs a call, and turns its failure or panic into a status.
func (s *Server) answer(method string, call func() error) (err error) {
	defer func() {
		if err != nil {
			err = s.report(method, err)
		}
	}()
	defer diag.Contain(&err)
	return call()
}

// codec reads messages as kiln reads TensorFlow's files, with a bound on how deep they nest.
type codec struct{}

func (codec) Name() string { return "proto" }

func (codec) Marshal(message any) ([]byte, error) { return proto.Marshal(message.(proto.Message)) }

func (codec) Unmarshal(data []byte, message any) error {
	return tfpb.Unmarshal(data, message.(proto.Message))
}
