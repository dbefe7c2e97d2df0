package codegen

import (
	"fmt"
	"slices"

	"github.com/reprise/reprise/platform/kernel"
)

// The kernels of these two families are templates in the prelude. What is generated is the functions through which they
// read their operands and finish their results.

// An access says how such a function moves a matrix: width elements at a time, along one of its two roles.
type access struct {
	first, second Role
	along         Role
	width         int
}

func (a access) String() string {
	return fmt.Sprintf("gen::Access<%d, %t>", a.width, a.along == a.second)
}

// chooseAccess goes along the second role, unless the first tensor that the roots touch is laid out along the first.
func (p *Program) chooseAccess(roots []nodeID, first, second Role, widest int) access {
	a := access{first: first, second: second, along: second}
	for _, id := range roots {
		n := &p.nodes[id]
		if !n.accessesMemory() {
			continue
		}
		if abs(p.innermostStride(n, first)) == 1 {
			a.along = first
		}
		break
	}
	a.width = p.widthOf(a.along, widest)
	return a
}

// innermostStride returns how far a load or a store moves from one point of a role to the next.
func (p *Program) innermostStride(n *node, role Role) int {
	if l := p.innermost(role); l >= 0 {
		return n.at.strides[l]
	}
	return 0
}

func (p *Program) readAccess(operand nodeID, first, second Role) access {
	widest := kernel.MaxAlign / p.nodes[operand].dtype.Size()
	return p.chooseAccess(p.needs([]nodeID{operand}, nothingKnown), first, second, widest)
}

// fixedAccess goes along the given role, whatever the layout.
func (w *writer) fixedAccess(first, second, along Role, widest int) access {
	return access{first: first, second: second, along: along, width: w.widthOf(along, widest)}
}

// openFunction starts a function of a batch and two more counters, and returns its scope.
func (w *writer) openFunction(name string, a access, moreParams string) *block {
	w.open("const auto %s = [&](I outer, I %v, I %v%s) __attribute__((always_inline))",
		name, a.first, a.second, moreParams)
	for _, role := range []Role{Outer, a.first, a.second} {
		w.writeCounters(role)
	}
	return w.newBlock().vectorized(a.along, a.width)
}

func (w *writer) writeReader(name string, operand nodeID, a access) {
	var b *block
	if w.tiling.direct {
		b = w.openFunction(name, a, ", bool wanted")
		b.condition = "wanted"
	} else {
		b = w.openFunction(name, a, "")
	}
	b.compute(operand)
	w.line("return %s;", b.vector(operand))
	w.close(";")
}

// writeFinish writes the function that loads all that the stores need apart from the sums. It returns another, which is
// given the sums and stores what the program makes of them.
func (w *writer) writeFinish(sums nodeID, a access) {
	b := w.openFunction("finish", a, "")
	stores := w.find(storeNode)
	isSums := func(id nodeID) bool { return id == sums }
	for _, id := range w.needs(w.argsOf(stores), isSums) {
		if w.nodes[id].kind == loadNode && !slices.Contains(w.needs([]nodeID{id}, nothingKnown), sums) {
			b.compute(id)
		}
	}
	w.open("return [=](gen::Vector<float, %d> sums) __attribute__((always_inline))", a.width)
	b.names[sums] = "sums[0]"
	if b.isVector(sums) {
		b.names[sums] = "sums"
	}
	b.writeEffects(stores)
	w.close(";")
	w.close(";")
}

// typeName returns the header's constant for one of the basic float types.
func typeName(dtype kernel.DType) string {
	return [...]string{kernel.Float32: "Float32", kernel.Float16: "Float16", kernel.BFloat16: "BFloat16"}[dtype]
}

func (w *writer) writeProduct() kernel.Grid {
	dot := w.find(dotNode)[0]
	left, right := w.nodes[dot].args[0], w.nodes[dot].args[1]
	dtype := w.nodes[left].dtype
	a := w.readAccess(left, Row, Inner)
	b := w.readAccess(right, Column, Inner)
	t := w.tiling
	out := w.chooseAccess(w.find(storeNode), Row, Column, t.widestFinish())
	w.writeReader("a", left, a)
	w.writeReader("b", right, b)
	w.writeFinish(dot, out)

	w.line("typedef gen::Tiling<%d, %d, %d, %d, %d, %d> Tiling;",
		t.rows, t.columns, t.depth, t.warpsDown, t.warpsAcross, t.warpsAlongSum)
	if t.direct {
		loops := w.count(Inner) > t.depth
		w.line("gen::direct_product<%s, Tiling, %v, %t, %t>(", typeName(dtype), out, loops, w.readsEarly)
	} else {
		w.line("gen::product<%s, Tiling, %v, %v, %v>(", typeName(dtype), a, b, out)
	}
	w.line("    %s, %s, %s, %s, a, b, finish);", w.countOf(Outer), w.countOf(Row), w.countOf(Column), w.countOf(Inner))
	return gridOf(t.blocks(w.Program), t.threads())
}

func (w *writer) writeAttention() kernel.Grid {
	dot, attend := w.find(dotNode)[0], w.find(attendNode)[0]
	query, key := w.nodes[dot].args[0], w.nodes[dot].args[1]
	score, value := w.nodes[attend].args[0], w.nodes[attend].args[1]
	dtype := w.nodes[query].dtype
	widest := kernel.MaxAlign / dtype.Size()
	q := w.fixedAccess(Row, Inner, Inner, widest)
	k := w.fixedAccess(Key, Inner, Inner, widest)
	v := w.fixedAccess(Column, Key, Column, widest)
	out := w.fixedAccess(Row, Column, Column, 2)
	w.writeReader("q", query, q)
	w.writeReader("k", key, k)
	w.writeReader("v", value, v)
	b := w.openFunction("score", w.fixedAccess(Row, Key, Key, 1), ", float dot")
	b.names[dot] = "dot"
	b.compute(score)
	w.line("return %s;", b.names[score])
	w.close(";")
	w.writeFinish(attend, out)

	t := w.chooseAttentionTiling(dtype)
	w.line("typedef gen::AttentionTiling<%d, %d, %d, %d, %d> Tiling;", t.queries, t.keys, t.depth, t.width, t.parts)
	w.line("const gen::AttentionSizes<I> sizes = {%s, %s, %s, %s, %s, %s};", w.countOf(Outer),
		w.countOf(Row), w.countOf(Key), w.countOf(Inner), w.countOf(Column), w.size("horizon", w.horizon()))
	w.line("gen::attention<%s, Tiling, gen::ZeroRows::%v, %v, %v, %v, %v>(", typeName(dtype), w.zeroRows, q, k, v, out)
	w.line("    sizes, q, k, v, score, finish);")
	return gridOf(t.blocks(w.Program), t.threads())
}

// horizon returns the h for which query i of attention sees the keys before i + h.
func (p *Program) horizon() int {
	if !p.causal {
		return p.count(Key)
	}
	return min(max(p.causalOffset, -p.count(Row)), p.count(Key)) + 1
}
