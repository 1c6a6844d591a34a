// Package compiler turns a model into a bundle, which package runner runs.
package compiler

import (
	"context"
	"errors"
	"io"

	"github.com/kiln-aot/kiln/savedmodel"
	"github.com/kiln-aot/kiln/tensor"
)

// Compile writes the model's bundle to w. If it fails, w may hold part of one.
func Compile(ctx context.Context, model *savedmodel.Model, options Options, w io.Writer) (*Report, error) {
	return nil, errors.ErrUnsupported
}

// CompileFile is Compile to a file, which is replaced only by a whole bundle.
func CompileFile(ctx context.Context, model *savedmodel.Model, options Options, path string) (*Report, error) {
	return nil, errors.ErrUnsupported
}

// Pass describes one step of the compiler.
type Pass struct {
	Name     string
	Level    string // "graph" or "ir"
	Summary  string
	Required bool // it can't be disabled
}

// Passes lists the passes in the order in which they run.
func Passes() []Pass { return nil }

// Analysis says what compiling one signature would do.
type Analysis struct {
	Signature string
	// Shapes holds the input shapes that were analysed. An unknown dimension that the options leave
	// open stays tensor.Unknown.
	Shapes map[string]tensor.Shape
	// Clusters is the number of executables that the signature launches.
	Clusters int
	// Compiled, Host and Unsupported sort the signature's ops by where they run, each sorted by op.
	// Ops that vanish at compile time are in none.
	Compiled, Host, Unsupported []OpUse
	// Err says why the signature can't be compiled. It is nil if it can.
	Err error
}

// OpUse counts the nodes of one op that fare alike, and names the first.
type OpUse struct {
	Op       string
	Count    int
	Node     string
	Function string // that defines Node; empty at the top level
	Reason   string // why it runs on the host, or is unsupported
}

// Analyze says, for each signature that options select, what would be compiled, what would run on
// the host and what is unsupported. It generates no code, and reads only the weights that shapes depend on.
func Analyze(ctx context.Context, model *savedmodel.Model, options Options) ([]Analysis, error) {
	return nil, errors.ErrUnsupported
}
