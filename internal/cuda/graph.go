package cuda

import (
	"cmp"
	"slices"

	"github.com/kiln-aot/kiln/internal/cuda/driver"
	"github.com/kiln-aot/kiln/internal/diag"
	pb "github.com/kiln-aot/kiln/internal/schedule/schedulepb"
)

// graph is a segment as a CUDA graph. It is built node by node, because capturing a stream would make some calls
// illegal meanwhile, in other users of the context too.
type graph struct {
	source driver.Graph
	exec   driver.Exec
	nodes  []driver.Node // by launch
	// buffers holds the addresses of parameters and results that the nodes have now.
	buffers []uint64
}

func (s *session) runGraph(segment *segment) error {
	slot := &s.graphs[segment.index]
	var err error
	if *slot == nil {
		err = s.gpu.withRoom(func() (err error) {
			*slot, err = s.buildGraph(segment)
			return err
		})
	} else if err = s.rebind(*slot, segment); err != nil {
		// Some nodes have the new addresses and some the old, so it must be built again.
		err, *slot = cmp.Or(err, (*slot).close(s.api)), nil
	}
	if err != nil {
		return err
	}
	return s.api.LaunchGraph((*slot).exec, s.queue.use())
}

func (s *session) buildGraph(segment *segment) (_ *graph, err error) {
	g := &graph{buffers: slices.Clone(s.buffers)}
	if g.source, err = s.api.CreateGraph(); err != nil {
		return nil, err
	}
	for i, l := range segment.launches {
		after := g.nodes[max(i-1, 0):]
		if segment.after != nil {
			after = nil
			for _, earlier := range segment.after[i] {
				after = append(after, g.nodes[earlier])
			}
		}
		node, err := s.api.AddKernel(g.source, s.bind(l), after)
		if err != nil {
			return nil, cmp.Or(diag.At(err, "kernel %s", l.Code.Name), g.close(s.api))
		}
		g.nodes = append(g.nodes, node)
	}
	if g.exec, err = s.api.Instantiate(g.source); err != nil {
		return nil, cmp.Or(err, g.close(s.api))
	}
	return g, nil
}

// rebind points the nodes at this call's parameters and results. Most calls bring the same ones as the last,
// and most nodes use none.
func (s *session) rebind(g *graph, segment *segment) error {
	if slices.Equal(g.buffers, s.buffers) {
		return nil
	}
	hasMoved := func(ref *pb.Ref) bool { return isBound(ref) && g.buffers[s.slot(ref)] != s.buffers[s.slot(ref)] }
	for _, i := range segment.bound {
		if l := segment.launches[i]; slices.ContainsFunc(l.Refs, hasMoved) {
			if err := s.api.UpdateKernel(g.exec, g.nodes[i], s.bind(l)); err != nil {
				return err
			}
		}
	}
	copy(g.buffers, s.buffers)
	return nil
}

func (g *graph) close(api driver.API) (err error) {
	if g == nil {
		return nil
	}
	if g.exec != 0 {
		err = api.DestroyExec(g.exec)
	}
	return cmp.Or(err, api.DestroyGraph(g.source))
}
