// Package vm runs a bundle's bytecode on a device. It needs no file, and keeps no model state of
// its own: a call names the [State] that it reads and writes.
package vm

import (
	"errors"

	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/device"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/native"
	"github.com/kiln-aot/kiln/internal/ops"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/tensor"
)

// Machine is a bundle, loaded onto a device. It is safe for concurrent use, Close aside.
type Machine struct {
	Target string
	Device device.Device
	// Skipped says why each better target of the bundle was passed over.
	Skipped []string

	bundle     *bundle.Bundle
	makeKernel kernelMaker
	constants  []*tensor.Tensor
	kernels    []*ops.Kernel
	tables     []row.Value // nil where the table is mutable, and so belongs to a State

	ownsDevice bool
	heap       *heap
	clusters   []cluster
	programs   [][]*Program // by signature and shape set
}

// cluster is a bundle.Cluster that is ready to launch.
type cluster struct {
	*bundle.Cluster
	executable    device.Executable
	args, results []*pool
}

// Load puts one target's executables onto a device. The device and the bundle must outlive the machine.
func Load(b *bundle.Bundle, target string, on device.Device) (*Machine, error) {
	m, err := loadHostParts(b, ops.NewKernel)
	if err != nil {
		return nil, err
	}
	if err := m.attach(target, on); err != nil {
		return nil, err
	}
	return m, nil
}

// loadHostParts loads what is the same for every target.
func loadHostParts(b *bundle.Bundle, makeKernel kernelMaker) (*Machine, error) {
	if err := b.Prepare(b.HostBlobs()); err != nil {
		return nil, err
	}
	m := &Machine{bundle: b, makeKernel: makeKernel, tables: make([]row.Value, len(b.Tables))}
	for _, stored := range b.Constants {
		constant, err := b.Tensor(stored)
		if err != nil {
			return nil, err
		}
		m.constants = append(m.constants, constant)
	}
	for i := range b.HostOps {
		kernel, err := m.newKernel(b.HostOps[i].Site)
		if err != nil {
			return nil, diag.At(err, "%s", b.HostOps[i].Place())
		}
		m.kernels = append(m.kernels, kernel)
	}
	for i, table := range b.Tables {
		if table.Mutable {
			continue
		}
		var err error
		if m.tables[i], err = m.loadTable(table); err != nil {
			return nil, err
		}
	}
	return m, nil
}

// attach loads the clusters. If it fails, the machine is as it was.
func (m *Machine) attach(target string, on device.Device) error {
	prepare := m.bundle.Prepare
	if target == native.AVX512 { // each of its loads would otherwise span two cache lines
		prepare = m.bundle.PrepareOnCacheLines
	}
	if err := prepare(m.bundle.TargetBlobs(target)); err != nil {
		return err
	}
	heap := newHeap(on.Memory())
	executables := m.bundle.ExecutablesFor(target)
	for i := range m.bundle.Clusters {
		stored := &m.bundle.Clusters[i]
		executable, err := m.loadExecutable(on, executables[stored.Hash], stored.Weights[target])
		if err != nil {
			return errors.Join(diag.At(err, "cluster %d", i), m.closeClusters())
		}
		m.clusters = append(m.clusters, cluster{
			Cluster: stored, executable: executable,
			args: heap.poolsFor(stored.Args), results: heap.poolsFor(stored.Results),
		})
	}
	m.Target, m.Device, m.heap = target, on, heap
	m.programs = make([][]*Program, len(m.bundle.Signatures))
	for i, signature := range m.bundle.Signatures {
		for j := range signature.ShapeSets {
			m.programs[i] = append(m.programs[i], newProgram(m, &signature.ShapeSets[j]))
		}
	}
	return nil
}

func (m *Machine) loadExecutable(
	on device.Device, stored *bundle.Executable, blobs []bundle.Blob,
) (_ device.Executable, err error) {
	if stored == nil {
		return nil, diag.Errorf("the bundle was not compiled for this target")
	}
	defer diag.Catch(&err)
	image := diag.Must(m.bundle.Image(stored))
	weights := make([][]byte, len(blobs))
	for i, blob := range blobs {
		weights[i] = diag.Must(m.bundle.Bytes(blob))
	}
	return on.Load(image, weights)
}

// Programs returns the programs of one of the bundle's signatures, in the order of its shape sets.
func (m *Machine) Programs(signature int) []*Program { return m.programs[signature] }

// Close frees the executables and the device memory of every Buffer and State. No call may be in flight.
func (m *Machine) Close() error {
	err := errors.Join(m.closeClusters(), m.heap.close())
	if m.ownsDevice {
		m.ownsDevice = false
		err = errors.Join(err, m.Device.Close())
	}
	return err
}

func (m *Machine) closeClusters() (err error) {
	for _, c := range m.clusters {
		err = errors.Join(err, c.executable.Close())
	}
	m.clusters = nil
	return err
}
