// Package bundletest builds small bundles from text, for tests that don't want the compiler in the way.
package bundletest

import (
	"bytes"
	"crypto/sha256"
	"slices"
	"strconv"
	"strings"

	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/bytecode"
	"github.com/kiln-aot/kiln/internal/device/interpreter"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/tensor"
)

// Builder fills a manifest's lists in the order of the calls. It panics at a mistake in its text.
type Builder struct {
	bundle.Manifest
	*bundle.Writer
	file bytes.Buffer
}

// New starts a bundle. Whatever the targets are called, their executables are the interpreter's.
func New(targets ...string) *Builder {
	b := &Builder{Manifest: bundle.Manifest{Targets: targets}}
	b.Writer = bundle.NewWriter(&b.file)
	return b
}

// Bytes finishes the bundle.
func (b *Builder) Bytes() ([]byte, error) {
	err := b.Finish(&b.Manifest)
	return b.file.Bytes(), err
}

// Spec returns a spec of known rank.
func Spec(dtype tensor.DType, dims ...int) tensor.Spec { return tensor.Spec{DType: dtype, Shape: dims} }

// Stored adds a tensor.
func (b *Builder) Stored(t *tensor.Tensor) *bundle.Tensor {
	stored := b.AddTensor(t)
	return &stored
}

// Constant adds a constant.
func (b *Builder) Constant(t *tensor.Tensor) { b.Constants = append(b.Constants, b.AddTensor(t)) }

// Variable adds a variable with a fixed shape.
func (b *Builder) Variable(name string, initial *tensor.Tensor) {
	b.Variables = append(b.Variables, bundle.Variable{Name: name, Spec: initial.Spec(), Initial: b.Stored(initial)})
}

// Table adds a lookup table.
func (b *Builder) Table(name string, mutable bool, keys, values *tensor.Tensor) {
	site := row.Site{
		Op: "HashTableV2", Attrs: graph.Attrs{"key_dtype": keys.DType(), "value_dtype": values.DType()},
		OutputTypes: []tensor.DType{graph.Resource},
	}
	if mutable {
		site.Op = "MutableHashTableV2"
	}
	table := bundle.Table{Name: name, Site: site, Keys: b.Stored(keys), Values: b.Stored(values), Mutable: mutable}
	b.Tables = append(b.Tables, table)
}

// HostOp adds a host op, whose node is named after it.
func (b *Builder) HostOp(op string, attrs graph.Attrs, outputs ...tensor.DType) {
	site := row.Site{Op: op, Attrs: attrs, OutputTypes: outputs}
	b.HostOps = append(b.HostOps, bundle.HostOp{Site: site, Node: "my/" + op, Reason: "it is a test"})
}

// Cluster adds a cluster from IR, whose sources are its nodes' names. The first node uses argument 0.
func (b *Builder) Cluster(text string, weights ...*tensor.Tensor) {
	f, err := ir.Parse(text)
	if err != nil {
		panic(err)
	}
	cluster := bundle.Cluster{Args: specsOf(f.Params), Results: specsOf(f.Results), Weights: map[string][]bundle.Blob{}}
	f.Walk(func(v *ir.Value) {
		if v.Source != "" {
			cluster.Nodes = append(cluster.Nodes, bundle.Node{Name: v.Source, Op: "Op"})
			v.Source = strconv.Itoa(len(cluster.Nodes) - 1)
		}
	})
	if len(cluster.Nodes) > 0 && len(cluster.Args) > 0 {
		cluster.Nodes[0].Inputs = []int{-1}
	}
	image := interpreter.Image(f)
	if len(image.Results) == 0 {
		image.Results = nil // as a reader gives them
	}
	cluster.Hash = sha256.Sum256(image.Plan)
	shared := slices.ContainsFunc(b.Clusters, func(other bundle.Cluster) bool { return other.Hash == cluster.Hash })
	for _, image.Target = range b.Targets {
		for _, weight := range weights {
			cluster.Weights[image.Target] = append(cluster.Weights[image.Target], b.Add(weight.Bytes()))
		}
		if !shared {
			executable := b.AddExecutable(cluster.Hash, image)
			executable.IR = executable.Plan
			b.Executables = append(b.Executables, executable)
		}
	}
	b.Clusters = append(b.Clusters, cluster)
}

func specsOf(values []*ir.Value) (specs []tensor.Spec) {
	for _, v := range values {
		specs = append(specs, Spec(v.DType(), v.Shape()...))
	}
	return specs
}

// Ports are specs by key.
type Ports map[string]tensor.Spec

// ShapeSet adds a shape set, and its signature if that is new. Ports are ordered by key. With batched
// set, every input and output is, and the signature leaves their first dimension open.
func (b *Builder) ShapeSet(key string, inputs, outputs Ports, batched bool, assembly string) {
	set := bundle.ShapeSet{Program: Assemble(len(inputs), assembly)}
	signature := bundle.Signature{Key: key}
	signature.Inputs, set.Inputs = inputs.ordered(batched)
	signature.Outputs, set.Outputs = outputs.ordered(batched)
	if batched {
		all := func(count int) []bool { return slices.Repeat([]bool{true}, count) }
		set.Batching = &bundle.Batching{Inputs: all(len(inputs)), Outputs: all(len(outputs))}
	}
	if len(b.Signatures) == 0 || b.Signatures[len(b.Signatures)-1].Key != key {
		b.Signatures = append(b.Signatures, signature)
	}
	last := &b.Signatures[len(b.Signatures)-1]
	last.ShapeSets = append(last.ShapeSets, set)
}

func (p Ports) ordered(batched bool) (ports []bundle.Port, specs []tensor.Spec) {
	for key, spec := range p {
		if batched {
			spec.Shape = append(tensor.Shape{tensor.Unknown}, spec.Shape[1:]...)
		}
		ports = append(ports, bundle.Port{Key: key, Spec: spec})
	}
	slices.SortFunc(ports, func(a, b bundle.Port) int { return strings.Compare(a.Key, b.Key) })
	for _, port := range ports {
		specs = append(specs, p[port.Key])
	}
	return ports, specs
}

// Assemble reads instructions as the disassembler prints them, without positions and comments, one
// to a line or separated by ";": "r1 = launch #0 r0; branch r1 -> 0, 2; return r1".
func Assemble(inputs int, assembly string) bytecode.Program {
	program := bytecode.Program{Registers: inputs}
	for line := range strings.Lines(strings.NewReplacer(";", "\n", ",", " ").Replace(assembly)) {
		var in bytecode.Instruction
		for _, word := range strings.Fields(line) {
			number, err := strconv.Atoi(strings.TrimLeft(word, "r#"))
			switch {
			case word == "=":
				in.Results, in.Args = in.Args, nil
			case word == "->":
			case err != nil:
				in.Op = opcodeNamed(word)
			case word[0] == 'r':
				in.Args = append(in.Args, number)
				program.Registers = max(program.Registers, number+1)
			case word[0] == '#':
				in.Index = number
			default:
				in.Targets = append(in.Targets, number)
			}
		}
		if in.Op != 0 {
			program.Emit(in)
		}
	}
	return program
}

func opcodeNamed(name string) bytecode.Opcode {
	for op := bytecode.Constant; op <= bytecode.Return; op++ {
		if op.String() == name {
			return op
		}
	}
	panic("there is no opcode " + name)
}
