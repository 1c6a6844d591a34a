package simcard

import (
	"bytes"
	"slices"

	"github.com/kiln-aot/kiln/internal/cuda/driver"
	"github.com/kiln-aot/kiln/internal/cuda/ptxsim"
	"github.com/kiln-aot/kiln/internal/diag"
)

// defaultSharedBytes is what a block may have until its function asks for more.
const defaultSharedBytes = 48 << 10

func (c *card) mostSharedBytes() int {
	switch c.capability {
	case 80, 87:
		return 163 << 10
	case 90, 100:
		return 227 << 10
	}
	return 99 << 10
}

type module struct {
	resource
	*ptxsim.Module
	functions map[string]driver.Function
}

type function struct {
	*ptxsim.Kernel
	module  *module
	allowed int // bytes of dynamic shared memory
}

// LoadModule refuses every cubin, as a driver may.
func (d *Driver) LoadModule(image []byte) (driver.Module, error) {
	return create[driver.Module](d, "LoadModule", func(c *card) any {
		if bytes.HasPrefix(image, []byte("\x7fELF")) {
			refuse(driver.InvalidImage, "the simulator runs only PTX")
		}
		text, _, terminated := bytes.Cut(image, []byte{0})
		if !terminated {
			refuse(driver.InvalidValue, "the PTX does not end with a zero byte")
		}
		parsed, err := ptxsim.Parse(string(text))
		if err != nil {
			refuse(driver.InvalidPTX, "%v", err)
		}
		if parsed.Target > c.capability || parsed.TargetOnly && parsed.Target != c.capability {
			refuse(driver.NoBinaryForGPU, "the PTX is for sm_%d", parsed.Target)
		}
		return &module{Module: parsed, functions: map[string]driver.Function{}}
	})
}

func (d *Driver) UnloadModule(handle driver.Module) error {
	return destroy(d, "UnloadModule", handle, func(m *module) {
		m.freed = true
		for _, f := range m.functions {
			delete(d.objects, uintptr(f))
		}
	})
}

func (d *Driver) Function(handle driver.Module, name string) (found driver.Function, err error) {
	err = d.serve("Function", func() {
		m := find[module](d, handle)
		kernel := m.Kernels[name]
		if kernel == nil {
			refuse(driver.NotFound, "%s", name)
		}
		if found = m.functions[name]; found == 0 {
			found = driver.Function(d.newHandle())
			m.functions[name] = found
			d.objects[uintptr(found)] = object{d.current(), &function{kernel, m, defaultSharedBytes - kernel.StaticShared}}
		}
	})
	return found, err
}

func (d *Driver) AllowSharedBytes(handle driver.Function, size int) error {
	return d.serve("AllowSharedBytes", func() {
		f := find[function](d, handle)
		if most := d.current().mostSharedBytes(); f.StaticShared+size > most {
			refuse(driver.InvalidValue, "a block can have only %d bytes of shared memory", most)
		}
		f.allowed = size
	})
}

// prepare checks a launch, and returns the work that runs it.
func (d *Driver) prepare(launch *driver.Launch) func() {
	f := find[function](d, launch.Function)
	if launch.SharedBytes > f.allowed {
		refuse(driver.InvalidValue, "%s is allowed only %d bytes of dynamic shared memory", f.Name, f.allowed)
	}
	run := ptxsim.Launch{
		Grid: [3]int{launch.Blocks, 1, 1}, Block: [3]int{launch.Threads, 1, 1}, SharedBytes: launch.SharedBytes,
	}
	var uses []*allocation
	for i, arg := range launch.Args {
		if i < len(f.ParamBytes) && arg.IsPointer != (f.ParamBytes[i] == 8) {
			refuse(driver.InvalidValue, "parameter %d of %s has %d bytes", i, f.Name, f.ParamBytes[i])
		}
		switch {
		case !arg.IsPointer:
			run.Args = append(run.Args, ptxsim.Arg{Value: arg.Value})
		case arg.Size == 0:
			run.Args = append(run.Args, ptxsim.Arg{Memory: ptxsim.NewMemory(0)})
		default:
			a, offset := d.locate(arg.Value, arg.Size)
			uses = append(uses, a)
			run.Args = append(run.Args, ptxsim.Arg{Memory: a.Memory, Offset: offset, Size: arg.Size, ReadOnly: !arg.Written})
		}
	}
	if err := f.Check(run); err != nil {
		refuse(driver.InvalidValue, "%v", err)
	}
	return func() {
		f.module.mustExist("a module")
		for _, a := range uses {
			a.mustExist("memory")
		}
		if d.Report != nil {
			run.Report = d.Report(f.Name)
		}
		if err := f.Run(run); err != nil {
			diag.Throw(err)
		}
	}
}

func (d *Driver) Launch(launch *driver.Launch, on driver.Stream) error {
	return d.serve("Launch", func() { find[stream](d, on).add(d.prepare(launch)) })
}

type graph struct {
	resource
	indices map[driver.Node]int
	work    []func()
	after   [][]int
}

type exec struct {
	source *graph
	work   []func()
	order  []int
}

func (d *Driver) CreateGraph() (driver.Graph, error) {
	return create[driver.Graph](d, "CreateGraph", func(*card) any { return &graph{indices: map[driver.Node]int{}} })
}

func (d *Driver) DestroyGraph(handle driver.Graph) error {
	return destroy(d, "DestroyGraph", handle, func(g *graph) { g.freed = true })
}

func (g *graph) indexOf(node driver.Node) int {
	index, ok := g.indices[node]
	if !ok || g.freed {
		refuse(driver.InvalidValue, "the node is not in the graph, or the graph has been destroyed")
	}
	return index
}

func (d *Driver) AddKernel(handle driver.Graph, launch *driver.Launch, after []driver.Node) (node driver.Node, err error) {
	err = d.serve("AddKernel", func() {
		g, work := find[graph](d, handle), d.prepare(launch)
		var earlier []int
		for _, other := range after {
			earlier = append(earlier, g.indexOf(other))
		}
		if slices.Sort(earlier); len(slices.Compact(earlier)) != len(after) {
			refuse(driver.InvalidValue, "a dependency is repeated")
		}
		node = driver.Node(d.newHandle())
		g.indices[node], g.work, g.after = len(g.work), append(g.work, work), append(g.after, earlier)
	})
	return node, err
}

// contraryOrder always runs the node that was added last, of those that are ready.
func (g *graph) contraryOrder() (order []int) {
	waiting, followers := make([]int, len(g.work)), make([][]int, len(g.work))
	var ready []int
	for node, earlier := range g.after {
		if waiting[node] = len(earlier); len(earlier) == 0 {
			ready = append(ready, node)
		}
		for _, other := range earlier {
			followers[other] = append(followers[other], node)
		}
	}
	for len(ready) > 0 {
		node := ready[len(ready)-1]
		order, ready = append(order, node), ready[:len(ready)-1]
		for _, follower := range followers[node] {
			if waiting[follower]--; waiting[follower] == 0 {
				place, _ := slices.BinarySearch(ready, follower)
				ready = slices.Insert(ready, place, follower)
			}
		}
	}
	return order
}

func (d *Driver) Instantiate(handle driver.Graph) (driver.Exec, error) {
	return create[driver.Exec](d, "Instantiate", func(*card) any {
		g := find[graph](d, handle)
		return &exec{source: g, work: slices.Clone(g.work), order: g.contraryOrder()}
	})
}

func (d *Driver) DestroyExec(handle driver.Exec) error {
	return destroy[exec](d, "DestroyExec", handle, nil)
}

func (d *Driver) UpdateKernel(handle driver.Exec, node driver.Node, launch *driver.Launch) error {
	return d.serve("UpdateKernel", func() {
		e := find[exec](d, handle)
		e.work[e.source.indexOf(node)] = d.prepare(launch)
	})
}

func (d *Driver) LaunchGraph(handle driver.Exec, on driver.Stream) error {
	return d.serve("LaunchGraph", func() {
		e, s := find[exec](d, handle), find[stream](d, on)
		for _, node := range e.order {
			s.add(e.work[node])
		}
	})
}
