package plan_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprise/reprise/internal/irtest"
	"github.com/reprise/reprise/internal/plan"
	"github.com/reprise/reprise/platform/ir"
)

// These are lengths of float32 tensors. Copying a large one costs more than patching a few nodes.
const small, large = 64, 1 << 22

var (
	read  = irtest.Read
	write = irtest.Write
)

// options describes a device that can patch launches, and starts nothing early.
func options(g *ir.Graph) plan.Options {
	return plan.Options{
		Patchable: func(n *ir.Node) bool { return n.Op == ir.Launch },
		Costs:     plan.DefaultCosts(),
		Early:     make([]bool, len(g.Nodes)),
	}
}

func planOf(b *irtest.Builder) plan.Plan {
	g := b.Graph()
	return plan.New(g, options(g))
}

func TestOnlyInputsAndOutputsAreRebound(t *testing.T) {
	b := irtest.New(t)
	x := b.Input(small)
	weights := b.Captured(small)
	hidden := b.Temporary(small)
	y := b.Temporary(small)
	b.Launch("first", write(hidden), read(x), read(weights))
	b.Launch("second", write(y), read(hidden))
	b.Return(y)

	p := planOf(b)
	assert.Equal(t, []bool{true, false, false, true}, p.Rebound)
	assert.Equal(t, hidden.Layout.Span(), p.Size, "a rebound buffer takes no room in the pool")
}

func TestInputOfManyNodesIsReboundOnlyIfItIsLarge(t *testing.T) {
	for length, want := range map[int]bool{small: false, large: true} {
		b := irtest.New(t)
		x := b.Input(length)
		total := b.Captured(1)
		for range 8 {
			b.Launch("accumulate", irtest.ReadWrite(total), read(x))
		}
		assert.Equal(t, want, planOf(b).Rebound[x.Buffer], "%d elements", length)
	}
}

func TestBufferOfAnUnpatchableNodeIsNeverRebound(t *testing.T) {
	b := irtest.New(t)
	x := b.Input(large)
	y := b.Temporary(large)
	z := b.Temporary(large)
	b.Foreign("lib", read(x), write(y))
	b.Launch("add", write(z), read(x), read(y))
	b.Return(y, z)
	assert.Equal(t, []bool{false, false, true}, planOf(b).Rebound)
}

func TestSmallPartOfALargeTemporaryIsCopiedOut(t *testing.T) {
	b := irtest.New(t)
	y := b.Temporary(large)
	b.Launch("generate", write(y))
	b.Return(b.Slice(y, 0, small))
	assert.False(t, planOf(b).Rebound[y.Buffer], "the output would keep the whole buffer alive")
}

func TestBufferOfALibraryNodeIsNeverRebound(t *testing.T) {
	b := irtest.New(t)
	x := b.Input(large)
	y := b.Temporary(large)
	b.Library("matmul", read(x), write(y))
	b.Return(y)
	g := b.Graph()
	opts := options(g)
	opts.Patchable = func(*ir.Node) bool { return true }
	assert.Equal(t, []bool{false, false}, plan.New(g, opts).Rebound)
}
