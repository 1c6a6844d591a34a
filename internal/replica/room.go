package replica

import (
	"context"
	"slices"
	"sync"

	"github.com/kiln-aot/kiln/internal/diag"
)

// room is where the replicas of one run meet. It counts those that can still move, and so sees when the rest
// would wait forever.
type room struct {
	replicas int
	stop     func(error)

	mutex   sync.Mutex
	moving  int
	waiting []*meeting // by replica; nil for one that moves or has ended
	open    map[meetingKey]*meeting
}

type meetingKey struct{ site, firstMember int }

type meeting struct {
	name     string
	members  []int
	brought  [][][]byte // by member
	arrived  int
	complete chan struct{}
}

func newRoom(replicas int, stop func(error)) *room {
	return &room{
		replicas: replicas, stop: stop,
		moving: replicas, waiting: make([]*meeting, replicas), open: map[meetingKey]*meeting{},
	}
}

// meet waits for the replica's group, and returns what each member brought. Nothing may change that.
func (r *room) meet(ctx context.Context, replica int, request *Request, args [][]byte) ([][][]byte, error) {
	members, err := r.groupOf(replica, request)
	if err != nil {
		return nil, err
	}
	// The others may read the arguments after this replica has moved on and overwritten them.
	copies := make([][]byte, len(args))
	for i, arg := range args {
		copies[i] = slices.Clone(arg)
	}
	m := r.arrive(replica, request, members, copies)
	select {
	case <-m.complete:
		return m.brought, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (r *room) groupOf(replica int, request *Request) ([]int, error) {
	if len(request.Groups) == 0 {
		everyone := make([]int, r.replicas)
		for i := range everyone {
			everyone[i] = i
		}
		return everyone, nil
	}
	var own []int
	named := 0
	for _, group := range request.Groups {
		if named += len(group); slices.Contains(group, replica) {
			own = group
		}
	}
	if own == nil || named != r.replicas || slices.Min(own) < 0 || slices.Max(own) >= r.replicas {
		return nil, diag.Errorf("collective %q has the replica groups %v, which don't fit a run of %d",
			request.Name, request.Groups, r.replicas).WithHint("run as many replicas as the groups name")
	}
	return own, nil
}

func (r *room) arrive(replica int, request *Request, members []int, args [][]byte) *meeting {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	key := meetingKey{request.Site, members[0]}
	m := r.open[key]
	if m == nil || !slices.Equal(m.members, members) {
		m = &meeting{name: request.Name, members: members, complete: make(chan struct{})}
		m.brought = make([][][]byte, len(members))
		r.open[key] = m
	}
	m.brought[slices.Index(members, replica)], r.waiting[replica] = args, m
	r.moving--
	if m.arrived++; m.arrived == len(members) {
		for _, member := range members {
			r.waiting[member] = nil
		}
		r.moving += len(members)
		delete(r.open, key)
		close(m.complete)
	}
	r.stopIfStuck()
	return m
}

// leave records that a replica has ended.
func (r *room) leave() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.moving--
	r.stopIfStuck()
}

func (r *room) stopIfStuck() {
	if r.moving != 0 {
		return
	}
	for replica, m := range r.waiting {
		if m != nil {
			missing := slices.DeleteFunc(slices.Clone(m.members), func(member int) bool { return r.waiting[member] == m })
			r.stop(diag.Errorf("replica %d waits at collective %q, which the replicas %v never reach",
				replica, m.name, missing).
				WithHint("every replica of a group must reach the same collectives, in the same order"))
			return
		}
	}
}
