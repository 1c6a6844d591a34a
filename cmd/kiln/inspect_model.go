package main

import (
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/kiln-aot/kiln/internal/modelinfo"
)

func printModel(w io.Writer, m *modelinfo.Model) {
	head := newTable()
	head.add("Model", m.Path)
	if len(m.TagSets) > 1 {
		var sets []string
		for _, tags := range m.TagSets {
			sets = append(sets, strings.Join(tags, ","))
		}
		head.add("Tag sets", strings.Join(sets, "; "))
	}
	for i, g := range m.Graphs {
		if i > 0 {
			head = newTable()
			fmt.Fprintln(w)
		}
		printGraph(w, head, g)
	}
}

// printGraph goes on with the table that heads it.
func printGraph(w io.Writer, head *table, g *modelinfo.Graph) {
	addIfSet := func(title, text string) {
		if text != "" {
			head.add(title, text)
		}
	}
	addIfSet("Tags", strings.Join(g.Tags, ","))
	addIfSet("TensorFlow", g.TensorFlowVersion)
	addIfSet("Init op", g.InitOp)
	for _, asset := range g.Assets {
		head.add("Asset", asset)
	}
	head.print(w, "")
	if g.Error != "" {
		printFailure(w, "It cannot be read", g.Error)
		return
	}
	if len(g.Signatures) == 0 {
		fmt.Fprint(w, "\nIt has no signatures; name its inputs and outputs with --feed and --fetch.\n")
	}
	for _, signature := range g.Signatures {
		printModelSignature(w, signature)
	}
	functions := newTable()
	for _, f := range g.Functions {
		functions.add(fmt.Sprintf("%s(%s) -> %s", f.Name, strings.Join(f.Args, ", "), f.Returns))
	}
	functions.printSection(w, "Concrete functions")
	fmt.Fprint(w, "\nThe whole graph\n")
	printWrapped(w, "Ops", g.Ops)
}

func printFailure(w io.Writer, title, message string) {
	fmt.Fprintf(w, "  %s:\n    %s\n", title, strings.ReplaceAll(printableLines(message), "\n", "\n    "))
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
	for _, target := range s.Targets {
		ports.add("runs", target)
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
		printFailure(w, "It cannot be compiled", s.Error)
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
