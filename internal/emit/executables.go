package emit

import (
	"context"
	"crypto/sha256"
	"runtime"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/kiln-aot/kiln/internal/backend"
	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/device"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ir"
)

type executableKey struct {
	hash   bundle.Hash
	target string
}

// buildExecutables builds and stores each distinct pair of a signature hash and a target.
func (e *emitter) buildExecutables() map[executableKey]*backend.Executable {
	built := map[executableKey]*backend.Executable{}
	var tasks []task
	for i, cluster := range e.clusters {
		for _, target := range e.options.Targets {
			key := executableKey{e.manifest.Clusters[i].Hash, target}
			if _, planned := built[key]; planned {
				continue
			}
			built[key] = nil
			tasks = append(tasks, task{run: func(ctx context.Context) (func(), error) {
				executable, err := e.options.Build(ctx, cluster.Func, key.hash, target, e.options.Options)
				return func() {
					built[key] = executable
					e.addExecutable(key, cluster.Func, executable)
				}, diag.At(err, "target %s", target)
			}})
		}
	}
	e.runInOrder("generating code", tasks)
	return built
}

func (e *emitter) addExecutable(key executableKey, f *ir.Func, built *backend.Executable) {
	stored := e.writer.AddExecutable(key.hash, device.Image{
		Target: key.target, Params: ir.Types(f.Params), Results: ir.Types(f.Results), Plan: built.Plan, Code: built.Code,
	})
	stored.IR = e.writer.Add([]byte(built.IR))
	stored.Kernels, stored.ArenaBytes, stored.Flops = built.Kernels, built.ArenaBytes, built.Flops
	e.manifest.Executables = append(e.manifest.Executables, stored)
}

// writeWeights computes each distinct blob, writes it, and drops it. Signatures and shape sets mostly
// share theirs.
func (e *emitter) writeWeights(executables map[executableKey]*backend.Executable) {
	var tasks []task
	users := map[[sha256.Size]byte][]*bundle.Blob{}
	for i, cluster := range e.clusters {
		stored := &e.manifest.Clusters[i]
		for _, target := range e.options.Targets {
			recipes := executables[executableKey{stored.Hash, target}].Recipes(cluster.Weights)
			blobs := make([]bundle.Blob, len(recipes))
			stored.Weights[target] = blobs
			for position, recipe := range recipes {
				key := recipe.Key()
				if users[key] = append(users[key], &blobs[position]); len(users[key]) > 1 {
					continue
				}
				tasks = append(tasks, task{bytes: recipe.Bytes(), run: func(ctx context.Context) (func(), error) {
					data, err := recipe.Evaluate(ctx)
					sum := bundle.SumOf(data)
					return func() {
						blob := e.writer.AddSummed(data, sum)
						for _, user := range users[key] {
							*user = blob
						}
					}, err
				}})
			}
		}
	}
	e.runInOrder("writing weights", tasks)
}

// task is work that may run on any goroutine. It returns the rest of the work, which runs on the emitter's.
type task struct {
	bytes int // that it holds until then
	run   func(ctx context.Context) (finish func(), err error)
}

// bytesInFlight bounds the results that are being computed or wait to be written. A larger one runs alone.
const bytesInFlight = 96 << 20

// runInOrder runs tasks on all cores, and finishes them in order, so that the bundle and the first
// error are the same in every build.
func (e *emitter) runInOrder(stage string, tasks []task) {
	type outcome struct {
		finish func()
		err    error
	}
	ctx, cancel := context.WithCancel(e.ctx)
	var workers sync.WaitGroup
	defer workers.Wait() // no task may outlive the call: the caller may unmap the weights
	defer cancel()

	memory, cores := semaphore.NewWeighted(bytesInFlight), semaphore.NewWeighted(int64(runtime.GOMAXPROCS(0)))
	share := func(t task) int64 { return int64(min(t.bytes, bytesInFlight)) }
	outcomes := make([]chan outcome, len(tasks))
	for i := range outcomes {
		outcomes[i] = make(chan outcome, 1)
	}
	workers.Go(func() {
		for i, t := range tasks {
			if memory.Acquire(ctx, share(t)) != nil || cores.Acquire(ctx, 1) != nil {
				return
			}
			workers.Go(func() {
				defer cores.Release(1)
				var result outcome
				defer func() { outcomes[i] <- result }()
				defer diag.Contain(&result.err)
				result.finish, result.err = t.run(ctx)
			})
		}
	})
	for i, t := range tasks {
		e.report(stage, i, len(tasks))
		var result outcome
		select {
		case result = <-outcomes[i]:
		case <-ctx.Done():
			result.err = ctx.Err()
		}
		if result.err == nil {
			result.finish()
			result.err = e.writer.Err()
		}
		if result.err != nil {
			diag.Throw(result.err)
		}
		memory.Release(share(t))
	}
	e.report(stage, len(tasks), len(tasks))
}
