package ops

import (
	"encoding/binary"
	"sync"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ir/interp"
	"github.com/kiln-aot/kiln/internal/limits"
	"github.com/kiln-aot/kiln/internal/ops/host"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// Kernel runs one node on the host. It is safe for concurrent use.
type Kernel struct {
	site row.Site
	run  func(c *row.Call) []row.Value
}

// NewKernel prepares a node: with its op's host kernel, or else by interpreting its lowering.
func NewKernel(site row.Site) (k *Kernel, err error) {
	defer diag.Catch(&err)
	switch definition, _ := Lookup(site.Op); {
	case definition.Host != nil:
		return &Kernel{site: site, run: definition.Host(site)}, nil
	case (site.Op == "ZerosLike" || site.Op == "AddN") && site.Attrs["T"] == graph.Variant:
		return &Kernel{site: site, run: host.OverVariants(new(lowerings).run)}, nil
	case definition.Lower != nil:
		return &Kernel{site: site, run: (&lowerings{shortcut: definition.Shortcut}).run}, nil
	case definition.Refusal != "":
		return nil, diag.Errorf("kiln does not run %s: %s", site.Op, definition.Refusal)
	}
	return nil, diag.Errorf("op %s is not supported", site.Op)
}

// Run computes the node's outputs, which may share memory with its inputs.
func (k *Kernel) Run(env *row.Env, inputs []row.Value) (outputs []row.Value, err error) {
	defer diag.Catch(&err)
	outputs = k.run(&row.Call{Site: k.site, Inputs: inputs, Env: env})
	if len(outputs) != len(k.site.OutputTypes) {
		return nil, diag.Errorf("it gives %d outputs, but the graph expects %d", len(outputs), len(k.site.OutputTypes))
	}
	return outputs, nil
}

// cachedLowerings bounds the memory that one node spends on the shapes that it has seen.
const cachedLowerings = 64

// lowerings caches one node's lowerings, by input types and the contents of the inputs that they read.
type lowerings struct {
	shortcut func(row.Site, []*tensor.Tensor) *tensor.Tensor
	mutex    sync.Mutex
	demanded map[int]bool
	byKey    map[string]*ir.Func
}

func (l *lowerings) run(c *row.Call) []row.Value {
	inputs := c.Ins(0, len(c.Inputs))
	// A caller that rations memory is asked by the interpreter.
	if l.shortcut != nil && len(inputs) > 0 && !inputs[0].DType().IsComplex() && limits.AllowanceOf(c.Context) == nil {
		if result := l.shortcut(c.Site, inputs); result != nil {
			return []row.Value{result}
		}
	}
	f := l.lowerFor(c.Site, inputs)
	for i, input := range inputs {
		inputs[i] = row.ToIR(input)
	}
	results := diag.Must(interp.Run(c.Context, f, interp.Env{}, inputs...))
	outputs := make([]row.Value, len(results))
	for i, result := range results {
		outputs[i] = row.FromIR(result, c.OutputTypes[i])
	}
	return outputs
}

func (l *lowerings) lowerFor(site row.Site, inputs []*tensor.Tensor) *ir.Func {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	var buffer [128]byte
	if f := l.byKey[string(l.key(buffer[:0], inputs))]; f != nil {
		return f
	}
	if l.byKey == nil {
		l.byKey, l.demanded = map[string]*ir.Func{}, map[int]bool{}
	}
	b := ir.NewBuilder("op")
	n := &row.Node{Site: site, Inputs: make([]row.Input, len(inputs))}
	for i, input := range inputs {
		n.Inputs[i] = row.Input{Value: b.Param(row.IRType(input.Spec())), DType: input.DType(), Demand: func() *tensor.Tensor {
			l.demanded[i] = true
			return tensors.Clone(input) // the lowering may keep it, and the caller may reuse its memory
		}}
	}
	f := b.Finish(diag.Must(Lower(b, n))...)
	if len(l.byKey) >= cachedLowerings {
		clear(l.byKey)
	}
	l.byKey[string(l.key(nil, inputs))] = f
	return f
}

func (l *lowerings) key(key []byte, inputs []*tensor.Tensor) []byte {
	for i, input := range inputs {
		key = append(key, byte(input.DType()), byte(len(input.Shape())))
		for _, size := range input.Shape() {
			key = binary.AppendUvarint(key, uint64(size))
		}
		if !l.demanded[i] {
			key = append(key, 0)
			continue
		}
		key = append(append(key, 1), input.Bytes()...)
		if input.DType() == tensor.String {
			for _, text := range tensors.Data[string](input) {
				key = append(binary.AppendUvarint(key, uint64(len(text))), text...)
			}
		}
	}
	return key
}
