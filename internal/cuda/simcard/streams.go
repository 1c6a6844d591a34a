package simcard

import (
	"time"

	"github.com/kiln-aot/kiln/internal/cuda/driver"
	"github.com/kiln-aot/kiln/internal/diag"
)

// stream holds work that has not run. A piece of work throws its fault.
type stream struct {
	card    *card
	pending []func()
}

func (s *stream) add(work func()) { s.pending = append(s.pending, work) }

// runUntil does no more work than it must.
func (s *stream) runUntil(done func() bool) {
	for len(s.pending) > 0 && !done() {
		work := s.pending[0]
		s.pending = s.pending[1:]
		if err := diag.Try(work); err != nil {
			s.card.fault, s.pending = err.Error(), nil
		}
	}
	s.card.mustBeSound()
}

func (d *Driver) CreateStream() (driver.Stream, error) {
	return create[driver.Stream](d, "CreateStream", func(c *card) any { return &stream{card: c} })
}

func (d *Driver) DestroyStream(handle driver.Stream) error {
	return destroy(d, "DestroyStream", handle, func(s *stream) {
		if len(s.pending) > 0 {
			refuse(driver.NotReady, "nothing waited for the stream's work")
		}
	})
}

func (d *Driver) SynchronizeStream(handle driver.Stream) error {
	return d.serve("SynchronizeStream", func() { find[stream](d, handle).runUntil(func() bool { return false }) })
}

// event holds its latest recording.
type event struct{ *recording }

type recording struct {
	stream *stream
	time   time.Time // zero until the stream gets there
}

func (d *Driver) CreateEvent() (driver.Event, error) {
	return create[driver.Event](d, "CreateEvent", func(*card) any { return new(event) })
}

func (d *Driver) DestroyEvent(handle driver.Event) error {
	return destroy[event](d, "DestroyEvent", handle, nil)
}

func (d *Driver) RecordEvent(handle driver.Event, on driver.Stream) error {
	return d.serve("RecordEvent", func() {
		r := &recording{stream: find[stream](d, on)}
		find[event](d, handle).recording = r
		r.stream.add(func() { r.time = time.Now() })
	})
}

func (d *Driver) SynchronizeEvent(handle driver.Event) error {
	return d.serve("SynchronizeEvent", func() {
		if r := find[event](d, handle).recording; r != nil {
			r.stream.runUntil(func() bool { return !r.time.IsZero() })
		}
	})
}

func (d *Driver) Elapsed(start, end driver.Event) (elapsed time.Duration, err error) {
	err = d.serve("Elapsed", func() {
		first, second := find[event](d, start), find[event](d, end)
		if first.recording == nil || second.recording == nil {
			refuse(driver.InvalidHandle, "an event was never recorded")
		}
		if first.time.IsZero() || second.time.IsZero() {
			refuse(driver.NotReady, "")
		}
		elapsed = second.time.Sub(first.time)
	})
	return elapsed, err
}
