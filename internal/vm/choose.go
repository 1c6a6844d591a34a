package vm

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/device"
	"github.com/kiln-aot/kiln/internal/device/cpu"
	"github.com/kiln-aot/kiln/internal/device/interpreter"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ops"
)

func init() {
	device.Register(cpu.Driver)
	device.Register(interpreter.Driver)
}

// preference lists the targets, fastest first.
var preference = []string{"cuda-sm90", "cuda-sm80", "amd64-avx512", "amd64-avx2", "arm64", "wasm", interpreter.Target}

// optionalDrivers names the package that a program must import for a family of targets.
var optionalDrivers = map[string]string{
	"cuda": "github.com/kiln-aot/kiln/runner/cuda",
	"wasm": "github.com/kiln-aot/kiln/runner/wasm",
}

// Options say where a bundle should run.
type Options struct {
	// Device limits the choice to a target ("cuda-sm80") or a family ("cuda"), and may add a card ("cuda:1").
	Device  string
	Threads int
}

// Open loads a bundle onto the best device that works here, which the machine then owns.
func Open(b *bundle.Bundle, options Options) (*Machine, error) {
	return open(b, options, ops.NewKernel)
}

// OpenLean is Open for a bundle without host ops or tables.
func OpenLean(b *bundle.Bundle, options Options) (*Machine, error) {
	return open(b, options, refuseKernel)
}

func open(b *bundle.Bundle, options Options, makeKernel kernelMaker) (*Machine, error) {
	targets, ordinal, err := candidates(b.Targets, options.Device)
	if err != nil {
		return nil, err
	}
	m, err := loadHostParts(b, makeKernel)
	if err != nil {
		return nil, err
	}
	for _, target := range targets {
		err := m.openDevice(target, device.Options{Threads: options.Threads, Ordinal: ordinal})
		if err == nil {
			return m, nil
		}
		if errors.Is(err, bundle.ErrDamaged) {
			return nil, err
		}
		m.Skipped = append(m.Skipped, fmt.Sprintf("%s: %v", target, err))
	}
	return nil, diag.Errorf("no executable in the bundle can run on this machine:\n  %s", strings.Join(m.Skipped, "\n  ")).
		WithHint("compile the model again with this machine's target, or wasm, in --target")
}

func (m *Machine) openDevice(target string, options device.Options) error {
	driver, ok := device.DriverFor(target)
	if !ok {
		if path, optional := optionalDrivers[family(target)]; optional {
			return fmt.Errorf("this program does not import %s", path)
		}
		return errors.New("this build of kiln has no driver for it")
	}
	opened, err := driver.Open(target, options)
	if err != nil {
		return err
	}
	if err := m.attach(target, opened); err != nil {
		return errors.Join(err, opened.Close())
	}
	m.ownsDevice = true
	return nil
}

func family(target string) string {
	name, _, _ := strings.Cut(target, "-")
	return name
}

// candidates returns the targets to try, in order, and the card.
func candidates(available []string, wanted string) (targets []string, ordinal int, err error) {
	name, card, hasCard := strings.Cut(wanted, ":")
	if hasCard {
		if ordinal, err = strconv.Atoi(card); err != nil || ordinal < 0 {
			return nil, 0, diag.Errorf("%q is not a device", wanted).WithHint("write it as in amd64-avx2, cuda or cuda:1")
		}
	}
	for _, target := range available {
		if name == "" || name == target || name == family(target) {
			targets = append(targets, target)
		}
	}
	if len(targets) == 0 {
		return nil, 0, diag.Errorf("the bundle was not compiled for %q; its targets are %s", name, diag.List(available)).
			WithHint("choose one of those, or compile the model again with another --target")
	}
	// As an unsigned number, the index of a target that we don't know is the largest.
	slices.SortStableFunc(targets, func(a, b string) int {
		return cmp.Compare(uint(slices.Index(preference, a)), uint(slices.Index(preference, b)))
	})
	return targets, ordinal, nil
}
