package ir

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/reprise/reprise/platform/kernel"
)

func (g *Graph) bufferName(id BufferID) string {
	prefixes := [...]string{Temporary: "t", Input: "in", Captured: "w"}
	return fmt.Sprint(prefixes[g.Buffers[id].Kind], int(id))
}

func (g *Graph) refName(r Ref) string {
	if r.Offset != 0 {
		return fmt.Sprintf("%s+%d:%v", g.bufferName(r.Buffer), r.Offset, r.Layout)
	}
	return fmt.Sprintf("%s:%v", g.bufferName(r.Buffer), r.Layout)
}

// Scalar returns the value of the i-th argument, a scalar, as text.
func (n *Node) Scalar(i int) string {
	dtype := kernel.Uint8
	if n.Op.info().hasKernel {
		dtype = n.Kernel.Params[i].DType
	}
	value := kernel.ScalarArg(dtype, n.Args[i].Bits)
	return value.Text(0)
}

// source says on one line where the node comes from: its Go line and its origins, as far as they are known.
func (n *Node) source() string {
	parts := n.Origins
	if len(parts) == 0 || n.Site.Frame().File != "" {
		parts = append([]string{n.Site.String()}, parts...)
	}
	return strings.Map(controlToSpace, strings.Join(parts, "; "))
}

func controlToSpace(r rune) rune { return max(r, ' ') }

// Text returns a verified graph with a line for each node: what it writes, its name, what
// it only reads, its Go line and its origins. Inputs are in0, in1…, captured tensors w…, and
// temporaries t….
func (g *Graph) Text() string {
	var text strings.Builder
	fmt.Fprintf(&text, "graph %q\n", g.Name)
	for i := range g.Nodes {
		n := &g.Nodes[i]
		var writes, reads []string
		for a, arg := range n.Args {
			switch {
			case arg.Access == 0:
				reads = append(reads, n.Scalar(a))
			case arg.Access.Writes():
				writes = append(writes, g.refName(arg.Ref))
			default:
				reads = append(reads, g.refName(arg.Ref))
			}
		}
		quoted := strconv.Quote(n.Label())
		label := quoted[1 : len(quoted)-1] // escaped, so that a node takes one line
		results, operands := strings.Join(writes, ", "), strings.Join(reads, ", ")
		fmt.Fprintf(&text, "%4d  %s = %s(%s)  // %v\n", i, results, label, operands, n.source())
	}
	for _, out := range g.Outputs {
		fmt.Fprintf(&text, "return %s\n", g.refName(out))
	}
	return text.String()
}

// DOT returns a verified graph for Graphviz. An edge is a buffer, drawn from its last writer.
func (g *Graph) DOT() string {
	var text strings.Builder
	fmt.Fprintf(&text, "digraph %s {\n", dotString(g.Name))
	text.WriteString("  rankdir=LR\n  node [shape=box, fontname=Helvetica]\n  edge [fontname=Helvetica]\n")
	writers := map[BufferID]string{}
	edge := func(r Ref, to string) {
		from, known := writers[r.Buffer]
		if !known {
			from = g.bufferName(r.Buffer)
			writers[r.Buffer] = from
			fmt.Fprintf(&text, "  %s [shape=ellipse]\n", from)
		}
		fmt.Fprintf(&text, "  %s -> %s [label=%s]\n", from, to, dotString(r.Layout.String()))
	}
	for i := range g.Nodes {
		n, id := &g.Nodes[i], fmt.Sprint("n", i)
		lines := append([]string{n.Label(), filepath.Base(n.Site.String())}, n.Origins...)
		fmt.Fprintf(&text, "  %s [label=%s]\n", id, dotString(strings.Join(lines, "\n")))
		for _, arg := range n.Tensors() {
			_, rewrites := writers[arg.Ref.Buffer]
			if rewrites || arg.Access&kernel.Read != 0 || g.Buffers[arg.Ref.Buffer].Kind != Temporary {
				edge(arg.Ref, id)
			}
		}
		for _, arg := range n.Tensors() {
			if arg.Access.Writes() {
				writers[arg.Ref.Buffer] = id
			}
		}
	}
	for i, out := range g.Outputs {
		fmt.Fprintf(&text, "  out%d [shape=ellipse]\n", i)
		edge(out, fmt.Sprint("out", i))
	}
	return text.String() + "}\n"
}

func dotString(s string) string {
	escaper := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "&", "&amp;")
	escaped := escaper.Replace(strings.ToValidUTF8(s, "?"))
	return `"` + strings.Map(controlToSpace, escaped) + `"`
}
