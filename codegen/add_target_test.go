package codegen

import "slices"

// AddTarget lets a test pair the CPU schedules with an encoder of its own. It returns the undoing.
func AddTarget(name string, e encoder) (remove func()) {
	before, row := targets, targets[0]
	row.name, row.generator = name, nativeGenerator{e}
	targets = append(slices.Clone(targets), row)
	return func() { targets = before }
}
