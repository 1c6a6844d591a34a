package bundle

import (
	"slices"
	"strconv"

	"github.com/kiln-aot/kiln/internal/bytecode"
)

// ExecutablesFor returns a target's part of the executable map.
func (m *Manifest) ExecutablesFor(target string) map[Hash]*Executable {
	byHash := map[Hash]*Executable{}
	for i := range m.Executables {
		if e := &m.Executables[i]; e.Target == target {
			byHash[e.Hash] = e
		}
	}
	return byHash
}

// HostBlobs lists the blobs that every target needs. It may repeat one.
func (m *Manifest) HostBlobs() []Blob {
	return slices.Concat(m.ConstantBlobs(), m.VariableBlobs(), m.TableBlobs())
}

// ConstantBlobs lists the data of the constants and of the inputs' defaults.
func (m *Manifest) ConstantBlobs() (blobs []Blob) {
	for i := range m.Constants {
		blobs = appendData(blobs, &m.Constants[i])
	}
	for _, signature := range m.Signatures {
		for _, input := range signature.Inputs {
			blobs = appendData(blobs, input.Default)
		}
	}
	return blobs
}

// VariableBlobs lists the variables' initial values.
func (m *Manifest) VariableBlobs() (blobs []Blob) {
	for _, variable := range m.Variables {
		blobs = appendData(blobs, variable.Initial)
	}
	return blobs
}

// TableBlobs lists the contents of the tables.
func (m *Manifest) TableBlobs() (blobs []Blob) {
	for _, table := range m.Tables {
		for i := range table.Args {
			blobs = appendData(blobs, &table.Args[i])
		}
		blobs = appendData(appendData(blobs, table.Keys), table.Values)
	}
	return blobs
}

func appendData(blobs []Blob, t *Tensor) []Blob {
	if t == nil {
		return blobs
	}
	return append(blobs, t.Data)
}

// TargetBlobs lists the plans, code and weights that running on a target needs. It may repeat one.
func (m *Manifest) TargetBlobs(target string) []Blob {
	var blobs []Blob
	for _, e := range m.Executables {
		if e.Target == target {
			blobs = append(blobs, e.Plan, e.Code)
		}
	}
	for _, c := range m.Clusters {
		blobs = append(blobs, c.Weights[target]...)
	}
	return blobs
}

// NodeOf returns the node that an executable names by its position.
func (c *Cluster) NodeOf(source string) (Node, bool) {
	position, err := strconv.Atoi(source)
	if err != nil || position < 0 || position >= len(c.Nodes) {
		return Node{}, false
	}
	return c.Nodes[position], true
}

// Stateful reports whether a shape set uses a variable or a mutable table.
func (m *Manifest) Stateful(set *ShapeSet) bool {
	return slices.ContainsFunc(set.Program.Instructions, func(in bytecode.Instruction) bool {
		return in.Op == bytecode.Read || in.Op == bytecode.Write || in.Op == bytecode.Table && m.Tables[in.Index].Mutable
	})
}
