package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/kiln-aot/kiln/artifacts"
)

const shortHashLength = 12

func printBundle(w io.Writer, d *artifacts.Description, everyNode bool) {
	head := newTable()
	head.add("Bundle", fmt.Sprintf("format %d, %s", d.FormatVersion, formatBytes(d.Sizes.File)))
	head.add("Compiler", d.Provenance.Compiler)
	head.add("Model", d.Provenance.ModelDigest)
	head.add("Targets", strings.Join(d.Targets, ", "))
	addPairs(head, "Option", d.Provenance.Options)
	addPairs(head, "Label", d.Provenance.Labels)
	head.print(w, "")
	for _, signature := range d.Signatures {
		printCompiledSignature(w, signature)
	}
	printExecutables(w, d)
	printClusters(w, d, everyNode)
	printHostOps(w, d.HostNodes, everyNode)
	printState(w, d)
	printSizes(w, d.Sizes)
}

func addPairs(t *table, title string, pairs map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		t.add(title, key+"="+pairs[key])
	}
}

// printCompiledSignature gives each shape set a column.
func printCompiledSignature(w io.Writer, s artifacts.Signature) {
	titles := []string{"", "KEY", "DECLARED"}
	batching, clusters := []any{"", "", "any batch size:"}, []any{"", "", "clusters:"}
	title := fmt.Sprintf("Signature %q", s.Key)
	for i, set := range s.ShapeSets {
		const clustersShown = 6
		titles = append(titles, fmt.Sprintf("SHAPE SET %d", i))
		batching = append(batching, yesNo(set.AnyBatch))
		numbers := strings.Fields(strings.Trim(fmt.Sprint(set.Clusters), "[]"))
		clusters = append(clusters, cmp.Or(formatSome(numbers, clustersShown), "none"))
	}
	if slices.ContainsFunc(s.ShapeSets, func(set artifacts.ShapeSet) bool { return set.Stateful }) {
		title += " (stateful)"
	}
	t := newTable(titles...)
	addPorts := func(kind string, declared []artifacts.Value, compiled func(artifacts.ShapeSet) []artifacts.Value) {
		for i, port := range declared {
			row := []any{kind, port.Name, formatSpec(port.Spec)}
			for _, set := range s.ShapeSets {
				row = append(row, formatShape(compiled(set)[i].Spec))
			}
			t.add(row...)
		}
	}
	addPorts("input", s.Inputs, func(set artifacts.ShapeSet) []artifacts.Value { return set.Inputs })
	addPorts("output", s.Outputs, func(set artifacts.ShapeSet) []artifacts.Value { return set.Outputs })
	t.add(batching...)
	t.add(clusters...)
	t.printSection(w, title)
}

func printExecutables(w io.Writer, d *artifacts.Description) {
	t := newTable("HASH", "TARGET", "KERNELS", "CODE", "ARENA", "FLOPS")
	for _, e := range d.Executables {
		t.add(e.Hash[:shortHashLength], e.Target, e.Kernels, formatBytes(e.CodeBytes), formatBytes(e.ArenaBytes),
			formatCount(float64(e.Flops)))
	}
	t.printSection(w, "Executables")
}

func printClusters(w io.Writer, d *artifacts.Description, everyNode bool) {
	const opsShown = 5
	t := newTable("#", "HASH", "WEIGHTS", "NODES", "COMMONEST OPS")
	for i, c := range d.Clusters {
		counts := map[string]int{}
		for _, node := range c.Nodes {
			counts[node.Op]++
		}
		weights := slices.Max(slices.Collect(maps.Values(c.WeightBytes)))
		t.add(i, c.Hash[:shortHashLength], formatBytes(weights), len(c.Nodes), formatSome(commonestFirst(counts), opsShown))
	}
	t.printSection(w, "Clusters")
	if !everyNode {
		return
	}
	for i, c := range d.Clusters {
		nodes := newTable()
		for _, node := range c.Nodes {
			nodes.add(node.Op, node.Name)
		}
		nodes.printSection(w, fmt.Sprintf("Nodes of cluster %d", i))
	}
}

// commonestFirst lists ops as "Conv2D×53".
func commonestFirst(counts map[string]int) []string {
	ops := slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b))
	})
	for i, op := range ops {
		ops[i] = formatUses(op, counts[op])
	}
	return ops
}

func formatUses(op string, count int) string {
	if count == 1 {
		return op
	}
	return fmt.Sprintf("%s×%d", op, count)
}

func printHostOps(w io.Writer, nodes []artifacts.HostNode, everyNode bool) {
	if len(nodes) == 0 {
		fmt.Fprint(w, "\nHost ops\n  none: the model is fully compiled\n")
		return
	}
	type group struct{ op, reason, node string }
	names := map[group][]string{}
	for _, node := range nodes {
		key := group{op: node.Op, reason: node.Reason}
		if everyNode {
			key.node = node.Name
		}
		names[key] = append(names[key], node.Name)
	}
	t := newTable("OP", "WHY", "NODES")
	for _, key := range slices.SortedFunc(maps.Keys(names), func(a, b group) int {
		return cmp.Or(cmp.Compare(a.op, b.op), cmp.Compare(a.reason, b.reason), cmp.Compare(a.node, b.node))
	}) {
		t.add(key.op, key.reason, formatSome(names[key], 1))
	}
	t.printSection(w, "Host ops")
}

func printState(w io.Writer, d *artifacts.Description) {
	variables := newTable()
	for _, variable := range d.Variables {
		variables.add(variable.Name, formatSpec(variable.Spec))
	}
	variables.printSection(w, "Variables")
	tables := newTable("NAME", "OP", "ENTRIES", "MUTABLE")
	for _, table := range d.Tables {
		tables.add(table.Name, table.Op, table.Entries, yesNo(table.Mutable))
	}
	tables.printSection(w, "Tables")
}

type sizeOfKind struct {
	kind  string
	bytes int64
}

func sizesByKind(s artifacts.Sizes) []sizeOfKind {
	return []sizeOfKind{
		{"weights", s.Weights}, {"code", s.Code}, {"constants", s.Constants}, {"variables", s.Variables},
		{"tables", s.Tables}, {"IR", s.IR}, {"manifest", s.Manifest}, {"padding", s.Padding},
	}
}

func printSizes(w io.Writer, s artifacts.Sizes) {
	t := newTable()
	for _, size := range sizesByKind(s) {
		if size.bytes > 0 {
			t.add(size.kind, formatBytes(size.bytes), fmt.Sprintf("%.1f%%", 100*float64(size.bytes)/float64(s.File)))
		}
	}
	t.printSection(w, "Sizes")
}

// printKernels gives each executable a table.
func printKernels(w io.Writer, kernels []artifacts.Kernel) {
	var t *table
	for i, k := range kernels {
		if k.Number == 0 {
			t = newTable("#", "KERNEL", "OFFSET", "CODE", "LAUNCHES", "TASKS", "FLOPS", "TRAFFIC", "NODES")
		}
		t.add(k.Number, k.Name, fmt.Sprintf("%#x", k.Offset), formatBytes(k.CodeBytes), k.Launches, k.Tasks,
			formatCount(float64(k.Flops)), formatBytes(k.Bytes), formatSome(k.Nodes, 1))
		if i == len(kernels)-1 || kernels[i+1].Number == 0 {
			t.printSection(w, fmt.Sprintf("Kernels of %s for %s", k.Executable[:shortHashLength], k.Target))
		}
	}
}
