package ir_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/irtest"
	"github.com/reprise/reprise/platform/ir"
)

// opCases has an example of each kind of node, and what is expected of it.
var opCases = map[ir.Op]struct {
	name, label        string
	anchored, external bool
	add                func(b *irtest.Builder, dst, src ir.Ref)
	// damage makes a mistake that only this kind's own check finds, and complaint is part of the error.
	damage    func(*ir.Node)
	complaint string
}{
	ir.Launch: {
		name:      "launch",
		label:     "mine",
		add:       func(b *irtest.Builder, dst, src ir.Ref) { b.Launch("mine", write(dst), read(src)) },
		damage:    func(n *ir.Node) { n.Kernel = nil },
		complaint: "the kernel is nil",
	},
	ir.Copy: {
		name:      "copy",
		label:     "copy",
		add:       func(b *irtest.Builder, dst, src ir.Ref) { b.Copy(dst, src) },
		damage:    func(n *ir.Node) { n.Args[1] = irtest.Scalar(1) },
		complaint: "read another",
	},
	ir.Fill: {
		name:      "fill",
		label:     "fill",
		add:       func(b *irtest.Builder, dst, _ ir.Ref) { b.Fill(dst, 1) },
		damage:    func(n *ir.Node) { n.Args[1] = n.Args[0] },
		complaint: "take a scalar",
	},
	ir.Foreign: {
		name:      "foreign",
		label:     "mine",
		anchored:  true,
		external:  true,
		add:       func(b *irtest.Builder, dst, src ir.Ref) { b.Foreign("mine", read(src), write(dst)) },
		damage:    func(n *ir.Node) { n.Func = nil },
		complaint: "no function",
	},
	ir.Library: {
		name:      "library",
		label:     "mine",
		external:  true,
		add:       func(b *irtest.Builder, dst, src ir.Ref) { b.Library("mine", read(src), write(dst)) },
		damage:    func(n *ir.Node) { n.Func = nil },
		complaint: "no function",
	},
}

func TestEveryKindOfNode(t *testing.T) {
	for op := range ir.Op(ir.OpCount) {
		t.Run(op.String(), func(t *testing.T) {
			require.Contains(t, opCases, op, "a new kind needs a case")
			want := opCases[op]
			b := irtest.New(t)
			want.add(b, b.Temporary(4), b.Input(4))
			g := b.Graph()
			n := &g.Nodes[0]

			require.Equal(t, op, n.Op)
			assert.Equal(t, want.name, op.String())
			assert.Equal(t, want.label, n.Label())
			assert.Equal(t, want.anchored, n.Anchored())
			assert.Equal(t, want.external, n.External())
			assert.Contains(t, g.Text(), "t0:f32[4] = "+want.label+"(")

			want.damage(n)
			assert.ErrorContains(t, g.Verify(), want.complaint)
		})
	}
}

func TestUnknownKindIsAnError(t *testing.T) {
	g := sampleGraph(t)
	n := &g.Nodes[0]
	n.Op = ir.Op(ir.OpCount)
	assert.ErrorContains(t, g.Verify(), "its kind is unknown")
	assert.Regexp(t, `^op\(\d+\)$`, n.Label())
	assert.True(t, n.Anchored())
}
