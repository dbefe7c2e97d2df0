package pass_test

import (
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/irtest"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/platform/pass"
)

var (
	read  = irtest.Read
	write = irtest.Write
)

// runPasses rewrites g for a device that can load any kernel. With no passes, it runs the default ones.
func runPasses(g *ir.Graph, passes ...pass.Pass) error {
	manager := lo.Must(pass.NewManager(pass.Config{Passes: passes}))
	_, err := manager.Run(g, pass.Target{Load: func(*kernel.Kernel) error { return nil }})
	return err
}

func labels(g *ir.Graph) []string {
	return lo.Map(g.Nodes, func(n ir.Node, _ int) string { return n.Label() })
}

func TestUnusedLibraryNodeIsRemoved(t *testing.T) {
	b := irtest.New(t)
	x := b.Input(8)
	y := b.Temporary(8)
	b.Library("unused", read(x), write(b.Temporary(8)))
	b.Library("returned", read(x), write(y))
	b.Library("writes state", read(x), write(b.Captured(8)))
	b.Library("writes nothing", read(x))
	b.Foreign("foreign", read(x), write(b.Temporary(8)))
	b.Return(y)
	g := b.Graph()

	require.NoError(t, runPasses(g))
	assert.Equal(t, []string{"returned", "writes state", "writes nothing", "foreign"}, labels(g))
}

func TestCopiesAroundALibraryNodeStay(t *testing.T) {
	b := irtest.New(t)
	x, y := b.Temporary(8), b.Temporary(8)
	b.Copy(x, b.Slice(b.Input(16), 4, 12))
	b.Library("matmul", read(x), write(y))
	b.Copy(b.Slice(b.Captured(16), 4, 12), y)
	g := b.Graph()

	require.NoError(t, runPasses(g))
	assert.Equal(t, []string{"copy", "matmul", "copy"}, labels(g))
}

func TestFusionCrossesALibraryNodeUnlessItNeedsThatResult(t *testing.T) {
	for dependent, want := range map[bool][]string{
		false: {"fused[2: fusable]", "matmul"},
		true:  {"fused[1: fusable]", "matmul", "fused[1: fusable]"},
	} {
		b := irtest.New(t)
		x := b.Input(8)
		hidden := b.Temporary(8)
		y := b.Temporary(8)
		product := b.Temporary(8)
		b.LaunchKernel(fusable, write(hidden), read(x))
		b.Library("matmul", read(hidden), write(product))
		b.LaunchKernel(fusable, write(y), read(lo.Ternary(dependent, product, hidden)))
		b.Return(y, product)
		g := b.Graph()

		require.NoError(t, runPasses(g))
		assert.Equal(t, want, labels(g))
	}
}

func TestPassMustKeepTheLayoutAndAlignmentOfALibrarysTensors(t *testing.T) {
	for name, c := range map[string]struct {
		from, to int // the part of the temporary that the pass makes the library read
		allowed  bool
	}{
		"moved":        {from: 64, to: 72, allowed: true},
		"less aligned": {from: 4, to: 12},
		"shorter":      {from: 0, to: 4},
	} {
		b := irtest.New(t)
		x := b.Temporary(128)
		b.Fill(x, 0)
		node := b.Library("matmul", read(b.Slice(x, 0, 8)), write(b.Captured(8)))
		err := runPasses(b.Graph(), pass.New("move", func(g *ir.Graph, _ pass.Env) error {
			g.Nodes[node].Args[0].Ref = b.Slice(x, c.from, c.to)
			return nil
		}))
		if c.allowed {
			assert.NoError(t, err, name)
		} else {
			assert.ErrorContains(t, err, "the layout or the alignment of a tensor of matmul", name)
		}
	}
}

func TestPassMustKeepALibraryNodeThatWritesNothing(t *testing.T) {
	b := irtest.New(t)
	b.Library("print", read(b.Input(8)))
	err := runPasses(b.Graph(), pass.New("drop", func(g *ir.Graph, _ pass.Env) error {
		g.Nodes = nil
		return nil
	}))
	assert.ErrorContains(t, err, "foreign")
}
