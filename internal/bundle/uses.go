package bundle

import "strconv"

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

// HostBlobs lists the blobs that every target needs: constants, variables and tables. It may repeat one.
func (m *Manifest) HostBlobs() []Blob {
	blobs := convert(m.Constants, func(t Tensor) Blob { return t.Data })
	for _, variable := range m.Variables {
		if variable.Initial != nil {
			blobs = append(blobs, variable.Initial.Data)
		}
	}
	for _, table := range m.Tables {
		if table.Keys != nil {
			blobs = append(blobs, table.Keys.Data, table.Values.Data)
		}
	}
	return blobs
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
