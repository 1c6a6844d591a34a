package bundle

import (
	"math"

	"github.com/kiln-aot/kiln/internal/bundle/bundlepb"
	"github.com/kiln-aot/kiln/internal/bytecode"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/tensor"
)

// decodeManifest undoes encodeManifest. It checks only what the Go types cannot hold; validate does the rest.
func decodeManifest(m *bundlepb.Manifest) (_ Manifest, err error) {
	defer diag.Catch(&err)
	provenance := m.GetProvenance()
	return Manifest{
		Provenance: Provenance{
			Compiler: provenance.GetCompiler(), ModelDigest: provenance.GetModelDigest(),
			Options: decodePairs(provenance.GetOptions()), Labels: decodePairs(provenance.GetLabels()),
		},
		Targets:    m.Targets,
		Signatures: convert(m.Signatures, decodeSignature),
		Constants:  decodeTensors(m.Constants),
		Variables: convert(m.Variables, func(v *bundlepb.Variable) Variable {
			return Variable{Name: string(v.Name), Spec: decodeSpec(v.Spec), Initial: decodeTensor(v.Initial)}
		}),
		Tables: convert(m.Tables, func(t *bundlepb.Table) Table {
			return Table{
				Name: string(t.Name), Site: decodeSite(t.Site), Args: decodeTensors(t.Args),
				Keys: decodeTensor(t.Keys), Values: decodeTensor(t.Values), Mutable: t.Mutable,
			}
		}),
		HostOps: convert(m.HostOps, func(h *bundlepb.HostOp) HostOp {
			return HostOp{
				Site: decodeSite(h.Site), Node: string(h.Node), Function: string(h.Function), Reason: string(h.Reason),
			}
		}),
		Executables: convert(m.Executables, decodeExecutable),
		Clusters:    convert(m.Clusters, decodeCluster),
	}, nil
}

func decodePairs(pairs []*bundlepb.Pair) map[string]string {
	if len(pairs) == 0 {
		return nil
	}
	decoded := map[string]string{}
	for _, pair := range pairs {
		decoded[string(pair.Key)] = string(pair.Value)
	}
	return decoded
}

func decodeByte[T ~uint8](number uint32) T {
	require(number <= math.MaxUint8, "%d is neither a data type nor an opcode", number)
	return T(number)
}

func decodeHash(data []byte) Hash {
	require(len(data) == len(Hash{}), "a signature hash has %d bytes", len(data))
	return Hash(data)
}

func decodeSpec(spec *bundlepb.Spec) tensor.Spec {
	return tensor.Spec{
		DType: decodeByte[tensor.DType](spec.GetDtype()), Shape: convertInts[int](spec.GetDims()),
		UnknownRank: spec.GetUnknownRank(),
	}
}

func decodeType(message *bundlepb.Spec) ir.Type {
	spec := decodeSpec(message)
	return ir.Type{DType: spec.DType, Shape: spec.Shape}
}

func decodeTensor(t *bundlepb.Tensor) *Tensor {
	if t == nil {
		return nil
	}
	spec := decodeSpec(t.Spec)
	return &Tensor{DType: spec.DType, Shape: spec.Shape, Data: Blob(t.Blob)}
}

func decodeTensors(stored []*bundlepb.Tensor) []Tensor {
	return convert(stored, func(t *bundlepb.Tensor) Tensor { return *decodeTensor(t) })
}

func decodePort(p *bundlepb.Port) Port {
	return Port{Key: string(p.Key), Spec: decodeSpec(p.Spec), Default: decodeTensor(p.Default)}
}

func decodeSignature(s *bundlepb.Signature) Signature {
	return Signature{
		Key: string(s.Key), Inputs: convert(s.Inputs, decodePort), Outputs: convert(s.Outputs, decodePort),
		ShapeSets: convert(s.ShapeSets, decodeShapeSet),
	}
}

func decodeShapeSet(message *bundlepb.ShapeSet) ShapeSet {
	set := ShapeSet{Inputs: convert(message.Inputs, decodeSpec), Outputs: convert(message.Outputs, decodeSpec)}
	set.Program.Registers = int(message.Registers)
	set.Program.Instructions = convert(message.Instructions, func(in *bundlepb.Instruction) bytecode.Instruction {
		return bytecode.Instruction{
			Op: decodeByte[bytecode.Opcode](in.Opcode), Index: int(in.Index),
			Args: convertInts[int](in.Args), Results: convertInts[int](in.Results), Targets: convertInts[int](in.Targets),
		}
	})
	if message.Batching != nil {
		set.Batching = &Batching{Inputs: message.Batching.Inputs, Outputs: message.Batching.Outputs}
	}
	return set
}

func decodeExecutable(e *bundlepb.Executable) Executable {
	return Executable{
		Hash: decodeHash(e.Hash), Target: e.Target,
		Params: convert(e.Params, decodeType), Results: convert(e.Results, decodeType),
		Plan: Blob(e.Plan), Code: Blob(e.Code), IR: Blob(e.Ir),
		Kernels: int(e.Kernels), ArenaBytes: e.ArenaBytes, Flops: e.Flops,
	}
}

func decodeCluster(c *bundlepb.Cluster) Cluster {
	cluster := Cluster{
		Hash: decodeHash(c.Hash), Args: convert(c.Args, decodeSpec), Results: convert(c.Results, decodeSpec),
		Nodes: convert(c.Nodes, func(n *bundlepb.Node) Node {
			return Node{
				Name: string(n.Name), Op: string(n.Op), Function: string(n.Function), Inputs: convertInts[int](n.Inputs),
				Outputs: convert(n.Outputs, decodeSpec),
			}
		}),
		ResultNodes: convertInts[int](c.ResultNodes),
		Weights:     map[string][]Blob{},
	}
	for _, weights := range c.Weights {
		cluster.Weights[weights.Target] = convertInts[Blob](weights.Blobs)
	}
	return cluster
}
