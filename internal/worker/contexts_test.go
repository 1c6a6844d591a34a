package worker

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	pb "github.com/kiln-aot/kiln/internal/worker/eagerpb"
)

const (
	unknownContext = "Unable to find a context_id matching the specified one"
	lifetime       = keepAlive * time.Second
)

func TestDevices(t *testing.T) {
	c := startServer(t, Options{}).client()
	status, created := &pb.GetStatusResponse{}, &pb.CreateContextResponse{}
	require.NoError(t, c.connection.Invoke(c.ctx, "/tensorflow.WorkerService/GetStatus", &pb.Nothing{}, status))
	request := &pb.CreateContextRequest{ContextId: 5, ServerDef: &pb.ServerDef{JobName: "gpus", TaskIndex: 3}}
	require.NoError(t, c.call("CreateContext", request, created))
	assert.Equal(t, workerDevice, status.DeviceAttributes[0].Name)
	assert.Equal(t, "/job:gpus/replica:0/task:3/device:CPU:0", created.DeviceAttributes[0].Name)
	assert.Equal(t, "CPU", created.DeviceAttributes[0].DeviceType)
	assert.NotZero(t, status.DeviceAttributes[0].Incarnation)
	assert.Equal(t, status.DeviceAttributes[0].Incarnation, created.DeviceAttributes[0].Incarnation)
}

func TestUnknownContext(t *testing.T) {
	c := startServer(t, Options{}).client()
	c.id = 404
	for _, err := range []error{
		c.keepAlive(),
		c.try(),
		c.streamer().try(),
		c.call("UpdateContext", &pb.UpdateContextRequest{ContextId: c.id}, &pb.Nothing{}),
		c.call("WaitQueueDone", &pb.WaitQueueDoneRequest{ContextId: c.id}, &pb.Nothing{}),
		c.call("RunComponentFunction", &pb.RunComponentFunctionRequest{ContextId: c.id}, &pb.Nothing{}),
	} {
		assertStatus(t, err, codes.InvalidArgument, unknownContext)
	}
	assert.NoError(t, c.closeContext(0))
}

func TestSilentContextExpires(t *testing.T) {
	s := startServer(t, Options{})
	c := s.client()
	c.must(register(squareFunction))
	attrs, _ := toClient("never_fetched")
	c.run("_Send", "T=f32 "+attrs, c.read(c.variable(matrix)))
	c.run("HashTableV2", "key_dtype=str value_dtype=i64 shared_name=named")
	waiting := inBackground(func() error {
		_, err := c.recvTensor(int64(c.id), "never sent")
		return err
	})
	s.eventually("RecvTensor waits", func() bool { return s.waiters() == 1 })

	s.clock.advance(lifetime - time.Second)
	assert.Positive(t, s.heldBytes())
	s.clock.advance(time.Second)
	assert.Zero(t, s.heldBytes())
	assertStatus(t, waiting(), codes.Aborted, "closed")
	assertStatus(t, c.keepAlive(), codes.InvalidArgument, unknownContext)
}

func TestAnyRequestKeepsAContextAlive(t *testing.T) {
	s := startServer(t, Options{})
	c, silent := s.client(), s.client()
	x := c.send(matrix)
	enqueue := func() error { return c.streamer().try() }
	for _, request := range []func() error{c.keepAlive, c.keepAlive, enqueue, c.keepAlive} {
		s.clock.advance(lifetime - time.Second)
		require.NoError(t, request())
	}
	c.expect(x, matrix)
	assertStatus(t, silent.keepAlive(), codes.InvalidArgument, unknownContext)
}

func TestContextWithoutAPeriodStays(t *testing.T) {
	s := startServer(t, Options{})
	c := s.client()
	require.NoError(t, c.call("CreateContext", &pb.CreateContextRequest{ContextId: c.id}, &pb.Nothing{}))
	s.clock.advance(1000 * lifetime)
	assert.NoError(t, c.keepAlive())
}

func TestMasterContext(t *testing.T) {
	s := startServer(t, Options{})
	c := s.client()
	assert.Error(t, s.RegisterContext(c.id))
	c.id = 42
	assertStatus(t, c.try(), codes.InvalidArgument, unknownContext)
	require.NoError(t, s.RegisterContext(42))
	product := c.run("MatMul", "T=f32", matrix, matrix)

	s.clock.advance(1000 * lifetime)
	assertStatus(t, c.create(""), codes.AlreadyExists, "42")
	assert.NoError(t, c.closeContext(0))
	c.expect(product, squared)
}

func TestViews(t *testing.T) {
	s := startServer(t, Options{})
	c := s.client()
	x := c.send(matrix)
	updated, alive := &pb.UpdateContextResponse{}, &pb.KeepAliveResponse{}
	update := func(view uint64, def *pb.ServerDef) error {
		return c.call("UpdateContext", &pb.UpdateContextRequest{ContextId: c.id, ContextViewId: view, ServerDef: def}, updated)
	}
	require.NoError(t, update(1, nil))
	assertStatus(t, update(1, nil), codes.InvalidArgument, "next view is 2")
	require.NoError(t, update(2, cluster("localhost:2")))
	assert.Equal(t, workerDevice, updated.DeviceAttributes[0].Name)
	require.NoError(t, c.call("KeepAlive", &pb.KeepAliveRequest{ContextId: c.id}, alive))
	assert.EqualValues(t, 2, alive.ContextViewId)

	assertStatus(t, c.create(""), codes.InvalidArgument, "later view")
	require.NoError(t, c.closeContext(1))
	c.expect(x, matrix)
	require.NoError(t, c.closeContext(2))
	assert.Zero(t, s.heldBytes())
}

func TestClosingAContextEndsItsCalls(t *testing.T) {
	s, spy := startSpiedServer(t, Options{})
	c := s.client()
	finish := spy.hold(func() error { return c.tryRun("MatMul", "T=f32", matrix, matrix) })
	require.NoError(t, c.closeContext(0))
	s.eventually("the call ends", func() bool { return s.heldBytes() == 0 })
	assertStatus(t, finish(), codes.Aborted, "closed")
}
