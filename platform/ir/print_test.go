package ir_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprise/reprise/internal/irtest"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// sampleGraph has a launch, a copy, a fill and a foreign node, in that order, and buffers of every kind.
func sampleGraph(t *testing.T) *ir.Graph {
	b := irtest.New(t)
	x := b.Input(4)
	weights := b.Captured(4)
	y := b.Temporary(4)
	b.Launch("axpy", write(y), irtest.Scalar(0.5), read(x), read(weights))
	b.Copy(b.Slice(y, 0, 2), b.Slice(x, 2, 4))
	b.Fill(weights, 255)
	b.Foreign("my\nlib", read(x), write(y))
	b.Return(y)
	return b.Graph()
}

func TestText(t *testing.T) {
	want := `graph "test"
   0  t2:f32[4] = axpy(0.5, in0:f32[4], w1:f32[4])  // SITE
   1  t2:f32[2] = copy(in0+8:f32[2])  // SITE
   2  w1:f32[4] = fill(255)  // SITE
   3  t2:f32[4] = my\nlib(in0:f32[4])  // SITE
return t2:f32[4]
`
	assert.Equal(t, strings.ReplaceAll(want, "SITE", new(kernel.Site).String()), sampleGraph(t).Text())
}

func TestDOTDrawsEachBufferFromItsLastWriter(t *testing.T) {
	var edges []string
	for line := range strings.Lines(sampleGraph(t).DOT()) {
		if strings.Contains(line, "->") {
			edge, _, _ := strings.Cut(strings.TrimSpace(line), " [")
			edges = append(edges, edge)
		}
	}
	want := []string{
		"in0 -> n0", "w1 -> n0", "n0 -> n1", "in0 -> n1", "w1 -> n2", "in0 -> n3", "n1 -> n3", "n3 -> out0",
	}
	assert.Equal(t, want, edges)
}

func callersSite() kernel.Site { return kernel.Here() }

func TestDumpsShowOrigins(t *testing.T) {
	g := sampleGraph(t)
	g.Nodes[1].Origins = []string{`node "a" (Add)`, "two\nlines"}
	g.Nodes[2].Origins = []string{"known"}
	g.Nodes[2].Site = callersSite()
	assert.Contains(t, g.Text(), `copy(in0+8:f32[2])  // node "a" (Add); two lines`+"\n")
	assert.Regexp(t, `fill\(255\)  // .*print_test.go:\d+; known\n`, g.Text())
	assert.Contains(t, g.DOT(), `\nnode \"a\" (Add)\n`)
}
