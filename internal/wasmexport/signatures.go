package wasmexport

import (
	"fmt"
	"slices"

	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/bytecode"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/tensor"
)

func (e *exporter) addSignature(s *bundle.Signature) {
	if needs := e.needs(s); len(needs) > 0 {
		e.Omitted = append(e.Omitted, fmt.Sprintf("signature %q needs %s", s.Key, diag.List(needs)))
		return
	}
	for _, set := range s.ShapeSets {
		described := signature{Key: s.Key, Inputs: e.ports(s.Inputs, set.Inputs), Outputs: e.ports(s.Outputs, set.Outputs)}
		for _, in := range set.Program.Instructions {
			switch in.Op {
			case bytecode.Launch:
				in.Index = e.moduleOf[in.Index]
			case bytecode.Constant:
				in.Index = *e.constant(&e.bundle.Constants[in.Index])
			case bytecode.Read, bytecode.Write:
				in.Index = e.variable(in.Index)
			}
			described.Program = append(described.Program, instruction{
				Op: in.Op.String(), Index: in.Index, Args: append([]int{}, in.Args...), Results: append([]int{}, in.Results...),
			})
		}
		e.Signatures = append(e.Signatures, described)
	}
}

// needs lists what a signature uses that only kiln's own runner has.
func (e *exporter) needs(s *bundle.Signature) (needs []string) {
	holds := func(dtype tensor.DType) {
		if dtype.Size() == 0 {
			needs = append(needs, "tensors that are not numeric")
		}
	}
	for _, port := range slices.Concat(s.Inputs, s.Outputs) {
		holds(port.Spec.DType)
	}
	for _, set := range s.ShapeSets {
		for _, in := range set.Program.Instructions {
			switch in.Op {
			case bytecode.Move, bytecode.Launch, bytecode.Return:
			case bytecode.Constant:
				holds(e.bundle.Constants[in.Index].DType)
			case bytecode.Read, bytecode.Write:
				holds(e.bundle.Variables[in.Index].Spec.DType)
			case bytecode.Host:
				needs = append(needs, "the host op "+e.bundle.HostOps[in.Index].Site.Op)
			case bytecode.Table:
				needs = append(needs, "a lookup table")
			default:
				needs = append(needs, "control flow between executables")
			}
		}
	}
	slices.Sort(needs)
	return slices.Compact(needs)
}

func (e *exporter) ports(declared []bundle.Port, specs []tensor.Spec) []port {
	ports := make([]port, len(declared))
	for i, p := range declared {
		ports[i] = port{Key: p.Key, spec: specOf(specs[i]), Default: e.constant(p.Default)}
	}
	return ports
}

// constant returns the number of a tensor among the constants, or nil for none.
func (e *exporter) constant(t *bundle.Tensor) *int {
	if t == nil {
		return nil
	}
	if _, known := e.constantOf[t]; !known {
		data := diag.Must(e.bundle.Tensor(*t)).Bytes()
		e.constantOf[t] = len(e.Constants)
		e.Constants = append(e.Constants, constant{spec: specOf(t.Spec()), Offset: e.constantsBytes, Bytes: len(data)})
		e.constants.pieces, e.constantsBytes = append(e.constants.pieces, data), e.constantsBytes+len(data)
	}
	return new(e.constantOf[t])
}

func (e *exporter) variable(index int) int {
	if _, known := e.variableOf[index]; !known {
		stored := e.bundle.Variables[index]
		e.variableOf[index] = len(e.Variables)
		e.Variables = append(e.Variables, variable{Name: stored.Name, Initial: e.constant(stored.Initial)})
	}
	return e.variableOf[index]
}
