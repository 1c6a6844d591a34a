package worker

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/kiln-aot/kiln/internal/tfimport"
	"github.com/kiln-aot/kiln/internal/tfpb"
	pb "github.com/kiln-aot/kiln/internal/worker/eagerpb"
	"github.com/kiln-aot/kiln/tensor"
)

const mebibyte = 1 << 20

// ones is a message of a few bytes for a vector of any size.
func ones(bytes int) *tfpb.TensorProto {
	shape := tfimport.ShapeProto(tensor.Shape{bytes / 4})
	return &tfpb.TensorProto{Dtype: tfpb.DataType_DT_FLOAT, TensorShape: shape, FloatVal: []float32{1}}
}

func dense(bytes int) *tfpb.TensorProto {
	def := ones(bytes)
	def.FloatVal, def.TensorContent = nil, make([]byte, bytes)
	return def
}

func TestMessageLimit(t *testing.T) {
	unary := startServer(t, Options{MaxMessageBytes: 6 * mebibyte}).client()
	for _, c := range []*client{unary, unary.streamer()} {
		c.must(sendTensor(100, dense(5*mebibyte)), sendTensor(101, ones(7*mebibyte)))
		assertStatus(t, c.try(sendTensor(102, dense(7*mebibyte))), codes.ResourceExhausted, "larger than max")
		_, err := c.download(handle{op: 101}, tensor.Float32)
		assertStatus(t, err, codes.ResourceExhausted, "larger than max")
		inline := operation(-1, "Identity", "T=f32", handle{op: 100})
		assertStatus(t, c.try(inline, inline), codes.ResourceExhausted, "--max-message")
		_, err = c.download(handle{op: 100}, tensor.Float32)
		assert.NoError(t, err)
	}
}

func TestContextLimit(t *testing.T) {
	s := startServer(t, Options{MaxContexts: 2})
	first, third := s.client(), s.client()
	third.id = 3
	assertStatus(t, third.create(""), codes.ResourceExhausted, "limit of 2 contexts")
	assert.NoError(t, first.create(""), "starting over takes no more room")
	require.NoError(t, first.closeContext(0))
	assert.NoError(t, third.create(""))
}

func TestMemoryLimit(t *testing.T) {
	s := startServer(t, Options{MaxMemoryBytes: 10 * mebibyte})
	c, other := s.client(), s.client()
	x := handle{op: 100}
	c.must(sendTensor(x.op, ones(4*mebibyte)))
	y := c.run("Neg", "T=f32", x)
	assertStatus(t, c.tryRun("Neg", "T=f32", x), codes.ResourceExhausted, "--max-memory")
	assertStatus(t, other.try(sendTensor(100, ones(4*mebibyte))), codes.ResourceExhausted, "--max-memory")

	v := c.run("VarHandleOp", "dtype=f32 shape=? "+anonymous)
	c.run("AssignVariableOp", "dtype=f32", v, y)
	c.must(decref(y), decref(c.read(v)))
	assertStatus(t, c.tryRun("Neg", "T=f32", x), codes.ResourceExhausted, "--max-memory")
	c.must(decref(v))
	c.run("Neg", "T=f32", x)
}

func TestMemoryIsRefusedBeforeItIsAllocated(t *testing.T) {
	const huge = 800 * mebibyte
	c := startServer(t, Options{MaxMemoryBytes: 10 * mebibyte}).client()
	dims := fmt.Sprint("i32[1]:", huge/4)
	repeatedText := &tfpb.TensorProto{
		Dtype: tfpb.DataType_DT_STRING, TensorShape: tfimport.ShapeProto(tensor.Shape{1000}),
		StringVal: [][]byte{make([]byte, huge/1000)},
	}
	constant := register("func f \n y = Const value=f32:1 \n return y")
	constant.GetRegisterFunction().FunctionDef.NodeDef[0].Attr["value"].Value = &tfpb.AttrValue_Tensor{Tensor: ones(huge)}
	folded := register("func f \n x = Fill " + dims + " f32:1 \n y = Unique x \n return y")
	fromData := register("func f n:i32 \n most = Max n i32:0 \n y = Range i32:0 most i32:1 \n z = Sum y i32:0 \n return z")
	working := register("func f x:f32 \n a = MatMul x x transpose_b=true \n b = MatMul a a \n y = MatMul b x \n return y")
	requests := map[string][]*pb.QueueItem{
		"a short list":        {sendTensor(1, ones(huge))},
		"a repeated string":   {sendTensor(1, repeatedText)},
		"a result":            {operation(1, "Fill", "T=f32", dims, "f32:1")},
		"a host op's result":  {operation(1, "RandomUniform", "T=i32 dtype=f32", dims)},
		"a constant":          {constant, operation(1, "f", "")},
		"a folded constant":   {folded, operation(1, "f", "")},
		"a shape from data":   {fromData, operation(1, "f", "", "i32[100]:"+strings.Repeat(fmt.Sprint(huge/4, ","), 100))},
		"the working memory":  {working, operation(1, "f", "", "f32[15000,1]:~1")},
		"more than can exist": {operation(1, "Fill", "T=f32", "i32[3]:2e9,2e9,2e9", "f32:1")},
	}
	for name, items := range requests {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		assertStatus(t, c.try(items...), codes.ResourceExhausted, "")
		runtime.ReadMemStats(&after)
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(huge/2), name)
	}
}

func TestEverythingThatAClientKeepsCounts(t *testing.T) {
	text := strings.Repeat("x", 1000)
	attrs, _ := toClient("never_fetched")
	hoards := map[string]func(i int) *pb.QueueItem{
		"empty tensors": func(i int) *pb.QueueItem { return sendTensor(int64(i), ones(0)) },
		"aliases":       func(i int) *pb.QueueItem { return operation(int64(i), "Identity", "T=f32", handle{op: 1}) },
		"downloads":     func(int) *pb.QueueItem { return operation(0, "_Send", "T=f32 "+attrs, handle{op: 1}) },
		"functions": func(i int) *pb.QueueItem {
			return register(fmt.Sprintf("func f%d x:f32 \n return x", i))
		},
		"named variables": func(i int) *pb.QueueItem {
			return operation(0, "VarHandleOp", fmt.Sprint("dtype=f32 shape=[] shared_name=v", i))
		},
		"table entries": func(i int) *pb.QueueItem {
			return operation(0, "LookupTableInsertV2", "Tin=str Tout=i32", handle{op: 2}, fmt.Sprint("str:", text, i), "i32:1")
		},
	}
	for name, hoard := range hoards {
		t.Run(name, func(t *testing.T) {
			c := startServer(t, Options{MaxMemoryBytes: mebibyte / 4}).client()
			c.send(matrix)
			c.run("MutableHashTableV2", "key_dtype=str value_dtype=i32")
			var items []*pb.QueueItem
			for i := range 2000 {
				items = append(items, hoard(10+i))
			}
			c.must(items[:10]...)
			assertStatus(t, c.try(items[10:]...), codes.ResourceExhausted, "--max-memory")
		})
	}
}

func TestCachedCodeMakesWayForTensors(t *testing.T) {
	s := startServer(t, Options{MaxMemoryBytes: mebibyte})
	c := s.client()
	for size := range 8 {
		c.run("Neg", "T=f32", fmt.Sprintf("f32[%d]:~1", size+1))
	}
	require.Equal(t, 8, s.engine.Statistics().Cached)
	c.must(sendTensor(100, ones(mebibyte*3/4)))
	assert.Less(t, s.engine.Statistics().Cached, 4)
}
