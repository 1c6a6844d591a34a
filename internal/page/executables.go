package page

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/listing"
)

// Nodes are named here by their positions in a cluster, and -1 is none.

type executable struct {
	Hash       string   `json:"hash"`
	Target     string   `json:"target"`
	Clusters   []int    `json:"clusters"`
	ArenaBytes int64    `json:"arenaBytes"`
	Kernels    []kernel `json:"kernels"`
	Buffers    []buffer `json:"buffers"`
}

type kernel struct {
	Name      string `json:"name"`
	Offset    int64  `json:"offset"`
	CodeBytes int64  `json:"codeBytes"`
	Launches  int64  `json:"launches"`
	Tasks     int64  `json:"tasks"`
	Flops     int64  `json:"flops"`
	Bytes     int64  `json:"bytes"`
	Nodes     []int  `json:"nodes"`
}

type buffer struct {
	Offset int64 `json:"offset"`
	Size   int64 `json:"size"`
	First  int32 `json:"first"`
	Last   int32 `json:"last"`
	Node   int   `json:"node"`
}

func positionOf(source string) int {
	position, err := strconv.Atoi(source)
	if err != nil {
		return -1
	}
	return position
}

func describeExecutables(all []*listing.Executable) []executable {
	described := make([]executable, len(all))
	for i, e := range all {
		d := executable{e.Hash.Short(), e.Target, append([]int{}, e.Uses...), e.Plan.ArenaBytes, []kernel{}, []buffer{}}
		uses, _ := e.Usage()
		for j, k := range e.Plan.Kernels {
			nodes := make([]int, len(uses[j].Sources))
			for n, source := range uses[j].Sources {
				nodes[n] = positionOf(source)
			}
			d.Kernels = append(d.Kernels, kernel{k.Name, k.Offset, k.Size, uses[j].Launches, k.Tasks, k.Flops, k.Bytes, nodes})
		}
		for _, life := range e.Plan.Lifetimes {
			node := positionOf(string(life.Source))
			d.Buffers = append(d.Buffers, buffer{life.Offset, life.Size, life.First, life.Last, node})
		}
		described[i] = d
	}
	return described
}

// weight is a blob, with the first node that uses it.
type weight struct {
	Bytes   int      `json:"bytes"`
	Targets []string `json:"targets"`
	Cluster int      `json:"cluster"`
	Node    int      `json:"node"`
}

// describeWeights lists the largest first.
func describeWeights(b *bundle.Bundle, all []*listing.Executable) []*weight {
	weights, byBlob := []*weight{}, map[bundle.Blob]*weight{}
	for _, e := range all {
		_, uses := e.Usage()
		for _, cluster := range e.Uses {
			for i, blob := range b.Clusters[cluster].Weights[e.Target] {
				w := byBlob[blob]
				if w == nil {
					w = &weight{Bytes: b.BlobSize(blob), Cluster: cluster, Node: -1}
					byBlob[blob], weights = w, append(weights, w)
				}
				if w.Node < 0 && i < len(uses) && len(uses[i].Sources) > 0 {
					w.Cluster, w.Node = cluster, positionOf(uses[i].Sources[0])
				}
				if !slices.Contains(w.Targets, e.Target) {
					w.Targets = append(w.Targets, e.Target)
				}
			}
		}
	}
	slices.SortStableFunc(weights, func(a, b *weight) int { return cmp.Compare(b.Bytes, a.Bytes) })
	return weights
}
