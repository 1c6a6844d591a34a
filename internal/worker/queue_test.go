package worker

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/kiln-aot/kiln/internal/tfimport"
	"github.com/kiln-aot/kiln/internal/tfpb"
	pb "github.com/kiln-aot/kiln/internal/worker/eagerpb"
)

func inBothModes(t *testing.T, test func(t *testing.T, c *client)) {
	t.Run("unary", func(t *testing.T) { test(t, startServer(t, Options{}).client()) })
	t.Run("streaming", func(t *testing.T) { test(t, startServer(t, Options{}).client().streamer()) })
}

func TestSquaring(t *testing.T) {
	const byName = squareFunction + `
		func outer x:f32
		  y = square x
		  return y`
	const byCall = squareFunction + `
		func outer x:f32
		  y = PartitionedCall x f=@square
		  return y`
	constant := func(c *client) handle { return c.run("Const", "dtype=f32 value="+matrix) }
	ways := map[string]func(c *client) handle{
		"as ops": func(c *client) handle {
			x := constant(c)
			return c.run("MatMul", "T=f32", x, x)
		},
		"from a sent tensor": func(c *client) handle {
			x := c.send(matrix)
			return c.run("MatMul", "T=f32", x, x)
		},
		"as a function": func(c *client) handle {
			c.must(register(squareFunction))
			return c.run("square", "", matrix)
		},
		"as a function with remote inputs": func(c *client) handle {
			c.must(register("func product a:f32 b:f32 \n y = MatMul a b \n return y"))
			return c.run("product", "", constant(c), c.send(matrix))
		},
		"nested by name, with the callee in the library": func(c *client) handle {
			c.must(register(byName))
			return c.run("outer", "", constant(c))
		},
		"nested by PartitionedCall, with the callee registered": func(c *client) handle {
			outer := register(byCall)
			outer.GetRegisterFunction().Library = nil
			c.must(register(squareFunction), outer)
			return c.run("outer", "", constant(c))
		},
		"nested, where the library hides a registered function": func(c *client) handle {
			c.must(register("func square x:f32 \n y = Neg x \n return y"), register(byCall))
			return c.run("outer", "", constant(c))
		},
		"as a PartitionedCall op": func(c *client) handle {
			c.must(register(squareFunction))
			return c.run("PartitionedCall", "Tin=[f32] Tout=[f32] f=@square", constant(c))
		},
	}
	for name, square := range ways {
		t.Run(name, func(t *testing.T) {
			inBothModes(t, func(_ *testing.T, c *client) { c.expect(square(c), squared) })
		})
	}
}

func TestAnswersHoldEachOutputsShape(t *testing.T) {
	inBothModes(t, func(t *testing.T, c *client) {
		unique, values := c.op("Unique", "T=i32", "i32[3]:5,6,5")
		answers := c.must(sendTensor(100, tensorProto(matrix)), unique, operation(101, "NoOp", ""))
		assert.Empty(t, answers[0].GetShape())
		require.Len(t, answers[1].GetShape(), 2)
		assert.EqualValues(t, []int{2}, tfimport.Shape(answers[1].Shape[0]).Dims)
		assert.EqualValues(t, []int{3}, tfimport.Shape(answers[1].Shape[1]).Dims)
		assert.Empty(t, answers[2].GetShape())
		c.expect(values, "i32[2]:5,6")
		c.expect(handle{values.op, 1}, "i32[3]:0,1,0")
	})
}

func TestOperationWithoutAnIDAnswersWithItsOutputs(t *testing.T) {
	c := startServer(t, Options{}).client()
	answer := c.must(operation(-1, "MatMul", "T=f32", matrix, matrix))[0]
	require.Len(t, answer.GetTensor(), 1)
	got, err := tfimport.Tensor(answer.Tensor[0])
	require.NoError(t, err)
	assertTensor(t, squared, got)
}

func TestReleasingFreesMemory(t *testing.T) {
	s := startServer(t, Options{})
	c := s.client()
	before := s.heldBytes()
	x, v := c.send(matrix), c.variable(matrix)
	c.must(register(squareFunction))
	y, alias := c.run("square", "", x), c.run("Identity", "T=f32", x)
	c.must(decref(x), decref(y), decref(v), decref(handle{op: 999}), removeFunction("square"), removeFunction("other"))
	c.expect(alias, matrix)
	c.must(decref(alias))
	assert.Equal(t, before, s.heldBytes())
	assertStatus(t, c.tryRun("Neg", "T=f32", x), codes.InvalidArgument, "no tensor for output 0")
	assertStatus(t, c.tryRun("square", "", matrix), codes.NotFound, `"square"`)
}

func TestBadRequestFailsAlone(t *testing.T) {
	short := tensorProto(matrix)
	short.TensorContent = short.TensorContent[:5]
	call := func(text string, inputs ...any) []*pb.QueueItem {
		return []*pb.QueueItem{register(text), operation(100, "f", "", inputs...)}
	}
	op := func(name, attrs string, inputs ...any) []*pb.QueueItem {
		return []*pb.QueueItem{operation(100, name, attrs, inputs...)}
	}
	cases := []struct {
		items []*pb.QueueItem
		code  codes.Code
		words string
	}{
		{op("GatherV2", "Tparams=f32 Tindices=i32 Taxis=i32", matrix, "i32[1]:7", "i32:0"), codes.InvalidArgument, "index 7"},
		{op("MatMul", "T=f32", matrix, "f32[3,1]:1,2,3"), codes.InvalidArgument, "MatMul"},
		{op("MatMul", "T=f32", matrix), codes.InvalidArgument, "more than 1 inputs"},
		{op("Neg", "T=f32", matrix, matrix), codes.InvalidArgument, "takes 1 inputs, not 2"},
		{op("Neg", "T=i32", matrix), codes.InvalidArgument, "must have type DT_INT32"},
		{op("Neg", "", matrix), codes.InvalidArgument, `"T" is missing`},
		{op("Neg", "T=f32", handle{op: 100}), codes.InvalidArgument, "no tensor"},
		{op("Neg", "T=f32", short), codes.InvalidArgument, "needs 16 bytes"},
		{op("Neg", "T=f32", &tfpb.TensorProto{Dtype: tfpb.DataType_DT_INT4}), codes.Unimplemented, "DT_INT4"},
		{op(strings.Repeat("é", 50_000), ""), codes.NotFound, "ééé"},
		{op("EagerPyFunc", "Tin=[] Tout=[]"), codes.Unimplemented, "calls Python"},
		{op("Abort", ""), codes.Unimplemented, "Abort"},
		{call("func f x:f32 \n y = f x \n return y", matrix), codes.Unimplemented, "recursive"},
		{call("func f x:f32 \n y = Mystery x \n return y", matrix), codes.Unimplemented, "Mystery"},
		{call("func f x:f32 \n y = Neg missing T=f32 \n return y", matrix), codes.InvalidArgument, "dangling"},
		{call("func f \n v = VarHandleOp dtype=f32 shape=[] \n y = ReadVariableOp v dtype=f32 \n return y"),
			codes.Unimplemented, "can't create a variable"},
		{[]*pb.QueueItem{register("func MatMul x:f32 \n return x")}, codes.InvalidArgument, "can't be named"},
		{[]*pb.QueueItem{{}}, codes.InvalidArgument, "empty"},
		{[]*pb.QueueItem{{Item: &pb.QueueItem_SendPackedHandle{}}}, codes.Unimplemented, "packed"},
	}
	inBothModes(t, func(t *testing.T, c *client) {
		x := c.send(matrix)
		for _, bad := range cases {
			assertStatus(t, c.try(bad.items...), bad.code, bad.words)
			c.expect(x, matrix)
		}
	})
}

func TestNoOpTouchesFiles(t *testing.T) {
	folder := t.TempDir()
	existing, absent := "str:"+filepath.Join(folder, "existing"), "str:"+filepath.Join(folder, "absent")
	require.NoError(t, os.WriteFile(filepath.Join(folder, "existing"), []byte("text\n"), 0o666))
	c := startServer(t, Options{}).client()
	c.must(register("func reads \n text = ReadFile " + existing + "\n return text"))
	table := c.run("HashTableV2", "key_dtype=str value_dtype=i64")
	for _, err := range []error{
		c.tryRun("ReadFile", "", existing),
		c.tryRun("reads", ""),
		c.tryRun("MatchingFiles", "", existing),
		c.tryRun("InitializeTableFromTextFileV2", "key_index=-2 value_index=-1", table, existing),
		c.tryRun("WriteFile", "", absent, "str:text"),
		c.tryRun("SaveV2", "dtypes=[f32]", absent, "str[1]:x", "str[1]:", matrix),
		c.tryRun("RestoreV2", "dtypes=[f32]", existing, "str[1]:x", "str[1]:"),
	} {
		assertStatus(t, err, codes.Unimplemented, "kiln cannot run")
	}
	c.run("PrintV2", "output_stream=file://"+filepath.Join(folder, "absent"), "str:text")
	files, err := os.ReadDir(folder)
	require.NoError(t, err)
	assert.Len(t, files, 1)
}

func TestPanicFailsOneRequest(t *testing.T) {
	s, spy := startSpiedServer(t, Options{})
	c := s.client().streamer()
	v := c.variable(matrix)
	spy.next <- func(context.Context) { panic("a fault in the device") }
	assertStatus(t, c.tryRun("AssignAddVariableOp", "dtype=f32", v, matrix), codes.Internal, "a fault in the device")
	c.run("AssignAddVariableOp", "dtype=f32", v, matrix)
	c.expect(c.read(v), "f32[2,2]:2,4,6,8")
}

func TestPipelinedRequestsAreAnsweredInOrder(t *testing.T) {
	c := startServer(t, Options{}).client().streamer()
	const count = 3 * readAhead
	last := c.send("f32[1]:0")
	stream := c.stream
	posted := inBackground(func() error {
		for range count {
			var item *pb.QueueItem
			item, last = c.op("AddV2", "T=f32", last, "f32[1]:1")
			if err := c.post(item); err != nil {
				return err
			}
		}
		return stream.CloseSend()
	})
	for range count {
		require.NoError(t, stream.RecvMsg(&pb.EnqueueResponse{}))
	}
	require.NoError(t, posted())
	assert.Equal(t, io.EOF, stream.RecvMsg(&pb.EnqueueResponse{}))
	c.streamer().expect(last, "f32[1]:3072")
}

func TestCallsWaitForAnOperationInFlight(t *testing.T) {
	s, spy := startSpiedServer(t, Options{})
	c := s.client()
	slow, product := c.op("MatMul", "T=f32", matrix, matrix)
	finish := spy.hold(func() error { return c.streamer().try(slow) })
	waitQueueDone := func(c *client) error {
		return c.call("WaitQueueDone", &pb.WaitQueueDoneRequest{ContextId: c.id}, &pb.Nothing{})
	}
	useProduct := func(c *client) error { return c.tryRun("Identity", "T=f32", product) }
	var waiting []func() error
	for _, wait := range []func(*client) error{waitQueueDone, useProduct} {
		assertStatus(t, briefly(c, wait), codes.DeadlineExceeded, "")
		waiting = append(waiting, inBackground(func() error { return wait(c) }))
	}
	require.NoError(t, finish())
	for _, wait := range waiting {
		assert.NoError(t, wait())
	}
}

// briefly makes a call that must block, and gives up on it.
func briefly(c *client, call func(*client) error) error {
	ctx, cancel := context.WithTimeout(c.ctx, patience/1000)
	defer cancel()
	return call(c.within(ctx))
}

func TestEndlessLoopEndsWithItsCall(t *testing.T) {
	s := startServer(t, Options{})
	c := s.client()
	c.must(register(`
		func positive x:f32
		  y = Greater x f32:0
		  return y
		func root x:f32
		  y = Sqrt x
		  return y
		func spin x:f32
		  y = While x cond=@positive body=@root
		  return y`))
	c.expect(c.run("spin", "", "f32:0"), "f32:0")
	before := s.heldBytes()
	assertStatus(t, briefly(c, func(c *client) error { return c.tryRun("spin", "", "f32:2") }), codes.DeadlineExceeded, "")
	s.eventually("the call ends", func() bool { return s.heldBytes() == before })
}
