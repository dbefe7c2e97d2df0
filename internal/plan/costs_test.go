package plan_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprise/reprise/internal/irtest"
	"github.com/reprise/reprise/internal/plan"
)

func TestPlanFollowsTheCallersCosts(t *testing.T) {
	b := irtest.New(t)
	x := b.Input(large)
	for range 4 {
		b.Launch("reduce", write(b.Captured(1)), read(x))
	}
	g := b.Graph()
	opts := options(g)
	p := plan.New(g, opts)
	assert.True(t, p.Rebound[x.Buffer])
	assert.Equal(t, 4, p.Lanes)

	opts.Costs.Patch = 1e6
	opts.Costs.Branch = 1e6
	p = plan.New(g, opts)
	assert.False(t, p.Rebound[x.Buffer])
	assert.Equal(t, 1, p.Lanes)
}

func TestZeroCostsAreRefused(t *testing.T) {
	g := irtest.New(t).Graph()
	assert.Panics(t, func() { plan.New(g, plan.Options{}) })
}
