package artifacts

import (
	"maps"
	"slices"

	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/bytecode"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/tensor"
)

// Describe says what is in the bundle. It reads only the manifest.
func (b *Bundle) Describe() *Description {
	m := b.stored
	d := &Description{
		FormatVersion: m.Version,
		Provenance: Provenance{
			Compiler: m.Provenance.Compiler, ModelDigest: m.Provenance.ModelDigest,
			Options: map[string]string{}, Labels: map[string]string{},
		},
		Targets:     slices.Clone(m.Targets),
		Signatures:  each(m.Signatures, b.describeSignature),
		Executables: each(m.Executables, b.describeExecutable),
		Clusters:    each(m.Clusters, b.describeCluster),
		Variables:   each(m.Variables, func(v bundle.Variable) Value { return Value{v.Name, describeSpec(v.Spec)} }),
		Tables:      each(m.Tables, describeTable),
		Sizes:       b.sizes(),
	}
	maps.Copy(d.Provenance.Options, m.Provenance.Options)
	maps.Copy(d.Provenance.Labels, m.Provenance.Labels)
	d.HostOps, d.HostNodes = describeHostOps(m.HostOps)
	return d
}

// each maps a slice. Its result is never nil, so that JSON has [] rather than null.
func each[From, To any](items []From, describe func(From) To) []To {
	described := make([]To, len(items))
	for i, item := range items {
		described[i] = describe(item)
	}
	return described
}

func describeSpec(spec tensor.Spec) Spec {
	described := Spec{DType: spec.DType.String()}
	if spec.DType == graph.Variant {
		described.DType = "variant"
	}
	if !spec.UnknownRank {
		described.Shape = append([]int{}, spec.Shape...)
	}
	return described
}

func (b *Bundle) describeSignature(s bundle.Signature) Signature {
	declared := func(port bundle.Port) Value { return Value{port.Key, describeSpec(port.Spec)} }
	compiled := func(ports []bundle.Port, specs []tensor.Spec) []Value {
		values := each(ports, declared)
		for i, spec := range specs {
			values[i].Spec = describeSpec(spec)
		}
		return values
	}
	sets := each(s.ShapeSets, func(set bundle.ShapeSet) ShapeSet {
		stateful := b.stored.Stateful(&set)
		return ShapeSet{
			Inputs: compiled(s.Inputs, set.Inputs), Outputs: compiled(s.Outputs, set.Outputs),
			AnyBatch: set.Batching != nil && !stateful, Stateful: stateful, Clusters: launched(set.Program),
		}
	})
	return Signature{Key: s.Key, Inputs: each(s.Inputs, declared), Outputs: each(s.Outputs, declared), ShapeSets: sets}
}

func launched(program bytecode.Program) []int {
	clusters := []int{}
	for _, in := range program.Instructions {
		if in.Op == bytecode.Launch {
			clusters = append(clusters, in.Index)
		}
	}
	slices.Sort(clusters)
	return slices.Compact(clusters)
}

// describeHostOps counts a node once, however many shape sets run it.
func describeHostOps(ops []bundle.HostOp) (map[string]int, []HostNode) {
	counts, nodes, seen := map[string]int{}, []HostNode{}, map[Node]bool{}
	for _, op := range ops {
		if node := (Node{Name: op.Node, Op: op.Site.Op, Function: op.Function}); !seen[node] {
			seen[node] = true
			counts[node.Op]++
			nodes = append(nodes, HostNode{node, op.Reason})
		}
	}
	return counts, nodes
}

func (b *Bundle) describeExecutable(e bundle.Executable) Executable {
	return Executable{
		Hash: e.Hash.String(), Target: e.Target, Kernels: e.Kernels, ArenaBytes: e.ArenaBytes, Flops: e.Flops,
		CodeBytes: b.sizeOf(map[bundle.Blob]bool{}, e.Plan, e.Code),
	}
}

func (b *Bundle) describeCluster(c bundle.Cluster) Cluster {
	described := Cluster{
		Hash: c.Hash.String(), Args: each(c.Args, describeSpec), Results: each(c.Results, describeSpec),
		Nodes:       each(c.Nodes, func(n bundle.Node) Node { return Node{Name: n.Name, Op: n.Op, Function: n.Function} }),
		WeightBytes: map[string]int64{},
	}
	for _, target := range b.stored.Targets {
		described.WeightBytes[target] = b.sizeOf(map[bundle.Blob]bool{}, c.Weights[target]...)
	}
	return described
}

func describeTable(t bundle.Table) Table {
	described := Table{Name: t.Name, Op: t.Site.Op, Mutable: t.Mutable}
	if t.Keys != nil && len(t.Keys.Shape) > 0 {
		described.Entries = t.Keys.Shape[0]
	}
	return described
}

// sizeOf adds up the blobs that have not been counted yet.
func (b *Bundle) sizeOf(counted map[bundle.Blob]bool, blobs ...bundle.Blob) (size int64) {
	for _, blob := range blobs {
		if !counted[blob] {
			counted[blob] = true
			size += int64(b.stored.BlobSize(blob))
		}
	}
	return size
}

func (b *Bundle) sizes() Sizes {
	m, counted := b.stored, map[bundle.Blob]bool{}
	s := Sizes{File: int64(m.Size()), Manifest: int64(m.ManifestSize())}
	for _, c := range m.Clusters {
		for _, weights := range c.Weights {
			s.Weights += b.sizeOf(counted, weights...)
		}
	}
	for _, e := range m.Executables {
		s.Code += b.sizeOf(counted, e.Plan, e.Code)
	}
	s.Constants = b.sizeOf(counted, m.ConstantBlobs()...)
	s.Variables = b.sizeOf(counted, m.VariableBlobs()...)
	s.Tables = b.sizeOf(counted, m.TableBlobs()...)
	for _, e := range m.Executables {
		s.IR += b.sizeOf(counted, e.IR)
	}
	s.Padding = s.File - s.Weights - s.Code - s.Constants - s.Variables - s.Tables - s.IR - s.Manifest
	return s
}
