package worker

import (
	"context"
	"fmt"
	"math"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graphtest"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/internal/tfimport"
	"github.com/kiln-aot/kiln/internal/tfpb"
	pb "github.com/kiln-aot/kiln/internal/worker/eagerpb"
	"github.com/kiln-aot/kiln/tensor"
)

// Tensors, attributes and functions are written in the notation of package graphtest.
const (
	matrix  = "f32[2,2]:1,2,3,4"
	squared = "f32[2,2]:7,10,15,22"

	squareFunction = `
		func square x:f32
		  y = MatMul x x
		  return y`

	workerDevice = "/job:worker/replica:0/task:0/device:CPU:0"
	clientDevice = "/job:localhost/replica:0/task:0/device:CPU:0"
	anonymous    = "shared_name=cd2c89b7-88b7-44c8-ad83-06c2a9158347"
	keepAlive    = 600 // seconds
)

// client sends what TensorFlow's client does. It spells out the names on the wire for itself.
type client struct {
	t          testing.TB
	ctx        context.Context
	connection *grpc.ClientConn
	id         uint64
	ops        *atomic.Int64
	streaming  bool
	stream     grpc.ClientStream
}

// dial returns a client that has no context yet.
func (s *testServer) dial(options ...grpc.DialOption) *client {
	connection, err := grpc.NewClient("passthrough:///"+s.address, append([]grpc.DialOption{
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)),
	}, options...)...)
	require.NoError(s.t, err)
	// The top bit makes the eager step negative, as it is for half of all real contexts.
	return &client{t: s.t, ctx: context.Background(), connection: connection, id: s.ids.Add(1) | 1<<63, ops: &atomic.Int64{}}
}

func (s *testServer) client() *client {
	c := s.dial()
	s.t.Cleanup(func() { c.connection.Close() })
	require.NoError(s.t, c.create("localhost:1"))
	return c
}

// streamer returns a client of the same context that has a stream of its own.
func (c *client) streamer() *client {
	other := *c
	other.streaming, other.stream = true, nil
	return &other
}

// within returns a client of the same context whose calls end with ctx.
func (c *client) within(ctx context.Context) *client {
	other := *c
	other.ctx = ctx
	return &other
}

func (c *client) call(method string, request, response any) error {
	return c.connection.Invoke(c.ctx, "/tensorflow.eager.EagerService/"+method, request, response)
}

func cluster(clientAddress string) *pb.ServerDef {
	job := &pb.ServerDef_Job{Name: "localhost", Tasks: map[int32]string{0: clientAddress}}
	return &pb.ServerDef{JobName: "worker", Cluster: &pb.ServerDef_Cluster{Job: []*pb.ServerDef_Job{job}}}
}

func (c *client) create(clientAddress string) error {
	request := &pb.CreateContextRequest{ContextId: c.id, KeepAliveSecs: keepAlive, ServerDef: cluster(clientAddress)}
	return c.call("CreateContext", request, &pb.CreateContextResponse{})
}

func (c *client) keepAlive() error {
	return c.call("KeepAlive", &pb.KeepAliveRequest{ContextId: c.id}, &pb.KeepAliveResponse{})
}

func (c *client) closeContext(view uint64) error {
	return c.call("CloseContext", &pb.CloseContextRequest{ContextId: c.id, ContextViewId: view}, &pb.Nothing{})
}

// post writes a request to the stream, and does not wait for its answer.
func (c *client) post(items ...*pb.QueueItem) (err error) {
	if c.stream == nil {
		both := &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}
		if c.stream, err = c.connection.NewStream(c.ctx, both, "/tensorflow.eager.EagerService/StreamingEnqueue"); err != nil {
			return err
		}
	}
	_ = c.stream.SendMsg(&pb.EnqueueRequest{ContextId: c.id, Queue: items}) // answer gives the status
	return nil
}

func (c *client) answer() ([]*pb.QueueResponse, error) {
	response := &pb.EnqueueResponse{}
	err := c.stream.RecvMsg(response)
	if err != nil {
		c.stream = nil
	}
	return response.GetQueueResponse(), err
}

func (c *client) enqueue(items ...*pb.QueueItem) ([]*pb.QueueResponse, error) {
	if !c.streaming {
		response := &pb.EnqueueResponse{}
		err := c.call("Enqueue", &pb.EnqueueRequest{ContextId: c.id, Queue: items}, response)
		return response.GetQueueResponse(), err
	}
	if err := c.post(items...); err != nil {
		return nil, err
	}
	return c.answer()
}

func (c *client) try(items ...*pb.QueueItem) error {
	_, err := c.enqueue(items...)
	return err
}

func (c *client) must(items ...*pb.QueueItem) []*pb.QueueResponse {
	c.t.Helper()
	responses, err := c.enqueue(items...)
	require.NoError(c.t, err)
	require.Len(c.t, responses, len(items))
	return responses
}

func parseGraph(text string) *tfpb.GraphDef {
	def := &tfpb.GraphDef{}
	if err := tfpb.Unmarshal(diag.Must(graphtest.Encode(text)), def); err != nil {
		panic(err)
	}
	return def
}

func tensorProto(constant string) *tfpb.TensorProto {
	return tfimport.TensorProto(graphtest.Tensor(constant))
}

// operation takes inputs that are handles, constants or tensor messages.
func operation(id int64, name, attrs string, inputs ...any) *pb.QueueItem {
	op := &pb.Operation{Id: id, Name: name, Attrs: parseGraph("n = Custom " + attrs).Node[0].Attr}
	for _, input := range inputs {
		if constant, ok := input.(string); ok {
			input = tensorProto(constant)
		}
		wrapped := &pb.Operation_Input{}
		if h, ok := input.(handle); ok {
			wrapped.Item = &pb.Operation_Input_RemoteHandle{RemoteHandle: &pb.RemoteTensorHandle{OpId: h.op, OutputNum: h.output}}
		} else {
			wrapped.Item = &pb.Operation_Input_Tensor{Tensor: input.(*tfpb.TensorProto)}
		}
		op.OpInputs = append(op.OpInputs, wrapped)
	}
	return &pb.QueueItem{Item: &pb.QueueItem_Operation{Operation: op}}
}

func sendTensor(id int64, values ...*tfpb.TensorProto) *pb.QueueItem {
	return &pb.QueueItem{Item: &pb.QueueItem_SendTensor{SendTensor: &pb.SendTensorOp{OpId: id, Tensors: values}}}
}

func decref(h handle) *pb.QueueItem {
	message := &pb.RemoteTensorHandle{OpId: h.op, OutputNum: h.output}
	return &pb.QueueItem{Item: &pb.QueueItem_HandleToDecref{HandleToDecref: message}}
}

// register registers the last function of a text, with the others as its library.
func register(text string) *pb.QueueItem {
	all := parseGraph(text).GetLibrary().GetFunction()
	op := &pb.RegisterFunctionOp{FunctionDef: all[len(all)-1], Library: &tfpb.FunctionDefLibrary{Function: all[:len(all)-1]}}
	return &pb.QueueItem{Item: &pb.QueueItem_RegisterFunction{RegisterFunction: op}}
}

func removeFunction(name string) *pb.QueueItem {
	return &pb.QueueItem{Item: &pb.QueueItem_RemoveFunction{RemoveFunction: &pb.RemoveFunctionOp{FunctionName: name}}}
}

func cleanup(step int64) *pb.QueueItem {
	return &pb.QueueItem{Item: &pb.QueueItem_CleanupFunction{CleanupFunction: &pb.CleanupFunctionOp{StepId: step}}}
}

// op makes an operation with a fresh id, and returns the handle of its first output.
func (c *client) op(name, attrs string, inputs ...any) (*pb.QueueItem, handle) {
	id := c.ops.Add(1)
	return operation(id, name, attrs, inputs...), handle{op: id}
}

func (c *client) run(name, attrs string, inputs ...any) handle {
	c.t.Helper()
	item, output := c.op(name, attrs, inputs...)
	c.must(item)
	return output
}

func (c *client) tryRun(name, attrs string, inputs ...any) error {
	item, _ := c.op(name, attrs, inputs...)
	return c.try(item)
}

func (c *client) send(constant string) handle {
	id := c.ops.Add(1)
	c.must(sendTensor(id, tensorProto(constant)))
	return handle{op: id}
}

func (c *client) variable(constant string) handle {
	v := c.run("VarHandleOp", "dtype=f32 shape=? "+anonymous)
	c.run("AssignVariableOp", "dtype=f32", v, constant)
	return v
}

func (c *client) read(variable handle) handle { return c.run("ReadVariableOp", "dtype=f32", variable) }

// The attributes and the keys of transfers. The incarnation is -2, to show that it is read as unsigned.
func toClient(name string) (attrs, key string) { return transfer(workerDevice, clientDevice, name) }
func toWorker(name string) (attrs, key string) { return transfer(clientDevice, workerDevice, name) }

func transfer(from, to, name string) (attrs, key string) {
	attrs = fmt.Sprintf("send_device=%s send_device_incarnation=-2 recv_device=%s tensor_name=%s", from, to, name)
	return attrs, from + ";fffffffffffffffe;" + to + ";" + name + ";0:0"
}

func (c *client) recvTensor(step int64, key string) (*tensor.Tensor, error) {
	request, response := &pb.RecvTensorRequest{StepId: step, RendezvousKey: key}, &pb.RecvTensorResponse{}
	if err := c.connection.Invoke(c.ctx, "/tensorflow.WorkerService/RecvTensor", request, response); err != nil {
		return nil, err
	}
	return tfimport.Tensor(response.GetTensor())
}

func (c *client) download(h handle, dtype tensor.DType) (*tensor.Tensor, error) {
	attrs, key := toClient(fmt.Sprint("t", c.ops.Add(1)))
	item, _ := c.op("_Send", attrs, h)
	item.GetOperation().Attrs["T"] = &tfpb.AttrValue{Value: &tfpb.AttrValue_Type{Type: tfpb.DataType(dtype)}}
	if err := c.try(item); err != nil {
		return nil, err
	}
	return c.recvTensor(int64(c.id), key)
}

// expect downloads a tensor, and compares it with a constant.
func (c *client) expect(h handle, constant string) {
	c.t.Helper()
	got, err := c.download(h, graphtest.Tensor(constant).DType())
	require.NoError(c.t, err)
	assertTensor(c.t, constant, got)
}

func assertTensor(t testing.TB, constant string, got *tensor.Tensor) {
	t.Helper()
	assert.True(t, tensors.Identical(graphtest.Tensor(constant), got), "want %s, got %v", constant, got)
}
