package worker

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/kiln-aot/kiln/internal/tfpb"
	pb "github.com/kiln-aot/kiln/internal/worker/eagerpb"
)

const testStep = 77

// component runs a registered function as a part of testStep.
func (c *client) component(name string, outputNumbers []int32, inputs ...any) (handle, error) {
	return c.componentOf(testStep, name, outputNumbers, inputs...)
}

func (c *client) componentOf(step int64, name string, outputNumbers []int32, inputs ...any) (handle, error) {
	item, output := c.op(name, "", inputs...)
	op := item.GetOperation()
	op.IsComponentFunction, op.FuncStepId = true, step
	request := &pb.RunComponentFunctionRequest{ContextId: c.id, Operation: op, OutputNum: outputNumbers}
	return output, c.call("RunComponentFunction", request, &pb.QueueResponse{})
}

func (c *client) inBackground(name string, inputs ...any) (wait func() error) {
	return inBackground(func() error {
		_, err := c.component(name, nil, inputs...)
		return err
	})
}

func (c *client) expectSent(name, constant string) {
	c.t.Helper()
	_, key := toClient(name)
	got, err := c.recvTensor(testStep, key)
	require.NoError(c.t, err)
	assertTensor(c.t, constant, got)
}

func sendNode(name, input string) string {
	attrs, _ := toClient(name)
	return fmt.Sprintf("\n%s = _Send %s %s\n", name, input, attrs)
}

func recvNode(name string) string {
	attrs, _ := toWorker(name)
	return fmt.Sprintf("\n%s = _Recv tensor_type=f32 %s\n", name, attrs)
}

// offer makes a second worker play the client's own server, with a tensor for testStep.
func (c *client) offer(name, constant string) {
	attrs, _ := toWorker(name)
	item, _ := c.op("_Send", "T=f32 "+attrs, constant)
	item.GetOperation().IsComponentFunction, item.GetOperation().FuncStepId = true, testStep
	c.must(item)
}

func TestRecvTensorMayComeFirst(t *testing.T) {
	s := startServer(t, Options{})
	c := s.client()
	attrs, key := toClient("x")
	receive := func(c *client) error {
		got, err := c.recvTensor(int64(c.id), key)
		if err == nil {
			assertTensor(t, "str[2]:kiln,", got)
		}
		return err
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancelled := inBackground(func() error { return receive(c.within(ctx)) })
	s.eventually("RecvTensor waits", func() bool { return s.waiters() == 1 })
	cancel()
	assertStatus(t, cancelled(), codes.Canceled, "")
	s.eventually("the wait ends with its call", func() bool { return s.waiters() == 0 })

	waiting := inBackground(func() error { return receive(c) })
	s.eventually("RecvTensor waits", func() bool { return s.waiters() == 1 })
	c.run("_Send", "T=str "+attrs, "str[2]:kiln,")
	assert.NoError(t, waiting())
}

func TestQuantizedTensorKeepsItsType(t *testing.T) {
	c := startServer(t, Options{}).client()
	attrs, key := toClient("x")
	item, _ := c.op("_Send", attrs, &tfpb.TensorProto{Dtype: tfpb.DataType_DT_QINT8, TensorContent: []byte{5}})
	item.GetOperation().Attrs["T"] = &tfpb.AttrValue{Value: &tfpb.AttrValue_Type{Type: tfpb.DataType_DT_QINT8}}
	c.must(item)
	request, response := &pb.RecvTensorRequest{StepId: int64(c.id), RendezvousKey: key}, &pb.RecvTensorResponse{}
	require.NoError(t, c.connection.Invoke(c.ctx, "/tensorflow.WorkerService/RecvTensor", request, response))
	assert.Equal(t, tfpb.DataType_DT_QINT8, response.GetTensor().GetDtype())
}

func TestComponentFunction(t *testing.T) {
	s := startServer(t, Options{})
	c := s.client()
	c.must(register("func part x:f32 \n y = MatMul x x" + sendNode("wanted", "y") + sendNode("unwanted", "x") + "return y"))
	x := c.send(matrix)
	output, err := c.component("part", []int32{3}, x)
	require.NoError(t, err)
	c.expectSent("wanted", squared)
	c.expect(handle{output.op, 3}, squared)

	assert.Len(t, s.rendezvous.steps, 1)
	c.must(cleanup(testStep))
	assert.Empty(t, s.rendezvous.steps)
	_, err = c.component("part", []int32{0, 1}, x)
	assertStatus(t, err, codes.InvalidArgument, "numbers 2 outputs")
}

// The client gives each tensor only once it has the one before, and in another order than the nodes have.
func TestComponentFunctionTakesTurnsWithTheClient(t *testing.T) {
	home, c := startServer(t, Options{}), startServer(t, Options{}).client()
	_, port, _ := net.SplitHostPort(home.address)
	require.NoError(t, c.create("localhost:"+port))
	c.must(register("func part v:resource x:f32" +
		recvNode("d") + "add = AssignAddVariableOp v d" +
		recvNode("b") + "a2 = Mul x f32:2 \n sum = AddV2 a2 b" + sendNode("c", "sum") + sendNode("a", "a2") + "return ^add"))
	v, peer := c.variable("f32:100"), home.client()
	for range 2 {
		finished := c.inBackground("part", v, "f32:1")
		c.expectSent("a", "f32:2")
		peer.offer("b", "f32:3")
		c.expectSent("c", "f32:5")
		peer.offer("d", "f32:7")
		require.NoError(t, finished())
	}
	c.expect(c.read(v), "f32:114")

	finished := c.inBackground("part", v, "f32:1")
	home.eventually("the worker asks for both tensors", func() bool { return home.waiters() == 2 })
	require.NoError(t, c.closeContext(0))
	assertStatus(t, finished(), codes.Aborted, "closed")
}

func TestSendFollowsItsControlEdges(t *testing.T) {
	c := startServer(t, Options{}).client()
	c.must(register("func part v:resource \n add = AssignAddVariableOp v f32:1 \n y = ReadVariableOp v ^add dtype=f32" +
		sendNode("signal", "f32:0 ^add") + sendNode("value", "y") + "reset = AssignVariableOp v f32:9 ^value \n return ^reset"))
	v := c.variable("f32:1")
	require.NoError(t, c.inBackground("part", v)())
	c.expectSent("signal", "f32:0")
	c.expectSent("value", "f32:2")
	c.expect(c.read(v), "f32:9")
}

func TestComponentFunctionFollowsTheStream(t *testing.T) {
	s, spy := startSpiedServer(t, Options{})
	c := s.client()
	c.must(register("func part v:resource \n y = ReadVariableOp v dtype=f32" + sendNode("value", "y") + "return"))
	v, stream := c.variable("f32:1"), c.streamer()
	slow, _ := c.op("MatMul", "T=f32", matrix, matrix)
	assign, _ := c.op("AssignVariableOp", "dtype=f32", v, "f32:2")
	finish := spy.hold(func() error { return stream.try(slow, assign) })
	// A call that gives up drops its step's tensors, at a time that the client can't know, so it has its own step.
	blocked := func(c *client) error {
		_, err := c.componentOf(testStep+1, "part", nil, v)
		return err
	}
	assertStatus(t, briefly(c, blocked), codes.DeadlineExceeded, "")
	require.NoError(t, finish())
	require.NoError(t, c.inBackground("part", v)())
	c.expectSent("value", "f32:2")
}

func TestFailedComponentFailsItsReceivers(t *testing.T) {
	s := startServer(t, Options{})
	c := s.client()
	c.must(register("func part x:i32 \n y = FloorDiv x x" + sendNode("out", "y") + "return"))
	_, key := toClient("out")
	waiting := inBackground(func() error {
		_, err := c.recvTensor(testStep, key)
		return err
	})
	s.eventually("RecvTensor waits", func() bool { return s.waiters() == 1 })
	assertStatus(t, c.inBackground("part", "i32:0")(), codes.InvalidArgument, "zero")
	assertStatus(t, waiting(), codes.InvalidArgument, "zero")
}

func TestLoopsInComponentFunctions(t *testing.T) {
	const loop = `
		func part x:f32
		  enter = Enter x frame_name=loop
		  merge = Merge enter next:output:0
		  limit = Const ^merge value=f32:10
		  less = Less merge limit
		  cond = LoopCond less
		  switch = Switch merge cond
		  twice = AddV2 switch:1 switch:1
		  next = NextIteration twice
		  exit = Exit switch`
	c := startServer(t, Options{}).client()
	c.must(register(loop + sendNode("out", "exit") + "return"))
	require.NoError(t, c.inBackground("part", "f32:3")())
	c.expectSent("out", "f32:12")

	c.must(register(loop + sendNode("each", "twice") + "return"))
	assertStatus(t, c.inBackground("part", "f32:3")(), codes.Unimplemented, "can't be split")
	c.must(register("func part x:f32 p:bool \n switch = Switch x p" + sendNode("taken", "switch:1") + "return"))
	assertStatus(t, c.inBackground("part", "f32:3", "bool:0")(), codes.Unimplemented, "can't be split")
}

// The dialer here connects to nothing, so the addresses are only text.
func TestDialingBack(t *testing.T) {
	var mutex sync.Mutex
	var dialed []string
	s := startServer(t, Options{AllowDial: []string{"192.0.2.0/28"}}, func(system *system) {
		system.dial = func(_ context.Context, _, address string) (net.Conn, error) {
			mutex.Lock()
			defer mutex.Unlock()
			dialed = append(dialed, address)
			return nil, errors.New("this test has no network")
		}
	})
	c := s.client()
	fetch := func(address string) error {
		require.NoError(t, c.create(address))
		c.must(register("func part" + recvNode("x") + "return x"))
		return c.inBackground("part")()
	}
	assertStatus(t, fetch("192.0.2.200:7"), codes.PermissionDenied, "--allow-dial")
	assertStatus(t, fetch("client.example:7"), codes.PermissionDenied, "--allow-dial")
	assertStatus(t, fetch(""), codes.InvalidArgument, "no address for /job:localhost")
	assert.Empty(t, dialed)
	assertStatus(t, fetch("192.0.2.7:7"), codes.Unavailable, "fetching a tensor from /job:localhost")
	mutex.Lock()
	defer mutex.Unlock()
	assert.Equal(t, "192.0.2.7:7", dialed[0])
}
