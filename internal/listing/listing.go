// Package listing reads a bundle's executables for people. It runs none of their code.
package listing

import (
	"errors"
	"slices"

	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/cudacode"
	"github.com/kiln-aot/kiln/internal/device"
	"github.com/kiln-aot/kiln/internal/device/interpreter"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/schedule"
	pb "github.com/kiln-aot/kiln/internal/schedule/schedulepb"
)

// Executable is an entry of the executable map, with its plan checked.
type Executable struct {
	*bundle.Executable
	Image device.Image
	// Plan is empty for the interpreter, which has no kernels.
	Plan *schedule.Schedule
	// Uses holds the positions of the clusters that have its hash.
	Uses []int

	bundle *bundle.Bundle
}

// Read returns the executables for a target, or for all if that is empty. It reads no weights.
func Read(b *bundle.Bundle, target string) ([]*Executable, error) {
	if target != "" && !slices.Contains(b.Targets, target) {
		return nil, diag.Errorf("the bundle was not compiled for %q", target).
			WithHint("its targets are %s", diag.List(b.Targets))
	}
	uses := map[bundle.Hash][]int{}
	for i, cluster := range b.Clusters {
		uses[cluster.Hash] = append(uses[cluster.Hash], i)
	}
	var executables []*Executable
	for i := range b.Executables {
		stored := &b.Executables[i]
		if target != "" && stored.Target != target {
			continue
		}
		e := &Executable{Executable: stored, Uses: uses[stored.Hash], bundle: b}
		e.Plan = &schedule.Schedule{Schedule: &pb.Schedule{}}
		var err error
		if e.Image, err = b.Image(stored); err == nil && e.Target != interpreter.Target {
			e.Plan, err = schedule.Parse(e.Image)
		}
		if err != nil {
			return nil, e.at(err)
		}
		executables = append(executables, e)
	}
	return executables, nil
}

func (e *Executable) at(err error) error { return diag.At(err, "%s", e.Title()) }

// Title names the executable.
func (e *Executable) Title() string { return "executable " + e.Hash.Short() + " for " + e.Target }

// NodeName turns a source into the name that it has in the executable's first cluster. It is empty if there is none.
func (e *Executable) NodeName(source string) string {
	if len(e.Uses) == 0 {
		return ""
	}
	node, _ := e.bundle.Clusters[e.Uses[0]].NodeOf(source)
	return node.Name
}

// Verify checks every byte of a bundle, and then all that a device would before it runs an executable.
func Verify(b *bundle.Bundle) error {
	if err := b.Verify(); err != nil {
		return err
	}
	for _, constant := range b.Constants {
		if _, err := b.Tensor(constant); err != nil {
			return err
		}
	}
	executables, err := Read(b, "")
	for _, e := range executables {
		if err := diag.Try(e.verify); err != nil {
			return e.at(err)
		}
	}
	return err
}

func (e *Executable) verify() {
	var err error
	if cudacode.IsTarget(e.Target) {
		_, _, err = cudacode.Split(e.Image.Code)
	}
	for _, position := range e.Uses {
		var weights [][]byte
		for _, blob := range e.bundle.Clusters[position].Weights[e.Target] {
			weights = append(weights, diag.Must(e.bundle.Bytes(blob)))
		}
		if e.Target == interpreter.Target {
			loaded := diag.Must(diag.Must(interpreter.Driver.Open(e.Target, device.Options{})).Load(e.Image, weights))
			err = errors.Join(err, loaded.Close())
		} else if err == nil {
			err = e.Plan.CheckWeights(weights)
		}
	}
	if err != nil {
		diag.Throw(err)
	}
}

// Use says how a schedule uses one of its kernels or weights.
type Use struct {
	// Launches counts those in one call. It takes every branch once, and one trip for a loop whose count varies.
	Launches int64
	// Sources are the nodes of those launches, each once. For a weight, only the main node of each counts.
	Sources []string
}

// Usage returns the use of each kernel, and of each weight.
func (e *Executable) Usage() (kernels, weights []Use) {
	kernels, weights = make([]Use, len(e.Plan.Kernels)), make([]Use, len(e.Plan.WeightBytes))
	type key struct {
		use    *Use
		source string
	}
	seen := map[key]bool{}
	note := func(use *Use, times int64, sources []string) {
		use.Launches += times
		for _, source := range sources {
			if !seen[key{use, source}] {
				seen[key{use, source}], use.Sources = true, append(use.Sources, source)
			}
		}
	}
	var visit func(steps []schedule.Step, times int64)
	visit = func(steps []schedule.Step, times int64) {
		for _, step := range steps {
			sources := step.Profile.Sources
			if step.Code != nil {
				note(&kernels[step.Kernel], times, sources)
			}
			for _, ref := range step.Refs {
				if ref.Space == pb.Space_WEIGHT {
					note(&weights[ref.Index], times, sources[:min(1, len(sources))])
				}
			}
			for _, body := range step.Nested {
				visit(body, times*max(1, step.High-step.Low))
			}
		}
	}
	visit(e.Plan.Body, 1)
	return kernels, weights
}
