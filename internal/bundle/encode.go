package bundle

import (
	"maps"
	"slices"

	"github.com/kiln-aot/kiln/internal/bundle/bundlepb"
	"github.com/kiln-aot/kiln/internal/bytecode"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/tensor"
)

// convert maps a slice, and keeps an empty one nil.
func convert[From, To any](items []From, one func(From) To) []To {
	converted := slices.Grow([]To(nil), len(items))
	for _, item := range items {
		converted = append(converted, one(item))
	}
	return converted
}

type integer interface {
	~int | ~int32 | ~int64 | ~uint8 | ~uint32
}

func convertInts[To, From integer](values []From) []To {
	return convert(values, func(value From) To { return To(value) })
}

func encodeManifest(m *Manifest, extents []extent) (_ *bundlepb.Manifest, err error) {
	defer diag.Catch(&err)
	return &bundlepb.Manifest{
		Provenance: &bundlepb.Provenance{
			Compiler: m.Provenance.Compiler, ModelDigest: m.Provenance.ModelDigest,
			Options: encodePairs(m.Provenance.Options), Labels: encodePairs(m.Provenance.Labels),
		},
		Targets:    m.Targets,
		Signatures: convert(m.Signatures, encodeSignature),
		Constants:  encodeTensors(m.Constants),
		Variables: convert(m.Variables, func(v Variable) *bundlepb.Variable {
			return &bundlepb.Variable{Name: []byte(v.Name), Spec: encodeSpec(v.Spec), Initial: encodeTensor(v.Initial)}
		}),
		Tables: convert(m.Tables, func(t Table) *bundlepb.Table {
			return &bundlepb.Table{
				Name: []byte(t.Name), Site: encodeSite(t.Site), Args: encodeTensors(t.Args),
				Keys: encodeTensor(t.Keys), Values: encodeTensor(t.Values), Mutable: t.Mutable,
			}
		}),
		HostOps: convert(m.HostOps, func(h HostOp) *bundlepb.HostOp {
			return &bundlepb.HostOp{
				Site: encodeSite(h.Site), Node: []byte(h.Node), Function: []byte(h.Function), Reason: []byte(h.Reason),
			}
		}),
		Executables: convert(m.Executables, encodeExecutable),
		Clusters:    convert(m.Clusters, encodeCluster),
		Blobs: convert(extents, func(e extent) *bundlepb.Blob {
			return &bundlepb.Blob{Offset: uint64(e.offset), Size: uint64(e.size), Sum: e.sum[:]}
		}),
	}, nil
}

func encodePairs(pairs map[string]string) []*bundlepb.Pair {
	return convert(slices.Sorted(maps.Keys(pairs)), func(key string) *bundlepb.Pair {
		return &bundlepb.Pair{Key: []byte(key), Value: []byte(pairs[key])}
	})
}

func encodeSpec(spec tensor.Spec) *bundlepb.Spec {
	return &bundlepb.Spec{Dtype: uint32(spec.DType), Dims: convertInts[int64](spec.Shape), UnknownRank: spec.UnknownRank}
}

func encodeTensor(t *Tensor) *bundlepb.Tensor {
	if t == nil {
		return nil
	}
	return &bundlepb.Tensor{Spec: encodeSpec(t.Spec()), Blob: uint32(t.Data)}
}

func encodeTensors(stored []Tensor) []*bundlepb.Tensor {
	return convert(stored, func(t Tensor) *bundlepb.Tensor { return encodeTensor(&t) })
}

func encodePort(p Port) *bundlepb.Port {
	return &bundlepb.Port{Key: []byte(p.Key), Spec: encodeSpec(p.Spec), Default: encodeTensor(p.Default)}
}

func encodeSignature(s Signature) *bundlepb.Signature {
	return &bundlepb.Signature{
		Key: []byte(s.Key), Inputs: convert(s.Inputs, encodePort), Outputs: convert(s.Outputs, encodePort),
		ShapeSets: convert(s.ShapeSets, encodeShapeSet),
	}
}

func encodeShapeSet(set ShapeSet) *bundlepb.ShapeSet {
	message := &bundlepb.ShapeSet{
		Inputs: convert(set.Inputs, encodeSpec), Outputs: convert(set.Outputs, encodeSpec),
		Registers: uint32(set.Program.Registers),
		Instructions: convert(set.Program.Instructions, func(in bytecode.Instruction) *bundlepb.Instruction {
			return &bundlepb.Instruction{
				Opcode: uint32(in.Op), Index: uint32(in.Index), Args: convertInts[uint32](in.Args),
				Results: convertInts[uint32](in.Results), Targets: convertInts[uint32](in.Targets),
			}
		}),
	}
	if set.Batching != nil {
		message.Batching = &bundlepb.Batching{Inputs: set.Batching.Inputs, Outputs: set.Batching.Outputs}
	}
	return message
}

func encodeExecutable(e Executable) *bundlepb.Executable {
	return &bundlepb.Executable{
		Hash: e.Hash[:], Target: e.Target,
		Params:  convert(convert(e.Params, specOfType), encodeSpec),
		Results: convert(convert(e.Results, specOfType), encodeSpec),
		Plan:    uint32(e.Plan), Code: uint32(e.Code), Ir: uint32(e.IR),
		Kernels: uint32(e.Kernels), ArenaBytes: e.ArenaBytes, Flops: e.Flops,
	}
}

func encodeCluster(c Cluster) *bundlepb.Cluster {
	return &bundlepb.Cluster{
		Hash: c.Hash[:], Args: convert(c.Args, encodeSpec), Results: convert(c.Results, encodeSpec),
		Nodes: convert(c.Nodes, func(n Node) *bundlepb.Node {
			return &bundlepb.Node{
				Name: []byte(n.Name), Op: []byte(n.Op), Function: []byte(n.Function), Inputs: convertInts[int32](n.Inputs),
				Outputs: convert(n.Outputs, encodeSpec),
			}
		}),
		ResultNodes: convertInts[int32](c.ResultNodes),
		Weights: convert(slices.Sorted(maps.Keys(c.Weights)), func(target string) *bundlepb.Weights {
			return &bundlepb.Weights{Target: target, Blobs: convertInts[uint32](c.Weights[target])}
		}),
	}
}
