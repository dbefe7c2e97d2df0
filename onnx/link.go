package onnx

import (
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/reprise/reprise/platform/kernel"
)

// Linking turns the file's messages into a graph: names become numbers, functions are written out where they are
// called, and each node's attributes are read.

// A valueID is an index into [Model.values].
type valueID int

// absent stands for an optional input or output that a node leaves out.
const absent valueID = -1

type graph struct {
	nodes   []*node
	outputs []valueID
}

type node struct {
	name, operator  string
	inputs, outputs []valueID
	spec            *operator
	compute         compute
	// branches has an If's graphs: for true, and then for false.
	branches []*graph
	// unsupported says why it cannot run. That matters only if an output needs it.
	unsupported []string

	// These come from the attributes, for rewriting and for laying out weights. summed is the dimension of a product's
	// weights that is summed over. scalesOrTurns marks a Gemm that has factors, or that transposes its first input.
	// permutation is a Transpose's.
	summed        int
	scalesOrTurns bool
	permutation   []int
	// hiddenInputs counts the last inputs, which rewriting has put there. Errors leave them out.
	hiddenInputs int

	// The rest comes from analysis. A constant node depends only on weights. One that is onHost decides a shape or a
	// branch.
	constant, onHost bool
	// lastUses lists the values of its own graph that no later node needs.
	lastUses []valueID
}

func (n *node) String() string {
	operator := strings.Trim(quoted(n.operator), `"`)
	if n.name == "" {
		return "a node of " + operator
	}
	return fmt.Sprintf("node %s (%s)", quoted(n.name), operator)
}

type linker struct {
	*Model
	dir       *folder
	functions map[functionID]*functionProto
	budget    budget
	// ifDepth counts the branches that are being linked, one within another.
	ifDepth int
}

type functionID struct{ domain, name, overload string }

// A namespace is the names of one graph, or of one call of a function.
type namespace struct {
	values map[string]valueID
	outer  *namespace
	opset  int
	// arguments has the attributes that the enclosing function was called with.
	arguments map[string]boundAttribute
	depth     int
}

// A boundAttribute is one whose graph, if it has one, sees the names of a namespace.
type boundAttribute struct {
	*attributeProto
	names *namespace
}

func (ns *namespace) inner() *namespace {
	return &namespace{
		values: map[string]valueID{}, outer: ns, opset: ns.opset, arguments: ns.arguments, depth: ns.depth + 1,
	}
}

func (ns *namespace) find(name string) (valueID, error) {
	if name == "" {
		return absent, nil
	}
	for ; ns != nil; ns = ns.outer {
		if id, ok := ns.values[name]; ok {
			return id, nil
		}
	}
	return absent, fmt.Errorf("nothing defines the value %s", quoted(name))
}

func (ns *namespace) findAll(names []string) (ids []valueID, err error) {
	ids = make([]valueID, len(names))
	for i := 0; i < len(names) && err == nil; i++ {
		ids[i], err = ns.find(names[i])
	}
	return ids, err
}

func link(file *modelProto, dir *folder) (*Model, error) {
	l := &linker{Model: &Model{info: Info{Opset: file.opsets[""]}}, dir: dir}
	l.functions = lo.KeyBy(file.functions, func(f *functionProto) functionID {
		return functionID{f.domain, f.name, f.overload}
	})
	l.checkOpset(l.info.Opset)
	names := &namespace{values: map[string]valueID{}, opset: l.info.Opset}
	if err := l.linkPorts(file.graph, names); err != nil {
		return nil, err
	}
	var err error
	l.graph, err = l.linkGraph(file.graph, names)
	return l.Model, err
}

func (l *linker) checkOpset(opset int) {
	if opset > newestOpset {
		l.refuse("opset %d; the newest that is known is %d", opset, newestOpset)
	}
}

func (m *Model) refuse(format string, args ...any) {
	m.info.Unsupported = append(m.info.Unsupported, fmt.Sprintf(format, args...))
}

func (l *linker) linkPorts(g *graphProto, names *namespace) error {
	// An old model lists its weights among its inputs too.
	isWeight := lo.Keyify(lo.Map(g.initializers, func(t *tensorProto, _ int) string { return t.name }))
	for _, input := range g.inputs {
		if lo.HasKey(isWeight, input.Name) {
			continue
		}
		id, err := l.define(names, input.Name)
		if err != nil {
			return err
		}
		if id == absent || input.lacking == "" && input.DType == kernel.AnyDType {
			return fmt.Errorf("input %s lacks a name or a type", quoted(input.Name))
		}
		l.inputs = append(l.inputs, id)
		l.info.Inputs = append(l.info.Inputs, l.checkPort("input", input))
	}
	for _, output := range g.outputs {
		l.info.Outputs = append(l.info.Outputs, l.checkPort("output", output))
	}
	if len(g.outputs) == 0 {
		return fmt.Errorf("%w: it has no outputs", errCorrupt)
	}
	return nil
}

func (l *linker) checkPort(kind string, v valueProto) Port {
	if v.lacking != "" {
		l.refuse("%s %s has %s", kind, quoted(v.Name), v.lacking)
	} else if len(v.Shape) > kernel.MaxRank {
		l.refuse("%s %s has over %d dimensions", kind, quoted(v.Name), kernel.MaxRank)
	}
	return v.Port
}

func (l *linker) define(names *namespace, name string) (valueID, error) {
	if name == "" {
		return absent, nil
	}
	if lo.HasKey(names.values, name) {
		return absent, fmt.Errorf("the value %s is defined twice", quoted(name))
	}
	names.values[name] = valueID(len(l.values))
	l.values = append(l.values, valueInfo{name: name})
	return names.values[name], nil
}

func (l *linker) linkGraph(proto *graphProto, names *namespace) (*graph, error) {
	if err := l.budget.spend(0, proto.parts()); err != nil {
		return nil, err
	}
	for _, t := range proto.initializers {
		id, err := l.define(names, t.name)
		if err == nil {
			err = l.store(id, t)
		}
		if err != nil {
			return nil, err
		}
	}
	g := &graph{}
	if err := l.linkNodes(g, proto.nodes, names); err != nil {
		return nil, err
	}
	var err error
	g.outputs, err = names.findAll(lo.Map(proto.outputs, func(v valueProto, _ int) string { return v.Name }))
	if err == nil && slices.Contains(g.outputs, absent) {
		err = fmt.Errorf("%w: an output has no name", errCorrupt)
	}
	return g, err
}

// store makes a value a weight.
func (l *linker) store(id valueID, t *tensorProto) error {
	if id == absent {
		return nil
	}
	l.values[id].stored = t
	return l.dir.locate(t)
}

// linkNodes defines every output first, since a file need not list its nodes in order.
func (l *linker) linkNodes(g *graph, protos []*nodeProto, names *namespace) error {
	if names.depth > maxNesting {
		return fmt.Errorf("its functions and graphs are nested over %d deep, or a function calls itself", maxNesting)
	}
	nodes := make([]*node, len(protos))
	for i, proto := range protos {
		if err := l.budget.spend(1, proto.parts()); err != nil {
			return err
		}
		nodes[i] = &node{name: proto.name, operator: proto.operator}
		for _, name := range proto.outputs {
			id, err := l.define(names, name)
			if err != nil {
				return fmt.Errorf("%v: %w", nodes[i], err)
			}
			nodes[i].outputs = append(nodes[i].outputs, id)
		}
	}
	for i, proto := range protos {
		if err := l.linkNode(g, nodes[i], proto, names); err != nil {
			return fmt.Errorf("%v: %w", nodes[i], err)
		}
	}
	return nil
}

func (l *linker) linkNode(g *graph, n *node, proto *nodeProto, names *namespace) (err error) {
	n.inputs, err = names.findAll(proto.inputs)
	if err != nil {
		return err
	}
	given := bind(proto.attributes, names)
	if f := l.functions[functionID{proto.domain, proto.operator, proto.overload}]; f != nil {
		return l.writeOut(g, n, f, given, names)
	}

	if err := l.budget.spend(0, lo.SumBy(lo.Values(given), boundAttribute.valueParts)); err != nil {
		return err
	}
	n.spec = operators[proto.operator]
	a := &attributes{node: n, opset: names.opset, unread: given}
	switch {
	case proto.domain != "":
		n.operator = proto.domain + "." + proto.operator
		n.spec = nil
		n.unsupported = []string{""}
	case n.operator == "Constant":
		return l.linkConstant(g, a)
	case n.spec == nil:
		n.unsupported = []string{""}
	case n.operator == "If":
		err = l.linkIf(a)
	default:
		n.compute = n.spec.build(a)
	}
	g.nodes = append(g.nodes, n)
	if err != nil || n.spec == nil {
		return err
	}
	return a.finish()
}

// bind resolves a node's attributes. One that refers to an attribute which the function was not given is left out.
func bind(protos []*attributeProto, names *namespace) map[string]boundAttribute {
	bound := make(map[string]boundAttribute, len(protos))
	for _, a := range protos {
		if a.reference == "" {
			bound[a.name] = boundAttribute{a, names}
		} else if argument, ok := names.arguments[a.reference]; ok {
			bound[a.name] = argument
		}
	}
	return bound
}

// writeOut adds the nodes of a function in place of a call.
func (l *linker) writeOut(
	g *graph, call *node, f *functionProto, given map[string]boundAttribute, caller *namespace,
) error {
	if len(call.inputs) > len(f.inputs) || len(call.outputs) > len(f.outputs) {
		return fmt.Errorf("the function has only %d inputs and %d outputs", len(f.inputs), len(f.outputs))
	}
	// Each output becomes a node of Identity.
	if err := l.budget.spend(len(call.outputs), f.parts()); err != nil {
		return err
	}
	opset := lo.ValueOr(f.opsets, "", caller.opset)
	l.checkOpset(opset)
	names := &namespace{values: map[string]valueID{}, opset: opset, depth: caller.depth + 1}
	names.arguments = lo.Assign(bind(f.defaults, names), given)
	for i, name := range f.inputs {
		names.values[name] = lo.NthOr(call.inputs, i, absent)
	}
	if err := l.linkNodes(g, f.nodes, names); err != nil {
		return err
	}
	for i, output := range call.outputs {
		result, err := names.find(f.outputs[i])
		if err != nil {
			return err
		}
		if output != absent && result == absent {
			return fmt.Errorf("the function gives no output %d", i)
		}
		g.nodes = append(g.nodes, &node{
			name: call.name, operator: "Identity", inputs: []valueID{result}, outputs: []valueID{output},
			spec: operators["Identity"], compute: identity,
		})
	}
	return nil
}

func (l *linker) linkIf(a *attributes) error {
	for _, name := range []string{"then_branch", "else_branch"} {
		a.require(name)
		attribute := a.take(name, graphKind)
		if attribute.attributeProto == nil || attribute.graph == nil {
			return fmt.Errorf("it has no graph for %s", name)
		}
		names := attribute.names.inner()
		// The graph may have been passed down through functions, which count too.
		names.depth = max(names.depth, l.ifDepth+1)
		l.ifDepth++
		branch, err := l.linkGraph(attribute.graph, names)
		l.ifDepth--
		if err != nil {
			return err
		}
		if len(branch.outputs) != len(a.node.outputs) {
			return fmt.Errorf("it has %d outputs, and its %s has %d", len(a.node.outputs), name, len(branch.outputs))
		}
		a.node.branches = append(a.node.branches, branch)
	}
	return nil
}

// linkConstant makes the node's output a weight, unless it is of a kind that is not supported.
func (l *linker) linkConstant(g *graph, a *attributes) error {
	n := a.node
	if len(n.outputs) != 1 || len(a.unread) != 1 {
		return fmt.Errorf("it has %d outputs and %d attributes, and must have one of each",
			len(n.outputs), len(a.unread))
	}
	toFloat32 := func(v float64, _ int) float32 { return float32(v) }
	var array Array
	switch {
	case a.has("value"):
		if t := a.tensor("value"); t != nil {
			return l.store(n.outputs[0], t)
		}
	case a.has("value_float"):
		array = Scalar(float32(a.float("value_float", 0)))
	case a.has("value_floats"):
		array = NewArray(lo.Map(a.floats("value_floats"), toFloat32))
	case a.has("value_int"):
		array = Scalar(int64(a.int("value_int", 0)))
	case a.has("value_ints"):
		array = intArray(a.ints("value_ints"))
	default:
		n.unsupported = []string{"the attribute " + quoted(lo.Keys(a.unread)[0])}
		g.nodes = append(g.nodes, n)
		return nil
	}
	if a.err != nil {
		return a.err
	}
	return l.store(n.outputs[0], &tensorProto{layout: array.layout, data: array.data})
}

func intArray(ints []int) Array {
	return NewArray(lo.Map(ints, func(n, _ int) int64 { return int64(n) }))
}
