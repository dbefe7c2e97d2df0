package pass_test

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/platform/pass"
)

var (
	row = lo.Must(kernel.NewLayout(kernel.Float32, 8))

	opaque = &kernel.Kernel{
		Name:   "opaque",
		Params: []kernel.Param{kernel.Out("out", kernel.Float32), kernel.In("x", kernel.Float32)},
	}
	fusable = &kernel.Kernel{Name: "fusable", Params: opaque.Params, Elementwise: &kernel.Elementwise{Expr: "x"}}
)

// A sketch builds a graph directly, so that no measurement includes recording or lowering.
type sketch struct{ ir.Graph }

// buffer adds a buffer of that many rows, and returns its first row.
func (s *sketch) buffer(kind ir.Kind, rows int) ir.Ref {
	s.Buffers = append(s.Buffers, ir.Buffer{Kind: kind, Size: rows * row.Span()})
	return ir.Ref{Buffer: ir.BufferID(len(s.Buffers) - 1), Layout: row}
}

func writeAndRead(dst, src ir.Ref) []ir.Arg {
	return []ir.Arg{{Access: kernel.Write, Ref: dst}, {Access: kernel.Read, Ref: src}}
}

func (s *sketch) launch(k *kernel.Kernel, dst, src ir.Ref) {
	node := ir.Node{Op: ir.Launch, Kernel: k, Grid: platform.Cover(row.Len()), Args: writeAndRead(dst, src)}
	s.Nodes = append(s.Nodes, node)
}

func writtenViews(k *kernel.Kernel) func(*sketch, int) {
	return func(s *sketch, n int) {
		x := s.buffer(ir.Input, 1)
		view := s.buffer(ir.Captured, n)
		for range n {
			s.launch(k, view, x)
			view.Offset += row.Span()
		}
	}
}

func chain(s *sketch, n int) {
	x := s.buffer(ir.Input, 1)
	for range n {
		y := s.buffer(ir.Temporary, 1)
		s.launch(fusable, y, x)
		x = y
	}
	s.Outputs = []ir.Ref{x}
}

// updatedCopies copies a tensor and updates the copy in place, n times over.
func updatedCopies(s *sketch, n int) {
	x := s.buffer(ir.Input, 1)
	for range n {
		y := s.buffer(ir.Temporary, 1)
		s.Nodes = append(s.Nodes, ir.Node{Op: ir.Copy, Args: writeAndRead(y, x)})
		s.launch(opaque, y, y)
		x = y
	}
	s.Outputs = []ir.Ref{x}
}

func inputsWithOutputs(s *sketch, n int) {
	for range n {
		y := s.buffer(ir.Temporary, 1)
		s.launch(fusable, y, s.buffer(ir.Input, 1))
		s.Outputs = append(s.Outputs, y)
	}
}

func inputsOfOneNode(s *sketch, n int) {
	node := ir.Node{Op: ir.Foreign, Name: "wide", Func: func(kernel.Native) error { return nil }}
	for range n {
		node.Args = append(node.Args, ir.Arg{Access: kernel.Read, Ref: s.buffer(ir.Input, 1)})
	}
	s.Nodes = append(s.Nodes, node)
}

// Each large graph is measured at its size and at a tenth of it.
var largeGraphs = []struct {
	name  string
	size  int
	build func(*sketch, int)
}{
	{"written-views", 40_000, writtenViews(opaque)},
	{"fusable-views", 40_000, writtenViews(fusable)},
	{"chain", 4000, chain},
	{"updated-copies", 4000, updatedCopies},
	{"inputs", 1000, inputsWithOutputs},
	{"inputs-of-one-node", 1000, inputsOfOneNode},
}

func sketched(build func(*sketch, int), n int) *ir.Graph {
	var s sketch
	build(&s, n)
	return &s.Graph
}

// optimize runs the default passes, and finds the dependencies that lowering would ask for.
func optimize(t testing.TB, g *ir.Graph) {
	manager := lo.Must(pass.NewManager(pass.Config{}))
	_, err := manager.Run(g, pass.Target{Load: func(*kernel.Kernel) error { return nil }})
	require.NoError(t, err)
	g.Dependencies()
}

func TestMemoryGrowsWithTheGraph(t *testing.T) {
	for _, large := range largeGraphs {
		allocated := func(n int) uint64 {
			g := sketched(large.build, n)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			optimize(t, g)
			runtime.ReadMemStats(&after)
			return after.TotalAlloc - before.TotalAlloc
		}
		assert.Less(t, allocated(large.size), 15*allocated(large.size/10), large.name)
	}
}

func BenchmarkLargeGraphs(b *testing.B) {
	for _, large := range largeGraphs {
		for _, n := range []int{large.size / 10, large.size} {
			b.Run(fmt.Sprint(large.name, "/", n), func(b *testing.B) {
				for b.Loop() {
					b.StopTimer()
					g := sketched(large.build, n)
					b.StartTimer()
					optimize(b, g)
				}
			})
		}
	}
}
