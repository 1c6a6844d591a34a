package bundle

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/bytecode"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/limits"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/tensor"
)

// validate checks every index, size and type in a manifest, so that its users need not.
func validate(m *Manifest, extents []extent) (err error) {
	defer diag.Catch(&err)
	v := validator{Manifest: m, extents: extents, executables: map[executableKey]*Executable{}}
	require(len(m.Targets) > 0, "it has no target")
	requireDistinct("target", m.Targets)
	each("constant", m.Constants, v.tensor)
	each("variable", m.Variables, v.variable)
	each("table", m.Tables, v.table)
	each("executable", m.Executables, v.executable)
	each("cluster", m.Clusters, v.cluster)
	requireDistinct("signature", convert(m.Signatures, func(s Signature) string { return s.Key }))
	each("signature", m.Signatures, v.signature)
	return nil
}

type executableKey struct {
	hash   Hash
	target string
}

type validator struct {
	*Manifest
	extents     []extent
	executables map[executableKey]*Executable
}

func require(condition bool, format string, args ...any) {
	if !condition {
		diag.Throwf(format, args...)
	}
}

func requireDistinct(kind string, names []string) {
	seen := map[string]bool{}
	for _, name := range names {
		require(!seen[name], "%s %q appears twice", kind, name)
		seen[name] = true
	}
}

func each[T any](kind string, items []T, check func(*T)) {
	for i := range items {
		if err := diag.Try(func() { check(&items[i]) }); err != nil {
			diag.Throw(diag.At(err, "%s %d", kind, i))
		}
	}
}

func checkSpec(spec *tensor.Spec) {
	require(spec.DType.Valid(), "%v is not a type of tensor", spec.DType)
	require(!spec.UnknownRank || len(spec.Shape) == 0, "a shape of unknown rank has dimensions")
	known := convert(spec.Shape, func(dim int) int {
		if dim == tensor.Unknown {
			return 1
		}
		return dim
	})
	if err := limits.CheckTensor(spec.DType, known); err != nil {
		diag.Throw(err)
	}
}

func checkStatic(spec *tensor.Spec) {
	checkSpec(spec)
	require(spec.Static(), "%v is not a fixed shape", spec)
}

func (v *validator) blob(blob *Blob) {
	require(*blob >= 0 && int(*blob) <= len(v.extents), "there is no blob %d", *blob)
}

func (v *validator) tensor(t *Tensor) {
	spec := t.Spec()
	checkStatic(&spec)
	v.blob(&t.Data)
	size := extentOf(v.extents, t.Data).size
	fits := size == t.Shape.Size()*t.DType.Size() || t.DType == tensor.String && size >= t.Shape.Size()
	require(fits, "%d bytes do not hold a %v", size, spec)
}

func (v *validator) variable(variable *Variable) {
	if variable.Spec.DType != graph.Variant {
		checkSpec(&variable.Spec)
	}
	v.optionalValue(variable.Initial, variable.Spec)
}

func (v *validator) optionalValue(t *Tensor, spec tensor.Spec) {
	if t != nil {
		v.tensor(t)
		require(t.DType == spec.DType && spec.Allows(t.Shape), "its value %v is not a %v", t.Spec(), spec)
	}
}

func (v *validator) table(table *Table) {
	require(len(table.Site.OutputTypes) == 1, "its op has %d outputs", len(table.Site.OutputTypes))
	require((table.Keys == nil) == (table.Values == nil), "it has only one of keys and values")
	each("argument", table.Args, v.tensor)
	if table.Keys != nil {
		v.tensor(table.Keys)
		v.tensor(table.Values)
	}
}

func (v *validator) executable(e *Executable) {
	key := executableKey{e.Hash, e.Target}
	require(slices.Contains(v.Targets, e.Target), "its target %q is not one of the bundle's", e.Target)
	require(v.executables[key] == nil, "its hash and target appear twice")
	v.executables[key] = e
	each("blob", []Blob{e.Plan, e.Code, e.IR}, v.blob)
	each("type", convert(slices.Concat(e.Params, e.Results), specOfType), checkStatic)
}

func specOfType(t ir.Type) tensor.Spec { return tensor.Spec{DType: t.DType, Shape: t.Shape} }

func (v *validator) cluster(c *Cluster) {
	each("type", slices.Concat(c.Args, c.Results), func(spec *tensor.Spec) {
		checkStatic(spec)
		require(spec.DType != tensor.String, "an executable cannot take or give strings")
	})
	sameType := func(spec tensor.Spec, t ir.Type) bool { return row.IRType(spec).Equal(t) }
	weighted := 0
	for _, target := range v.Targets {
		e := v.executables[executableKey{c.Hash, target}]
		require(e != nil, "it has no executable for %s", target)
		require(slices.EqualFunc(c.Args, e.Params, sameType) && slices.EqualFunc(c.Results, e.Results, sameType),
			"it maps %v to %v, but its executable for %s maps %v to %v", c.Args, c.Results, target, e.Params, e.Results)
		if weights, ok := c.Weights[target]; ok {
			each("weight", weights, v.blob)
			weighted++
		}
	}
	require(weighted == len(c.Weights), "it has weights for a target that is not one of the bundle's")
	for _, position := range c.ResultNodes {
		require(position >= -1 && position < len(c.Nodes), "a result comes from node %d, which it lacks", position)
	}
	each("node", c.Nodes, func(n *Node) {
		for _, input := range n.Inputs {
			require(input >= -len(c.Args) && input < len(c.Nodes), "its input %d refers to nothing", input)
		}
	})
}

func (v *validator) signature(s *Signature) {
	for _, ports := range [][]Port{s.Inputs, s.Outputs} {
		requireDistinct("key", convert(ports, func(p Port) string { return p.Key }))
		each("port", ports, func(p *Port) {
			checkSpec(&p.Spec)
			v.optionalValue(p.Default, p.Spec)
		})
	}
	require(len(s.ShapeSets) > 0, "it has no shape set")
	each("shape set", s.ShapeSets, func(set *ShapeSet) {
		each("type", slices.Concat(set.Inputs, set.Outputs), checkSpec)
		sameDType := func(p Port, spec tensor.Spec) bool { return p.Spec.DType == spec.DType }
		require(slices.EqualFunc(s.Inputs, set.Inputs, sameDType) && slices.EqualFunc(s.Outputs, set.Outputs, sameDType),
			"its types are not the signature's")
		if set.Batching != nil {
			checkBatching(set)
		}
		if err := bytecode.Verify(&set.Program, dtypes(set.Inputs), dtypes(set.Outputs), v.Operand); err != nil {
			diag.Throw(err)
		}
	})
}

func checkBatching(set *ShapeSet) {
	require(len(set.Batching.Inputs) == len(set.Inputs) && len(set.Batching.Outputs) == len(set.Outputs),
		"its batching does not cover the inputs and outputs")
	rows := set.Rows()
	require(rows > 0, "no batched input has a fixed number of rows")
	for i, spec := range set.Inputs {
		hasRows := len(spec.Shape) > 0 && spec.Shape[0] == rows
		require(hasRows || !set.Batching.Inputs[i], "batched input %d does not have %d rows", i, rows)
	}
}

func dtypes(specs []tensor.Spec) []tensor.DType {
	return convert(specs, func(spec tensor.Spec) tensor.DType { return spec.DType })
}
