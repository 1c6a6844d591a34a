package export

import (
	"debug/elf"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/native"
	"github.com/kiln-aot/kiln/tensor"
)

// mostObjectBytes leaves the application room in the 2 GiB that compilers assume a program to fit in.
const mostObjectBytes = 1900 << 20

const useGo = "use --format go, which takes any bundle"

var cIdentifier = regexp.MustCompile(`^[A-Za-z]\w*$`)

// DefaultCName turns any text, such as a file's name, into a name for C.
func DefaultCName(text string) string { return cName(text) }

// C writes NAME.o, NAME.h and NAME.c, and returns their paths. An empty target means the only native one.
func C(b *bundle.Bundle, folder, name, target string) (_ []string, err error) {
	defer diag.Catch(&err)
	if !cIdentifier.MatchString(name) {
		return nil, diag.Errorf("%q cannot start the names in a C header", name).WithHint("give another with --name")
	}
	refuseHostOps(b)
	l := newLibrary(b, name, chooseTarget(b.Targets, target))
	header, driver := diag.Must(render("library.h.tmpl", l)), diag.Must(render("library.c.tmpl", l))
	return writeAll(folder, output{name: name + ".o", stream: l.object.write},
		output{name: name + ".h", source: header}, output{name: name + ".c", source: driver})
}

func refuseHostOps(b *bundle.Bundle) {
	var ops []string
	for _, op := range b.HostOps {
		ops = append(ops, op.Site.Op)
	}
	for _, table := range b.Tables {
		ops = append(ops, table.Site.Op)
	}
	if len(ops) > 0 {
		slices.Sort(ops)
		diag.Throw(diag.Errorf("C cannot run the bundle's host ops: %s", diag.List(slices.Compact(ops))).
			WithHint("%s, or compile only the numeric part with --signature, or --feed and --fetch", useGo))
	}
}

// chooseTarget also takes an architecture, such as "amd64", that only one of the targets has.
func chooseTarget(available []string, wanted string) string {
	var fitting []string
	for _, target := range available {
		_, isNative := processors[target]
		if isNative && (wanted == "" || wanted == target || strings.HasPrefix(target, wanted+"-")) {
			fitting = append(fitting, target)
		}
	}
	if len(fitting) > 1 {
		diag.Throw(diag.Errorf("an object file holds one target, and the bundle has %s", diag.List(fitting)).
			WithHint("choose one with --target"))
	}
	if len(fitting) == 0 {
		missing := "native code"
		if wanted != "" {
			missing += fmt.Sprintf(" for %q", wanted)
		}
		diag.Throw(diag.Errorf("the bundle has no %s; its targets are %s", missing, diag.List(available)).
			WithHint("C needs a bundle that was compiled for one of %s", diag.List(native.Targets)))
	}
	return fitting[0]
}

// library is a bundle on its way to C. The templates read its exported fields. Its methods throw.
type library struct {
	Name, Target string
	Provenance   bundle.Provenance
	Processor    processor
	Signatures   []cSignature
	Entries      []*cEntry
	Variables    []cVariable
	// The driver's tables, and the bodies of its functions for clusters.
	Launches []cLaunch
	Refs     []cRef
	Clusters []string
	MostRefs int
	// The arena holds ArenaBytes, and then ThreadBytes for each thread, whose frame comes first.
	ArenaBytes, FrameBytes, ThreadBytes, StateBytes int

	bundle       *bundle.Bundle
	object       object
	dataOffsets  map[bundle.Blob]int
	executables  map[bundle.Hash]*bundle.Executable
	placed       map[bundle.Hash]*placedExecutable
	clusterByKey map[string]int
	scratchBytes int
	// Macros differ from the other names by their case, so one scope serves both.
	globals scope
}

type cSignature struct {
	Key, Name       string
	Inputs, Outputs []cPort
	Entries         []*cEntry
}

type cPort struct {
	Key, Field, Type string
	DType            tensor.DType
	Optional         bool
}

// cEntry is a shape set of a signature.
type cEntry struct {
	Number              int
	Signature, Function string
	Inputs, Outputs     []cTensor
	Stateful            bool
	Macros              []constant
	Body                string
}

type cTensor struct {
	cPort
	Shape tensor.Shape
	Bytes int
}

// cVariable lies in the state, after a byte for each variable that says whether it has a value.
type cVariable struct {
	Name          string
	Spec          tensor.Spec
	Offset, Bytes int
	Initial       string // its address; empty if it has none
}

func newLibrary(b *bundle.Bundle, name, target string) *library {
	l := &library{
		Name: name, Target: target, Provenance: b.Provenance, Processor: processors[target], MostRefs: 1,
		bundle: b, dataOffsets: map[bundle.Blob]int{}, executables: b.ExecutablesFor(target),
		placed: map[bundle.Hash]*placedExecutable{}, clusterByKey: map[string]int{}, globals: newScope(),
	}
	o := &l.object
	o.machine = l.Processor.machine
	o.text.add(l.Processor.enter)
	l.placeVariables()
	for i := range b.Signatures {
		s := &b.Signatures[i]
		if err := diag.Try(func() { l.addSignature(s) }); err != nil {
			diag.Throw(diag.At(err, "signature %q", s.Key))
		}
	}
	const prefetchReach = 4096 // keeps one thread's prefetcher out of another's memory
	l.FrameBytes = alignUp(l.FrameBytes)
	l.ThreadBytes = (l.FrameBytes + l.scratchBytes + prefetchReach) / prefetchReach * prefetchReach
	if size := o.text.size + o.data.size; size > mostObjectBytes {
		diag.Throw(diag.Errorf("the code and weights take %d MiB, and a linker can reach only %d", size>>20,
			mostObjectBytes>>20).WithHint("load the bundle from its file, with runner.Open"))
	}
	o.globals = []symbol{
		{name + "_kiln_enter", textSection, elf.STT_FUNC, 0, len(l.Processor.enter)},
		{name + "_kiln_code", textSection, elf.STT_NOTYPE, 0, 0},
		{name + "_kiln_data", dataSection, elf.STT_OBJECT, 0, o.data.size},
	}
	return l
}

// dataOffset adds a blob to the object, unless it is there.
func (l *library) dataOffset(blob bundle.Blob) int {
	if _, added := l.dataOffsets[blob]; !added {
		l.dataOffsets[blob] = l.object.data.add(diag.Must(l.bundle.Bytes(blob)))
	}
	return l.dataOffsets[blob]
}

func (l *library) addressOf(t *bundle.Tensor) string {
	return fmt.Sprint("DATA + ", l.dataOffset(t.Data))
}

// bytesOf throws unless C can hold a value in an array of a fixed size.
func bytesOf(spec tensor.Spec, what string) int {
	if !spec.Static() || spec.DType.Size() == 0 {
		diag.Throw(diag.Errorf("%s is %v, and C takes only numbers of a fixed shape", what, spec).WithHint(useGo))
	}
	return spec.Shape.Size() * spec.DType.Size()
}

func (l *library) placeVariables() {
	l.StateBytes = len(l.bundle.Variables)
	for _, stored := range l.bundle.Variables {
		v := cVariable{Name: stored.Name, Spec: stored.Spec, Offset: alignUp(l.StateBytes)}
		if stored.Initial != nil {
			v.Spec, v.Initial = stored.Initial.Spec(), l.addressOf(stored.Initial)
		}
		v.Bytes = bytesOf(v.Spec, fmt.Sprintf("variable %q", v.Name))
		l.Variables, l.StateBytes = append(l.Variables, v), v.Offset+v.Bytes
	}
}

func (l *library) addSignature(s *bundle.Signature) {
	name := cName(s.Key)
	types := l.globals.claim(l.Name+"_"+name, "_inputs", "_outputs")
	signature := cSignature{Key: s.Key, Name: types, Inputs: cPorts(s.Inputs), Outputs: cPorts(s.Outputs)}
	for i := range s.ShapeSets {
		set, suffix := &s.ShapeSets[i], shapeSetSuffix(s.ShapeSets, i)
		entry := &cEntry{
			Number: len(l.Entries), Signature: s.Key, Stateful: l.bundle.Stateful(set),
			Function: l.globals.claim(l.Name + "_run" + strings.TrimPrefix(types, l.Name) + suffix),
			Inputs:   cTensors("input", signature.Inputs, set.Inputs),
		}
		var outputs []tensor.Spec
		entry.Body, outputs = l.translate(s, set)
		entry.Outputs = cTensors("output", signature.Outputs, outputs)
		entry.Macros = slices.Concat(l.macros(types+suffix+"_in", entry.Inputs), l.macros(types+suffix+"_out", entry.Outputs))
		signature.Entries, l.Entries = append(signature.Entries, entry), append(l.Entries, entry)
	}
	l.Signatures = append(l.Signatures, signature)
}

// shapeSetSuffix tells a signature's functions apart: by the batch size, if nothing else differs.
func shapeSetSuffix(sets []bundle.ShapeSet, position int) string {
	if len(sets) == 1 {
		return ""
	}
	batch := ""
	for i, own := range sets[position].Inputs {
		for _, other := range sets {
			shape := other.Inputs[i].Shape
			if shape.Equal(own.Shape) {
				continue
			}
			if len(shape) == 0 || len(own.Shape) == 0 || !shape[1:].Equal(own.Shape[1:]) {
				return fmt.Sprint("_shapes", position)
			}
			batch = fmt.Sprint("_batch", own.Shape[0])
		}
	}
	return batch
}

// cTypes has the data types whose C type is not their name with "_t".
var cTypes = map[tensor.DType]string{
	tensor.Float32: "float", tensor.Float64: "double", tensor.Complex64: "float", tensor.Complex128: "double",
	tensor.Float16: "uint16_t", tensor.BFloat16: "uint16_t", tensor.Bool: "bool",
}

func cPorts(ports []bundle.Port) []cPort {
	fields, described := newScope(cReserved...), make([]cPort, len(ports))
	for i, port := range ports {
		dtype := port.Spec.DType
		cType, irregular := cTypes[dtype]
		if !irregular {
			cType = dtype.String() + "_t"
		}
		described[i] = cPort{port.Key, fields.claim(cName(port.Key)), cType, dtype, port.Default != nil}
	}
	return described
}

func cTensors(kind string, ports []cPort, specs []tensor.Spec) []cTensor {
	tensors := make([]cTensor, len(ports))
	for i, port := range ports {
		tensors[i] = cTensor{port, specs[i].Shape, bytesOf(specs[i], fmt.Sprintf("%s %q", kind, port.Key))}
	}
	return tensors
}

func (l *library) macros(owner string, tensors []cTensor) (macros []constant) {
	for _, t := range tensors {
		add := func(name string, value int) {
			macros = append(macros, constant{l.globals.claim(strings.ToUpper(owner + "_" + t.Field + "_" + name)), value})
		}
		if t.DType.IsComplex() {
			add("size", 2*t.Shape.Size())
		} else {
			add("size", t.Shape.Size())
		}
		for axis, size := range t.Shape {
			add(fmt.Sprint("dim", axis), size)
		}
	}
	return macros
}

// cCode gathers the statements of a function.
type cCode struct {
	strings.Builder
	depth int
}

func (c *cCode) line(format string, args ...any) {
	fmt.Fprintf(c, "%s%s\n", strings.Repeat("  ", c.depth+1), fmt.Sprintf(format, args...))
}

// block writes head, and then body within braces.
func (c *cCode) block(head string, body func()) {
	c.line("%s {", head)
	c.depth++
	body()
	c.depth--
	c.line("}")
}
