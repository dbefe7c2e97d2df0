package codegen

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/reprise/reprise/platform/kernel"
)

// A block is a C++ scope in which nodes are computed. It may take several adjacent points of one loop at a time. The
// nodes that vary over that loop are then vectors, indexed by j.
type block struct {
	*writer
	// names has the C++ for each node that has been computed, and defined the indices that have a variable.
	names   map[nodeID]string
	defined map[Index]bool
	// vectorLoop is -1 if width is 1.
	vectorLoop, width int
	// condition, if it is not empty, guards every load.
	condition string
}

func (w *writer) newBlock() *block {
	return &block{writer: w, names: map[nodeID]string{}, defined: map[Index]bool{}, vectorLoop: -1, width: 1}
}

// vectorized returns a scope within b that takes width points of a role at a time.
func (b *block) vectorized(role Role, width int) *block {
	inner := b.newBlock()
	maps.Copy(inner.names, b.names)
	maps.Copy(inner.defined, b.defined)
	if width > 1 {
		inner.vectorLoop = b.innermost(role)
		inner.width = width
	}
	return inner
}

func (b *block) knows(id nodeID) bool { return b.names[id] != "" }

func (b *block) isVector(id nodeID) bool { return id != none && b.dependence[id].has(b.vectorLoop) }

// element returns a node's value at point j.
func (b *block) element(id nodeID) string {
	if b.isVector(id) {
		return b.names[id] + "[j]"
	}
	return b.names[id]
}

// vector returns a node's values at all the block's points.
func (b *block) vector(id nodeID) string {
	if b.isVector(id) {
		return b.names[id]
	}
	return fmt.Sprintf("gen::repeat<%d>(%s)", b.width, b.names[id])
}

// typeOf returns the C++ type of a node's variable.
func (b *block) typeOf(id nodeID) string {
	if b.isVector(id) {
		return fmt.Sprintf("gen::Vector<%s, %d>", cType(b.nodes[id].dtype), b.width)
	}
	return cType(b.nodes[id].dtype)
}

// each returns what goes before a statement to repeat it for every point, if the node differs between them.
func (b *block) each(id nodeID) string {
	if b.isVector(id) {
		return fmt.Sprintf("EACH(j, %d) ", b.width)
	}
	return ""
}

// compute defines a variable for each root, and for all that those need.
func (b *block) compute(roots ...nodeID) {
	for _, id := range b.needs(roots, b.knows) {
		b.define(id)
	}
}

func (b *block) define(id nodeID) {
	n := &b.nodes[id]
	name := fmt.Sprint("v", id)
	switch {
	case n.kind == loadNode && b.movesWhole(n):
		b.line("const auto %s = %s;", name, b.wholeLoad(n))
	case b.isVector(id):
		value := b.expression(id)
		b.line("%s %s;", b.typeOf(id), name)
		b.line("%s%s[j] = %s;", b.each(id), name, value)
	default:
		b.line("const %s %s = %s;", b.typeOf(id), name, b.expression(id))
	}
	b.names[id] = name
}

func (b *block) wholeLoad(n *node) string {
	place := fmt.Sprintf("t%d + %s", n.tensor, b.address(n, false))
	if guard := b.loadGuard(n); guard != "" {
		return fmt.Sprintf("gen::load_if<%d>(%s, %s)", b.width, guard, place)
	}
	return fmt.Sprintf("gen::load<%d>(%s)", b.width, place)
}

// expression returns the C++ for a node at point j.
func (b *block) expression(id nodeID) string {
	n := &b.nodes[id]
	switch n.kind {
	case scalarNode:
		if n.dtype == scalarType(n.dtype) {
			return scalarName(id)
		}
		return fmt.Sprintf("gen::from_bits<%s>(%s)", cType(n.dtype), scalarName(id))
	case positionNode:
		return strings.Join(b.position(*n.at, true), " + ")
	case loadNode:
		return b.guarded(n, fmt.Sprintf("t%d[%s]", n.tensor, b.address(n, true)))
	default:
		return b.arithmetic(n, b.element)
	}
}

// arithmetic returns the C++ for a constant, a cast or a call, given that for its arguments.
func (p *Program) arithmetic(n *node, text func(nodeID) string) string {
	var args []string
	for _, arg := range n.args {
		args = append(args, text(arg))
	}
	switch {
	case n.kind == constantNode:
		return literal(n.dtype, n.bits)
	case n.kind == castNode:
		return fill(castCPP(p.nodes[n.args[0]].dtype, n.dtype), args...)
	case n.function.params != nil:
		params := strings.Join(n.function.params, ", ")
		return fmt.Sprintf("[](%s) -> float { return %s; }(%s)", params, p.formOf(n).cpp, strings.Join(args, ", "))
	default:
		return fill(p.formOf(n).cpp, args...)
	}
}

func fill(pattern string, args ...string) string {
	for i, arg := range args {
		pattern = strings.ReplaceAll(pattern, "$"+strconv.Itoa(i), arg)
	}
	return pattern
}

func literal(dtype kernel.DType, bits uint64) string {
	const exactLimit = 1 << 31
	switch classOf(dtype) {
	case float32Class:
		if v := fromFloat32(bits); !math.IsNaN(v) && !math.IsInf(v, 0) {
			return decimal(v, 32) + "f"
		}
	case float64Class:
		if v := math.Float64frombits(bits); !math.IsNaN(v) && !math.IsInf(v, 0) {
			return decimal(v, 64)
		}
	default:
		if v := int64(bits); -exactLimit < v && v < exactLimit {
			return strconv.FormatInt(v, 10)
		}
	}
	return fmt.Sprintf("gen::from_bits<%s>(%#xULL)", cType(dtype), bits)
}

// decimal returns the shortest literal that is read as that float.
func decimal(v float64, bits int) string {
	text := strconv.FormatFloat(v, 'g', -1, bits)
	if !strings.ContainsAny(text, ".e") {
		text += ".0"
	}
	return text
}

// position returns the terms of an index: at point j if perPoint is set, and otherwise at the block's first.
func (b *block) position(x Index, perPoint bool) []string {
	name := fmt.Sprint("i", b.indexNumber(x))
	if !b.defined[x] {
		b.line("const I %s = %s;", name, b.indexText(x))
		b.defined[x] = true
	}
	if perPoint && b.vectorLoop >= 0 {
		return append([]string{name}, b.strided("j", x, b.vectorLoop)...)
	}
	return []string{name}
}

// address returns the number of the element that a node loads or stores.
func (b *block) address(n *node, perPoint bool) string {
	terms := b.position(*n.at, perPoint)
	if offset := n.args[offsetArg]; offset != none {
		terms = append(terms, b.element(offset))
	}
	return strings.Join(terms, " + ")
}

// loadGuard returns the condition for a load, which is empty if there is none.
func (b *block) loadGuard(n *node) string {
	switch guard := n.args[guardArg]; {
	case guard == none:
		return b.condition
	case b.condition == "":
		return b.element(guard)
	default:
		return b.condition + " & " + b.element(guard)
	}
}

func (b *block) guarded(n *node, value string) string {
	if guard := b.loadGuard(n); guard != "" {
		return fmt.Sprintf("%s ? %s : 0", guard, value)
	}
	return value
}

// movesWhole reports whether a load or a store can move its whole vector at once. If so, it notes the alignment that
// the kernel then relies on.
func (b *block) movesWhole(n *node) bool {
	if b.vectorLoop < 0 || n.at.strides[b.vectorLoop] != 1 || n.function != nil {
		return false
	}
	if b.isVector(n.args[offsetArg]) || b.isVector(n.args[guardArg]) {
		return false
	}
	divisor := gcd(abs(n.at.offset), n.granule)
	for l := range b.loops {
		if l != b.vectorLoop {
			divisor = gcd(divisor, abs(n.at.strides[l]))
		}
	}
	alignment := min(b.width*n.dtype.Size(), kernel.MaxAlign)
	if divisor*n.dtype.Size()%alignment != 0 || b.tensors[n.tensor].Alignment() < alignment {
		return false
	}
	b.alignments[n.tensor] = max(b.alignments[n.tensor], alignment)
	return true
}

// argsOf returns all that the nodes take.
func (p *Program) argsOf(ids []nodeID) (args []nodeID) {
	for _, id := range ids {
		args = append(args, p.nodes[id].args...)
	}
	return slices.DeleteFunc(args, func(id nodeID) bool { return id == none })
}

// writeEffects computes all that some stores and checks need, and then carries them out.
func (b *block) writeEffects(effects []nodeID) {
	b.compute(b.argsOf(effects)...)
	for _, id := range effects {
		b.writeEffect(id)
	}
}

func (b *block) writeEffect(id nodeID) {
	n := &b.nodes[id]
	if n.kind == checkNode {
		a := n.assertion
		b.line("%sif (!%s) fail(asserts, %q, %q, %q, %d, %q);",
			b.each(id), b.element(n.args[0]), a.Condition, a.Message, a.File, a.Line, a.Function)
		return
	}
	condition := ""
	if guard := n.args[guardArg]; guard != none {
		condition = fmt.Sprintf("if (%s) ", b.element(guard))
	}
	if b.movesWhole(n) {
		b.line("%sgen::store(t%d + %s, %s);", condition, n.tensor, b.address(n, false), b.vector(n.args[storedArg]))
		return
	}
	place := fmt.Sprintf("t%d[%s]", n.tensor, b.address(n, true))
	value := b.element(n.args[storedArg])
	if n.function != nil {
		value = fill(b.formOf(n).cpp, place, value)
	}
	b.line("%s%s%s = %s;", b.each(id), condition, place, value)
}
