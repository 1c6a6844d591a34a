// Package bundle reads and writes compiled models. docs/bundle-format.md describes the file.
//
// To write one, hand each large byte string to a [Writer] as soon as it exists, put the [Blob]s that
// come back into a [Manifest], and finish with that:
//
//	w := bundle.NewWriter(file)
//	weight := w.Add(packed)
//	...
//	err := w.Finish(manifest)
package bundle

import (
	"crypto/sha256"
	"encoding/hex"

	"github.com/kiln-aot/kiln/internal/bytecode"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/tensor"
)

// Manifest describes everything in a bundle. Instructions refer to its lists by position.
type Manifest struct {
	Provenance  Provenance
	Targets     []string // at least one; every cluster has an executable for each
	Signatures  []Signature
	Constants   []Tensor
	Variables   []Variable
	Tables      []Table
	HostOps     []HostOp
	Executables []Executable // the executable map: one entry for each hash and target
	Clusters    []Cluster
}

// Provenance says how a bundle was made. It holds no time and no path, so that builds are reproducible.
type Provenance struct {
	Compiler    string            // the compiler's version
	ModelDigest string            // such as "sha256:9f86…"
	Options     map[string]string // by the name of the flag, such as "precision"
	Labels      map[string]string // the user's own
}

// Blob names bytes that are stored outside the manifest. The zero Blob is empty.
type Blob int

// Tensor is a tensor whose elements are in a blob.
type Tensor struct {
	DType tensor.DType
	Shape tensor.Shape
	Data  Blob
}

// Spec returns the tensor's type and shape.
func (t Tensor) Spec() tensor.Spec { return tensor.Spec{DType: t.DType, Shape: t.Shape} }

// DefaultSignature is the key that a call means if it names none, and there are several.
const DefaultSignature = "serving_default"

// Signature is one of the model's entry points.
type Signature struct {
	Key             string
	Inputs, Outputs []Port     // programs and shape sets follow their order
	ShapeSets       []ShapeSet // at least one; a call takes the first that its inputs fit
}

// Port is an input or output as the model declares it.
type Port struct {
	Key     string
	Spec    tensor.Spec
	Default *Tensor // for an input that a call may leave out; else nil
}

// ShapeSet is a signature, compiled for particular input shapes.
type ShapeSet struct {
	Inputs   []tensor.Spec // an unknown dimension admits any size
	Outputs  []tensor.Spec // what is known of the results
	Program  bytecode.Program
	Batching *Batching // nil unless the rows are proved independent
}

// Batching records a proof: row i of each batched output, along dimension 0, depends on the batched
// inputs only through their row i, and the other outputs don't depend on the batched inputs at all.
// A call with another number of rows may then be split and padded.
type Batching struct {
	Inputs, Outputs []bool // which are batched; at least one input is
}

// Rows returns the size of dimension 0 that the batched inputs share. The set must have a Batching.
func (s *ShapeSet) Rows() int {
	for i, batched := range s.Batching.Inputs {
		if batched && len(s.Inputs[i].Shape) > 0 {
			return s.Inputs[i].Shape[0]
		}
	}
	return 0
}

// Variable is state that some signature writes. The others are frozen into constants and weights.
type Variable struct {
	Name    string
	Spec    tensor.Spec // every value that it is given must fit
	Initial *Tensor     // if nil, reading the variable before writing it fails
}

// Table is a lookup table. Loading runs Site's host kernel on Args, which gives a
// row.LookupTable, and imports the keys and values into it.
type Table struct {
	Name         string
	Site         row.Site
	Args         []Tensor // such as a dense table's empty key
	Keys, Values *Tensor  // both nil for a table that starts as Site makes it
	Mutable      bool     // some signature writes it, so the calls that use it take turns
}

// HostOp is a node that runs outside any executable, through ops.NewKernel.
type HostOp struct {
	Site           row.Site
	Node, Function string // as in graph.Node
	Reason         string // why it is not compiled, for users
}

// Place describes the node for an error message.
func (h *HostOp) Place() string {
	return Node{Name: h.Node, Op: h.Site.Op, Function: h.Function}.Place()
}

// Hash is a cluster's signature hash.
type Hash [sha256.Size]byte

func (h Hash) String() string { return hex.EncodeToString(h[:]) }

// Short returns enough of the hash to tell clusters apart in a listing.
func (h Hash) Short() string { return h.String()[:12] }

// Executable is a device.Image, shared by the clusters that have its hash. Wherever it names a
// TensorFlow node (ir.Value.Source, ir.CheckError.Source, device.Kernel.Sources), it does so by the
// node's position in Cluster.Nodes, in decimal, so that names don't affect the hash.
type Executable struct {
	Hash            Hash
	Target          string
	Params, Results []ir.Type
	Plan, Code      Blob
	IR              Blob // the optimised IR as text, for `inspect --ir`; may be empty

	// Figures for `inspect`; zero where a target has none.
	Kernels           int
	ArenaBytes, Flops int64
}

// Cluster is one use of an executable, with weights of its own.
type Cluster struct {
	Hash Hash
	// Args and Results are static, and as the graph sees them: row.IRType gives the executable's types.
	Args, Results []tensor.Spec
	Nodes         []Node
	ResultNodes   []int             // for drawings: the position of the node behind each result, or -1; may be empty
	Weights       map[string][]Blob // by target, in the order that device.Device.Load takes them
}

// Node is a TensorFlow node within a cluster.
type Node struct {
	Name, Op, Function string
	// Inputs are positions in the cluster's Nodes or, if negative, -1-i for its argument i.
	// They serve drawings and messages only, so edges from elsewhere may be left out.
	Inputs  []int
	Outputs []tensor.Spec // for drawings; may be empty
}

// Place describes the node for an error message.
func (n Node) Place() string {
	return (&graph.Node{Name: n.Name, Op: n.Op, Function: n.Function}).Place()
}
