package jit

import (
	"bytes"
	"context"
	"crypto/sha256"
	"sync"

	"github.com/kiln-aot/kiln/internal/backend"
	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/emit"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/vm"
)

// compiled is a computation that is ready to run on arguments of certain types and shapes.
type compiled struct {
	*convention
	bundle  *bundle.Bundle
	machine *vm.Machine

	resultBytes  int // of the outputs whose shapes are known
	workingBytes int // that each concurrent call needs besides, and that the machine keeps for the next

	engine   *Engine
	mutex    sync.Mutex    // guards hashes while the executables are built
	hashes   []bundle.Hash // that it holds in engine.built
	reserved int           // for the bundle and the machine
}

// machineBytes estimates a loaded machine's tables, and its pages of code and scratch.
const machineBytes = 64 << 10

// acquire returns the computation's code for these arguments, from the cache or the compiler.
// The caller must release it to the cache.
func (e *Engine) acquire(ctx context.Context, c computation, args []*Value) (_ *entry, err error) {
	family := familyKey(c, args)
	if hit, _, _ := e.cache.find(family, args); hit != nil {
		return hit, nil
	}
	if err := e.compilers.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer e.compilers.Release(1)
	hit, baked, known := e.cache.find(family, args)
	if hit != nil { // another call compiled it meanwhile
		return hit, nil
	}
	if err := e.Memory.Reserve(c.constantBytes); err != nil {
		return nil, err
	}
	defer e.Memory.Release(c.constantBytes)

	defer diag.Catch(&err)
	var a *analysis
	if known {
		a = analyse(ctx, c, c.library(), args, baked)
	} else {
		a = analyseAndBake(ctx, c, c.library(), args)
	}
	code, err := e.build(ctx, a, args)
	if err != nil {
		return nil, err
	}
	e.compilations.Add(1)
	e.logger.Debug("compiled", "name", c.name, "executables", len(code.hashes), "baked", a.baked, "host_ops", a.hostOps())
	return e.cache.add(family, memberKey(family, args, a.baked), a.baked, code), nil
}

// build writes a bundle to memory, and loads it.
func (e *Engine) build(ctx context.Context, a *analysis, args []*Value) (_ *compiled, err error) {
	code := &compiled{engine: e}
	defer func() {
		if err != nil {
			code.close()
		}
	}()
	defer diag.Contain(&err)
	p, convention := a.unwrap(args)
	code.convention = convention
	code.measure(a.graph)
	if err := e.Memory.allow(code.resultBytes + code.workingBytes); err != nil {
		return nil, err
	}
	if err := code.reserve(machineBytes); err != nil {
		return nil, err
	}
	file := &bundleFile{owner: code}
	options := emit.Options{Targets: []string{e.Target}, Build: code.buildExecutable}
	if err := emit.Bundle(ctx, p, options, file); err != nil {
		return nil, inClientTerms(err, p.Entries[0])
	}
	code.bundle = diag.Must(bundle.Load(file.data.Bytes()))
	for _, executable := range code.bundle.Executables {
		code.workingBytes += int(executable.ArenaBytes)
	}
	code.machine = diag.Must(vm.Load(code.bundle, e.Target, e.device))
	return code, nil
}

// measure adds up the tensors that the program makes outside its executables.
func (c *compiled) measure(g *graph.Graph) {
	isOutput := map[graph.Edge]bool{}
	for _, output := range g.Results {
		isOutput[output] = true
		c.resultBytes += RecordBytes + knownBytes(output.Output().Spec)
	}
	g.Walk(func(n *graph.Node) {
		for _, edge := range n.Outs() {
			if !isOutput[edge] && !n.IsConstant() {
				c.workingBytes += knownBytes(edge.Output().Spec)
			}
		}
	})
}

// buildExecutable is backend.Build, except for a signature hash that another cached function has.
func (c *compiled) buildExecutable(
	ctx context.Context, f *ir.Func, hash [sha256.Size]byte, target string, options backend.Options,
) (*backend.Executable, error) {
	built, err := c.engine.built.acquire(hash, func() (*backend.Executable, error) {
		c.engine.builds.Add(1)
		return backend.Build(ctx, f, hash, target, options)
	}, func(*backend.Executable) error { return nil })
	if err == nil {
		c.mutex.Lock()
		defer c.mutex.Unlock()
		c.hashes = append(c.hashes, hash)
	}
	return built, err
}

func (c *compiled) reserve(bytes int) error {
	err := c.engine.Memory.Reserve(bytes)
	if err == nil {
		c.reserved += bytes
	}
	return err
}

// close frees the code, which no call may be using.
func (c *compiled) close() {
	if c.machine != nil {
		if err := c.machine.Close(); err != nil {
			c.engine.logger.Error("could not free compiled code", "error", err)
		}
	}
	for _, hash := range c.hashes {
		_ = c.engine.built.release(hash) // there is nothing to close
	}
	c.engine.Memory.Release(c.reserved)
}

// bundleFile holds a bundle within the memory limit.
type bundleFile struct {
	owner *compiled
	data  bytes.Buffer
}

func (f *bundleFile) Write(data []byte) (int, error) {
	if err := f.owner.reserve(len(data)); err != nil {
		return 0, err
	}
	return f.data.Write(data)
}
