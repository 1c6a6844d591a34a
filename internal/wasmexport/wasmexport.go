// Package wasmexport writes a bundle's WebAssembly modules to a folder, with all that it takes to run
// them without kiln: their weights, a description, and a loader for JavaScript.
package wasmexport

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/kiln-aot/kiln/internal/atomicfile"
	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/device"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/schedule"
	pb "github.com/kiln-aot/kiln/internal/schedule/schedulepb"
	"github.com/kiln-aot/kiln/internal/wasmcode"
	"github.com/kiln-aot/kiln/tensor"
)

const (
	format          = 1
	loaderFile      = "kiln.mjs"
	descriptionFile = "model.json"
	constantsFile   = "constants.bin"
)

//go:embed kiln.mjs
var loader []byte

// Report says what Write did.
type Report struct {
	Files []string
	// Omitted says, for each signature that the loader can't run, what it would need.
	Omitted []string
}

// Write fills a folder, which it makes if need be. It checks all that it reads before it writes anything.
func Write(b *bundle.Bundle, folder string) (*Report, error) {
	if !slices.Contains(b.Targets, wasmcode.Target) {
		return nil, diag.Errorf("the bundle holds no WebAssembly; its targets are %s", diag.List(b.Targets)).
			WithHint("compile the model again with wasm in --target")
	}
	e := &exporter{bundle: b, constantOf: map[*bundle.Tensor]int{}, variableOf: map[int]int{}}
	if err := diag.Try(e.gather); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return nil, err
	}
	for _, f := range e.files {
		if err := atomicfile.Write(filepath.Join(folder, f.name), f.write); err != nil {
			return nil, err
		}
		e.Files = append(e.Files, f.name)
	}
	return &e.Report, nil
}

// exporter gathers the folder's contents. Its methods throw.
type exporter struct {
	Report
	description
	bundle *bundle.Bundle
	files  []file

	moduleOf       []int // by cluster
	constants      file
	constantsBytes int
	constantOf     map[*bundle.Tensor]int
	variableOf     map[int]int // by the bundle's number
}

// file is some pieces of memory, one after another.
type file struct {
	name   string
	pieces [][]byte
}

func (f file) write(w io.Writer) error {
	for _, piece := range f.pieces {
		if _, err := w.Write(piece); err != nil {
			return err
		}
	}
	return nil
}

func (e *exporter) gather() {
	e.description = description{
		Format: format, Signatures: []signature{}, Modules: []module{}, Constants: []constant{}, Variables: []variable{},
	}
	executables := e.bundle.ExecutablesFor(wasmcode.Target)
	// Equal clusters share a module, whose messages name the first one's nodes.
	numbers := map[string]int{}
	for i := range e.bundle.Clusters {
		cluster := &e.bundle.Clusters[i]
		identity := fmt.Sprint(cluster.Hash, cluster.Args, cluster.Results, cluster.Weights[wasmcode.Target])
		if _, known := numbers[identity]; !known {
			numbers[identity] = len(e.Modules)
			e.addModule(fmt.Sprintf("module%d", len(e.Modules)), cluster, executables[cluster.Hash])
		}
		e.moduleOf = append(e.moduleOf, numbers[identity])
	}
	e.constants.name = constantsFile
	for i := range e.bundle.Signatures {
		e.addSignature(&e.bundle.Signatures[i])
	}
	if len(e.Constants) > 0 {
		e.files = append(e.files, e.constants)
	}
	text := append(diag.Must(json.MarshalIndent(e.description, "", "  ")), '\n')
	e.files = append(e.files, file{loaderFile, [][]byte{loader}}, file{descriptionFile, [][]byte{text}})
}

func (e *exporter) addModule(name string, cluster *bundle.Cluster, executable *bundle.Executable) {
	image := device.Image{
		Params: executable.Params, Results: executable.Results,
		Plan: diag.Must(e.bundle.Bytes(executable.Plan)), Code: diag.Must(e.bundle.Bytes(executable.Code)),
	}
	plan := diag.Must(schedule.Parse(image))
	var weights [][]byte
	for _, blob := range cluster.Weights[wasmcode.Target] {
		weights = append(weights, diag.Must(e.bundle.Bytes(blob)))
	}
	if err := plan.CheckWeights(weights); err != nil {
		diag.Throw(err)
	}
	layout := diag.Must(wasmcode.LayoutOf(plan.Schedule))
	m := module{
		File: name + ".wasm", Weights: name + ".weights",
		WeightsAddress: layout.AllWeights.Address, WeightsBytes: layout.AllWeights.Bytes,
		Args: buffersOf(cluster.Args, layout.Params), Results: buffersOf(cluster.Results, layout.Results),
		Failures: []string{}, DetailAddress: wasmcode.DetailAddress,
	}
	for _, stop := range wasmcode.Stops(plan.Schedule) {
		m.Failures = append(m.Failures, failure(stop, cluster))
	}
	var padded [][]byte
	for i, span := range layout.Weights {
		padded = append(padded, weights[i], make([]byte, wasmcode.Align(span.Bytes)-span.Bytes))
	}
	e.Modules = append(e.Modules, m)
	e.files = append(e.files, file{m.File, [][]byte{image.Code}}, file{m.Weights, padded})
}

func buffersOf(specs []tensor.Spec, spans map[int]wasmcode.Span) []buffer {
	buffers := make([]buffer, len(specs))
	for i, s := range specs {
		buffers[i] = buffer{spec: specOf(s), Address: spans[i].Address, Bytes: spans[i].Bytes}
	}
	return buffers
}

// failure returns the message for a step that stops a module.
func failure(stop *pb.Step, cluster *bundle.Cluster) string {
	if stop.Kind == pb.Step_EXCHANGE {
		return fmt.Sprintf("nothing is connected to %s", stop.Text)
	}
	if len(stop.Sources) > 0 {
		if node, known := cluster.NodeOf(string(stop.Sources[0])); known {
			return fmt.Sprintf("%s: %s", node.Place(), stop.Text)
		}
	}
	return string(stop.Text)
}
