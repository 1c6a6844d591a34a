package artifacts

// Description says what is in a bundle. Its JSON form is the output of `kiln inspect --json`.
// Its lists and maps are never nil, but for a Spec's Shape.
type Description struct {
	FormatVersion int         `json:"format_version"`
	Provenance    Provenance  `json:"provenance"`
	Targets       []string    `json:"targets"`
	Signatures    []Signature `json:"signatures"`
	// HostOps counts, by op type, the TensorFlow nodes that compute outside any executable. It is empty
	// for a fully compiled model. Variable access and control flow are not counted.
	HostOps     map[string]int `json:"host_ops"`
	HostNodes   []HostNode     `json:"host_nodes"`
	Executables []Executable   `json:"executables"`
	Clusters    []Cluster      `json:"clusters"`
	Variables   []Value        `json:"variables"`
	Tables      []Table        `json:"tables"`
	Sizes       Sizes          `json:"sizes"`
}

// Provenance says how a bundle was made.
type Provenance struct {
	Compiler    string            `json:"compiler"`
	ModelDigest string            `json:"model_digest"`
	Options     map[string]string `json:"options"`
	Labels      map[string]string `json:"labels"`
}

// Spec is a data type and a shape.
type Spec struct {
	DType string `json:"dtype"` // such as "float32"
	Shape []int  `json:"shape"` // -1 for an unknown dimension, and nil for an unknown rank
}

// Value is an input, an output or a variable.
type Value struct {
	Name string `json:"name"`
	Spec
}

// Signature is one way to call the model, with its inputs and outputs as the model declares them.
type Signature struct {
	Key       string     `json:"key"`
	Inputs    []Value    `json:"inputs"`
	Outputs   []Value    `json:"outputs"`
	ShapeSets []ShapeSet `json:"shape_sets"`
}

// ShapeSet is a signature, compiled for particular input shapes.
type ShapeSet struct {
	Inputs  []Value `json:"inputs"`
	Outputs []Value `json:"outputs"`
	// AnyBatch is set if rows are independent, so that the set also serves other batch sizes.
	AnyBatch bool `json:"any_batch"`
	// Stateful is set if it uses a variable or a mutable table.
	Stateful bool `json:"stateful"`
	// Clusters are the positions, in Description.Clusters, of those that it launches.
	Clusters []int `json:"clusters"`
}

// Node is a TensorFlow node.
type Node struct {
	Name     string `json:"name"`
	Op       string `json:"op"`
	Function string `json:"function,omitempty"` // that defines it; empty at the top level
}

// HostNode is a node that computes outside any executable.
type HostNode struct {
	Node
	Reason string `json:"reason"`
}

// Executable is an entry of the executable map: the code for one signature hash and target.
type Executable struct {
	Hash       string `json:"hash"`
	Target     string `json:"target"`
	Kernels    int    `json:"kernels"`
	CodeBytes  int64  `json:"code_bytes"`  // the code and its schedule
	ArenaBytes int64  `json:"arena_bytes"` // the working memory of one call
	Flops      int64  `json:"flops"`       // in one call
}

// Cluster is a group of nodes that runs as the executable with its hash, with weights of its own.
type Cluster struct {
	Hash        string           `json:"hash"`
	Args        []Spec           `json:"args"`
	Results     []Spec           `json:"results"`
	Nodes       []Node           `json:"nodes"`
	WeightBytes map[string]int64 `json:"weight_bytes"` // by target
}

// Table is a lookup table.
type Table struct {
	Name    string `json:"name"`
	Op      string `json:"op"`
	Entries int    `json:"entries"`
	Mutable bool   `json:"mutable"`
}

// Sizes divides the bytes of the file by kind. Data that serves several kinds is stored once, and
// counts for the first.
type Sizes struct {
	File      int64 `json:"file"`
	Weights   int64 `json:"weights"`
	Code      int64 `json:"code"`
	Constants int64 `json:"constants"`
	Variables int64 `json:"variables"`
	Tables    int64 `json:"tables"`
	IR        int64 `json:"ir"`
	Manifest  int64 `json:"manifest"`
	Padding   int64 `json:"padding"` // all the rest
}
