package codegen

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// A writer prints the body of one kernel in C++; testdata has examples. Lengths, strides and scalars become parameters,
// so that programs which differ only in those share their code.
type writer struct {
	*Program
	dependence []loopSet
	// indexType is Int32 if every index fits, and otherwise Int64. C++ calls it I.
	indexType kernel.DType

	text  strings.Builder
	depth int
	// alignments has what the code assumes of each tensor's address.
	alignments []int
	sizes      []sizeParam
	// indices lists the distinct indices. The i-th is called i<i>.
	indices []Index
}

// A sizeParam is a parameter that follows from the program's shapes.
type sizeParam struct {
	name  string
	dtype kernel.DType
	value int
}

func newWriter(p *Program) *writer {
	w := &writer{Program: p, dependence: p.dependence(), indexType: kernel.Int32, depth: 1}
	w.alignments = make([]int, len(p.tensors))
	if !p.fitsIn32Bits() {
		w.indexType = kernel.Int64
	}
	return w
}

func (p *Program) fitsIn32Bits() bool {
	isLong := func(ref ir.Ref) bool { return ref.Layout.Span()/ref.Layout.DType().Size() >= narrowLimit }
	isWide := func(n node) bool { return n.at != nil && !p.isNarrow(*n.at) }
	points := max(p.count(Outer, Row, Column), p.count(Inner), p.count(Key))
	return points < narrowLimit && !slices.ContainsFunc(p.tensors, isLong) && !slices.ContainsFunc(p.nodes, isWide)
}

func (w *writer) line(format string, args ...any) {
	if !strings.HasPrefix(format, "#") {
		w.text.WriteString(strings.Repeat("  ", w.depth))
	}
	fmt.Fprintf(&w.text, format+"\n", args...)
}

// open writes a line that ends in a brace, and close the line that matches it.
func (w *writer) open(format string, args ...any) {
	w.line(format+" {", args...)
	w.depth++
}

func (w *writer) close(after string) {
	w.depth--
	w.line("}%s", after)
}

// size returns the name of a parameter of the index type, which it adds if that name is new.
func (w *writer) size(name string, value int) string { return w.param(name, w.indexType, value) }

func (w *writer) param(name string, dtype kernel.DType, value int) string {
	if !slices.ContainsFunc(w.sizes, func(s sizeParam) bool { return s.name == name }) {
		w.sizes = append(w.sizes, sizeParam{name, dtype, value})
	}
	return name
}

// countOf returns the parameter that has the number of a role's points.
func (w *writer) countOf(role Role) string { return w.size(role.String()+"_count", w.count(role)) }

// writeCounters defines each loop's counter, c<loop>, from the counter of its whole role.
func (w *writer) writeCounters(role Role) {
	loops := w.loopsOf(role)
	if !w.needsCounters(loops) {
		return
	}
	rest := role.String()
	for _, l := range slices.Backward(loops[1:]) {
		length := w.size(fmt.Sprint("length", l), w.loops[l].length)
		quotient := fmt.Sprint(rest, " / ", length)
		if w.indexType == kernel.Int32 {
			reciprocal := math.MaxUint64/uint64(max(w.loops[l].length, 2)) + 1
			name := w.param(fmt.Sprint("reciprocal", l), kernel.Int64, int(reciprocal))
			quotient = fmt.Sprintf("gen::divide(%s, %s)", rest, name)
		}
		w.line("const I q%d = %s, c%[1]d = %[3]s - q%[1]d * %[4]s;", l, quotient, rest, length)
		rest = fmt.Sprint("q", l)
	}
	w.line("const I c%d = %s;", loops[0], rest)
}

func (w *writer) needsCounters(loops []int) bool {
	return slices.ContainsFunc(w.nodes, func(n node) bool { return n.at != nil && !w.isEven(*n.at, loops) })
}

// isEven reports whether x advances by one stride from each point of the loops to the next.
func (w *writer) isEven(x Index, loops []int) bool {
	for i := 1; i < len(loops); i++ {
		if x.strides[loops[i-1]] != x.strides[loops[i]]*w.loops[loops[i]].length {
			return false
		}
	}
	return true
}

func (w *writer) indexNumber(x Index) int {
	if !slices.Contains(w.indices, x) {
		w.indices = append(w.indices, x)
	}
	return slices.Index(w.indices, x)
}

// indexText returns the arithmetic for an index.
func (w *writer) indexText(x Index) string {
	var terms []string
	for _, role := range allRoles {
		loops := w.loopsOf(role)
		if len(loops) > 0 && w.isEven(x, loops) {
			terms = append(terms, w.strided(role.String(), x, loops[len(loops)-1])...)
			continue
		}
		for _, l := range loops {
			terms = append(terms, w.strided(fmt.Sprint("c", l), x, l)...)
		}
	}
	if x.offset != 0 {
		terms = append(terms, w.size(fmt.Sprint("offset", w.indexNumber(x)), x.offset))
	}
	if len(terms) == 0 {
		return "0"
	}
	return strings.Join(terms, " + ")
}

// strided returns the term for a count of steps along one loop of x, unless its stride is 0.
func (w *writer) strided(count string, x Index, l int) []string {
	switch x.strides[l] {
	case 0:
		return nil
	case 1:
		return []string{count}
	default:
		return []string{count + " * " + w.size(fmt.Sprintf("stride%d_%d", w.indexNumber(x), l), x.strides[l])}
	}
}

// writeMap writes a kernel of the map family. Every load comes before every store, so it can work in place.
func (w *writer) writeMap() kernel.Grid {
	width := w.mapWidth()
	w.line("#pragma unroll 1")
	w.open("for (I outer = thread_index() * %d; outer < %s; outer += thread_count() * %[1]d)", width, w.countOf(Outer))
	w.writeCounters(Outer)
	w.line("await_inputs();")
	w.newBlock().vectorized(Outer, width).writeEffects(w.find(checkNode, storeNode))
	w.close("")
	return gridOf(ceilDiv(w.count(Outer)/width, blockThreads), blockThreads)
}
