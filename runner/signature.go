package runner

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/vm"
	"github.com/kiln-aot/kiln/tensor"
)

// Signature describes one way to call a model.
type Signature struct {
	Key string
	// Inputs and Outputs are in the order in which [Model.Execute] takes their buffers.
	Inputs, Outputs []Port
	// ShapeSets lists the shapes that were compiled.
	ShapeSets []ShapeSet
	// Stateful is set if calls use a variable or a mutable table.
	Stateful bool
}

// Port is an input or output, as the model declares it.
type Port struct {
	Key  string
	Spec tensor.Spec
	// Optional marks an input with a default value, which a call may leave out.
	Optional bool
}

// ShapeSet is one compiled form of a signature. Its specs follow the order of the signature's ports.
type ShapeSet struct {
	Inputs, Outputs []tensor.Spec
	// AnyBatch is set if rows are independent, so that the set also serves other batch sizes.
	AnyBatch bool
}

// Signatures describes the model's signatures.
func (m *Model) Signatures() []Signature {
	described := make([]Signature, len(m.signatures))
	for i, s := range m.signatures {
		described[i] = s.describe()
	}
	return described
}

// Signature describes one signature. As in [Model.Run], an empty name means the default.
func (m *Model) Signature(name string) (Signature, error) {
	s, err := m.lookUp(name)
	if err != nil {
		return Signature{}, err
	}
	return s.describe(), nil
}

type signature struct {
	*bundle.Signature
	programs []*vm.Program
	// By input; empty where there is no default.
	defaults       []*tensor.Tensor
	defaultBuffers []vm.Buffer
}

func (m *Model) indexSignatures() error {
	m.byKey = map[string]*signature{}
	for i := range m.bundle.Signatures {
		s := &signature{Signature: &m.bundle.Signatures[i], programs: m.machine.Programs(i)}
		if err := m.loadDefaults(s); err != nil {
			return err
		}
		m.signatures, m.byKey[s.Key] = append(m.signatures, s), s
	}
	if m.usual = m.byKey[bundle.DefaultSignature]; len(m.signatures) == 1 {
		m.usual = m.signatures[0]
	}
	return nil
}

func (m *Model) loadDefaults(s *signature) (err error) {
	s.defaults, s.defaultBuffers = make([]*tensor.Tensor, len(s.Inputs)), make([]vm.Buffer, len(s.Inputs))
	for i, input := range s.Inputs {
		if input.Default == nil {
			continue
		}
		if s.defaults[i], err = m.bundle.Tensor(*input.Default); err != nil {
			return err
		}
		if err := m.machine.Upload(&s.defaultBuffers[i], s.defaults[i]); err != nil {
			return err
		}
	}
	return nil
}

func (m *Model) lookUp(name string) (*signature, error) {
	if s := m.usual; s != nil && (name == "" || name == s.Key) {
		return s, nil
	}
	if s := m.byKey[name]; s != nil {
		return s, nil
	}
	var keys []string
	for _, s := range m.signatures {
		keys = append(keys, s.Key)
	}
	if name == "" {
		return nil, diag.Errorf("the bundle has no default signature").WithHint("choose one of %s", diag.List(keys))
	}
	return nil, diag.Errorf("the bundle has no signature %q", name).WithHint("choose one of %s", diag.List(keys))
}

func (s *signature) at(err error) error { return diag.At(err, "signature %q", s.Key) }

func (s *signature) describe() Signature {
	described := Signature{Key: s.Key, Inputs: clonePorts(s.Inputs), Outputs: clonePorts(s.Outputs)}
	for _, p := range s.programs {
		described.Stateful = described.Stateful || p.Stateful
		described.ShapeSets = append(described.ShapeSets,
			ShapeSet{Inputs: cloneSpecs(p.Inputs), Outputs: cloneSpecs(p.Outputs), AnyBatch: splittable(p)})
	}
	return described
}

func clonePorts(ports []bundle.Port) []Port {
	cloned := make([]Port, len(ports))
	for i, port := range ports {
		cloned[i] = Port{Key: port.Key, Spec: port.Spec, Optional: port.Default != nil}
		cloned[i].Spec.Shape = slices.Clone(port.Spec.Shape)
	}
	return cloned
}

func cloneSpecs(specs []tensor.Spec) []tensor.Spec {
	cloned := slices.Clone(specs)
	for i := range cloned {
		cloned[i].Shape = slices.Clone(cloned[i].Shape)
	}
	return cloned
}

// orderInputs appends the inputs to ordered, in the signature's order, and checks all but their shapes.
func (s *signature) orderInputs(ordered []*tensor.Tensor, inputs tensor.Map) ([]*tensor.Tensor, error) {
	used := 0
	for i, port := range s.Inputs {
		t, given := inputs[port.Key]
		if given {
			used++
		} else if t = s.defaults[i]; t == nil {
			return nil, s.wrongKeys(inputs)
		}
		if err := t.Check(); err != nil {
			return nil, diag.At(err, "input %q", port.Key)
		}
		if t.DType() != port.Spec.DType {
			return nil, s.wrongDType(i, t.DType())
		}
		ordered = append(ordered, t)
	}
	if used != len(inputs) {
		return nil, s.wrongKeys(inputs)
	}
	return ordered, nil
}

// programFor returns the program that was compiled for the inputs' shapes, if there is one.
func (s *signature) programFor(shape func(input int) tensor.Shape) *vm.Program {
nextProgram:
	for _, p := range s.programs {
		for i := range p.Inputs {
			if !p.Inputs[i].Allows(shape(i)) {
				continue nextProgram
			}
		}
		return p
	}
	return nil
}

func (s *signature) run(call *vm.Call, inputs, outputs []*tensor.Tensor) error {
	if p := s.programFor(func(i int) tensor.Shape { return inputs[i].Shape() }); p != nil {
		return p.Run(call, inputs, outputs)
	}
	// The copy keeps the caller's slices from escaping to the heap in the usual case.
	given := append([]*tensor.Tensor(nil), inputs...)
	batch, ok := s.batchOf(given)
	if !ok {
		return s.wrongShapes(given)
	}
	results, err := batch.run(*call)
	copy(outputs, results)
	return err
}

func (s *signature) wrongKeys(inputs tensor.Map) error {
	unknown := maps.Clone(inputs)
	var keys, missing, problems []string
	for _, port := range s.Inputs {
		keys = append(keys, port.Key)
		if _, given := inputs[port.Key]; !given && port.Default == nil {
			missing = append(missing, port.Key)
		}
		delete(unknown, port.Key)
	}
	if len(missing) > 0 {
		problems = append(problems, "no value is given for "+diag.List(missing))
	}
	if len(unknown) > 0 {
		problems = append(problems, "there is no input named "+diag.List(slices.Sorted(maps.Keys(unknown))))
	}
	return diag.Errorf("%s", strings.Join(problems, ", and ")).WithHint("the signature's inputs are %s", diag.List(keys))
}

func (s *signature) wrongDType(input int, got tensor.DType) error {
	port := s.Inputs[input]
	err := diag.Errorf("expected %v, but got %v", port.Spec.DType, got).WithHint("convert it with tensor.Convert")
	return diag.At(err, "input %q", port.Key)
}

// wrongShapes tells a shape that the model never takes from one that was merely not compiled.
func (s *signature) wrongShapes(inputs []*tensor.Tensor) error {
	for i, port := range s.Inputs {
		shape := inputs[i].Shape()
		if !port.Spec.Allows(shape) {
			return diag.At(diag.Errorf("expected shape %v, but got %v", port.Spec.Shape, shape).
				WithHint("the bundle was compiled for %s", s.compiledShapes()), "input %q", port.Key)
		}
	}
	var flags, given []string
	for i, port := range s.Inputs {
		flags = append(flags, "--shape "+port.Key+"="+shapeFlag(inputs[i].Shape()))
		given = append(given, port.Key+"="+inputs[i].Shape().String())
	}
	err := diag.Errorf("got %s, but the bundle was compiled for %s", strings.Join(given, " "), s.compiledShapes())
	if !slices.ContainsFunc(s.programs, splittable) && s.differsOnlyInRows(inputs) {
		err.Text += ", and its rows are not known to be independent, so the batch cannot be split"
	}
	return err.WithHint("compile it again with %s", strings.Join(flags, " "))
}

func (s *signature) differsOnlyInRows(inputs []*tensor.Tensor) bool {
	return slices.ContainsFunc(s.programs, func(p *vm.Program) bool {
		return slices.EqualFunc(p.Inputs, inputs, func(spec tensor.Spec, t *tensor.Tensor) bool {
			return spec.Allows(t.Shape()) || allowsRows(spec, t.Shape())
		})
	})
}

func (s *signature) compiledShapes() string {
	var sets []string
	for _, p := range s.programs {
		var shapes []string
		for i, spec := range p.Inputs {
			shapes = append(shapes, s.Inputs[i].Key+"="+strings.TrimPrefix(spec.String(), spec.DType.String()))
		}
		sets = append(sets, strings.Join(shapes, " "))
	}
	return strings.Join(sets, " or ")
}

func shapeFlag(shape tensor.Shape) string {
	if len(shape) == 0 {
		return "scalar"
	}
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(shape), "[]"), ",", "x")
}
