package worker

import (
	"context"
	"maps"
	"slices"
	"sync"
)

// backlog lets a call wait for the requests that came before it. The zero value is empty.
type backlog struct {
	mutex   sync.Mutex
	pending map[context.Context]bool
}

// add notes a request, until finish is called or ctx is done.
func (b *backlog) add(ctx context.Context) (finish func()) {
	request, finish := context.WithCancel(ctx)
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.pending == nil {
		b.pending = map[context.Context]bool{}
	}
	b.pending[request] = true
	context.AfterFunc(request, func() {
		b.mutex.Lock()
		defer b.mutex.Unlock()
		delete(b.pending, request)
	})
	return finish
}

// wait returns once the requests that are pending now have finished.
func (b *backlog) wait(ctx context.Context) error {
	b.mutex.Lock()
	earlier := slices.Collect(maps.Keys(b.pending))
	b.mutex.Unlock()
	for _, request := range earlier {
		select {
		case <-request.Done():
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
