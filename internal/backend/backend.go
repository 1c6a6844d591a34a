// Package backend turns a cluster's IR into an executable for a target, and its weights into the
// blobs that the executable wants.
package backend

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"slices"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/passes"
)

// Options are the choices that bear on an executable. Each that changes one must be part of cacheKey.
type Options struct {
	Precision   string // "", "tf32", "f16" or "bf16"
	StrictMath  bool
	Ptxas       string
	GPUFeatures []string // see machine.Features
	Passes      passes.Options
	CacheDir    string
}

// Executable is what a back end makes of a cluster.
type Executable struct {
	Plan, Code []byte // as in device.Image
	// Prepare has no parameters. Its results, computed from the cluster's ir.Weight leaves, are the
	// executable's weight blobs, in order. Each is computed by itself, from only the values that it needs.
	Prepare *ir.Func
	IR      string // the final IR, for `kiln inspect --ir`

	// Figures for `kiln inspect`; zero where a target has none.
	Kernels           int
	ArenaBytes, Flops int64
}

// HostTarget stands for the best target for the machine that compiles.
const HostTarget = "host"

// ResolveTargets checks a list of targets, and returns it without repeats and without "host".
func ResolveTargets(names []string) ([]string, error) {
	if len(names) == 0 {
		names = []string{HostTarget}
	}
	var targets []string
	for _, name := range names {
		if name == HostTarget {
			name = hostTarget()
		}
		if !slices.Contains(Targets(), name) {
			return nil, diag.Errorf("there is no target %q", name).
				WithHint("the targets are %s", diag.List(append([]string{HostTarget}, Targets()...)))
		}
		if !slices.Contains(targets, name) {
			targets = append(targets, name)
		}
	}
	return targets, nil
}

// Build compiles a function with the given signature hash for a target, or finds it in the cache.
func Build(ctx context.Context, f *ir.Func, hash [sha256.Size]byte, target string, options Options) (*Executable, error) {
	const labelBytes = 6
	label := hex.EncodeToString(hash[:labelBytes]) + "." + target
	// A cached executable would leave nothing to dump.
	if options.CacheDir == "" || options.Passes.DumpTo != "" {
		return build(ctx, f, target, label, options)
	}
	path, err := cachePath(hash, target, options)
	if err != nil {
		return nil, err
	}
	if cached := readCached(path); cached != nil {
		return cached, nil
	}
	executable, err := build(ctx, f, target, label, options)
	if err != nil {
		return nil, err
	}
	return executable, diag.At(writeCached(path, executable), "writing to the cache")
}
