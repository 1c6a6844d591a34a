package tfpolicy

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
)

// Summary counts the ops in each cluster, as the golden files of TensorFlow's clustering tests do.
type Summary struct {
	Unclustered OpCounts
	Clusters    map[int]OpCounts // by number; a golden file may skip some
}

// OpCounts gives the number of nodes of each op.
type OpCounts map[string]int

// Summary counts the marking's ops.
func (m *Marking) Summary() *Summary {
	count := func(nodes []*graph.Node) OpCounts {
		counts := OpCounts{}
		for _, node := range nodes {
			counts[node.Op]++
		}
		return counts
	}
	summary := &Summary{Unclustered: count(m.Unclustered), Clusters: map[int]OpCounts{}}
	for number, nodes := range m.Clusters {
		summary.Clusters[number] = count(nodes)
	}
	return summary
}

// Total returns the number of nodes.
func (c OpCounts) Total() int {
	total := 0
	for _, count := range c {
		total += count
	}
	return total
}

// Clustered adds up all clusters.
func (s *Summary) Clustered() OpCounts {
	sum := OpCounts{}
	for _, counts := range s.Clusters {
		for op, count := range counts {
			sum[op] += count
		}
	}
	return sum
}

var totalLabels = [...]string{"Clustered nodes", "Unclustered nodes", "Number of clusters"}

func (s *Summary) totals() [len(totalLabels)]int {
	return [...]int{s.Clustered().Total(), s.Unclustered.Total(), len(s.Clusters)}
}

// String gives the layout of a golden file.
func (s *Summary) String() string {
	var text strings.Builder
	for i, total := range s.totals() {
		fmt.Fprintf(&text, "%s: %d\n", totalLabels[i], total)
	}
	text.WriteString("\n")
	section := func(heading string, counts OpCounts) {
		fmt.Fprintf(&text, "%s size %d\n", heading, counts.Total())
		for _, op := range slices.Sorted(maps.Keys(counts)) {
			fmt.Fprintf(&text, " %s %d\n", op, counts[op])
		}
	}
	section("unclustered", s.Unclustered)
	for _, number := range slices.Sorted(maps.Keys(s.Clusters)) {
		section("cluster "+strconv.Itoa(number), s.Clusters[number])
	}
	return text.String()
}

var (
	totalLine   = regexp.MustCompile(`^(` + strings.Join(totalLabels[:], "|") + `): (\d{1,9})$`)
	headingLine = regexp.MustCompile(`^(?:unclustered|cluster (\d{1,9})) size \d+$`)
	opLine      = regexp.MustCompile(`^(\S+) (\d{1,9})$`)
)

// ParseSummary reads a golden file. Its totals must agree with its counts, which shows a file that was cut short.
func ParseSummary(text string) (*Summary, error) {
	summary := &Summary{Unclustered: OpCounts{}, Clusters: map[int]OpCounts{}}
	number := func(digits string) int { return diag.Must(strconv.Atoi(digits)) } // the patterns allow only what fits
	stated := map[string]int{}
	var section OpCounts
	for i, line := range strings.Split(strings.TrimPrefix(text, "\ufeff"), "\n") {
		line = strings.TrimSpace(line)
		total := totalLine.FindStringSubmatch(line)
		heading := headingLine.FindStringSubmatch(line)
		op := opLine.FindStringSubmatch(line)
		switch {
		case line == "":
		case total != nil:
			stated[total[1]] = number(total[2])
		case heading != nil && heading[1] == "":
			section = summary.Unclustered
		case heading != nil:
			section = OpCounts{}
			summary.Clusters[number(heading[1])] = section
		case op != nil && section != nil:
			section[op[1]] += number(op[2])
		default:
			return nil, diag.Errorf("line %d is not part of a cluster summary: %.60q", i+1, line)
		}
	}
	for i, total := range summary.totals() {
		if want, ok := stated[totalLabels[i]]; !ok {
			return nil, diag.Errorf("the summary has no line %q", totalLabels[i]+": N")
		} else if want != total {
			return nil, diag.Errorf("the summary says \"%s: %d\", but lists %d", totalLabels[i], want, total)
		}
	}
	return summary, nil
}

// Diff describes how s differs from a golden summary, or returns "" if only the clusters' numbers do.
// Those depend on the order of the nodes, so clusters are paired by size.
func (s *Summary) Diff(golden *Summary) string {
	var text strings.Builder
	change := func(label string, want, got int) {
		if want != got {
			fmt.Fprintf(&text, "%s: golden %d, got %d (%+d)\n", label, want, got, got-want)
		}
	}
	section := func(heading string, want, got OpCounts) {
		if maps.Equal(want, got) {
			return
		}
		fmt.Fprintf(&text, "%s: golden size %d, got %d\n", heading, want.Total(), got.Total())
		for _, op := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(want.ops(), got.ops())))) {
			change(" "+op, want[op], got[op])
		}
	}
	for i, total := range s.totals() {
		change(totalLabels[i], golden.totals()[i], total)
	}
	section("unclustered", golden.Unclustered, s.Unclustered)

	wanted, found := golden.unmatched(s), s.unmatched(golden)
	for i := range max(len(wanted), len(found)) {
		switch {
		case i >= len(found):
			section(fmt.Sprintf("golden cluster %d is missing", wanted[i]), golden.Clusters[wanted[i]], nil)
		case i >= len(wanted):
			section(fmt.Sprintf("cluster %d is new", found[i]), nil, s.Clusters[found[i]])
		default:
			heading := fmt.Sprintf("cluster %d beside golden cluster %d", found[i], wanted[i])
			section(heading, golden.Clusters[wanted[i]], s.Clusters[found[i]])
		}
	}
	return text.String()
}

func (c OpCounts) ops() []string { return slices.Collect(maps.Keys(c)) }

// unmatched returns the numbers of the clusters that have no equal in the other summary, largest first.
func (s *Summary) unmatched(other *Summary) []int {
	available := map[string]int{}
	for _, counts := range other.Clusters {
		available[fmt.Sprint(counts)]++ // maps print in order
	}
	var numbers []int
	for _, number := range slices.Sorted(maps.Keys(s.Clusters)) {
		if key := fmt.Sprint(s.Clusters[number]); available[key] > 0 {
			available[key]--
		} else {
			numbers = append(numbers, number)
		}
	}
	slices.SortStableFunc(numbers, func(a, b int) int { return s.Clusters[b].Total() - s.Clusters[a].Total() })
	return numbers
}
