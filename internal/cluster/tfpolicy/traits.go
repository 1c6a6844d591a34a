package tfpolicy

import (
	"cmp"
	"slices"
	"strings"

	"github.com/kiln-aot/kiln/internal/graph"
)

// traits is what the rules need to know of a cluster.
type traits struct {
	size           int
	work           int // nodes besides Const and Identity
	hasControlFlow bool
	requested      bool // by an attribute
	deadness       predicate
	scope          string
	unit           string
	placement      placement
	feeders        []placement // the distinct placements of the candidates that feed it
}

// Allow implements cluster.Policy.
func (m *marker) Allow(from, to int) bool {
	a, b := &m.traits[from], &m.traits[to]
	if a.unit != "" || b.unit != "" {
		return a.unit == b.unit
	}
	if a.deadness != b.deadness || a.scope != b.scope && a.scope != "" && b.scope != "" {
		return false
	}
	if _, ok := a.placement.join(b.placement); !ok {
		return false
	}
	// Otherwise the work of from would have to wait for a device that it did not depend on.
	for _, feeder := range b.feeders {
		_, fitsFrom := a.placement.join(feeder)
		if _, fitsTo := b.placement.join(feeder); !fitsFrom || !fitsTo {
			return false
		}
	}
	return m.resources.allows(from, to)
}

// Merged implements cluster.Policy.
func (m *marker) Merged(kept, absorbed int) {
	a, b := &m.traits[kept], &m.traits[absorbed]
	a.size += b.size
	a.work += b.work
	a.hasControlFlow = a.hasControlFlow || b.hasControlFlow
	a.requested = a.requested || b.requested
	a.scope = cmp.Or(a.scope, b.scope)
	a.placement, _ = a.placement.join(b.placement)
	for _, feeder := range b.feeders {
		a.addFeeder(feeder)
	}
	m.resources.merged(kept, absorbed)
}

func (t *traits) addFeeder(feeder placement) {
	if !slices.Contains(t.feeders, feeder) {
		t.feeders = append(t.feeders, feeder)
	}
}

// describeNodes gives each candidate the traits of a cluster of its own.
func (m *marker) describeNodes(deadness map[*graph.Node]predicate) {
	scopeAttr := "_XlaInternalScope"
	if m.options.ExplicitOnly {
		scopeAttr = "_XlaScope"
	}
	devices := map[string]placement{}
	m.traits = make([]traits, len(m.nodes))
	for i, node := range m.nodes {
		if !m.candidate[i] {
			continue
		}
		if _, ok := devices[node.Device]; !ok {
			devices[node.Device] = placementOn(node.Device)
		}
		t := traits{size: 1, deadness: deadness[node], placement: devices[node.Device], unit: unitOf(node)}
		if node.Op != "Const" && node.Op != "Identity" {
			t.work = 1
		}
		if takesResource(node) || givesType(node, graph.Resource) {
			t.placement.resources = t.placement.runsOn()
		}
		t.hasControlFlow = isControlFlow(node)
		t.requested = t.unit != "" ||
			xlaAttr(node, "_XlaCompile", m.library) == true || xlaAttr(node, "_XlaMustCompile", m.library) == true
		t.scope, _ = xlaAttr(node, scopeAttr, m.library).(string)
		m.traits[i] = t
	}
	for _, edge := range m.edges {
		if m.candidate[edge.From] && m.candidate[edge.To] {
			m.traits[edge.To].addFeeder(m.traits[edge.From].placement)
		}
	}
}

// placement names the devices of a cluster's nodes. Each is empty if there is none.
type placement struct {
	cpu, gpu  string
	resources string // the device of the nodes that touch a variable
}

// defaultsInDeviceName are left out, so that "/job:localhost/replica:0/task:0/device:GPU:0" is "/gpu:0".
var defaultsInDeviceName = strings.NewReplacer(
	"/job:localhost", "", "/replica:0", "", "/task:0", "", "device:", "", ":*", ":0",
)

func placementOn(device string) placement {
	name := defaultsInDeviceName.Replace(strings.ToLower(device))
	if name != "" && name[0] != '/' {
		name = "/" + name
	}
	last := name[strings.LastIndexByte(name, '/')+1:]
	switch kind, _, hasIndex := strings.Cut(last, ":"); {
	case kind == "" || kind == "job" || kind == "replica" || kind == "task":
		return placement{gpu: name + "/gpu:0"}
	case !hasIndex:
		return placementOn(name + ":0")
	case strings.HasSuffix(kind, "cpu"):
		return placement{cpu: name}
	default:
		return placement{gpu: name}
	}
}

func (p placement) runsOn() string { return cmp.Or(p.gpu, p.cpu) }

// join allows one CPU and one GPU, with all variables on the device that runs the cluster.
func (p placement) join(other placement) (placement, bool) {
	agree := func(a, b string) bool { return a == b || a == "" || b == "" }
	joined := placement{cmp.Or(p.cpu, other.cpu), cmp.Or(p.gpu, other.gpu), cmp.Or(p.resources, other.resources)}
	return joined, agree(p.cpu, other.cpu) && agree(p.gpu, other.gpu) &&
		agree(p.resources, joined.runsOn()) && agree(other.resources, joined.runsOn())
}
