package codegen

import (
	"fmt"
	"slices"

	"github.com/reprise/reprise/platform/kernel"
)

// maxKept is the most elements of a row that a thread keeps in registers. A longer row is read again on each pass.
const maxKept = 32

// A reduction writes a kernel of the reduce family. It makes a pass over the row for each reduction that needs an
// earlier one's result, and a last pass if it stores whole rows.
type reduction struct {
	*writer
	// row is the scope of what is the same for the whole row.
	row *block
	// batch is how many chunks a thread loads at a time. keeps says that those are all that it has.
	batch int
	keeps bool
	// kept marks the nodes whose values stay in registers for a later pass.
	kept map[nodeID]bool
}

func (w *writer) writeReduce() kernel.Grid {
	split := w.split
	threads := split.threads()
	r := &reduction{writer: w, row: w.newBlock(), kept: map[nodeID]bool{}}
	passes := r.passes()
	chunks := roundUp(ceilDiv(w.count(Inner), split.width*split.lanes))
	if split.width == 1 && split.lanes >= 16 && chunks > 0 {
		chunks = max(chunks, 4) // short rows then share their code too
	}
	r.batch = min(max(chunks, 1), max(4, 8/split.width))
	r.keeps = chunks > 0 && (chunks == r.batch || len(passes) > 1 && chunks*split.width <= maxKept)
	if r.keeps {
		r.batch = chunks
	}

	w.line("typedef gen::Rows<%d, %d, %t> Rows;", threads, split.lanes, split.across)
	w.line("#pragma unroll 1")
	w.open("for (i64 first = (i64)blockIdx.x * Rows::count; first < %s; first += (i64)gridDim.x * Rows::count)",
		w.countOf(Outer))
	w.line("const bool has_row = (I)first + Rows::row() < %s;", w.countOf(Outer))
	w.line("const I outer = has_row ? first + Rows::row() : first;")
	w.writeCounters(Outer)
	w.line("await_inputs();")
	for i, roots := range passes {
		r.writePass(roots, slices.Concat(passes[i+1:]...))
	}
	if stores := r.stores(false); len(stores) > 0 {
		w.open("if (has_row && Rows::lane() == 0)")
		r.row.writeEffects(stores)
		w.close("")
	}
	w.close("")
	return gridOf(ceilDiv(w.count(Outer), threads/split.lanes), threads)
}

// roundUp returns the first of 0, 1, 2, 3, 4, 6, 8, 12, 16… that is not below n, so that like lengths share their code.
func roundUp(n int) int {
	power := powerOfTwoAbove(n)
	switch {
	case n <= 4:
		return n
	case n <= power/4*3:
		return power / 4 * 3
	default:
		return power
	}
}

func (r *reduction) variesAlongRow(id nodeID) bool { return r.dependence[id]&r.loopSetOf(Inner) != 0 }

// stores lists the stores and the checks that happen for each element, or else once for each row.
func (r *reduction) stores(perElement bool) []nodeID {
	return slices.DeleteFunc(r.find(checkNode, storeNode), func(id nodeID) bool {
		return r.variesAlongRow(id) != perElement
	})
}

// passes lists what each pass does: some reductions or, in the last, the stores.
func (r *reduction) passes() [][]nodeID {
	passes := r.reductionsByDepth()
	if stores := r.stores(true); len(stores) > 0 {
		passes = append(passes, stores)
	}
	return passes
}

// reductionsByDepth groups the reductions by the length of the chain of others that each one needs.
func (p *Program) reductionsByDepth() (groups [][]nodeID) {
	depth := make([]int, len(p.nodes))
	for id := range p.nodes {
		for _, arg := range p.nodes[id].args {
			if arg != none {
				depth[id] = max(depth[id], depth[arg])
			}
		}
		if p.nodes[id].kind != reduceNode {
			continue
		}
		if depth[id] == len(groups) {
			groups = append(groups, nil)
		}
		groups[depth[id]] = append(groups[depth[id]], nodeID(id))
		depth[id]++
	}
	return groups
}

// writePass writes one loop over the row. later is what the passes after it do.
func (r *reduction) writePass(roots, later []nodeID) {
	reduces := r.nodes[roots[0]].kind == reduceNode
	var own []nodeID // what this pass computes for each element
	for _, id := range r.needs(r.argsOf(roots), func(id nodeID) bool { return r.row.knows(id) || r.kept[id] }) {
		if r.variesAlongRow(id) {
			own = append(own, id)
		} else {
			r.row.compute(id)
		}
	}
	own = r.withLaterLoads(own, later)
	chunk := r.row.vectorized(Inner, r.split.width)
	for id := range r.kept {
		chunk.names[id] = fmt.Sprintf("kept%d[k]", id)
	}
	keep := r.worthKeeping(own, later)
	for _, id := range keep {
		r.line("%s kept%d[%d];", chunk.typeOf(id), id, r.batch)
	}
	if reduces {
		r.startReductions(roots)
	}

	r.openChunks()
	chunk.compute(own...)
	for _, id := range keep {
		r.line("kept%d[k] = %s;", id, chunk.names[id])
		r.kept[id] = true
	}
	if reduces {
		r.addChunk(chunk, roots)
	} else {
		r.open("if (has_row && has_chunk)")
		chunk.writeEffects(roots)
		r.close("")
	}
	r.closeChunks()
	if reduces {
		r.finishReductions(roots)
	}
}

// withLaterLoads adds the plain loads of later passes, such as a norm's weights, to what a pass computes. With few rows
// nothing hides a wait for memory, and there is then only one.
func (r *reduction) withLaterLoads(own, later []nodeID) []nodeID {
	if !r.keeps || r.count(Outer)*r.split.lanes >= busyThreads {
		return own
	}
	for _, id := range r.needs(later, func(id nodeID) bool { return r.kept[id] || r.row.knows(id) }) {
		n := &r.nodes[id]
		if n.kind == loadNode && n.plain() && r.variesAlongRow(id) && !slices.Contains(own, id) {
			own = append(own, id)
		}
	}
	return own
}

// worthKeeping returns those of a pass's nodes that later passes take directly.
func (r *reduction) worthKeeping(own, later []nodeID) []nodeID {
	if !r.keeps {
		return nil
	}
	computed := func(id nodeID) bool {
		return r.nodes[id].kind == reduceNode && !slices.Contains(later, id) || r.kept[id] || slices.Contains(own, id)
	}
	wanted := r.argsOf(r.needs(later, computed))
	return slices.DeleteFunc(slices.Clone(own), func(id nodeID) bool { return !slices.Contains(wanted, id) })
}

// openChunks starts the loop over a thread's chunks. Past the end of the row it reads the first chunk again, so that
// no branch stands between the loads.
func (r *reduction) openChunks() {
	step := r.split.lanes * r.split.width
	start := ""
	if !r.keeps {
		start = "start + "
		r.line("#pragma unroll 1")
		r.open("for (I start = 0; start < %s; start += %d)", r.countOf(Inner), r.batch*step)
	}
	r.open("EACH(k, %d)", r.batch)
	r.line("const I chunk = %sk * %d + Rows::lane() * %d;", start, step, r.split.width)
	r.line("const bool has_chunk = chunk < %s;", r.countOf(Inner))
	r.line("const I inner = has_chunk ? chunk : 0;")
	r.writeCounters(Inner)
}

func (r *reduction) closeChunks() {
	r.close("")
	if !r.keeps {
		r.close("")
	}
}

func (r *reduction) startReductions(reductions []nodeID) {
	for _, id := range reductions {
		n := &r.nodes[id]
		r.line("%s v%d = %s;", cType(n.dtype), id, literal(n.dtype, identity(n)))
	}
}

func (r *reduction) addChunk(chunk *block, reductions []nodeID) {
	for _, id := range reductions {
		n := &r.nodes[id]
		combined := fill(r.formOf(n).cpp, fmt.Sprint("v", id), chunk.element(n.args[0]))
		r.line("EACH(j, %d) v%d = has_chunk ? (%s)(%s) : v%[2]d;", r.split.width, id, cType(n.dtype), combined)
	}
}

func (r *reduction) finishReductions(reductions []nodeID) {
	for _, id := range reductions {
		n := &r.nodes[id]
		r.line("v%d = Rows::combine(v%[1]d, [](%s a, %[2]s b) -> %[2]s { return %s; });",
			id, cType(n.dtype), fill(r.formOf(n).cpp, "a", "b"))
		r.row.names[id] = fmt.Sprint("v", id)
	}
}
