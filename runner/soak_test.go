package runner_test

import (
	"bytes"
	"flag"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/compiler"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/runner"
	"github.com/kiln-aot/kiln/savedmodel"
	"github.com/kiln-aot/kiln/tensor"
)

var reloads = flag.Int("reloads", 100, "how many times the soak test opens and closes a model")

// digits is the demo's model, with a few of its images and TensorFlow's answers.
type digits struct {
	path       string
	image      *tensor.Tensor
	wantOutput []float32
}

func compileDigits(t *testing.T) digits {
	const rows, pixels, classes = 8, 64, 10
	source, err := savedmodel.Open("../testdata/digits/model", savedmodel.Options{})
	require.NoError(t, err)
	defer source.Close()
	d := digits{path: filepath.Join(t.TempDir(), "digits.kiln")}
	_, err = compiler.CompileFile(t.Context(), source, compiler.Options{Batch: []int{rows}}, d.path)
	require.NoError(t, err)
	inputs, err := tensor.ReadFile("../testdata/digits/inputs.npz", nil)
	require.NoError(t, err)
	expected, err := tensor.ReadFile("../testdata/digits/expected.npz", nil)
	require.NoError(t, err)
	d.image = tensor.Of(tensors.Data[float32](inputs["image"])[:rows*pixels], rows, 8, 8, 1)
	d.wantOutput = tensors.Data[float32](expected["probabilities"])[:rows*classes]
	return d
}

func (d digits) answers(t *testing.T, model *runner.Model) bool {
	outputs, err := model.Run(t.Context(), "", tensor.Map{"image": d.image})
	return assert.NoError(t, err) && assert.InDeltaSlice(t, d.wantOutput, tensors.Data[float32](outputs["probabilities"]), 1e-5)
}

// soak opens, calls and closes models while 64 goroutines call another.
func (d digits) soak(t *testing.T, count int) {
	const callers, openers = 64, 4
	shared, err := runner.Open(d.path)
	require.NoError(t, err)
	var left atomic.Int64
	left.Store(int64(count))
	var group sync.WaitGroup
	for range callers {
		group.Go(func() {
			for left.Load() > 0 && d.answers(t, shared) {
				runtime.Gosched()
			}
		})
	}
	for range openers {
		group.Go(func() {
			for left.Add(-1) >= 0 {
				if model, err := runner.Open(d.path); assert.NoError(t, err) {
					d.answers(t, model)
					assert.NoError(t, model.Close())
				}
			}
		})
	}
	group.Wait()
	require.NoError(t, shared.Close())
}

// footprint is what a process holds. Only Linux lists the mappings.
type footprint struct{ heapBytes, goroutines, mappings int }

func measureFootprint() footprint {
	runtime.GC()
	runtime.GC() // the first leaves what pools held
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	maps, _ := os.ReadFile("/proc/self/maps")
	return footprint{int(stats.HeapAlloc), runtime.NumGoroutine(), bytes.Count(maps, []byte("\n"))}
}

func TestReloadingUnderLoadLeaksNothing(t *testing.T) {
	d := compileDigits(t)
	defer debug.SetGCPercent(debug.SetGCPercent(5))
	d.soak(t, 20) // the runtime grows to its working size
	before := measureFootprint()
	d.soak(t, *reloads)
	after := measureFootprint()
	t.Logf("before %+v, after %+v", before, after)
	assert.Less(t, after.heapBytes, before.heapBytes+256<<10)
	assert.LessOrEqual(t, after.goroutines, before.goroutines+2, "the last few may still be ending")
	// A leak would add a mapping for each reload. A new thread of the runtime adds a few.
	assert.Less(t, after.mappings, before.mappings+40)
}
