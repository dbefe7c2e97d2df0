package onnx

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"
)

// valueInfo is what is known of a value before any call.
type valueInfo struct {
	name string
	// stored is set for a weight. That is constant, and so is whatever depends only on constants.
	stored   *tensorProto
	constant bool
	// decides is a node whose output's shape, or whose branch, depends on this value. The host must then know it.
	decides *node
	// onDevice says that a kernel may read it, multiplied that a product does, and folded that a constant node does.
	onDevice, multiplied, folded bool
	// inspected says that a node asks for its shape or its type.
	inspected bool
	// role is what all the kernels that read it take it for. It is zero if they differ.
	role weightRole
}

func (v *valueInfo) isUsed() bool { return v.onDevice || v.folded || v.inspected || v.decides != nil }

// analyze finds what can be computed at Open, what must be computed on the host, and all that is not supported.
func (m *Model) analyze() error {
	if err := m.markValues(); err != nil {
		return err
	}
	m.checkHostInputs()
	m.checkNodes()
	for _, v := range m.values {
		if v.stored != nil && v.stored.lacking != "" && v.isUsed() {
			m.refuse("tensor %s has %s", quoted(v.name), v.stored.lacking)
		}
	}
	return nil
}

// markValues sorts the nodes, and works out anew what is known of each value.
func (m *Model) markValues() error {
	if err := sortNodes(m.graph, len(m.values)); err != nil {
		return err
	}
	for id, v := range m.values {
		m.values[id] = valueInfo{name: v.name, stored: v.stored, constant: v.stored != nil}
	}
	m.graph.walk(m.markConstant)
	for _, id := range m.graph.outputs {
		m.values[id].onDevice = true
	}
	m.markUses(m.graph)
	return nil
}

// walk visits every node in order, and an If after its branches.
func (g *graph) walk(visit func(*node)) {
	for _, n := range g.nodes {
		for _, branch := range n.branches {
			branch.walk(visit)
		}
		visit(n)
	}
}

func (m *Model) markConstant(n *node) {
	isConstant := func(id valueID) bool { return id == absent || m.values[id].constant }
	n.constant = n.compute != nil && lo.EveryBy(n.inputs, isConstant)
	for _, id := range n.outputs {
		if id != absent {
			m.values[id].constant = n.constant
		}
	}
}

// markUses works back from a graph's outputs, and says where each value is needed.
func (m *Model) markUses(g *graph) {
	for _, n := range slices.Backward(g.nodes) {
		var result valueInfo // what is asked of any of its outputs
		for i, id := range n.outputs {
			if id == absent {
				continue
			}
			result.addUses(m.values[id])
			for _, branch := range n.branches {
				m.values[branch.outputs[i]].addUses(m.values[id])
			}
		}
		for _, branch := range n.branches {
			m.markUses(branch)
		}
		n.onHost = result.decides != nil
		for i, id := range n.inputs {
			if id != absent {
				m.markInput(n, i, result)
			}
		}
	}
}

func (v *valueInfo) addUses(other valueInfo) {
	v.decides = lo.CoalesceOrEmpty(v.decides, other.decides)
	v.onDevice = v.onDevice || other.onDevice
	v.inspected = v.inspected || other.inspected
}

func (m *Model) markInput(n *node, i int, result valueInfo) {
	v := &m.values[n.inputs[i]]
	switch {
	case n.spec == nil:
	case n.constant:
		v.folded = true
	case slices.Contains(n.spec.layoutOnly, i):
		v.inspected = true
	case slices.Contains(n.spec.onHost, i):
		v.decides = n
	case n.onHost:
		v.decides = result.decides
	default:
		role := n.roleOf(i)
		v.role = lo.Ternary(v.onDevice && v.role != role, weightRole{}, role)
		v.onDevice = true
		v.multiplied = v.multiplied || n.spec.narrows(i) || n.spec == linearOperator
	}
}

// checkHostInputs marks the inputs that decide a shape or a branch. A large one is data, which belongs on the device.
func (m *Model) checkHostInputs() {
	for i, id := range m.inputs {
		port, decides := &m.info.Inputs[i], m.values[id].decides
		if decides == nil {
			continue
		}
		port.OnHost = true
		elements := 1
		for _, dim := range port.Shape {
			if dim.Length == Dynamic && len(port.Shape) > 1 {
				elements = maxHostInput + 1
			}
			elements = min(elements*min(max(dim.Length, 1), maxHostInput+1), maxHostInput+1)
		}
		if elements > maxHostInput {
			what := lo.Ternary(len(decides.branches) > 0, "branch", "output's shape")
			m.refuse("%v, whose %s depends on the data of input %v", decides, what, *port)
		}
	}
}

// checkNodes counts the operators, and names each thing that is not supported once.
func (m *Model) checkNodes() {
	m.info.Operators = map[string]int{}
	refused := map[string][]*node{}
	m.graph.walk(func(n *node) {
		m.info.Operators[n.operator]++
		if m.mayTrain(n) {
			n.unsupported = append(n.unsupported, "a training mode that is not a constant false")
		}
		for _, detail := range n.unsupported {
			what := "operator " + strings.Trim(quoted(n.operator), `"`)
			if detail != "" {
				what += " with " + detail
			} else if slices.Contains(dataDependent, n.operator) {
				what += ", whose output's shape depends on the data"
			}
			refused[what] = append(refused[what], n)
		}
	})
	for _, what := range slices.Sorted(maps.Keys(refused)) {
		m.refuse("%s%s", what, where(refused[what]))
	}
}

// mayTrain reports whether a node is a Dropout that could be told to drop anything.
func (m *Model) mayTrain(n *node) bool {
	mode := lo.NthOr(n.inputs, 2, absent)
	if n.operator != "Dropout" || mode == absent {
		return false
	}
	stored := m.values[mode].stored
	return stored == nil || !slices.Equal(stored.data, []byte{0})
}

// dataDependent lists the operators that no graph could hold.
var dataDependent = []string{"NonZero", "Unique", "Compress", "NonMaxSuppression"}

func where(nodes []*node) string {
	switch {
	case nodes[0].name == "":
		return ""
	case len(nodes) == 1:
		return ", in node " + quoted(nodes[0].name)
	default:
		return fmt.Sprintf(", in node %s and %d more", quoted(nodes[0].name), len(nodes)-1)
	}
}
