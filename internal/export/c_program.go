package export

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/bytecode"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/tensor"
)

// A bytecode program becomes a C function with gotos. Each register must keep one shape, and so gets a
// fixed address: a place in the arena or, if it is assigned only once, where its value is or has to go.

// register is a place for values of one type and shape.
type register struct {
	spec    tensor.Spec
	bytes   int
	address string // a C expression
}

type programWriter struct {
	*library
	cCode
	instructions []bytecode.Instruction
	registers    []*register // nil until assigned
	assignments  []int       // by register
	outputOf     map[int]int // the registers that can be computed in an output's own memory
	targets      map[int]bool
	loops        bool
	// pending holds the writes to each variable until the call succeeds. written lists those met so far.
	pending    map[int]*register
	written    map[int]bool
	outputs    []tensor.Spec
	arenaBytes int
}

// translate returns the body of a shape set's function, and the types of its outputs.
func (l *library) translate(s *bundle.Signature, set *bundle.ShapeSet) (string, []tensor.Spec) {
	w := programWriter{
		library: l, instructions: set.Program.Instructions,
		registers: make([]*register, set.Program.Registers), assignments: make([]int, set.Program.Registers),
		outputOf: map[int]int{}, targets: map[int]bool{}, pending: map[int]*register{}, written: map[int]bool{},
	}
	for i := range set.Inputs {
		w.assignments[i]++
	}
	w.survey()
	for i, spec := range set.Inputs {
		address := fmt.Sprintf("in[%d]", i)
		if fallback := s.Inputs[i].Default; fallback != nil {
			address = w.withDefault(address, spec, fallback)
		}
		w.alias(i, &register{spec, bytesOf(spec, fmt.Sprintf("input %q", s.Inputs[i].Key)), address})
	}
	for at := range w.instructions {
		if w.targets[at] {
			fmt.Fprintf(&w.cCode, "at%d:;\n", at)
		}
		w.instruction(&w.instructions[at])
	}
	if w.outputs == nil {
		diag.Throwf("its program never returns")
	}
	l.ArenaBytes = max(l.ArenaBytes, w.arenaBytes)
	return w.String(), w.outputs
}

func (w *programWriter) withDefault(address string, spec tensor.Spec, fallback *bundle.Tensor) string {
	if !fallback.Shape.Equal(spec.Shape) { // it belongs to another shape set
		w.line("if (!%s) return fail(call->context, %s_INVALID_ARGUMENT, %s);", address, strings.ToUpper(w.Name),
			cString(fmt.Sprintf("an input of shape %v is NULL, and its default has shape %v", spec.Shape, fallback.Shape)))
		return address
	}
	return fmt.Sprintf("(%s ? %[1]s : %s)", address, w.addressOf(fallback))
}

// survey finds what the translation must know ahead.
func (w *programWriter) survey() {
	var returns []*bytecode.Instruction
	for at := range w.instructions {
		in := &w.instructions[at]
		for _, result := range in.Results {
			w.assignments[result]++
		}
		for _, target := range in.Targets {
			w.targets[target], w.loops = true, w.loops || target <= at
		}
		switch in.Op {
		case bytecode.Launch: // the clusters' own buffers come first in the arena
			w.arenaBytes = max(w.arenaBytes, alignUp(int(w.place(w.bundle.Clusters[in.Index].Hash).ArenaBytes)))
		case bytecode.Write:
			w.pending[in.Index] = nil
		case bytecode.Return:
			returns = append(returns, in)
		}
	}
	for _, variable := range slices.Sorted(maps.Keys(w.pending)) {
		w.pending[variable] = w.allocate(w.Variables[variable].Spec)
		w.line("bool wrote%d = false;", variable)
	}
	if len(returns) == 1 {
		for output, number := range returns[0].Args {
			w.outputOf[number] = output
		}
	}
}

func (w *programWriter) allocate(spec tensor.Spec) *register {
	r := &register{spec, bytesOf(spec, "a value"), fmt.Sprint("call->arena + ", w.arenaBytes)}
	w.arenaBytes += alignUp(r.bytes)
	return r
}

func expectShape(want, got tensor.Spec) {
	if want.DType != got.DType || !want.Shape.Equal(got.Shape) {
		diag.Throw(diag.Errorf("a value may be %v or %v, and C takes only fixed shapes", want, got).WithHint(useGo))
	}
}

// destination returns the memory of a register that is about to be written.
func (w *programWriter) destination(number int, spec tensor.Spec) *register {
	if w.registers[number] == nil {
		if output, isReturned := w.outputOf[number]; isReturned {
			w.registers[number] = &register{spec, bytesOf(spec, "a value"), fmt.Sprintf("out[%d]", output)}
		} else {
			w.registers[number] = w.allocate(spec)
		}
	}
	expectShape(w.registers[number].spec, spec)
	return w.registers[number]
}

func (w *programWriter) source(number int) *register {
	if w.registers[number] == nil { // the compiler puts every assignment before its uses
		diag.Throwf("register r%d is used ahead of its assignment", number)
	}
	return w.registers[number]
}

// alias gives a register a value that stays where it is throughout the call.
func (w *programWriter) alias(number int, value *register) {
	if w.assignments[number] == 1 {
		w.registers[number] = value
	} else {
		w.copy(w.destination(number, value.spec), value)
	}
}

func (w *programWriter) copy(to, from *register) {
	expectShape(to.spec, from.spec)
	if to.address != from.address && to.bytes > 0 {
		w.line("memcpy(%s, %s, %d);", to.address, from.address, to.bytes)
	}
}

// arguments returns an instruction's arguments, having copied those aside that it also assigns.
func (w *programWriter) arguments(in *bytecode.Instruction) []*register {
	assigned := map[int]int{}
	for i, number := range in.Results {
		assigned[number] = i
	}
	args := make([]*register, len(in.Args))
	for i, number := range in.Args {
		args[i] = w.source(number)
		if result, changes := assigned[number]; changes && (in.Op != bytecode.Move || result != i) {
			args[i] = w.allocate(args[i].spec)
			w.copy(args[i], w.source(number))
		}
	}
	return args
}

func (w *programWriter) instruction(in *bytecode.Instruction) {
	args := w.arguments(in)
	switch in.Op {
	case bytecode.Constant:
		value := &w.bundle.Constants[in.Index]
		w.alias(in.Results[0], &register{value.Spec(), bytesOf(value.Spec(), "a constant"), w.addressOf(value)})
	case bytecode.Move:
		for i, arg := range args {
			w.copy(w.destination(in.Results[i], arg.spec), arg)
		}
	case bytecode.Launch:
		w.launch(&w.bundle.Clusters[in.Index], args, in.Results)
	case bytecode.Read:
		w.read(in.Index, in.Results[0])
	case bytecode.Write:
		w.copy(w.pending[in.Index], args[0])
		w.line("wrote%d = true;", in.Index)
		w.written[in.Index] = true
	case bytecode.Jump:
		w.line("goto at%d;", in.Targets[0])
	case bytecode.Branch:
		w.line("if (%s) goto at%d;", truth(args[0]), in.Targets[0])
		w.line("goto at%d;", in.Targets[1])
	case bytecode.Switch:
		if args[0].spec.DType != tensor.Int32 || args[0].spec.Shape.Size() != 1 {
			diag.Throwf("a branch index must be one int32, but is %v", args[0].spec)
		}
		w.block(fmt.Sprintf("switch (load32(%s))", args[0].address), func() {
			for i, target := range in.Targets {
				w.line("%s goto at%d;", caseLabel(i, len(in.Targets)), target)
			}
		})
	case bytecode.Return:
		w.finish(args)
	default:
		diag.Throwf("C has no form of the instruction %v", in.Op)
	}
}

func (w *programWriter) launch(cluster *bundle.Cluster, args []*register, results []int) {
	bases := []string{"call->arena", "DATA"}
	for i, arg := range args {
		expectShape(cluster.Args[i], arg.spec)
		bases = append(bases, arg.address)
	}
	for i, number := range results {
		bases = append(bases, w.destination(number, cluster.Results[i]).address)
	}
	w.line("RUN(cluster%d, %s);", w.clusterFunction(cluster), strings.Join(bases, ", "))
}

func (w *programWriter) saved(variable int) *register {
	v := w.Variables[variable]
	return &register{v.Spec, v.Bytes, fmt.Sprint("call->state + ", v.Offset)}
}

func (w *programWriter) read(variable, result int) {
	value, hasValue := w.saved(variable), fmt.Sprintf("call->state[%d]", variable)
	mayBeWritten := w.written[variable] || w.loops && w.pending[variable] != nil
	if mayBeWritten {
		value.address = fmt.Sprintf("wrote%d ? %s : %s", variable, w.pending[variable].address, value.address)
		hasValue += fmt.Sprint(" || wrote", variable)
	}
	if v := w.Variables[variable]; v.Initial == "" {
		w.line("if (!(%s)) return fail(call->context, %s_UNINITIALIZED, %s);", hasValue, strings.ToUpper(w.Name),
			cString(fmt.Sprintf("variable %q is read before it has a value", v.Name)))
	}
	if mayBeWritten {
		w.copy(w.destination(result, value.spec), value)
	} else {
		w.alias(result, value)
	}
}

// truth is the rule by which TensorFlow's If and While read a condition.
func truth(r *register) string {
	dtype, floatBytes := r.spec.DType, 0
	switch {
	case len(r.spec.Shape) > 0:
		return fmt.Sprint(r.bytes > 0)
	case dtype.IsFloat():
		floatBytes = dtype.Size()
	case dtype.IsComplex():
		floatBytes = dtype.Size() / 2
	}
	return fmt.Sprintf("is_true(%s, %d, %d)", r.address, r.bytes, floatBytes)
}

// finish delivers the outputs, which may be the state's old values, and only then changes the state.
func (w *programWriter) finish(results []*register) {
	if w.outputs == nil {
		w.outputs = make([]tensor.Spec, len(results))
		for i, result := range results {
			w.outputs[i] = result.spec
		}
	}
	for i, result := range results {
		w.copy(&register{w.outputs[i], result.bytes, fmt.Sprintf("out[%d]", i)}, result)
	}
	for _, variable := range slices.Sorted(maps.Keys(w.pending)) {
		w.block(fmt.Sprintf("if (wrote%d)", variable), func() {
			w.copy(w.saved(variable), w.pending[variable])
			w.line("call->state[%d] = 1;", variable)
		})
	}
	w.line("return %s_OK;", strings.ToUpper(w.Name))
}
