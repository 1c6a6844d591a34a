package worker

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/kiln-aot/kiln/internal/diag"
	pb "github.com/kiln-aot/kiln/internal/worker/eagerpb"
)

func fuzzSeeds() [][]*pb.QueueItem {
	first, second := handle{op: 1}, handle{op: 2}
	attrs, _ := toClient("x")
	return [][]*pb.QueueItem{
		{sendTensor(1, tensorProto(matrix)), operation(2, "MatMul", "T=f32", first, first), decref(first)},
		{operation(1, "Sum", "T=f32", matrix, "i32:1"), operation(2, "_Send", "T=f32 "+attrs, first), cleanup(1)},
		{operation(1, "Fill", "T=str", "i32[2]:2,3", "str:text"), operation(-1, "StringLength", "", first)},
		{
			operation(1, "VarHandleOp", "dtype=f32 shape=[] shared_name=v"),
			operation(2, "AssignVariableOp", "dtype=f32", first, matrix),
			operation(3, "ResourceScatterAdd", "dtype=f32 Tindices=i32", first, "i32[1]:1", "f32[1,2]:1,2"),
			operation(4, "ReadVariableOp", "dtype=f32", first),
			operation(5, "DestroyResourceOp", "", first),
		},
		{
			operation(1, "MutableDenseHashTableV2", "key_dtype=i64 value_dtype=str", "i64:0", "i64:1"),
			operation(2, "LookupTableInsertV2", "Tin=i64 Tout=str", first, "i64[1]:4", "str[1]:x"),
		},
		{
			operation(1, "TensorListFromTensor", "element_dtype=f32 shape_type=i32", matrix, "i32:-1"),
			operation(2, "ZerosLike", "T=variant", first),
			operation(3, "TensorListStack", "element_dtype=f32", second, "i32:-1"),
		},
		{
			register(squareFunction + "\n func f x:f32 p:bool \n y = If p x then_branch=@square else_branch=@square \n return y"),
			operation(1, "f", "", matrix, "bool:1"), removeFunction("f"),
		},
		{
			register("func f x:f32 \n y = Neg x" + sendNode("a", "y") + "z = Abs y ^a" + sendNode("b", "z") + "return z"),
			operation(1, "f", "", matrix),
		},
	}
}

// Whatever a request holds, it must cause no panic, and leave no memory behind once its context is closed.
func FuzzEnqueue(f *testing.F) {
	system := realSystem()
	system.dial = func(context.Context, string, string) (net.Conn, error) { return nil, errors.New("no network") }
	s, err := newServer(Options{MaxMemoryBytes: 16 * mebibyte, Threads: 1, Logger: slog.New(slog.DiscardHandler)}, system)
	require.NoError(f, err)
	f.Cleanup(func() { require.NoError(f, s.Close()) })
	run := func(ctx context.Context, items []*pb.QueueItem) error {
		session := s.newSession(1, 0)
		defer session.close()
		_, err := session.runQueue(ctx, items)
		return err
	}
	for _, items := range fuzzSeeds() {
		require.NoError(f, run(f.Context(), items))
		f.Add(diag.Must(proto.MarshalOptions{Deterministic: true}.Marshal(&pb.EnqueueRequest{Queue: items})))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		request := &pb.EnqueueRequest{}
		if (codec{}).Unmarshal(data, request) != nil {
			return
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second) // a request may rightly wait or loop for ever
		defer cancel()
		if fault, panicked := errors.AsType[*diag.Panic](run(ctx, request.GetQueue())); panicked {
			t.Fatalf("%v\n%s", fault, fault.Stack)
		}
		require.Zero(t, s.engine.Statistics().HeldBytes)
	})
}
