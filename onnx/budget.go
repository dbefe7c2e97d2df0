package onnx

import (
	"fmt"

	"github.com/samber/lo"
)

// A budget counts the work of linking, which a small file can multiply by calling its functions many times.
type budget struct{ nodes, parts int }

// spend counts work that is about to be done, and fails if that is too much.
func (b *budget) spend(nodes, parts int) error {
	b.nodes += nodes
	b.parts += parts
	if b.nodes > maxNodes || b.parts > maxParts {
		return fmt.Errorf("with its functions written out, it has over %d nodes or %d inputs, outputs and attributes",
			maxNodes, maxParts)
	}
	return nil
}

func textParts(text string) int { return 1 + len(text)/textBytesPerPart }

func listParts(texts []string) int { return lo.SumBy(texts, textParts) }

// parts leaves out the values of the node's attributes, which may come from a function's caller.
func (n *nodeProto) parts() int {
	kind := (len(n.domain) + len(n.operator) + len(n.overload)) / textBytesPerPart
	return kind + listParts(n.inputs) + listParts(n.outputs) + lo.SumBy(n.attributes, (*attributeProto).nameParts)
}

func (a *attributeProto) nameParts() int {
	return textParts(a.name) + len(a.reference)/textBytesPerPart
}

func (a boundAttribute) valueParts() int { return len(a.ints) + len(a.floats) + listParts(a.texts) }

// parts leaves out the function's nodes.
func (f *functionProto) parts() int {
	return listParts(f.inputs) + listParts(f.outputs) + lo.SumBy(f.defaults, (*attributeProto).nameParts)
}

// parts leaves out the graph's nodes.
func (g *graphProto) parts() int {
	weights := lo.SumBy(g.initializers, func(t *tensorProto) int { return textParts(t.name) })
	outputs := lo.SumBy(g.outputs, func(v valueProto) int { return textParts(v.Name) })
	return weights + outputs
}
