//go:build !race

// The race detector makes a sync.Pool drop things at random, so allocations are counted without it.

package runner_test

import (
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"

	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/runner"
)

func allocations(call func()) int { return int(testing.AllocsPerRun(1000, call)) }

func TestHitAllocatesOnlyItsOutputs(t *testing.T) {
	assert.Equal(t, 2, allocations(overhead(t, platform.On, 1, 4)), "one output's handle is allocated with its slice")
	assert.Equal(t, 1+2*8, allocations(overhead(t, platform.On, 8, 4)), "the slice, and a handle and a storage each")
}

func TestEagerCallAllocatesLittle(t *testing.T) {
	one := allocations(overhead(t, platform.Off, 1, 1))
	assert.Equal(t, 9, one)
	two := allocations(overhead(t, platform.Off, 1, 2))
	assert.Equal(t, one+5, two, "a handle, a storage, a command and two boxed scalars")
}

func TestHitAllocatesNothingForAssertions(t *testing.T) {
	r := rig.New(t, rig.Null())
	table := lo.Must(platform.FromSlice(t.Context(), r.Stream, make([]float32, 8), 4, 2))
	rows := lo.Must(platform.FromSlice(t.Context(), r.Stream, []int32{0}))
	gather := func(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
		return []*platform.Tensor{ops.Gather(s, in[0], in[1])}, nil
	}
	call := runner.Call{Op: "gather", Inputs: []*platform.Tensor{table, rows}, Func: gather}
	assert.Equal(t, 2, allocations(repeatable(t, r, platform.On, call)))
}
