package plan_test

import (
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/reprise/reprise/internal/plan"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

func drawGraph(t *rapid.T) *ir.Graph {
	g := &ir.Graph{Buffers: lo.Times(rapid.IntRange(1, 96).Draw(t, "buffers"), func(int) ir.Buffer {
		return ir.Buffer{
			Kind: rapid.SampledFrom([]ir.Kind{ir.Temporary, ir.Temporary, ir.Input, ir.Captured}).Draw(t, "kind"),
			Size: rapid.IntRange(0, 3000).Draw(t, "size"),
		}
	})}
	// A node picks among a window of buffers that moves along, so lifetimes are short.
	ref := func(near int) ir.Ref {
		id := (near + rapid.IntRange(0, 3).Draw(t, "buffer")) % len(g.Buffers)
		return ir.Ref{Buffer: ir.BufferID(id), Layout: lo.Must(kernel.NewLayout(kernel.Uint8, g.Buffers[id].Size))}
	}
	stride := rapid.IntRange(1, 4).Draw(t, "stride")
	g.Nodes = lo.Times(rapid.IntRange(0, 24).Draw(t, "nodes"), func(n int) ir.Node {
		n *= stride
		return ir.Node{
			Op:   lo.Ternary(rapid.IntRange(0, 11).Draw(t, "op") == 11, ir.Foreign, ir.Launch),
			Grid: kernel.Grid{Blocks: kernel.Dim3{X: 1}},
			Args: []ir.Arg{{Access: kernel.Write, Ref: ref(n)}, {Access: kernel.Read, Ref: ref(n)}, {Bits: 1}},
		}
	})
	g.Outputs = lo.Times(rapid.IntRange(0, 3).Draw(t, "outputs"), func(i int) ir.Ref { return ref(7 * i) })
	return g
}

// anyOrder returns the nodes in some order that the plan allows.
func anyOrder(t *rapid.T, g *ir.Graph, p plan.Plan) (nodes []int) {
	done := make([]bool, len(g.Nodes))
	var visit func(int)
	visit = func(i int) {
		if !done[i] {
			done[i] = true
			lo.ForEach(p.After[i], func(parent, _ int) { visit(parent) })
			nodes = append(nodes, i)
		}
	}
	lo.ForEach(rapid.Permutation(lo.Range(len(g.Nodes))).Draw(t, "order"), func(i, _ int) { visit(i) })
	return nodes
}

// requireAnchorsInPlace requires that each anchored node runs after exactly the nodes that were recorded before it.
func requireAnchorsInPlace(t *rapid.T, g *ir.Graph, order []int) {
	for place, node := range order {
		if g.Nodes[node].Anchored() {
			require.ElementsMatch(t, lo.Range(node), order[:place])
		}
	}
}

// The graph is played through with each byte labelled by the buffer that last held it.
func TestLiveBuffersNeverOverlap(t *testing.T) {
	branched := 0
	defer func() { assert.Positive(t, branched) }()
	rapid.Check(t, func(t *rapid.T) {
		g := drawGraph(t)
		patchable := rapid.Bool().Draw(t, "patchable")
		opts := plan.Options{
			Patchable: func(*ir.Node) bool { return patchable },
			Early:     make([]bool, len(g.Nodes)),
			Costs:     plan.DefaultCosts(),
			MaxLanes:  rapid.SampledFrom([]int{0, 0, 1, 2, 3}).Draw(t, "lanes"),
		}
		p := plan.New(g, opts)
		if opts.MaxLanes > 0 {
			require.LessOrEqual(t, p.Lanes, opts.MaxLanes)
		}
		branched += p.Lanes - 1
		holder := make([]ir.BufferID, p.Size)
		started := map[ir.BufferID]bool{}
		use := func(id ir.BufferID) {
			if g.Buffers[id].Kind == ir.Captured || p.Rebound[id] || g.Buffers[id].Size == 0 {
				return
			}
			require.Zero(t, p.Offsets[id]%driver.Alignment)
			bytes := holder[p.Offsets[id]:][:g.Buffers[id].Size]
			intact := lo.Count(bytes, id) == len(bytes)
			require.True(t, !started[id] || intact, "buffer %d was overwritten while it was live", id)
			for i := range bytes {
				bytes[i] = id
			}
			started[id] = true
		}

		args := lo.FlatMap(g.Nodes, func(n ir.Node, _ int) []ir.Arg { return n.Args[:2] })
		for _, arg := range args {
			if g.Buffers[arg.Ref.Buffer].Kind == ir.Input {
				use(arg.Ref.Buffer)
			}
		}
		order := anyOrder(t, g, p)
		requireAnchorsInPlace(t, g, order)
		for _, node := range order {
			n := &g.Nodes[node]
			for _, i := range []int{0, 1, 0} {
				use(n.Args[i].Ref.Buffer)
			}
		}
		for _, arg := range args {
			id := arg.Ref.Buffer
			returned := lo.SomeBy(g.Outputs, func(out ir.Ref) bool { return out.Buffer == id })
			if lo.Ternary(g.Buffers[id].Kind == ir.Input, arg.Access.Writes(), returned) {
				use(id)
			}
		}
	})
}
