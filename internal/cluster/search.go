package cluster

// search looks, depth first and an edge at a time, for a path between two clusters that passes
// through a third. A Partition has one that follows the edges, and one that goes against them.
type search struct {
	// neighbours holds nodes, for each cluster. Merging leaves repeats and edges within a cluster,
	// which are dropped when a search meets them.
	neighbours [][]int
	// leadsTo remembers a node that a path from each cluster was seen to reach, or -1. Merging never
	// breaks a path, so a long one is walked only once.
	leadsTo []int

	origin, goal int
	path         []visit
	reached      []int // clusters between origin and goal

	clock     int   // counts visits
	startedAt int   // the visit of the origin
	lastSeen  []int // the visit that last had each cluster as a neighbour
}

// visit is a cluster on the current path.
type visit struct {
	cluster int
	time    int
	next    int // position in its neighbours
}

type outcome int

const (
	searching outcome = iota
	pathFound
	exhausted
)

func newSearch(count int) search {
	s := search{neighbours: make([][]int, count), leadsTo: make([]int, count), lastSeen: make([]int, count)}
	for cluster := range s.leadsTo {
		s.leadsTo[cluster] = -1
	}
	return s
}

func (s *search) start(origin, goal int) {
	s.clock++
	s.origin, s.goal, s.startedAt = origin, goal, s.clock
	s.path, s.reached = append(s.path[:0], visit{cluster: origin, time: s.clock}), s.reached[:0]
}

func (s *search) step(p *Partition) outcome {
	current := &s.path[len(s.path)-1]
	neighbours := s.neighbours[current.cluster]
	if current.next == len(neighbours) {
		if s.path = s.path[:len(s.path)-1]; len(s.path) == 0 {
			return exhausted
		}
		return searching
	}
	neighbour := p.Find(neighbours[current.next])
	if neighbour == current.cluster || s.lastSeen[neighbour] == current.time {
		neighbours[current.next] = neighbours[len(neighbours)-1]
		s.neighbours[current.cluster] = neighbours[:len(neighbours)-1]
		return searching
	}
	current.next++
	isNew := s.lastSeen[neighbour] < s.startedAt
	s.lastSeen[neighbour] = current.time

	if neighbour == s.goal && current.cluster == s.origin {
		return searching
	}
	if known := s.leadsTo[neighbour]; neighbour == s.goal || known >= 0 && p.Find(known) == s.goal {
		for _, onPath := range s.path {
			s.leadsTo[onPath.cluster] = s.goal
		}
		return pathFound
	}
	if isNew && p.order.before(neighbour, s.goal) == p.order.before(s.origin, s.goal) {
		s.clock++
		s.path = append(s.path, visit{cluster: neighbour, time: s.clock})
		s.reached = append(s.reached, neighbour)
	}
	return searching
}

// absorb joins two clusters' neighbours, by copying the shorter list.
func (s *search) absorb(kept, absorbed int) {
	long, short := s.neighbours[kept], s.neighbours[absorbed]
	if len(long) < len(short) {
		long, short = short, long
	}
	s.neighbours[kept], s.neighbours[absorbed] = append(long, short...), nil
}
