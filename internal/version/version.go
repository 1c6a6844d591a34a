// Package version names this release of kiln.
package version

// Number goes into every bundle's provenance. It is a constant rather than something that the build
// stamps, so that the same source compiles the same bytes however it was built.
const Number = "0.1.0"
