//go:build !linux

package simcard

// threadID cannot tell threads apart here, so all of them share one stack of contexts.
func threadID() int { return 0 }
