package pool

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// newPool makes room for the threads even on a small machine, where they then preempt each other.
func newPool(t *testing.T, threads int) *Pool {
	previous := runtime.GOMAXPROCS(threads)
	p := New(threads)
	t.Cleanup(func() {
		p.Close()
		runtime.GOMAXPROCS(previous)
	})
	return p
}

type workFunc func(thread, begin, end int)

func (f workFunc) Run(thread, begin, end int) { f(thread, begin, end) }

// call runs some kernels as one call. Its counters are plain, so that the race detector sees two threads with
// one task or one number, and a kernel that starts before the last has ended.
func call(t *testing.T, p *Pool, kernels int) {
	team := p.Join(p.Threads())
	defer team.Leave()
	calls := make([]int, p.Threads())
	for kernel := range kernels {
		grain := Grain{Tasks: 1 + kernel*kernel%97, Least: 1 + kernel%3, Most: 3 + kernel%11, Backward: kernel%7 < 3}
		grain.Threads = min(grain.Tasks, 1+kernel%5)
		runs := make([]int, grain.Tasks)
		assert.NoError(t, team.Run(t.Context(), workFunc(func(thread, begin, end int) {
			assert.True(t, thread < grain.Threads && begin < end && end-begin <= grain.Most)
			calls[thread]++
			for task := begin; task < end; task++ {
				runs[task]++
			}
			if begin%13 == 0 {
				runtime.Gosched()
			}
		}), &grain))
		assert.Equal(t, slices.Repeat([]int{1}, grain.Tasks), runs)
	}
}

func TestEachTaskRunsOnce(t *testing.T) {
	for _, threads := range []int{1, 2, 5} {
		call(t, newPool(t, threads), 300)
	}
}

func TestConcurrentCalls(t *testing.T) {
	p := newPool(t, 4)
	var callers sync.WaitGroup
	for range 6 {
		callers.Go(func() {
			for range 10 {
				call(t, p, 20)
			}
			runtime.GC()
		})
	}
	callers.Wait()
	assert.Zero(t, p.calls.Load())
	assert.False(t, p.taken.Load())
}

func TestWorkersSleepWhenIdleAndWakeForWork(t *testing.T) {
	const threads = 3
	p := newPool(t, threads)
	for range 3 {
		// No task can end until every thread has one.
		var arrived sync.WaitGroup
		arrived.Add(threads)
		team := p.Join(threads)
		require.NoError(t, team.Run(t.Context(), workFunc(func(_, _, _ int) {
			arrived.Done()
			arrived.Wait()
		}), &Grain{Tasks: threads, Threads: threads, Least: 1, Most: 1}))
		team.Leave()
		require.Eventually(t, func() bool { return p.queues[1].asleep.Load() && p.queues[2].asleep.Load() },
			time.Minute, time.Millisecond)
	}
}

func hasTasks(p *Pool) bool {
	for i := range p.queues {
		if next, last := halves(p.queues[i].span.Load()); next < last {
			return true
		}
	}
	return false
}

func TestCancellingDropsTheRemainingTasks(t *testing.T) {
	for _, threads := range []int{1, 3} {
		p := newPool(t, threads)
		ctx, cancel := context.WithCancel(t.Context())
		grain := Grain{Tasks: 3000, Threads: threads, Least: 1, Most: 1}
		var started, running atomic.Int32
		team := p.Join(threads)
		err := team.Run(ctx, workFunc(func(thread, _, _ int) {
			started.Add(1)
			running.Add(1)
			if thread == 0 {
				cancel()
			}
			// Only the caller watches the context, so the workers wait for it to empty the queues.
			for thread > 0 && hasTasks(p) {
				runtime.Gosched()
			}
			running.Add(-1)
		}), &grain)
		team.Leave()
		assert.ErrorIs(t, err, context.Canceled)
		assert.Zero(t, running.Load())
		assert.LessOrEqual(t, int(started.Load()), threads)
		call(t, p, 10)
	}
}

func TestThreadsAreLimitedToTheProcessors(t *testing.T) {
	assert.Equal(t, runtime.GOMAXPROCS(0), New(0).Threads())
	assert.Equal(t, runtime.GOMAXPROCS(0), New(1<<20).Threads())
}

func TestGrain(t *testing.T) {
	assert.Equal(t, 1, GrainOf(100, 0).Threads)
	assert.Equal(t, 1, GrainOf(100, 1000).Threads)
	assert.Equal(t, Grain{Tasks: 3, Threads: 3, Least: 1, Most: 1}, GrainOf(3, 1<<40))
	many := GrainOf(1<<20, 100<<20)
	assert.True(t, 1 < many.Least && many.Least < many.Most && many.Most < many.Tasks/100, many)
}
