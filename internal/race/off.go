//go:build !race

// Package race tells tests that count allocations whether the race detector, which adds some, is on.
package race

// Enabled is set if the race detector is on.
const Enabled = false
