package bundle

import (
	"fmt"
	"strconv"

	"github.com/kiln-aot/kiln/internal/bytecode"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/tensor"
)

// Operand is the manifest's bytecode.Resolver.
func (m *Manifest) Operand(op bytecode.Opcode, index int) (bytecode.Operand, bool) {
	switch {
	case index < 0:
	case op == bytecode.Constant && index < len(m.Constants):
		constant := m.Constants[index]
		return bytecode.Operand{Text: constant.Spec().String(), Results: []tensor.DType{constant.DType}}, true
	case op == bytecode.Table && index < len(m.Tables):
		return bytecode.Operand{Text: strconv.Quote(m.Tables[index].Name), Results: []tensor.DType{graph.Resource}}, true
	case op == bytecode.Launch && index < len(m.Clusters):
		cluster := &m.Clusters[index]
		args, results := dtypes(cluster.Args), dtypes(cluster.Results)
		return bytecode.Operand{Text: cluster.Hash.Short(), Args: args, Results: results}, true
	case op == bytecode.Host && index < len(m.HostOps):
		host := &m.HostOps[index]
		text := fmt.Sprintf("%s %q", host.Site.Op, host.Node)
		return bytecode.Operand{Text: text, AnyArgs: true, Results: host.Site.OutputTypes}, true
	case op == bytecode.Read && index < len(m.Variables):
		variable := &m.Variables[index]
		return bytecode.Operand{Text: strconv.Quote(variable.Name), Results: []tensor.DType{variable.Spec.DType}}, true
	case op == bytecode.Write && index < len(m.Variables):
		variable := &m.Variables[index]
		return bytecode.Operand{Text: strconv.Quote(variable.Name), Args: []tensor.DType{variable.Spec.DType}}, true
	}
	return bytecode.Operand{}, false
}
