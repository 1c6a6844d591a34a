package wasmexport

import "github.com/kiln-aot/kiln/tensor"

// description is the content of model.json. docs/targets.md explains it to users.
type description struct {
	Format     int         `json:"format"`
	Signatures []signature `json:"signatures"` // one for each shape set
	Modules    []module    `json:"modules"`
	Constants  []constant  `json:"constants"`
	Variables  []variable  `json:"variables"`
}

type spec struct {
	DType string `json:"dtype"`
	Shape []int  `json:"shape"` // null if the rank is unknown
}

func specOf(s tensor.Spec) spec {
	if s.UnknownRank {
		return spec{DType: s.DType.String()}
	}
	return spec{DType: s.DType.String(), Shape: append([]int{}, s.Shape...)}
}

type signature struct {
	Key     string        `json:"key"`
	Inputs  []port        `json:"inputs"`
	Outputs []port        `json:"outputs"`
	Program []instruction `json:"program"`
}

type port struct {
	Key string `json:"key"`
	spec
	Default *int `json:"default,omitempty"` // a constant
}

// instruction is a bytecode.Instruction, whose Index counts the description's own lists.
type instruction struct {
	Op      string `json:"op"`
	Index   int    `json:"index"`
	Args    []int  `json:"args"`
	Results []int  `json:"results"`
}

type module struct {
	File           string   `json:"file"`
	Weights        string   `json:"weights"` // a file
	WeightsAddress int64    `json:"weights_address"`
	WeightsBytes   int64    `json:"weights_bytes"`
	Args           []buffer `json:"args"`
	Results        []buffer `json:"results"`
	Failures       []string `json:"failures"` // by status, less one
	DetailAddress  int64    `json:"detail_address"`
}

// buffer has room for only as many bytes of a tensor as the module uses.
type buffer struct {
	spec
	Address int64 `json:"address"`
	Bytes   int64 `json:"bytes"`
}

// constant is a tensor in the file of constants.
type constant struct {
	spec
	Offset int `json:"offset"`
	Bytes  int `json:"bytes"`
}

type variable struct {
	Name    string `json:"name"`
	Initial *int   `json:"initial,omitempty"` // a constant
}
