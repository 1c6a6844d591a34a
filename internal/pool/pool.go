// Package pool shares the tasks of a kernel among threads.
//
// A model's kernels take microseconds each, so waking a thread for each would cost more than it saves.
// Workers are woken once, poll for work while a call lasts, and go back to sleep soon after it.
package pool

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kiln-aot/kiln/internal/native"
)

// Work is a kernel that is ready to run.
type Work interface {
	// Run runs the tasks from begin up to end. No two calls at once have the same thread number.
	Run(thread, begin, end int)
}

// Grain says how a kernel's tasks are best shared out.
type Grain struct {
	Tasks       int
	Threads     int // the most that would pay for themselves
	Least, Most int // tasks in one call of Work.Run
	// Backward makes each thread start at the end of its share. A kernel that runs over and over, and changes
	// direction each time, starts with the memory that it touched last, which is still in the cache.
	Backward bool
}

// GrainOf works out a grain from an estimate of the cycles that all the tasks take on one core.
func GrainOf(tasks, cycles int) Grain {
	const (
		cyclesPerThread = 5_000   // handing over work and hearing back takes about 1,000
		leastCycles     = 2_000   // claiming tasks and entering a kernel takes about 100
		mostCycles      = 600_000 // the garbage collector may have to wait this long
	)
	perTask := max(1, cycles/tasks)
	return Grain{
		Tasks: tasks, Threads: min(tasks, max(1, cycles/cyclesPerThread)),
		Least: max(1, leastCycles/perTask), Most: max(1, mostCycles/perTask),
	}
}

// patience is how long a worker polls before it sleeps. It spans the gaps within a call, and those
// between calls that come back to back.
const patience = 300 * time.Microsecond

// Pool is a team of threads, which serves one call at a time. Other calls meanwhile run on their own
// threads, and the team shrinks to leave them room.
type Pool struct {
	queues []queue // one for each thread; the caller's is first
	calls  atomic.Int32
	taken  atomic.Bool
	closed atomic.Bool
	start  sync.Once
	exited sync.WaitGroup

	_       [cacheLine]byte
	pending atomic.Int64 // tasks of the current kernel that are not known to be finished
	_       [cacheLine]byte
}

// cacheLine covers the pairs of lines that processors fetch together.
const cacheLine = 128

// queue holds one thread's share of the current kernel. A thread gets the same share of each launch, so
// its data stays in its cache; it takes tasks from one end, and idle threads take them from the other.
type queue struct {
	span atomic.Uint64 // the next task, and the end in the upper half
	// These change only while no tasks are pending, so whoever has claimed one may read them.
	work    Work
	threads int
	// limits holds Grain.Least, and Grain.Most in the upper half.
	limits   atomic.Uint64
	backward atomic.Bool
	asleep   atomic.Bool
	wake     chan struct{}
	_        [cacheLine]byte
}

func pair(low, high int) uint64 { return uint64(high)<<32 | uint64(uint32(low)) }

func halves(both uint64) (low, high int) { return int(uint32(both)), int(both >> 32) }

// New returns a pool in which a call may use this many threads, its own included. With 0 it may use one
// for each CPU. Workers start when they are first needed.
func New(threads int) *Pool {
	// A worker without a processor of its own would only hold up the others.
	if available := runtime.GOMAXPROCS(0); threads <= 0 || threads > available {
		threads = available
	}
	p := &Pool{queues: make([]queue, threads)}
	for i := range p.queues {
		p.queues[i].wake = make(chan struct{}, 1)
	}
	return p
}

// Threads returns the most threads that a call may use.
func (p *Pool) Threads() int { return len(p.queues) }

// Close stops the workers. No call may be in flight.
func (p *Pool) Close() {
	p.closed.Store(true)
	p.wake(len(p.queues))
	p.exited.Wait()
}

// Team is one call's use of the pool. The zero value works alone.
type Team struct {
	pool  *Pool
	leads bool
}

// Join starts a call that could use this many threads, and wakes them.
func (p *Pool) Join(threads int) Team {
	if threads <= 1 || len(p.queues) == 1 {
		return Team{}
	}
	p.calls.Add(1)
	team := Team{pool: p, leads: p.taken.CompareAndSwap(false, true)}
	if team.leads {
		p.start.Do(func() {
			for thread := 1; thread < len(p.queues); thread++ {
				p.exited.Go(func() { p.serve(thread) })
			}
		})
		p.wake(p.room(threads))
	}
	return team
}

// Leave ends the call.
func (t Team) Leave() {
	if t.leads {
		t.pool.taken.Store(false)
	}
	if t.pool != nil {
		t.pool.calls.Add(-1)
	}
}

// room limits a number of threads to those that the other calls leave free.
func (p *Pool) room(threads int) int { return min(threads, len(p.queues)+1-int(p.calls.Load())) }

func (p *Pool) wake(threads int) {
	for thread := 1; thread < threads; thread++ {
		if q := &p.queues[thread]; q.asleep.Load() && q.asleep.CompareAndSwap(true, false) {
			q.wake <- struct{}{}
		}
	}
}

// Run runs all of a kernel's tasks, unless the context ends first. It returns when none is running.
func (t Team) Run(ctx context.Context, work Work, grain *Grain) error {
	if t.leads && grain.Threads > 1 {
		if threads := t.pool.room(grain.Threads); threads > 1 {
			return t.pool.share(ctx, work, grain, threads)
		}
	}
	most := grain.Most
	if grain.Backward {
		const pieces = 8 // within one, the tasks still run forward
		most = min(most, max(grain.Least, grain.Tasks/pieces))
	}
	for done := 0; done < grain.Tasks; done += most {
		if err := ctx.Err(); err != nil {
			return err
		}
		if end := min(done+most, grain.Tasks); grain.Backward {
			work.Run(0, grain.Tasks-end, grain.Tasks-done)
		} else {
			work.Run(0, done, end)
		}
	}
	return nil
}

func (p *Pool) share(ctx context.Context, work Work, grain *Grain, threads int) error {
	p.pending.Store(int64(grain.Tasks))
	for thread := threads - 1; thread >= 0; thread-- {
		q := &p.queues[thread]
		q.work, q.threads = work, threads
		q.limits.Store(pair(grain.Least, grain.Most))
		q.backward.Store(grain.Backward)
		q.span.Store(pair(grain.Tasks*thread/threads, grain.Tasks*(thread+1)/threads))
	}
	p.wake(threads)
	p.drain(ctx, 0, threads)
	for spins := 1; p.pending.Load() != 0; spins++ {
		// A worker that was preempted in the middle of its tasks needs a processor to finish them.
		if native.Pause(); spins%(1<<14) == 0 {
			runtime.Gosched()
		}
	}
	return ctx.Err()
}

// claim takes some tasks from one end of a queue: a part of what is left, so that the last claims are
// small and the threads finish together.
func (q *queue) claim(isOwner bool) (begin, end int) {
	for {
		span := q.span.Load()
		next, last := halves(span)
		if next >= last {
			return 0, 0
		}
		least, most := halves(q.limits.Load())
		count := min(max((last-next)/3, least), most, last-next)
		fromBack := isOwner == q.backward.Load()
		if fromBack && q.span.CompareAndSwap(span, pair(next, last-count)) {
			return last - count, last
		}
		if !fromBack && q.span.CompareAndSwap(span, pair(next+count, last)) {
			return next, next + count
		}
	}
}

// drain runs the tasks in a thread's own queue, and then those left in the others'. The caller passes its
// context, and discards tasks once that ends.
func (p *Pool) drain(ctx context.Context, thread, threads int) {
	finished := 0
	for victim := 0; victim < threads; victim++ {
		q := &p.queues[(thread+victim)%threads]
		for begin, end := q.claim(victim == 0); begin < end; begin, end = q.claim(victim == 0) {
			if ctx.Err() == nil {
				q.work.Run(thread, begin, end)
			}
			finished, threads = finished+end-begin, max(q.threads, thread+1)
		}
		if finished == 0 && thread > 0 {
			return // others took this worker's whole share, and the kernel may be over
		}
	}
	p.pending.Add(-int64(finished))
}

// serve is a worker's life.
func (p *Pool) serve(thread int) {
	const spinsPerClock = 1 << 10
	q := &p.queues[thread]
	hasWork := func() bool {
		next, last := halves(q.span.Load())
		return next < last
	}
	var idleSince time.Time
	for spins := 1; ; spins++ {
		switch {
		case hasWork():
			p.drain(context.Background(), thread, thread+1)
			spins = 0
		case spins%spinsPerClock != 0:
			native.Pause()
		case p.closed.Load():
			return
		case spins == spinsPerClock:
			idleSince = time.Now()
		case time.Since(idleSince) > patience || p.room(len(p.queues)) <= thread:
			q.asleep.Store(true)
			// Whoever changes asleep back sends the signal, unless that is this thread.
			if needed := hasWork() || p.closed.Load(); !needed || !q.asleep.CompareAndSwap(true, false) {
				<-q.wake
			}
			spins = 0
		}
	}
}
