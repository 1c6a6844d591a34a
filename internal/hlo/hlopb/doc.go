// Package hlopb holds a schema for the parts of XLA's messages that kiln reads. Only package hlo uses it.
package hlopb
