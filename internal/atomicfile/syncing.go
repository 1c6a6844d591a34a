package atomicfile

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"
)

// syncingFile sends a large file to the disk while it is still being written, so that little is left to
// wait for at the end.
type syncingFile struct {
	file     *os.File
	unsynced int
	busy     atomic.Bool
	syncs    sync.WaitGroup
	err      error // a failure is reported to one Sync only
}

func (s *syncingFile) Write(data []byte) (int, error) {
	const worthSyncing = 16 << 20
	n, err := s.file.Write(data)
	if s.unsynced += n; s.unsynced >= worthSyncing && s.busy.CompareAndSwap(false, true) {
		s.unsynced = 0
		s.syncs.Go(func() {
			s.err = errors.Join(s.err, s.file.Sync())
			s.busy.Store(false)
		})
	}
	return n, err
}

// finish returns once all that was written is on the disk.
func (s *syncingFile) finish() error {
	s.syncs.Wait()
	return errors.Join(s.err, s.file.Sync())
}
