package export

import (
	"cmp"
	"fmt"
	"go/build"
	"go/format"
	"go/token"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/cudacode"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/tensor"
)

const (
	goSourceFile = "kiln_model.go"
	goBundleFile = "model.kiln"
)

// Go writes a package that embeds the bundle, which was opened from bundlePath, and returns the files'
// paths. An empty name means that of the package that is already in the folder, or else the folder's.
func Go(b *bundle.Bundle, bundlePath, folder, name string) ([]string, error) {
	name = cmp.Or(name, defaultPackageName(folder))
	if !token.IsIdentifier(name) || name == "_" {
		return nil, diag.Errorf("%q cannot be the name of a Go package", name).WithHint("give another with --name")
	}
	p := describePackage(b, name)
	var outputs []output
	if p.File = filepath.Base(bundlePath); !canEmbed(bundlePath, folder) {
		p.File = goBundleFile
		outputs = append(outputs, output{name: p.File, stream: func(w io.Writer) error {
			_, err := w.Write(b.File())
			return err
		}})
	}
	source, err := render("package.go.tmpl", p)
	if err != nil {
		return nil, err
	}
	if source, err = format.Source(source); err != nil {
		return nil, err
	}
	return writeAll(folder, append(outputs, output{name: goSourceFile, source: source})...)
}

func defaultPackageName(folder string) string {
	if existing, _ := build.ImportDir(folder, 0); existing.Name != "" {
		return existing.Name
	}
	absolute, _ := filepath.Abs(folder)
	name := strings.ReplaceAll(cName(filepath.Base(absolute)), "_", "")
	if token.IsKeyword(name) || name == "main" {
		return name + "model"
	}
	return name
}

var plainBundleName = regexp.MustCompile(`^\w[\w.-]*\.kiln$`)

// canEmbed reports whether go:embed can name the bundle where it is. It does not follow links.
func canEmbed(bundlePath, folder string) bool {
	original, errOriginal := os.Stat(bundlePath)
	beside, errBeside := os.Lstat(filepath.Join(folder, filepath.Base(bundlePath)))
	return errOriginal == nil && errBeside == nil && os.SameFile(original, beside) &&
		plainBundleName.MatchString(beside.Name())
}

// goPackage is what the template needs to know.
type goPackage struct {
	Name, File string
	Provenance bundle.Provenance
	Targets    []string
	Drivers    []string // the packages under runner/ that the targets need
	Lean       bool
	Signatures []goSignature
}

type goSignature struct {
	Key, Name       string
	Stateful        bool
	AnyBatch        bool
	ShapeSets       []string // as text
	Inputs, Outputs []goPort
}

type goPort struct {
	Key, Field string
	// Spec covers all the compiled shapes.
	Spec tensor.Spec
	// Element is the Go type of an element, and Half the name of the data type if that stands in for it.
	Element, Half    string
	Scalar, Optional bool
	// ShapeField names the field that holds the shape, where the number of elements doesn't tell it.
	ShapeField string
	Constants  []constant
}

// constant is a size that the generated source gives a name.
type constant struct {
	Name  string
	Value int
}

func describePackage(b *bundle.Bundle, name string) *goPackage {
	p := &goPackage{Name: name, Provenance: b.Provenance, Targets: b.Targets, Lean: len(b.HostOps)+len(b.Tables) == 0}
	if slices.ContainsFunc(b.Targets, cudacode.IsTarget) {
		p.Drivers = append(p.Drivers, "cuda")
	}
	if slices.Contains(b.Targets, "wasm") {
		p.Drivers = append(p.Drivers, "wasm")
	}
	globals := newScope("Model", "Load", "Close", "Reset", "Runner")
	for i := range b.Signatures {
		p.Signatures = append(p.Signatures, describeGoSignature(b, &b.Signatures[i], globals))
	}
	return p
}

func describeGoSignature(b *bundle.Bundle, s *bundle.Signature, globals scope) goSignature {
	described := goSignature{Key: s.Key, Name: globals.claim(goName(s.Key), "Input", "Output")}
	inputs, outputs := make([]tensor.Spec, len(s.Inputs)), make([]tensor.Spec, len(s.Outputs))
	for i := range s.ShapeSets {
		set := &s.ShapeSets[i]
		var batching bundle.Batching
		if b.Stateful(set) {
			described.Stateful = true
		} else if set.Batching != nil {
			described.AnyBatch, batching = true, *set.Batching
		}
		widenAll(inputs, set.Inputs, batching.Inputs)
		widenAll(outputs, set.Outputs, batching.Outputs)
		var shapes []string
		for j, spec := range set.Inputs {
			shapes = append(shapes, fmt.Sprintf("%q %v", s.Inputs[j].Key, spec))
		}
		described.ShapeSets = append(described.ShapeSets, strings.Join(shapes, ", "))
	}
	described.Inputs = describeGoPorts(s.Inputs, inputs, described.Name+"Input", globals, true)
	described.Outputs = describeGoPorts(s.Outputs, outputs, described.Name+"Output", globals, false)
	return described
}

// widenAll makes each of the covers, which start as zero, also allow a shape set's spec.
func widenAll(covers, specs []tensor.Spec, batched []bool) {
	for i, spec := range specs {
		cover := &covers[i]
		if cover.DType == 0 {
			*cover = spec
		}
		if *cover = graph.Widen(*cover, spec); batched != nil && batched[i] && len(cover.Shape) > 0 {
			cover.Shape[0] = tensor.Unknown
		}
	}
}

var halfTypes = map[tensor.DType]string{tensor.Float16: "Float16", tensor.BFloat16: "BFloat16"}

func describeGoPorts(ports []bundle.Port, specs []tensor.Spec, owner string, globals scope, areInputs bool) []goPort {
	fields, described := newScope(), make([]goPort, len(ports))
	for i, port := range ports {
		spec := specs[i]
		p := goPort{
			Key: port.Key, Field: fields.claim(goName(port.Key)), Spec: spec, Optional: port.Default != nil,
			Element: spec.DType.String(), Half: halfTypes[spec.DType], Scalar: spec.Static() && len(spec.Shape) == 0,
		}
		if p.Half != "" {
			p.Element = "float32"
		}
		for _, c := range shapeConstants(spec) {
			p.Constants = append(p.Constants, constant{globals.claim(owner + p.Field + c.Name), c.Value})
		}
		described[i] = p
	}
	// These come second, so that no key loses its name to one.
	for i := range described {
		if p := &described[i]; !p.Spec.Static() && (!areInputs || !followsFromLength(p.Spec)) {
			p.ShapeField = fields.claim(p.Field + "Shape")
		}
	}
	return described
}

// followsFromLength reports whether a number of elements can give a spec's unknown dimension.
func followsFromLength(spec tensor.Spec) bool {
	unknown := slices.Index(spec.Shape, tensor.Unknown)
	return unknown >= 0 && slices.Delete(slices.Clone(spec.Shape), unknown, unknown+1).Size() > 0
}

// shapeConstants lists what is fixed of a shape, by the ends of the constants' names.
func shapeConstants(spec tensor.Spec) (constants []constant) {
	switch {
	case len(spec.Shape) == 0:
	case spec.Static():
		constants = append(constants, constant{"Size", spec.Shape.Size()})
	case len(spec.Shape) > 1 && spec.Shape[1:].Size() != tensor.Unknown:
		constants = append(constants, constant{"RowSize", spec.Shape[1:].Size()})
	}
	for axis, size := range spec.Shape {
		if size != tensor.Unknown {
			constants = append(constants, constant{fmt.Sprint("Dim", axis), size})
		}
	}
	return constants
}
