package worker

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

func TestCodeIsCachedByContent(t *testing.T) {
	s := startServer(t, Options{})
	first, second := s.client(), s.client()
	nested := func(inner, outer, op string) string {
		return fmt.Sprintf("func %s x:f32 \n y = %s x x \n return y \n", inner, op) +
			fmt.Sprintf("func %s x:f32 \n y = PartitionedCall x f=@%s \n return y", outer, inner)
	}
	first.must(register(nested("inner_1", "outer_2", "MatMul")))
	second.must(register(nested("inner_7", "outer_8", "MatMul")))
	assert.Zero(t, s.engine.Statistics().Compilations, "nothing is compiled before its first use")
	first.expect(first.run("outer_2", "", matrix), squared)
	second.expect(second.run("outer_8", "", matrix), squared)
	assert.Equal(t, 1, s.engine.Statistics().Compilations)

	first.expect(first.run("outer_2", "", "f32[1,1]:3"), "f32[1,1]:9")
	assert.Equal(t, 2, s.engine.Statistics().Compilations, "other shapes need other code")

	first.must(register(nested("inner_1", "outer_2", "AddV2")))
	first.expect(first.run("outer_2", "", matrix), "f32[2,2]:2,4,6,8")
}

func TestExecutablesAreSharedBySignatureHash(t *testing.T) {
	s, spy := startSpiedServer(t, Options{})
	c := s.client()
	c.must(register(squareFunction), register("func other in:f32 \n out = MatMul in in \n return out"))
	c.expect(c.run("square", "", matrix), squared)
	c.expect(c.run("other", "", matrix), squared)
	assert.Equal(t, 2, s.engine.Statistics().Compilations)
	assert.Equal(t, 1, s.engine.Statistics().Builds)
	assert.EqualValues(t, 1, spy.loaded.Load())
}

func TestFunctionsThatShareCodeKeepTheirWeights(t *testing.T) {
	s := startServer(t, Options{})
	c := s.client()
	for _, weights := range []string{"f32[20]:~1", "f32[20]:~2"} {
		c.must(register("func scale x:f32 \n y = Maximum x " + weights + "\n return y"))
		c.expect(c.run("scale", "", "f32:-100"), weights)
	}
	assert.Equal(t, 1, s.engine.Statistics().Builds)
}

func TestCacheIsBoundedButKeepsWhatRuns(t *testing.T) {
	s, spy := startSpiedServer(t, Options{MaxCompiled: 2})
	c := s.client()
	slow, product := c.op("MatMul", "T=f32", matrix, matrix)
	finish := spy.hold(func() error { return c.try(slow) })
	for size := range 10 {
		c.run("Neg", "T=f32", fmt.Sprintf("f32[%d]:~1", size+1))
	}
	assert.Equal(t, 2, s.engine.Statistics().Cached)
	assert.EqualValues(t, 2, spy.loaded.Load())
	require.NoError(t, finish())
	c.expect(product, squared)

	before := s.engine.Statistics().Compilations
	c.run("MatMul", "T=f32", matrix, matrix)
	assert.Equal(t, before, s.engine.Statistics().Compilations, "the oldest entry stayed, because it was in use")
	c.run("Neg", "T=f32", "f32[1]:1")
	assert.Equal(t, before+1, s.engine.Statistics().Compilations)
}

// hostOpLog keeps the host ops of the last compilation.
type hostOpLog struct {
	slog.Handler
	mutex sync.Mutex
	last  string
}

func (*hostOpLog) Enabled(context.Context, slog.Level) bool { return true }

func (l *hostOpLog) Handle(_ context.Context, record slog.Record) error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for attr := range record.Attrs {
		if attr.Key == "host_ops" {
			l.last = attr.Value.String()
		}
	}
	return nil
}

func (l *hostOpLog) String() string {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.last
}

func TestArgumentsThatDecideShapesAreCompiledIn(t *testing.T) {
	log := &hostOpLog{}
	s := startServer(t, Options{Logger: slog.New(log)})
	c := s.client()
	c.must(register(`
		func fold x:f32 rows:i32 step:i32
		  shape = Pack rows i32:-1
		  next = AddV2 step i32:1
		  m = Reshape x shape
		  y = MatMul m m transpose_b=true
		  return y next`))
	const x = "f32[4]:1,2,3,4"
	c.expect(c.run("fold", "", x, "i32:2", "i32:0"), "f32[2,2]:5,11,11,25")
	assert.Equal(t, "[]", log.String())
	c.expect(c.run("fold", "", x, "i32:1", "i32:0"), "f32[1,1]:30")
	c.expect(handle{c.run("fold", "", x, "i32:2", "i32:8").op, 1}, "i32:9")
	assert.Equal(t, 2, s.engine.Statistics().Compilations, "step decides no shape")

	c.expect(c.run("Range", "Tidx=i32", "i32:1", "i32:6", "i32:2"), "i32[3]:1,3,5")
	assert.Equal(t, "[]", log.String())
	c.expect(c.run("Sum", "T=f32", matrix, "i32:0"), "f32[2]:4,6")
	c.expect(c.run("Sum", "T=f32", matrix, "i32:1"), "f32[2]:3,7")
	assert.Equal(t, "[]", log.String())
}

func TestArgumentThatKeepsChangingIsNotCompiledIn(t *testing.T) {
	s := startServer(t, Options{})
	c := s.client()
	for size := 1; size <= 100; size++ {
		filled := c.run("Fill", "T=f32", fmt.Sprint("i32[1]:", size), "f32:2")
		c.expect(filled, fmt.Sprintf("f32[%d]:%s", size, strings.Repeat("2,", size)))
	}
	assert.Less(t, s.engine.Statistics().Compilations, 40)
}

func TestShapeThatDependsOnDataBakesNothing(t *testing.T) {
	s := startServer(t, Options{})
	c := s.client()
	c.must(register(`
		func count data:i32 extra:i32
		  most = Max data i32:0
		  limit = AddV2 most extra
		  y = Range i32:0 limit i32:1
		  return y`))
	data := "i32[100]:" + strings.Repeat("1,", 100)
	c.expect(c.run("count", "", data, "i32:1"), "i32[2]:0,1")
	c.expect(c.run("count", "", data, "i32:2"), "i32[3]:0,1,2")
	assert.Equal(t, 1, s.engine.Statistics().Compilations)
}

func TestEachContextHasItsOwnRandomSequence(t *testing.T) {
	s := startServer(t, Options{})
	draw := func(c *client) []float64 {
		drawn, err := c.download(c.run("RandomUniform", "T=i32 dtype=f32 seed=1 seed2=2", "i32[1]:3"), tensor.Float32)
		require.NoError(t, err)
		return tensors.Floats(drawn)
	}
	c := s.client()
	first := draw(c)
	assert.NotEqual(t, first, draw(c))
	assert.Equal(t, first, draw(s.client()))
}
