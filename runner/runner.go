// Package runner loads the bundles that kiln compiles, and runs them.
//
//	model, err := runner.Open("resnet50.kiln")
//	if err != nil { ... }
//	defer model.Close()
//	outputs, err := model.Run(ctx, "serving_default", tensor.Map{"image": tensor.Of(pixels, 1, 224, 224, 3)})
//
// A bundle holds machine code, so load only the bundles that you would run as programs.
package runner

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/vm"
	"github.com/kiln-aot/kiln/tensor"
)

// ErrClosed is what using a model, or one of its buffers, returns after Close.
var ErrClosed = errors.New("the model is closed")

// Model is a loaded bundle. It is safe for concurrent use. Calls that use a variable or a mutable
// table take turns, and all others run at the same time.
type Model struct {
	signatures []*signature
	byKey      map[string]*signature
	usual      *signature // what an empty name means; may be nil
	device     Device

	inUse   sync.RWMutex // calls read, and Close writes
	bundle  *bundle.Bundle
	machine *vm.Machine // nil once closed
	state   *vm.State
}

// Option changes how a bundle is loaded.
type Option func(*settings)

type settings struct{ vm.Options }

// WithThreads limits the threads that one call may use. The default, 0, is one for each CPU.
func WithThreads(threads int) Option { return func(s *settings) { s.Threads = threads } }

// WithDevice chooses among the bundle's targets: one by name ("amd64-avx2"), the best of a family
// ("cuda"), or that on a given card ("cuda:1"). The default, "", is the best that works on this machine.
func WithDevice(device string) Option { return func(s *settings) { s.Device = device } }

// Open loads a bundle from a file, and checks the checksum of every part that it will use. The file is
// mapped into memory: until Close it may be deleted or replaced by a rename, but not written to.
func Open(path string, options ...Option) (*Model, error) {
	b, err := bundle.Open(path)
	if err != nil {
		return nil, err
	}
	m, err := load(b, options, vm.Open)
	if err != nil {
		return nil, diag.At(err, "%s", path)
	}
	return m, nil
}

// Load is Open for a bundle in memory, such as one from go:embed. The data must not change until Close.
func Load(data []byte, options ...Option) (*Model, error) {
	b, err := bundle.Load(data)
	if err != nil {
		return nil, err
	}
	return load(b, options, vm.Open)
}

// LoadLean is Load for a bundle without host ops or lookup tables, and refuses any other. A program that
// calls neither Load nor Open does not link those, and is about 4 MB smaller.
func LoadLean(data []byte, options ...Option) (*Model, error) {
	b, err := bundle.Load(data)
	if err != nil {
		return nil, err
	}
	return load(b, options, vm.OpenLean)
}

type opener func(*bundle.Bundle, vm.Options) (*vm.Machine, error)

// load takes over the bundle, even if it fails.
func load(b *bundle.Bundle, options []Option, open opener) (_ *Model, err error) {
	m := &Model{bundle: b}
	defer func() {
		if err != nil {
			_ = m.Close()
		}
	}()
	var chosen settings
	for _, option := range options {
		option(&chosen)
	}
	if chosen.Threads < 0 {
		return nil, diag.Errorf("the number of threads cannot be %d", chosen.Threads)
	}
	if m.machine, err = open(b, chosen.Options); err != nil {
		return nil, err
	}
	if m.state, err = m.machine.NewState(); err != nil {
		return nil, err
	}
	m.device = Device{Target: m.machine.Target, Name: m.machine.Device.Name(), Skipped: m.machine.Skipped}
	if err := m.indexSignatures(); err != nil {
		return nil, err
	}
	return m, nil
}

// Device describes where a model runs.
type Device struct {
	Target string // such as "amd64-avx2"
	Name   string // for people
	// Skipped says why each of the bundle's faster targets was passed over.
	Skipped []string
}

// Device returns the device that was chosen.
func (m *Model) Device() Device {
	device := m.device
	device.Skipped = slices.Clone(device.Skipped)
	return device
}

// enter admits a call, which must then leave.
func (m *Model) enter() error {
	m.inUse.RLock()
	if m.machine == nil {
		m.inUse.RUnlock()
		return ErrClosed
	}
	return nil
}

func (m *Model) leave() { m.inUse.RUnlock() }

// Run calls a signature. An empty name means the only one, or else "serving_default".
//
// The inputs must have the signature's data types, and one of the compiled sets of shapes. Where the
// compiler proved that the rows of a batch are independent, any other batch size works too. The inputs
// are neither changed nor kept, and the outputs belong to the caller. A call that fails leaves the
// model's state as it was.
func (m *Model) Run(ctx context.Context, signature string, inputs tensor.Map) (tensor.Map, error) {
	if err := m.enter(); err != nil {
		return nil, err
	}
	defer m.leave()
	s, err := m.lookUp(signature)
	if err != nil {
		return nil, err
	}
	// Room on the stack for the usual number of tensors.
	var inputRoom, outputRoom [16]*tensor.Tensor
	ordered, err := s.orderInputs(inputRoom[:0], inputs)
	if err != nil {
		return nil, s.at(err)
	}
	results := slices.Grow(outputRoom[:0], len(s.Outputs))[:len(s.Outputs)]
	if err := s.run(&vm.Call{Context: ctx, State: m.state}, ordered, results); err != nil {
		return nil, s.at(err)
	}
	outputs := make(tensor.Map, len(results))
	for i, result := range results {
		outputs[s.Outputs[i].Key] = result
	}
	return outputs, nil
}

// Reset gives the model's variables and mutable tables the values that they were saved with.
func (m *Model) Reset() error {
	if err := m.enter(); err != nil {
		return err
	}
	defer m.leave()
	return m.state.Reset()
}

// Close waits for the calls in flight, and frees the model and its buffers. Closing again does nothing.
func (m *Model) Close() (err error) {
	m.inUse.Lock()
	defer m.inUse.Unlock()
	if m.machine != nil {
		err = m.machine.Close()
		m.machine, m.state = nil, nil
	}
	return errors.Join(err, m.bundle.Close())
}
