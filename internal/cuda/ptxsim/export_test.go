package ptxsim

import "testing"

// LimitSteps shortens the longest block that a test may run.
func LimitSteps(t *testing.T, steps int) {
	previous := mostSteps
	mostSteps = steps
	t.Cleanup(func() { mostSteps = previous })
}
