package artifacts

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/tensor"
)

// signature is a bundle's, with its ports by key.
type signature struct {
	*bundle.Signature
	bundle          *bundle.Bundle
	inputs, outputs map[string]int
}

func signaturesOf(b *bundle.Bundle) map[string]*signature {
	positions := func(ports []bundle.Port) map[string]int {
		byKey := map[string]int{}
		for i, port := range ports {
			byKey[port.Key] = i
		}
		return byKey
	}
	byKey := map[string]*signature{}
	for i, s := range b.Signatures {
		byKey[s.Key] = &signature{&b.Signatures[i], b, positions(s.Inputs), positions(s.Outputs)}
	}
	return byKey
}

func (d *differ) signatures() {
	before, after := signaturesOf(d.before), signaturesOf(d.after)
	for _, key := range sortedUnion(before, after) {
		s := signatureDiffer{differ: d, key: key, old: before[key], current: after[key]}
		switch {
		case s.old == nil:
			s.note(false, "added")
		case s.current == nil:
			s.note(true, "removed")
		default:
			s.ports("input", s.old.Inputs, s.current.Inputs, s.old.inputs, s.current.inputs)
			s.ports("output", s.old.Outputs, s.current.Outputs, s.old.outputs, s.current.outputs)
			s.shapeSets()
		}
	}
}

type signatureDiffer struct {
	*differ
	key          string
	old, current *signature
}

func (s *signatureDiffer) note(breaking bool, format string, args ...any) {
	s.add(Change{Kind: "signature", Subject: s.key, Text: fmt.Sprintf(format, args...), Breaking: breaking})
}

func (s *signatureDiffer) ports(kind string, before, after []bundle.Port, oldKeys, keys map[string]int) {
	for _, key := range sortedUnion(oldKeys, keys) {
		i, had := oldKeys[key]
		j, has := keys[key]
		switch {
		case !had:
			s.note(kind == "input" && after[j].Default == nil, "%s %q added: %v", kind, key, after[j].Spec)
		case !has:
			s.note(true, "%s %q removed", kind, key)
		default:
			s.port(fmt.Sprintf("%s %q", kind, key), before[i], after[j])
		}
	}
}

// port leaves it to the shape sets whether a declared shape matters.
func (s *signatureDiffer) port(name string, old, current bundle.Port) {
	if !graph.SameSpec(old.Spec, current.Spec) {
		s.note(old.Spec.DType != current.Spec.DType, "%s: %v -> %v", name, old.Spec, current.Spec)
	}
	switch {
	case old.Default != nil && current.Default == nil:
		s.note(true, "%s no longer has a default", name)
	case contentsOf(s.before, old.Default) != contentsOf(s.after, current.Default):
		s.note(false, "%s has a new default", name)
	}
}

// shapeSet is a signature's, with what it does for other batch sizes.
type shapeSet struct {
	*bundle.ShapeSet
	of       *signature
	anyBatch bool
}

func (s *signature) shapeSets() []shapeSet {
	sets := make([]shapeSet, len(s.ShapeSets))
	for i := range sets {
		set := &s.ShapeSets[i]
		sets[i] = shapeSet{set, s, set.Batching != nil && !s.bundle.Stateful(set)}
	}
	return sets
}

func (set shapeSet) String() string {
	var shapes []string
	for i, spec := range set.Inputs {
		shapes = append(shapes, set.of.Inputs[i].Key+"="+strings.TrimPrefix(spec.String(), spec.DType.String()))
	}
	return strings.Join(shapes, " ")
}

// withRows returns the set's inputs and outputs for another batch size, which may be unknown.
func (set shapeSet) withRows(rows int) (inputs, outputs []tensor.Spec) {
	resize := func(specs []tensor.Spec, batched []bool) []tensor.Spec {
		specs = slices.Clone(specs)
		for i, spec := range specs {
			if batched[i] && len(spec.Shape) > 0 {
				specs[i].Shape = append(tensor.Shape{rows}, spec.Shape[1:]...)
			}
		}
		return specs
	}
	return resize(set.Inputs, set.Batching.Inputs), resize(set.Outputs, set.Batching.Outputs)
}

// covers reports whether a spec allows every shape that another does.
func covers(wide, narrow tensor.Spec) bool {
	return wide.UnknownRank || !narrow.UnknownRank &&
		slices.EqualFunc(wide.Shape, narrow.Shape, func(w, n int) bool { return w == tensor.Unknown || w == n })
}

// serve returns the outputs that the new signature gives for some inputs of the old one, choosing as the runner does.
func (s *signatureDiffer) serve(sets []shapeSet, given []tensor.Spec) (outputs []tensor.Spec, served bool) {
	takes := func(inputs []tensor.Spec) bool {
		for key, j := range s.current.inputs {
			if i, had := s.old.inputs[key]; had && !covers(inputs[j], given[i]) {
				return false
			}
		}
		return true
	}
	for _, set := range sets {
		if takes(set.Inputs) {
			return set.Outputs, true
		}
	}
	for _, set := range sets {
		for j, port := range s.current.Inputs {
			i, had := s.old.inputs[port.Key]
			if !set.anyBatch || !had || !set.Batching.Inputs[j] || len(given[i].Shape) == 0 {
				continue
			}
			if inputs, outputs := set.withRows(given[i].Shape[0]); takes(inputs) {
				return outputs, true
			}
			break
		}
	}
	return nil, false
}

func (s *signatureDiffer) shapeSets() {
	oldSets, sets := s.old.shapeSets(), s.current.shapeSets()
	compiledBefore, compiled := setOf(each(oldSets, shapeSet.String)), setOf(each(sets, shapeSet.String))
	lostAnyBatch := false
	for _, old := range oldSets {
		outputs, served := s.serve(sets, old.Inputs)
		if !served {
			s.note(true, "no longer takes %v", old)
			continue
		}
		if _, kept := compiled[old.String()]; !kept {
			s.note(false, "no longer compiled for %v, but still takes that", old)
		}
		s.outputShapes(old, outputs)
		if old.anyBatch {
			inputs, _ := old.withRows(tensor.Unknown)
			_, served = s.serve(sets, inputs)
			lostAnyBatch = lostAnyBatch || !served
		}
	}
	for _, set := range sets {
		if _, had := compiledBefore[set.String()]; !had {
			s.note(false, "now compiled for %v", set)
		}
	}
	anyBatch := func(set shapeSet) bool { return set.anyBatch }
	if lostAnyBatch {
		s.note(true, "no longer takes any batch size")
	} else if slices.ContainsFunc(sets, anyBatch) && !slices.ContainsFunc(oldSets, anyBatch) {
		s.note(false, "now takes any batch size")
	}
}

// outputShapes counts a change as breaking if no shape fits both the old and the new output.
func (s *signatureDiffer) outputShapes(old shapeSet, outputs []tensor.Spec) {
	mayMatch := func(a, b int) bool { return a == b || a == tensor.Unknown || b == tensor.Unknown }
	for i, port := range s.old.Outputs {
		j, has := s.current.outputs[port.Key]
		if !has {
			continue
		}
		if was, is := old.Outputs[i], outputs[j]; !covers(was, is) || !covers(is, was) {
			breaking := !was.UnknownRank && !is.UnknownRank && !slices.EqualFunc(was.Shape, is.Shape, mayMatch)
			s.note(breaking, "output %q for %v: %v -> %v", port.Key, old, was, is)
		}
	}
}
