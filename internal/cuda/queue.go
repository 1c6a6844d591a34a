package cuda

import (
	"cmp"
	"time"

	"github.com/kiln-aot/kiln/internal/cuda/driver"
	"github.com/kiln-aot/kiln/internal/device"
)

// chunkBytes is the size of each half of a queue's staging memory. The host copies to or from one half while the
// card's copy engine works on the other.
const chunkBytes = 1 << 20

// mostTimed is how many kernels a profile launches before it waits to read their events.
const mostTimed = 256

// queue is a stream and its pinned memory. It serves one call or transfer at a time, and is idle in between.
type queue struct {
	api     driver.API
	stream  driver.Stream
	staging []byte
	// busy means that work may be unfinished.
	busy bool
	// copied follows the latest copy through each half of the staging memory.
	copied [2]driver.Event
	// timers has a start and an end for each of the kernels in timed, and perhaps more.
	timers []driver.Event
	timed  []*device.Kernel
}

// withQueue runs work within the context, and waits for whatever it queued, even if it fails.
func (g *gpu) withQueue(work func(*queue) error) error {
	return g.within(func() error {
		q := takeLast(&g.mutex, &g.idleQueues)
		if q == nil {
			err := g.withRoom(func() (err error) {
				q, err = newQueue(g.api)
				return err
			})
			if err != nil {
				return err
			}
		}
		err := work(q)
		err, q.timed = cmp.Or(err, q.wait()), q.timed[:0]
		putLast(&g.mutex, &g.idleQueues, q)
		return err
	})
}

func newQueue(api driver.API) (_ *queue, err error) {
	q := &queue{api: api}
	if q.stream, err = api.CreateStream(); err != nil {
		return nil, err
	}
	q.staging, err = api.AllocatePinned(len(q.copied) * chunkBytes)
	for i := 0; i < len(q.copied) && err == nil; i++ {
		q.copied[i], err = api.CreateEvent()
	}
	if err != nil {
		return nil, cmp.Or(err, q.close())
	}
	return q, nil
}

func (q *queue) close() error {
	err := q.api.DestroyStream(q.stream)
	if q.staging != nil {
		err = cmp.Or(err, q.api.FreePinned(q.staging))
	}
	for _, event := range append(q.timers, q.copied[:]...) {
		if event != 0 {
			err = cmp.Or(err, q.api.DestroyEvent(event))
		}
	}
	return err
}

// use returns the stream, for queueing work on it.
func (q *queue) use() driver.Stream {
	q.busy = true
	return q.stream
}

func (q *queue) wait() error {
	if !q.busy {
		return nil
	}
	q.busy = false
	return q.api.SynchronizeStream(q.stream)
}

// chunk returns one piece of a transfer, and the staging memory that it passes through.
func (q *queue) chunk(whole []byte, index int) (piece, pinned []byte) {
	piece = whole[index*chunkBytes : min((index+1)*chunkBytes, len(whole))]
	return piece, q.staging[index%2*chunkBytes:][:len(piece)]
}

func chunksIn(whole []byte) int { return (len(whole) + chunkBytes - 1) / chunkBytes }

// upload returns when the bytes are on the card.
func (q *queue) upload(to uint64, from []byte) error {
	for i := range chunksIn(from) {
		if i >= 2 {
			if err := q.api.SynchronizeEvent(q.copied[i%2]); err != nil {
				return err
			}
		}
		piece, pinned := q.chunk(from, i)
		copy(pinned, piece)
		err := q.api.CopyToCard(to+uint64(i)*chunkBytes, pinned, q.use())
		if err == nil && i+2 < chunksIn(from) {
			err = q.api.RecordEvent(q.copied[i%2], q.stream)
		}
		if err != nil {
			return err
		}
	}
	return q.wait()
}

// download follows the work that is already queued.
func (q *queue) download(to []byte, from uint64) error {
	last := chunksIn(to) - 1
	// Each turn asks for one chunk, and then takes the one before.
	for i := 0; i <= last; i++ {
		_, pinned := q.chunk(to, i)
		err := q.api.CopyToHost(pinned, from+uint64(i)*chunkBytes, q.use())
		if err == nil && i < last {
			err = q.api.RecordEvent(q.copied[i%2], q.stream)
		}
		if err == nil && i > 0 {
			err = q.api.SynchronizeEvent(q.copied[(i-1)%2])
			copy(q.chunk(to, i-1))
		}
		if err != nil {
			return err
		}
	}
	if err := q.wait(); err != nil || last < 0 {
		return err
	}
	copy(q.chunk(to, last))
	return nil
}

// launchTimed launches a kernel between two events.
func (q *queue) launchTimed(launch *driver.Launch, kernel *device.Kernel) error {
	first := 2 * len(q.timed)
	for len(q.timers) < first+2 {
		event, err := q.api.CreateEvent()
		if err != nil {
			return err
		}
		q.timers = append(q.timers, event)
	}
	if err := q.api.RecordEvent(q.timers[first], q.use()); err != nil {
		return err
	}
	if err := q.api.Launch(launch, q.stream); err != nil {
		return err
	}
	q.timed = append(q.timed, kernel)
	return q.api.RecordEvent(q.timers[first+1], q.stream)
}

// reportTimes waits for the kernels that were timed.
func (q *queue) reportTimes(report func(*device.Kernel, time.Duration)) error {
	if err := q.wait(); err != nil {
		return err
	}
	for i, kernel := range q.timed {
		elapsed, err := q.api.Elapsed(q.timers[2*i], q.timers[2*i+1])
		if err != nil {
			return err
		}
		report(kernel, elapsed)
	}
	q.timed = q.timed[:0]
	return nil
}
