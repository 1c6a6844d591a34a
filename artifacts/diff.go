package artifacts

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/listing"
)

// Difference says how one release of a bundle differs from another. Its JSON form is the output of
// `kiln diff --json`.
type Difference struct {
	Identical bool `json:"identical"`
	// Compatible is set if no change is breaking.
	Compatible bool     `json:"compatible"`
	Changes    []Change `json:"changes"`
	OldSizes   Sizes    `json:"old_sizes"`
	NewSizes   Sizes    `json:"new_sizes"`
}

// Change is one thing that differs.
type Change struct {
	// Kind is "signature", "target", "executable", "weights", "host_op", "state", "provenance" or "other".
	Kind string `json:"kind"`
	// Subject says what changed, and Text how. Both are for people.
	Subject string `json:"subject"`
	Text    string `json:"text"`
	// Breaking is set if a call that the old bundle takes would fail with the new one, or would lose an
	// output or get one of another type or shape.
	Breaking bool `json:"breaking"`
}

// Diff compares two bundles. It goes by their recorded checksums, and reads no weights.
func Diff(before, after *Bundle) (_ *Difference, err error) {
	defer diag.Catch(&err)
	old, current := diag.Must(before.executables("")), diag.Must(after.executables(""))
	d := differ{before: before.stored, after: after.stored, changes: []Change{}}
	d.signatures()
	d.compare("target", setOf(d.before.Targets), setOf(d.after.Targets))
	d.compare("executable", d.executables(d.before, old), d.executables(d.after, current))
	for _, target := range d.after.Targets {
		if slices.Contains(d.before.Targets, target) {
			d.weights(target, current)
		}
	}
	d.compare("host_op", hostOps(d.before), hostOps(d.after))
	d.compare("state", state(d.before), state(d.after))
	d.compare("provenance", provenance(d.before), provenance(d.after))

	identical := d.before.Sum() == d.after.Sum()
	if !identical && len(d.changes) == 0 {
		d.add(Change{Kind: "other", Subject: "node names, bytecode or layout", Text: "changed"})
	}
	return &Difference{
		Identical: identical, Compatible: !slices.ContainsFunc(d.changes, func(c Change) bool { return c.Breaking }),
		Changes: d.changes, OldSizes: before.sizes(), NewSizes: after.sizes(),
	}, nil
}

type differ struct {
	before, after *bundle.Bundle
	changes       []Change
}

func (d *differ) add(change Change) { d.changes = append(d.changes, change) }

// fact is what a bundle has for some subject: text to show, and contents that are only compared.
type fact struct{ text, contents string }

// facts are by subject.
type facts map[string]fact

func setOf(subjects []string) facts {
	set := facts{}
	for _, subject := range subjects {
		set[subject] = fact{}
	}
	return set
}

func sortedUnion[V any](a, b map[string]V) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}

// compare adds the changes, none of them breaking.
func (d *differ) compare(kind string, before, after facts) {
	for _, subject := range sortedUnion(before, after) {
		old, had := before[subject]
		current, has := after[subject]
		change := Change{Kind: kind, Subject: subject}
		switch {
		case !had:
			change.Text = strings.TrimSuffix("added: "+current.text, ": ")
		case !has:
			change.Text = strings.TrimSuffix("removed: "+old.text, ": ")
		case old.text != current.text:
			change.Text = old.text + " -> " + current.text
		case old.contents != current.contents:
			change.Text = "other contents"
		default:
			continue
		}
		d.add(change)
	}
}

// executables leaves out a target that comes or goes as a whole.
func (d *differ) executables(b *bundle.Bundle, all []*listing.Executable) facts {
	found := facts{}
	for _, e := range all {
		if slices.Contains(d.before.Targets, e.Target) && slices.Contains(d.after.Targets, e.Target) {
			found[e.Hash.Short()+" for "+e.Target] = fact{
				fmt.Sprintf("%d kernels, %d flops, %d bytes of arena", e.Kernels, e.Flops, e.ArenaBytes),
				fmt.Sprint(b.BlobSum(e.Executable.Plan), b.BlobSum(e.Code)),
			}
		}
	}
	return found
}

// weightsOf returns the size of each of a target's weights, and the lists of them that each executable is given.
func weightsOf(b *bundle.Bundle, target string) (sizes map[bundle.Sum]int, bindings map[string]bool) {
	sizes, bindings = map[bundle.Sum]int{}, map[string]bool{}
	for _, cluster := range b.Clusters {
		for _, blob := range cluster.Weights[target] {
			sizes[b.BlobSum(blob)] = b.BlobSize(blob)
		}
		bindings[fmt.Sprint(cluster.Hash, each(cluster.Weights[target], b.BlobSum))] = true
	}
	return sizes, bindings
}

func (d *differ) weights(target string, executables []*listing.Executable) {
	old, oldBindings := weightsOf(d.before, target)
	current, bindings := weightsOf(d.after, target)
	tally := func(of, except map[bundle.Sum]int) (count, bytes int) {
		for sum, size := range of {
			if _, shared := except[sum]; !shared {
				count, bytes = count+1, bytes+size
			}
		}
		return count, bytes
	}
	added, addedBytes := tally(current, old)
	removed, removedBytes := tally(old, current)
	change := Change{Kind: "weights", Subject: target}
	switch {
	case added+removed > 0:
		change.Text = fmt.Sprintf("%d new (%d bytes), %d gone (%d bytes), %d the same",
			added, addedBytes, removed, removedBytes, len(current)-added)
		if users := d.usersOfNewWeights(target, executables, old); len(users) > 0 {
			change.Text += "; the new ones are for " + diag.List(users)
		}
	case !maps.Equal(oldBindings, bindings) && slices.Equal(hashes(d.before), hashes(d.after)):
		change.Text = "the same values, in other places"
	default:
		return
	}
	d.add(change)
}

func hashes(b *bundle.Bundle) []bundle.Hash {
	return each(b.Clusters, func(c bundle.Cluster) bundle.Hash { return c.Hash })
}

func (d *differ) usersOfNewWeights(target string, executables []*listing.Executable, old map[bundle.Sum]int) []string {
	names := map[string]bool{}
	for _, e := range executables {
		if e.Target != target {
			continue
		}
		_, uses := e.Usage()
		for _, position := range e.Uses {
			cluster := &d.after.Clusters[position]
			for i, blob := range cluster.Weights[target] {
				if _, kept := old[d.after.BlobSum(blob)]; kept || i >= len(uses) {
					continue
				}
				for _, source := range uses[i].Sources {
					if node, known := cluster.NodeOf(source); known {
						names[node.Name] = true
					}
				}
			}
		}
	}
	return slices.Sorted(maps.Keys(names))
}

// hostOps counts the nodes of each op. Their attributes are the contents.
func hostOps(b *bundle.Bundle) facts {
	counts, _ := describeHostOps(b.HostOps)
	sites := map[string][]string{}
	for _, op := range b.HostOps {
		sites[op.Site.Op] = append(sites[op.Site.Op], fmt.Sprint(bundle.SiteSum(op.Site)))
	}
	found := facts{}
	for op, sums := range sites {
		slices.Sort(sums)
		found[op] = fact{fmt.Sprint("×", counts[op]), fmt.Sprint(slices.Compact(sums))}
	}
	return found
}

func contentsOf(b *bundle.Bundle, t *bundle.Tensor) string {
	if t == nil {
		return ""
	}
	return fmt.Sprint(t.Spec(), b.BlobSum(t.Data))
}

func state(b *bundle.Bundle) facts {
	found := facts{}
	add := func(subject string, f fact) { // names may repeat
		found[subject] = fact{strings.TrimPrefix(found[subject].text+", "+f.text, ", "), found[subject].contents + f.contents}
	}
	for _, v := range b.Variables {
		add(fmt.Sprintf("variable %q", v.Name), fact{v.Spec.String(), contentsOf(b, v.Initial)})
	}
	for _, t := range b.Tables {
		add(fmt.Sprintf("table %q", t.Name), fact{
			fmt.Sprintf("%s of %d entries", t.Site.Op, describeTable(t).Entries),
			fmt.Sprint(contentsOf(b, t.Keys), contentsOf(b, t.Values), t.Mutable),
		})
	}
	constants := each(b.Constants, func(t bundle.Tensor) string { return contentsOf(b, &t) })
	slices.Sort(constants)
	if constants = slices.Compact(constants); len(constants) > 0 {
		found["constants outside executables"] = fact{fmt.Sprint(len(constants)), strings.Join(constants, " ")}
	}
	return found
}

func provenance(b *bundle.Bundle) facts {
	p := b.Provenance
	found := facts{"format": {text: fmt.Sprint(b.Version)}, "compiler": {text: p.Compiler}, "model": {text: p.ModelDigest}}
	for key, value := range p.Options {
		found["option "+key] = fact{text: value}
	}
	for key, value := range p.Labels {
		found["label "+key] = fact{text: value}
	}
	return found
}
