// Package replica connects running executables to their feeds and to each other, by serving their ir.Exchange
// ops. docs/bundle-format.md describes the requests, which bundles store.
package replica

import (
	"encoding/json"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/limits"
	"github.com/kiln-aot/kiln/tensor"
)

// Op says what an exchange asks for.
type Op string

// The ops.
const (
	// ID gives the replica's number as a uint32.
	ID Op = "replica-id"
	// Infeed gives the next Arrays of the replica's infeed.
	Infeed Op = "infeed"
	// Outfeed hands Arrays to the replica's outfeed.
	Outfeed Op = "outfeed"
	// Meet waits until each member of the replica's group has brought its arguments to the same Site. It gives
	// the number of members as an int32, and then the arguments of the first.
	Meet Op = "meet"
	// Member takes an int32 position in the group of the last Meet, and gives that member's arguments.
	Member Op = "member"
)

// Request is the text of an ir.Exchange.
type Request struct {
	Op     Op      `json:"op"`
	Arrays []Array `json:"arrays,omitempty"`
	Site   int     `json:"site,omitempty"`
	Name   string  `json:"name,omitempty"`   // of the site, for errors
	Groups [][]int `json:"groups,omitempty"` // none means one group of all the replicas
}

// Array is the type of an array that is fed in or out.
type Array struct {
	DType tensor.DType `json:"dtype"`
	Shape tensor.Shape `json:"shape,omitempty"`
}

// ArraysOf converts static specs.
func ArraysOf(specs []tensor.Spec) []Array {
	arrays := make([]Array, len(specs))
	for i, spec := range specs {
		arrays[i] = Array{DType: spec.DType, Shape: spec.Shape}
	}
	return arrays
}

func (r Request) String() string {
	text, _ := json.Marshal(r) // it holds only numbers and strings
	return string(text)
}

func parseRequest(text string) (*Request, error) {
	var r Request
	if err := json.Unmarshal([]byte(text), &r); err != nil {
		return nil, diag.Errorf("the executable makes the unknown request %q", text)
	}
	for _, array := range r.Arrays {
		if err := limits.CheckTensor(array.DType, array.Shape); err != nil {
			return nil, err
		}
	}
	return &r, nil
}
