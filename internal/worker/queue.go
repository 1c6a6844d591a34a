package worker

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/limits"
	"github.com/kiln-aot/kiln/internal/tfimport"
	"github.com/kiln-aot/kiln/internal/tfpb"
	pb "github.com/kiln-aot/kiln/internal/worker/eagerpb"
	"github.com/kiln-aot/kiln/internal/worker/jit"
)

func (s *Server) enqueue(ctx context.Context, request *pb.EnqueueRequest) (*pb.EnqueueResponse, error) {
	session, err := s.session(request.GetContextId())
	if err != nil {
		return nil, err
	}
	defer session.unary.add(ctx)()
	return session.runQueue(ctx, request.GetQueue())
}

func (s *Server) waitQueueDone(ctx context.Context, request *pb.WaitQueueDoneRequest) (*pb.Nothing, error) {
	session, err := s.session(request.GetContextId())
	if err != nil {
		return nil, err
	}
	if err := session.streamed.wait(ctx); err != nil {
		return nil, err
	}
	return &pb.Nothing{}, session.unary.wait(ctx)
}

func (s *Server) runComponentFunction(ctx context.Context, request *pb.RunComponentFunctionRequest,
) (response *pb.QueueResponse, err error) {
	session, err := s.session(request.GetContextId())
	if err != nil {
		return nil, err
	}
	defer session.unary.add(ctx)()
	operation := request.GetOperation()
	err = session.serve(ctx, func(ctx context.Context) (err error) {
		// A client streams an assignment without waiting for it, and may then read the variable this way.
		if err = session.streamed.wait(ctx); err == nil {
			response, err = session.runOperation(ctx, operation, operation.GetFuncStepId(), request.GetOutputNum())
		}
		return err
	})
	if err != nil {
		s.rendezvous.drop(operation.GetFuncStepId(), statusOf(err).Err())
	}
	return response, err
}

// runQueue runs items in order, up to the first that fails.
func (s *session) runQueue(ctx context.Context, items []*pb.QueueItem) (*pb.EnqueueResponse, error) {
	response, size := &pb.EnqueueResponse{}, 0
	return response, s.serve(ctx, func(ctx context.Context) error {
		for _, item := range items {
			if err := ctx.Err(); err != nil {
				return err
			}
			answer, err := s.runItem(ctx, item)
			if err != nil {
				return err
			}
			if size += proto.Size(answer); size > s.server.options.MaxMessageBytes {
				return s.server.answerTooLarge()
			}
			response.QueueResponse = append(response.QueueResponse, answer)
		}
		return nil
	})
}

func (s *session) runItem(ctx context.Context, item *pb.QueueItem) (_ *pb.QueueResponse, err error) {
	switch item := item.GetItem().(type) {
	case *pb.QueueItem_Operation:
		step := s.eagerStep()
		if item.Operation.GetIsComponentFunction() {
			step = item.Operation.GetFuncStepId()
		}
		return s.runOperation(ctx, item.Operation, step, nil)
	case *pb.QueueItem_SendTensor:
		err = s.storeTensors(item.SendTensor)
	case *pb.QueueItem_HandleToDecref:
		s.handles.release(handleOf(item.HandleToDecref))
	case *pb.QueueItem_RegisterFunction:
		err = s.scope.Register(item.RegisterFunction.GetFunctionDef(), item.RegisterFunction.GetLibrary().GetFunction())
	case *pb.QueueItem_RemoveFunction:
		s.scope.Remove(item.RemoveFunction.GetFunctionName())
	case *pb.QueueItem_CleanupFunction:
		s.server.rendezvous.drop(item.CleanupFunction.GetStepId(), errStepEnded)
	case *pb.QueueItem_SyncRemoteExecutorForStream:
		// Each item has finished before the next one starts.
	case *pb.QueueItem_SendPackedHandle:
		err = status.Error(codes.Unimplemented, "the worker has one device, and takes no handle that is packed from several")
	default:
		err = diag.Errorf("a queue item is empty, or of a kind that TensorFlow 2.19 does not have")
	}
	return &pb.QueueResponse{}, err
}

func (s *session) storeTensors(message *pb.SendTensorOp) error {
	values := make([]*jit.Value, len(message.GetTensors()))
	defer jit.ReleaseAll(values)
	for i, def := range message.GetTensors() {
		var err error
		if values[i], err = s.server.engine.Decode(def); err != nil {
			return err
		}
	}
	return s.handles.put(message.GetOpId(), nil, values)
}

// inlineOutputs is the id of an operation whose outputs go into the answer, and don't become handles.
const inlineOutputs = -1

func (s *session) runOperation(ctx context.Context, op *pb.Operation, step int64, outputNumbers []int32,
) (_ *pb.QueueResponse, err error) {
	defer s.handles.expect(op.GetId())()
	args := make([]*jit.Value, len(op.GetOpInputs()))
	defer jit.ReleaseAll(args)
	for i, input := range op.GetOpInputs() {
		if inline := input.GetTensor(); inline != nil {
			args[i], err = s.server.engine.Decode(inline)
		} else {
			args[i], err = s.handles.get(ctx, handleOf(input.GetRemoteHandle()), op.GetId())
		}
		if err != nil {
			return nil, diag.At(err, "input %d of %s", i, op.GetName())
		}
	}
	node := &tfpb.NodeDef{Name: op.GetName(), Op: op.GetName(), Attr: op.GetAttrs()}
	results, err := s.scope.Run(ctx, node, args, link{s, step})
	if err != nil {
		return nil, err
	}
	defer jit.ReleaseAll(results)
	if op.GetId() == inlineOutputs {
		return s.server.encodeAll(results)
	}
	response := &pb.QueueResponse{}
	for _, result := range results {
		response.Shape = append(response.Shape, tfimport.ShapeProto(result.Shape()))
	}
	return response, s.handles.put(op.GetId(), outputNumbers, results)
}

func (s *Server) encodeAll(values []*jit.Value) (*pb.QueueResponse, error) {
	response, size := &pb.QueueResponse{}, 0
	for _, value := range values {
		encoded, err := value.Encode()
		if err != nil {
			return nil, err
		}
		if size += proto.Size(encoded); size > s.options.MaxMessageBytes {
			return nil, s.answerTooLarge()
		}
		response.Tensor = append(response.Tensor, encoded)
	}
	return response, nil
}

// answerTooLarge comes before gRPC's own check, which sees an answer only once it has been encoded.
func (s *Server) answerTooLarge() error {
	return limits.Exceeded("the answer is larger than the limit of %d bytes", s.options.MaxMessageBytes).
		WithHint("raise the worker's --max-message")
}
