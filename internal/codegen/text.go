package codegen

import (
	"fmt"
	"strings"

	"github.com/reprise/reprise/platform/kernel"
)

// String returns the program's loops, and a line for each node.
func (p *Program) String() string {
	var text strings.Builder
	fmt.Fprint(&text, p.family)
	for l, loop := range p.loops {
		fmt.Fprintf(&text, " c%d<%d:%v", l, loop.length, loop.role)
	}
	for id := range p.nodes {
		n := &p.nodes[id]
		if n.hasEffect() {
			fmt.Fprintf(&text, "\n  %s", p.nodeText(n))
		} else {
			fmt.Fprintf(&text, "\n  v%d:%v = %s", id, n.dtype, p.nodeText(n))
		}
	}
	return text.String()
}

func (p *Program) nodeText(n *node) string {
	args := make([]string, len(n.args))
	for i, arg := range n.args {
		args[i] = fmt.Sprint("v", arg)
	}
	list := "(" + strings.Join(args, ", ") + ")"
	switch n.kind {
	case constantNode, scalarNode:
		value := kernel.ScalarArg(n.dtype, n.bits)
		return value.Text(0)
	case positionNode:
		return n.at.String()
	case loadNode, storeNode:
		return accessText(n, args)
	case callNode:
		return n.function.name + list
	case reduceNode:
		return "reduce_" + n.function.name + list
	default:
		return [...]string{castNode: "cast", dotNode: "dot", attendNode: "attend", checkNode: "assert"}[n.kind] + list
	}
}

func accessText(n *node, args []string) string {
	index := n.at.String()
	if n.args[offsetArg] != none {
		index += " + " + args[offsetArg]
	}
	text := fmt.Sprintf("t%d[%s]", n.tensor, index)
	if n.kind == storeNode && n.function != nil {
		text = fmt.Sprintf("%s = %s(%[1]s, %[3]s)", text, n.function.name, args[storedArg])
	} else if n.kind == storeNode {
		text += " = " + args[storedArg]
	}
	if n.args[guardArg] != none {
		text += " if " + args[guardArg]
	}
	return text
}

func (x Index) String() string {
	var terms []string
	for l, stride := range x.strides {
		if stride == 1 {
			terms = append(terms, fmt.Sprint("c", l))
		} else if stride != 0 {
			terms = append(terms, fmt.Sprintf("%d*c%d", stride, l))
		}
	}
	if x.offset != 0 || len(terms) == 0 {
		terms = append(terms, fmt.Sprint(x.offset))
	}
	return strings.Join(terms, " + ")
}
