package worker

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"google.golang.org/grpc/codes"

	"github.com/kiln-aot/kiln/internal/tfpb"
)

func TestVariables(t *testing.T) {
	inBothModes(t, func(t *testing.T, c *client) {
		v, other := c.variable("f32[2]:1,2"), c.variable("f32[2]:8,9")
		before := c.read(v)
		c.run("AssignAddVariableOp", "dtype=f32", v, "f32[2]:1,1")
		c.expect(c.read(v), "f32[2]:2,3")
		c.expect(before, "f32[2]:1,2")
		c.expect(c.read(other), "f32[2]:8,9")

		c.run("AssignVariableOp", "dtype=f32", v, matrix)
		c.expect(c.run("VariableShape", "", v), "i32[2]:2,2")
		assertStatus(t, c.tryRun("AssignVariableOp", "dtype=i32", v, "i32:1"), codes.InvalidArgument, "can't be given")
		assertStatus(t, c.tryRun("ReadVariableOp", "dtype=i32", v), codes.InvalidArgument, "should have type")
		c.expect(c.read(c.run("Identity", "T=resource", v)), matrix)
	})
}

func TestVariableWithoutAValue(t *testing.T) {
	c := startServer(t, Options{}).client()
	v := c.run("VarHandleOp", "dtype=f32 shape=[] "+anonymous)
	c.expect(c.run("VarIsInitializedOp", "", v), "bool:0")
	assertStatus(t, c.tryRun("ReadVariableOp", "dtype=f32", v), codes.FailedPrecondition, "before it has a value")
	assertStatus(t, c.tryRun("AssignAddVariableOp", "dtype=f32", v, "f32:1"), codes.FailedPrecondition, "before")
	c.run("AssignVariableOp", "dtype=f32", v, "f32:1")
	c.expect(c.run("VarIsInitializedOp", "", v), "bool:1")
}

func TestNamedVariableLastsUntilItIsDestroyed(t *testing.T) {
	s := startServer(t, Options{})
	c, stranger := s.client(), s.client()
	const named = "dtype=f32 shape=[] shared_name=counter"
	first := c.run("VarHandleOp", named)
	c.run("AssignVariableOp", "dtype=f32", first, "f32:5")
	c.must(decref(first))
	second := c.run("VarHandleOp", named)
	c.expect(c.read(second), "f32:5")
	stranger.expect(stranger.run("VarIsInitializedOp", "", stranger.run("VarHandleOp", named)), "bool:0")
	c.run("DestroyResourceOp", "", second)
	c.expect(c.run("VarIsInitializedOp", "", c.run("VarHandleOp", named)), "bool:0")
}

func TestVariablesAreNotCompiledIn(t *testing.T) {
	s := startServer(t, Options{})
	c := s.client()
	v, other := c.variable("f32:2"), c.variable("f32:5")
	c.must(register("func scale v:resource x:f32 \n w = ReadVariableOp v dtype=f32 \n y = Mul w x \n return y"))
	before := s.engine.Statistics().Compilations
	c.expect(c.run("scale", "", v, "f32:10"), "f32:20")
	c.run("AssignVariableOp", "dtype=f32", v, "f32:3")
	c.expect(c.run("scale", "", v, "f32:10"), "f32:30")
	c.expect(c.run("scale", "", other, "f32:10"), "f32:50")
	assert.Equal(t, before+2, s.engine.Statistics().Compilations, "the function once, and the assignment")
}

func TestFunctionsWriteVariables(t *testing.T) {
	c := startServer(t, Options{}).client()
	c.must(register(`
		func swap a:resource b:resource
		  x = ReadVariableOp a dtype=f32
		  y = ReadVariableOp b dtype=f32
		  setA = AssignVariableOp a y ^x
		  setB = AssignVariableOp b x ^y
		  return b ^setA ^setB`))
	c.must(register(`
		func bump a:resource b:resource divisor:i32
		  add = AssignAddVariableOp a f32:1
		  seen = ReadVariableOp b ^add dtype=f32
		  quotient = FloorDiv i32:1 divisor
		  return seen quotient ^add`))
	a, b := c.variable("f32:1"), c.variable("f32:2")
	c.expect(c.read(c.run("swap", "", a, b)), "f32:1")
	c.expect(c.read(a), "f32:2")

	c.expect(c.run("bump", "", a, b, "i32:1"), "f32:1")
	c.expect(c.run("bump", "", a, a, "i32:1"), "f32:4")
	assertStatus(t, c.tryRun("bump", "", a, b, "i32:0"), codes.InvalidArgument, "zero")
	c.expect(c.read(a), "f32:4")
}

func TestConcurrentUpdatesAreNotLost(t *testing.T) {
	c := startServer(t, Options{}).client()
	v := c.variable("f32:0")
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			for range 25 {
				assert.NoError(t, c.tryRun("AssignAddVariableOp", "dtype=f32", v, "f32:1"))
			}
		})
	}
	callers.Wait()
	c.expect(c.read(v), "f32:200")
}

func TestTablesAreNotCompiledIn(t *testing.T) {
	c := startServer(t, Options{}).client()
	c.must(register("func find t:resource \n y = LookupTableFindV2 t str[2]:a,b i32:-1 \n return y"))
	table := c.run("MutableHashTableV2", "key_dtype=str value_dtype=i32")
	other := c.run("MutableHashTableV2", "key_dtype=str value_dtype=i32")
	c.expect(c.run("find", "", table), "i32[2]:-1,-1")
	c.run("LookupTableInsertV2", "Tin=str Tout=i32", table, "str[1]:b", "i32[1]:7")
	c.expect(c.run("find", "", table), "i32[2]:-1,7")
	c.expect(c.run("find", "", other), "i32[2]:-1,-1")

	dense := c.run("MutableDenseHashTableV2", "key_dtype=i64 value_dtype=i32", "i64:-1", "i64:-2")
	c.run("LookupTableInsertV2", "Tin=i64 Tout=i32", dense, "i64[1]:4", "i32[1]:7")
	c.expect(c.run("LookupTableFindV2", "Tin=i64 Tout=i32", dense, "i64[2]:4,5", "i32:0"), "i32[2]:7,0")
}

func TestVariantsPassBetweenCalls(t *testing.T) {
	c := startServer(t, Options{}).client()
	c.must(register("func push list:variant x:f32 \n longer = TensorListPushBack list x \n return list longer"))
	stack := func(list handle) handle { return c.run("TensorListStack", "element_dtype=f32", list, "i32:-1") }
	short := c.run("TensorListFromTensor", "element_dtype=f32 shape_type=i32", "f32[1,2]:1,2", "i32:-1")
	same := c.run("push", "", short, "f32[2]:3,4")
	long := handle{same.op, 1}
	c.expect(stack(same), "f32[1,2]:1,2")
	c.expect(stack(long), matrix)
	c.expect(stack(c.run("ZerosLike", "T=variant", long)), "f32[2,2]:0,0,0,0")
	c.expect(stack(c.run("AddN", "T=variant N=2", long, long)), "f32[2,2]:2,4,6,8")
	assertStatus(t, c.tryRun("AddN", "T=variant N=2", long, short), codes.InvalidArgument, "2 and 1 elements")

	optional := c.run("OptionalFromValue", "Toutput_types=[f32]", "f32:3")
	sum := c.run("AddN", "T=variant N=3", optional, c.run("ZerosLike", "T=variant", optional), optional)
	c.expect(c.run("OptionalGetValue", "output_types=[f32] output_shapes=[]", sum), "f32:6")

	attrs, _ := toClient("list")
	assertStatus(t, c.tryRun("_Send", "T=variant "+attrs, long), codes.Unimplemented, "can't leave the worker")
}

func TestClientsOwnVariableFailsWhenItIsUsed(t *testing.T) {
	c := startServer(t, Options{}).client()
	c.must(sendTensor(100, &tfpb.TensorProto{Dtype: tfpb.DataType_DT_RESOURCE}))
	assertStatus(t, c.tryRun("ReadVariableOp", "dtype=f32", handle{op: 100}), codes.Unimplemented, "another task")
}
