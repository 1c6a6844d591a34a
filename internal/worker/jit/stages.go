package jit

import (
	"context"
	"math/big"
	"slices"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/limits"
	"github.com/kiln-aot/kiln/internal/tfimport"
	"github.com/kiln-aot/kiln/internal/tfpb"
)

// A function with _Send and _Recv nodes is one task's part of a larger graph. The other tasks may need
// what it sends before they can give what it receives, so it can't run as one call.
//
// It is cut into stages: nodes belong together if the same sends need them. A stage waits for its
// receives and for the stages that feed it, runs as one compiled call, and then sends. No send waits
// for anything that it doesn't need, so the stages can't deadlock.

// mostSends bounds the sets that are kept for each node, and mostStages the goroutines of a call.
const mostSends, mostStages = 4096, 10_000

// stagedFunction numbers the values that pass between stages. The first are the function's arguments.
type stagedFunction struct {
	digest  digest // of the call that it was made for
	node    *graph.Node
	library *tfimport.Library
	stages  []*stage
	slots   int
	results []int
}

type stage struct {
	computation
	after           map[*stage]bool
	receives, sends []slotTransfer
	inputs, outputs []int // slots

	nodes, targets []*graph.Node
	taken, given   []graph.Edge // what those slots hold. For a _Recv node's own edge, it is what arrives.
}

type slotTransfer struct {
	Transfer
	slot int
}

// stagesOf returns the callee's stages. It throws.
func stagesOf(ctx context.Context, call *resolvedCall) *stagedFunction {
	if known := call.callee.staged.Load(); known != nil && known.digest == call.digest {
		return known
	}
	f := &stagedFunction{digest: call.digest, library: call.library()}
	f.node = diag.Must(f.library.Node(call.node))
	body := diag.Must(f.library.Function(graph.FuncRef{Name: f.node.Op, Attrs: f.node.Attrs}))
	s := stager{
		stagedFunction: f, call: call, defs: map[string]*tfpb.NodeDef{},
		stageOf: map[*graph.Node]*stage{}, slotOf: map[graph.Edge]int{}, isTaken: map[stageEdge]bool{},
	}
	for _, def := range call.callee.def.GetNodeDef() {
		s.defs[def.GetName()] = def
	}
	s.split(ctx, body)
	call.callee.staged.Store(f)
	return f
}

type stager struct {
	*stagedFunction
	call    *resolvedCall
	defs    map[string]*tfpb.NodeDef
	stageOf map[*graph.Node]*stage
	slotOf  map[graph.Edge]int
	isTaken map[stageEdge]bool
}

type stageEdge struct {
	stage *stage
	edge  graph.Edge
}

var flowOps = map[string]bool{"Enter": true, "Switch": true, "_SwitchN": true, "Merge": true}

func (s *stager) split(ctx context.Context, body *graph.Graph) {
	hasFlow := slices.ContainsFunc(body.Nodes, func(n *graph.Node) bool { return flowOps[n.Op] })
	roots := body.Roots()
	for _, n := range body.Nodes {
		// Under a Switch a stateful op may be dead, so there the edges alone decide.
		if op := s.library.Op(n.Op); isTransfer(n) || op != nil && op.Stateful && !hasFlow {
			roots = append(roots, n.Out(graph.ControlIndex))
		}
	}
	nodes := graph.Needed(roots, nil)
	if hasFlow {
		checkFlow(ctx, nodes)
		s.group(nodes, nil)
	} else {
		s.group(nodes, sendsThatNeed(ctx, nodes))
	}
	for _, param := range body.Params {
		s.slotOf[param.Out(0)] = s.newSlot()
	}
	for _, n := range nodes {
		s.connect(n)
	}
	for _, root := range roots {
		if owner := s.stageOf[root.Node]; root.Index == graph.ControlIndex {
			owner.targets = append(owner.targets, root.Node)
		}
	}
	for _, result := range body.Results {
		s.results = append(s.results, s.export(result))
	}
}

func isTransfer(n *graph.Node) bool { return sendOps[n.Op] || recvOps[n.Op] }

// sendsThatNeed gives each node a set with a bit for each send that depends on it.
func sendsThatNeed(ctx context.Context, nodes []*graph.Node) map[*graph.Node]*big.Int {
	sets, sends := make(map[*graph.Node]*big.Int, len(nodes)), 0
	for _, n := range nodes {
		if sets[n] = new(big.Int); sendOps[n.Op] {
			if sends == mostSends {
				diag.Throw(limits.Exceeded("the function sends more than the limit of %d tensors", mostSends))
			}
			sets[n].SetBit(sets[n], sends, 1)
			sends++
		}
	}
	// One sweep settles all but the edges that lead back in a loop.
	var union big.Int
	for changed := true; changed; {
		if err := ctx.Err(); err != nil {
			diag.Throw(err)
		}
		changed = false
		for _, n := range slices.Backward(nodes) {
			for edge := range n.Dependencies {
				if set := sets[edge.Node]; set != nil && union.Or(set, sets[n]).Cmp(set) != 0 {
					set.Set(&union)
					changed = true
				}
			}
		}
	}
	return sets
}

// checkFlow throws unless a function with loops or branches can run as one stage, as those must: with
// all its receives first, and all its sends last.
func checkFlow(ctx context.Context, nodes []*graph.Node) {
	sets, allSends := sendsThatNeed(ctx, nodes), new(big.Int)
	depths := map[*graph.Node]int{} // how many loops and branches each node is inside
	for _, n := range nodes {
		allSends.Or(allSends, sets[n])
		depths[n] = flowDepth(n, depths)
	}
	for _, n := range nodes {
		if isTransfer(n) && depths[n] > 0 || recvOps[n.Op] && sets[n].Cmp(allSends) != 0 {
			diag.Throw(splitFlow())
		}
	}
}

func flowDepth(n *graph.Node, depths map[*graph.Node]int) (depth int) {
	for edge := range n.Dependencies {
		depth = max(depth, depths[edge.Node])
	}
	// A loop variable goes through Enter, Merge, Switch and Exit, and a branch through Switch and Merge.
	switch n.Op {
	case "Switch", "_SwitchN":
		if isLoops := len(n.Inputs) > 1 && n.Inputs[1].Node.Op == "LoopCond"; !isLoops {
			depth++
		}
	case "Enter":
		depth++
	case "Exit":
		depth--
	case "Merge":
		if !slices.ContainsFunc(n.Inputs, func(e graph.Edge) bool { return tfimport.IsNextIteration(e.Node) }) {
			depth--
		}
	}
	return depth
}

// splitFlow is the error for a loop or conditional of which the worker has only a part.
func splitFlow() error {
	return causedBy(ErrUnsupported, "a loop or conditional can't be split between the worker and another device").
		WithHint("call the whole function under the worker's tf.device")
}

// group makes a stage for each distinct set.
func (s *stager) group(nodes []*graph.Node, sets map[*graph.Node]*big.Int) {
	bySet := map[string]*stage{}
	for _, n := range nodes {
		var key string
		if set := sets[n]; set != nil {
			key = string(set.Bytes())
		}
		if bySet[key] == nil {
			bySet[key] = s.newStage()
		}
		s.stageOf[n], bySet[key].nodes = bySet[key], append(bySet[key].nodes, n)
	}
}

func (s *stager) newStage() *stage {
	if len(s.stages) == mostStages {
		diag.Throw(limits.Exceeded("the function has more than the limit of %d parts between its transfers", mostStages))
	}
	d := newDigester()
	d.fields(s.digest, "stage", len(s.stages))
	made, library := &stage{after: map[*stage]bool{}}, s.library
	made.computation = computation{
		name: s.node.Op, digest: d.sum(), constantBytes: s.call.constantBytes,
		library: func() *tfimport.Library { return library }, build: made.copyNodes,
	}
	s.stages = append(s.stages, made)
	return made
}

func (s *stager) newSlot() int {
	s.slots++
	return s.slots - 1
}

// connect notes what a node takes from outside its stage, and what it transfers.
func (s *stager) connect(n *graph.Node) {
	own := s.stageOf[n]
	for edge := range n.Dependencies {
		from := s.stageOf[edge.Node]
		if from == own {
			continue
		}
		if from != nil {
			own.after[from] = true
		}
		if edge.Index == graph.ControlIndex {
			from.targets = append(from.targets, edge.Node)
		} else if !s.isTaken[stageEdge{own, edge}] {
			s.isTaken[stageEdge{own, edge}] = true
			own.taken, own.inputs = append(own.taken, edge), append(own.inputs, s.export(edge))
		}
	}
	switch {
	case sendOps[n.Op]:
		own.sends = append(own.sends, slotTransfer{transferOf(s.defs[n.Name]), s.export(n.Inputs[0])})
	case recvOps[n.Op]:
		slot := s.newSlot()
		own.receives = append(own.receives, slotTransfer{transferOf(s.defs[n.Name]), slot})
		own.taken, own.inputs = append(own.taken, n.Out(0)), append(own.inputs, slot)
	}
}

// export returns the slot in which an edge's value is left.
func (s *stager) export(edge graph.Edge) int {
	if _, exported := s.slotOf[edge]; !exported {
		owner := s.stageOf[edge.Node]
		s.slotOf[edge] = s.newSlot()
		owner.given, owner.outputs = append(owner.given, edge), append(owner.outputs, s.slotOf[edge])
	}
	return s.slotOf[edge]
}

// copyNodes is the stage's computation.build. A _Recv becomes an Identity of what arrived, and a _Send
// a NoOp, so that both keep their control edges.
func (s *stage) copyNodes(_ *tfimport.Library, args []graph.Edge) (results []graph.Edge, targets []*graph.Node) {
	taken := make(map[graph.Edge]graph.Edge, len(args))
	for i, edge := range s.taken {
		taken[edge] = args[i]
	}
	copies := make(map[*graph.Node]*graph.Node, len(s.nodes))
	for _, n := range s.nodes {
		copies[n] = new(*n)
	}
	inside := func(edges []graph.Edge) (mapped []graph.Edge) {
		for _, edge := range edges {
			if copied := copies[edge.Node]; copied != nil {
				mapped = append(mapped, copied.Out(edge.Index))
			} else {
				mapped = append(mapped, taken[edge])
			}
		}
		return mapped
	}
	among := func(nodes []*graph.Node) (kept []*graph.Node) {
		for _, n := range nodes {
			if copies[n] != nil {
				kept = append(kept, copies[n])
			}
		}
		return kept
	}
	for _, n := range s.nodes {
		copied := copies[n]
		copied.Inputs, copied.Control = inside(n.Inputs), among(n.Control)
		if recvOps[n.Op] {
			copied.Op, copied.Inputs = "Identity", []graph.Edge{taken[n.Out(0)]}
		} else if sendOps[n.Op] {
			copied.Op = "NoOp"
		}
	}
	return inside(s.given), among(s.targets)
}
