package graphpass

import (
	"cmp"
	"regexp"
	"strconv"

	"github.com/kiln-aot/kiln/internal/graph"
)

// identities pass each input on to the matching output. NoOp and ControlTrigger have none of either.
var identities = setOf("Identity", "IdentityN", "RefIdentity", "Snapshot", "StopGradient", "PreventGradient",
	"GuaranteeConst", "PlaceholderWithDefault", "NoOp", "ControlTrigger", "DisableCopyOnRead", "_EagerConst")

// anonymousCall matches the end of a call's name where that says nothing about the call.
var anonymousCall = regexp.MustCompile(`(^|/)(Stateful)?PartitionedCall(_\d+)?$`)

// inlineCalls replaces each call with its body, drops identities, and gives each node a name of its own.
func inlineCalls(top *graph.Graph) {
	in := inliner{uses: map[string]int{}}
	for _, param := range top.Params {
		in.uses[param.Name]++
	}
	rewrite(top, in.visitor("", ""))
}

type inliner struct{ uses map[string]int }

// visitor handles nodes whose names get a prefix, and which may lie inside a call that must be compiled.
func (in *inliner) visitor(prefix, mustCompile string) func(*rewriter, *graph.Node) {
	return func(r *rewriter, n *graph.Node) {
		name := prefix + n.Name
		switch {
		case identities[n.Op]:
			for i := range n.Outputs {
				r.forward(n.Out(i), n.Inputs[i])
			}
		case n.Op == graph.CallOp:
			body, within := n.Bodies[0], mustCompile
			if n.Attrs["_XlaMustCompile"] == true || body.Attrs["_XlaMustCompile"] == true {
				within = cmp.Or(mustCompile, body.Name)
			}
			for i, param := range body.Params {
				r.forward(param.Out(0), n.Inputs[i])
			}
			scope := anonymousCall.ReplaceAllString(name, "")
			if scope != "" {
				scope += "/"
			}
			for i, result := range r.splice(body, in.visitor(scope, within)) {
				r.forward(n.Out(i), result)
			}
		default:
			n.Name, n.MustCompile = in.unique(name), mustCompile
			for _, body := range n.Bodies {
				rewrite(body, in.visitor(prefix, mustCompile))
			}
			r.keep(n)
		}
	}
}

// unique numbers a name from its second use on, with a sign that TensorFlow's own names can't hold.
func (in *inliner) unique(name string) string {
	if in.uses[name]++; in.uses[name] > 1 {
		return name + "#" + strconv.Itoa(in.uses[name])
	}
	return name
}
