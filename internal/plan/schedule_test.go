package plan_test

import (
	"slices"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"

	"github.com/reprise/reprise/internal/irtest"
	"github.com/reprise/reprise/internal/plan"
	"github.com/reprise/reprise/platform/ir"
)

// addChains adds independent chains of launches over tensors of that length. Each ends in an output.
func addChains(b *irtest.Builder, chains, depth, length int) {
	for range chains {
		x := b.Captured(length)
		for range depth {
			y := b.Temporary(length)
			b.Launch("step", write(y), read(x))
			x = y
		}
		b.Return(x)
	}
}

// A launch over one block takes long enough on a tensor of this length for lanes to pay.
const medium = 1 << 14

func TestIndependentChainsGetALaneEach(t *testing.T) {
	b := irtest.New(t)
	addChains(b, 3, 2, medium)
	p := planOf(b)
	assert.Equal(t, 3, p.Lanes)
	assert.Equal(t, [][]int{nil, {0}, nil, {2}, nil, {4}}, p.After)
}

func TestLaneLimit(t *testing.T) {
	for limit, want := range map[int]int{0: 8, 1: 1, 2: 2, 5: 5, 100: 8} {
		b := irtest.New(t)
		addChains(b, 12, 2, medium)
		g := b.Graph()
		opts := options(g)
		opts.MaxLanes = limit
		p := plan.New(g, opts)

		roots := slices.DeleteFunc(p.After, func(parents []int) bool { return len(parents) > 0 })
		assert.Equal(t, want, p.Lanes, "limit %d", limit)
		assert.Len(t, roots, want, "limit %d", limit)
	}
}

func TestAnchoredNodeJoinsTheLanes(t *testing.T) {
	b := irtest.New(t)
	addChains(b, 2, 2, medium)
	b.Foreign("first", write(b.Captured(1)))
	b.Foreign("second")
	addChains(b, 3, 2, medium)
	p := planOf(b)
	assert.Equal(t, 3, p.Lanes)
	assert.Equal(t, [][]int{nil, {0}, nil, {2}, {1, 3}, {4}, {5}, {6}, {5}, {8}, {5}, {10}}, normalized(p.After))
}

// normalized makes each empty list nil.
func normalized(lists [][]int) [][]int {
	return lo.Map(lists, func(list []int, _ int) []int { return append([]int(nil), list...) })
}

func TestChainsOfSmallKernelsKeepTheirLanesBesideALibrary(t *testing.T) {
	for _, depth := range []int{4, 16, 64} {
		b := irtest.New(t)
		addChains(b, 2, depth, small)
		library := b.Library("fft", read(b.Captured(small)), write(b.Captured(small)))
		addChains(b, 2, depth, small)
		p := planOf(b)
		assert.Equal(t, 5, p.Lanes, "%d kernels in each", depth)
		assert.Empty(t, p.After[library])
		assert.NotContains(t, slices.Concat(p.After...), library)
	}
}

func TestLanesThatAreJoinedAllTheTimeAreNotWorthIt(t *testing.T) {
	b := irtest.New(t)
	for range 8 {
		addChains(b, 2, 1, 1)
		b.Foreign("between")
	}
	assert.Equal(t, 1, planOf(b).Lanes)
}

func TestTinyKernelsThatStartEarlyStayInOneLane(t *testing.T) {
	for early, want := range map[bool]int{false: 4, true: 1} {
		b := irtest.New(t)
		addChains(b, 4, 16, 1)
		g := b.Graph()
		opts := options(g)
		opts.Early = slices.Repeat([]bool{early}, len(g.Nodes))
		assert.Equal(t, want, plan.New(g, opts).Lanes, "early start: %v", early)
	}
}

func TestLanesAreNotWorthMuchMoreMemory(t *testing.T) {
	b := irtest.New(t)
	addChains(b, 4, 3, large)
	p := planOf(b)
	assert.Equal(t, 1, p.Lanes)
	assert.Equal(t, 2*4*large, p.Size, "two temporaries are live at a time")
}

func TestIndependentLibraryNodesRunSideBySide(t *testing.T) {
	b := irtest.New(t)
	x := b.Input(small)
	left := b.Temporary(small)
	right := b.Temporary(small)
	sum := b.Temporary(small)
	leftScratch, rightScratch := b.Temporary(small), b.Temporary(small)
	b.Library("matmul", read(x), write(left), write(leftScratch))
	b.Library("matmul", read(x), write(right), write(rightScratch))
	b.Launch("add", write(sum), read(left), read(right))
	b.Return(sum)

	p := planOf(b)
	assert.Equal(t, [][]int{nil, nil, {0, 1}}, p.After)
	assert.NotEqual(t, p.Offsets[leftScratch.Buffer], p.Offsets[rightScratch.Buffer])
}

// The first shared buffer's last use comes before the second's first in the list of nodes, but not on the device.
func TestBuffersThatSeveralLanesUseNeverShareBytes(t *testing.T) {
	b := irtest.New(t)
	first, second := b.Temporary(medium), b.Temporary(medium)
	for _, shared := range []ir.Ref{first, second} {
		b.Launch("produce", write(shared))
		b.Launch("left", write(b.Captured(medium)), read(shared))
		b.Launch("right", write(b.Captured(medium)), read(shared))
	}
	p := planOf(b)
	assert.Equal(t, 4, p.Lanes)
	assert.NotEqual(t, p.Offsets[first.Buffer], p.Offsets[second.Buffer])
}
