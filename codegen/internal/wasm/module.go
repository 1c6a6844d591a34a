package wasm

import (
	"slices"

	pb "github.com/kiln-aot/kiln/internal/schedule/schedulepb"
	"github.com/kiln-aot/kiln/internal/wasmcode"
)

const header = "\x00asm\x01\x00\x00\x00"

// The sections in use.
const (
	customSection   = 0
	typeSection     = 1
	functionSection = 3
	tableSection    = 4
	memorySection   = 5
	exportSection   = 7
	elementSection  = 9
	codeSection     = 10
	dataSection     = 11
)

// The module's function types, by their number.
const (
	kernelType = iota
	launchType
	runType
)

var signatures = [...]struct{ params, results int }{ // all are i32
	kernelType: {params: kernelParams}, launchType: {params: 1 + kernelParams}, runType: {results: 1},
}

// Link joins the functions that Compile made into a module, and says in the schedule where each lies.
// Kernel i is function i, and wasmcode's Launch and Run follow.
func Link(kernels [][]byte, schedule *pb.Schedule) ([]byte, error) {
	layout, err := wasmcode.LayoutOf(schedule)
	if err != nil {
		return nil, err
	}
	run, table := runFunction(schedule, layout)
	functions := append(slices.Clip(kernels), launchFunction(), run)

	m := &module{assembler{[]byte(header)}}
	m.declare(len(kernels), wasmcode.Pages(layout.Call.End()))
	fromEnd := m.define(functions)
	for i, kernel := range schedule.Kernels {
		kernel.Offset, kernel.Size = int64(len(m.code)-fromEnd[i]), int64(len(kernels[i]))
	}
	m.section(dataSection, 1, func(a *assembler, _ int) {
		a.segmentAt(wasmcode.TableAddress)
		a.sized(table)
	})
	m.name(schedule.Kernels)
	return m.code, nil
}

// launchFunction passes its other parameters to the kernel that the first one names.
func launchFunction() []byte {
	var a assembler
	locals{}.declare(&a)
	for param := range kernelParams {
		a.op(localGet, 1+param)
	}
	a.op(localGet, 0)
	a.op(callIndirect, kernelType, 0)
	a.op(opEnd)
	return a.code
}

type module struct{ assembler }

// section appends a section that is a list.
func (m *module) section(id byte, count int, entry func(a *assembler, i int)) {
	var content assembler
	content.list(count, entry)
	m.bytes(id)
	m.sized(content.code)
}

func (a *assembler) list(count int, entry func(a *assembler, i int)) {
	a.unsigned(count)
	for i := range count {
		entry(a, i)
	}
}

// segmentAt starts a segment that is copied to a position in the only table or memory.
func (a *assembler) segmentAt(position int64) {
	const active = 0
	a.bytes(active)
	a.int32(position)
	a.op(opEnd)
}

// declare appends every section that comes before the code.
func (m *module) declare(kernels int, pages uint32) {
	const (
		functionType, functionReference = 0x60, 0x70
		noMaximum                       = 0
		ofFunction, ofMemory            = 0, 2
	)
	words := func(a *assembler, _ int) { a.bytes(byte(i32)) }
	m.section(typeSection, len(signatures), func(a *assembler, i int) {
		a.bytes(functionType)
		a.list(signatures[i].params, words)
		a.list(signatures[i].results, words)
	})
	types := append(slices.Repeat([]int{kernelType}, kernels), launchType, runType)
	m.section(functionSection, len(types), func(a *assembler, i int) { a.unsigned(types[i]) })
	m.section(tableSection, 1, func(a *assembler, _ int) {
		a.bytes(functionReference, noMaximum)
		a.unsigned(kernels)
	})
	m.section(memorySection, 1, func(a *assembler, _ int) {
		a.bytes(noMaximum)
		a.unsigned(int(pages))
	})
	exports := []struct {
		name  string
		sort  byte
		index int
	}{{wasmcode.Memory, ofMemory, 0}, {wasmcode.Launch, ofFunction, kernels}, {wasmcode.Run, ofFunction, kernels + 1}}
	m.section(exportSection, len(exports), func(a *assembler, i int) {
		a.sized([]byte(exports[i].name))
		a.bytes(exports[i].sort)
		a.unsigned(exports[i].index)
	})
	m.section(elementSection, 1, func(a *assembler, _ int) {
		a.segmentAt(0)
		a.list(kernels, (*assembler).unsigned)
	})
}

// define appends the code, and returns how far before its end each function starts.
func (m *module) define(functions [][]byte) (fromEnd []int) {
	var starts []int
	var end int
	m.section(codeSection, len(functions), func(a *assembler, i int) {
		a.sized(functions[i])
		end = len(a.code)
		starts = append(starts, end-len(functions[i]))
	})
	for _, start := range starts {
		fromEnd = append(fromEnd, end-start)
	}
	return fromEnd
}

// name appends the kernels' names, which profilers and disassemblers show.
func (m *module) name(kernels []*pb.Kernel) {
	const functionNames = 1
	var names module
	names.sized([]byte("name"))
	names.section(functionNames, len(kernels), func(a *assembler, i int) {
		a.unsigned(i)
		a.sized([]byte(kernels[i].Name))
	})
	m.bytes(customSection)
	m.sized(names.code)
}
