package ir_test

import (
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"

	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

func TestVerifyNamesWhatIsWrong(t *testing.T) {
	const launchNode, copyNode, fillNode, foreignNode = 0, 1, 2, 3 // in sampleGraph
	vector := lo.Must(kernel.NewLayout(kernel.Float32, 4))
	integers := lo.Must(kernel.NewLayout(kernel.Int32, 4))
	broadcast := lo.Must(lo.Must(kernel.NewLayout(kernel.Float32)).Broadcast(4))
	transposed := lo.Must(lo.Must(vector.Reshape(2, 2)).Transpose(0, 1))

	for _, c := range []struct {
		want   string
		damage func(*ir.Graph)
	}{
		{"the limit is 100000", func(g *ir.Graph) { g.Nodes = make([]ir.Node, ir.MaxNodes+1) }},
		{"buffer 0 is malformed", func(g *ir.Graph) { g.Buffers[0].Pinned = true }},
		{"buffer 1 is malformed", func(g *ir.Graph) { g.Buffers[1].Size = -1 }},
		{"buffer 2 is malformed", func(g *ir.Graph) { g.Buffers[2].Kind = 9 }},
		{"output 0: there is no buffer 3", func(g *ir.Graph) { g.Outputs[0].Buffer = 3 }},
		{"cannot be at offset 2", func(g *ir.Graph) { g.Outputs[0].Offset = 2 }},
		{"runs past the end of buffer 2", func(g *ir.Graph) { g.Nodes[launchNode].Args[0].Ref.Offset = 4 }},
		{"argument 0 is a broadcast", func(g *ir.Graph) { g.Nodes[launchNode].Args[0].Ref.Layout = broadcast }},
		{"the kernel is nil", func(g *ir.Graph) { g.Nodes[launchNode].Kernel = nil }},
		{"a block of", func(g *ir.Graph) { g.Nodes[launchNode].Grid.Threads.X = 2000 }},
		{"0 blocks", func(g *ir.Graph) { g.Nodes[launchNode].Grid.Blocks.X = 0 }},
		{"3 arguments", func(g *ir.Graph) { g.Nodes[launchNode].Args = g.Nodes[launchNode].Args[:3] }},
		{"not accessed as parameter p2", func(g *ir.Graph) { g.Nodes[launchNode].Args[2].Access = kernel.Write }},
		{"it must be f32", func(g *ir.Graph) { g.Nodes[launchNode].Args[2].Ref.Layout = integers }},
		{"only a launch can have a kernel", func(g *ir.Graph) { g.Nodes[copyNode].Kernel = g.Nodes[0].Kernel }},
		{"differ in size", func(g *ir.Graph) { g.Nodes[copyNode].Args[0].Ref.Layout = vector }},
		{"overlap", func(g *ir.Graph) { g.Nodes[copyNode].Args[1].Ref = g.Nodes[copyNode].Args[0].Ref }},
		{"node 1 (copy)", func(g *ir.Graph) { g.Nodes[copyNode].Args[0].Access = kernel.Read }},
		{"node 2 (fill)", func(g *ir.Graph) { g.Nodes[fillNode].Args[0].Ref.Layout = transposed }},
		{"node 2 (fill)", func(g *ir.Graph) { g.Nodes[fillNode].Args = nil }},
		{"node 3", func(g *ir.Graph) { g.Nodes[foreignNode].Func = nil }},
	} {
		g := sampleGraph(t)
		c.damage(g)
		assert.ErrorContains(t, g.Verify(), c.want)
	}
}
