package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/kiln-aot/kiln/internal/modelinfo"
)

func printModel(w io.Writer, m *modelinfo.Model) {
	head := newTable()
	head.add("Model", m.Path)
	if m.TensorFlowVersion != "" {
		head.add("TensorFlow", m.TensorFlowVersion)
	}
	for _, tags := range m.TagSets {
		text := strings.Join(tags, ",")
		if len(m.TagSets) > 1 && slices.Equal(tags, m.Tags) {
			text += " (shown; choose another with --tags)"
		}
		head.add("Tags", text)
	}
	for _, asset := range m.Assets {
		head.add("Asset", asset)
	}
	head.print(w, "")
	if len(m.Signatures) == 0 {
		fmt.Fprint(w, "\nIt has no signatures; name its inputs and outputs with --feed and --fetch.\n")
	}
	for _, signature := range m.Signatures {
		printModelSignature(w, signature)
	}
}

func printModelSignature(w io.Writer, s modelinfo.Signature) {
	title := fmt.Sprintf("Signature %q", s.Key)
	if s.Method != "" {
		title += " (" + s.Method + ")"
	}
	fmt.Fprintf(w, "\n%s\n", printable(title))
	ports := newTable()
	for _, port := range s.Inputs {
		ports.add("input", port.Name, formatSpec(port.Spec), port.Tensor)
	}
	for _, port := range s.Outputs {
		ports.add("output", port.Name, formatSpec(port.Spec), port.Tensor)
	}
	ports.print(w, "  ")
	printWrapped(w, "Ops in the file", commonestFirst(s.Ops))
	if a := s.Analysis; a != nil {
		var compiled []string
		for _, use := range a.Compiled {
			compiled = append(compiled, formatUses(use.Op, use.Count))
		}
		printWrapped(w, "Compiled, in "+plural(a.Clusters, "cluster"), compiled)
		printUses(w, "On the host", a.Host)
		printUses(w, "Unsupported", a.Unsupported)
	}
	// The table of unsupported ops already says all that their error would.
	if s.Error != "" && (s.Analysis == nil || len(s.Analysis.Unsupported) == 0) {
		fmt.Fprintf(w, "  It cannot be compiled:\n    %s\n", strings.ReplaceAll(printableLines(s.Error), "\n", "\n    "))
	}
}

func printUses(w io.Writer, title string, uses []modelinfo.OpUse) {
	if len(uses) == 0 {
		return
	}
	t := newTable()
	for _, use := range uses {
		place := fmt.Sprintf("node %q", use.Node)
		if use.Function != "" {
			place += fmt.Sprintf(" in function %q", use.Function)
		}
		t.add(formatUses(use.Op, use.Count), use.Reason, place)
	}
	fmt.Fprintf(w, "  %s:\n", title)
	t.print(w, "    ")
}

func printWrapped(w io.Writer, title string, items []string) {
	const indent, columns = "    ", 100
	if len(items) == 0 {
		return
	}
	fmt.Fprintf(w, "  %s:\n", title)
	line := indent + printable(items[0])
	for _, item := range items[1:] {
		if item = printable(item); utf8.RuneCountInString(line+", "+item) < columns {
			line += ", " + item
			continue
		}
		fmt.Fprintln(w, line+",")
		line = indent + item
	}
	fmt.Fprintln(w, line)
}
