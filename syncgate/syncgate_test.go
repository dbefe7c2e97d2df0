package syncgate_test

import (
	"context"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/runner"
	"github.com/reprise/reprise/syncgate"
)

func refusingGate() *syncgate.Gate {
	gate := lo.Must(syncgate.New(syncgate.Config{Mode: platform.SyncRefuse}))
	gate.Enable()
	return gate
}

func TestNilArgumentsDoNotPanic(t *testing.T) {
	var none context.Context
	nothing := func(context.Context) error { return nil }
	gate := refusingGate()
	assert.NotPanics(t, func() { assert.ErrorIs(t, gate.Check(none, nothing), platform.ErrInvalid) })
	assert.NotPanics(t, func() { assert.ErrorIs(t, gate.Check(t.Context(), nil), platform.ErrInvalid) })
	assert.NotPanics(t, func() { assert.Nil(t, syncgate.Allow(none)) })
	assert.NotPanics(t, func() { assert.Nil(t, syncgate.AllowFirst(none)) })

	off := lo.Must(syncgate.New(syncgate.Config{Mode: platform.SyncOff}))
	assert.NoError(t, off.Check(none, nothing))
}

// The replay's output fits only once the allocator has emptied its cache, which is a sync far down the stack.
func TestSyncInsideAReplayNamesTheCaller(t *testing.T) {
	type tensors = []*platform.Tensor
	ctx := t.Context()
	r := rig.With(t, sim.New(sim.Config{}), platform.Config{MemoryLimit: 24 << 20})
	run := lo.Must(runner.New(r, runner.Config{Logger: r.Log.Logger()}))
	widen := func(s *platform.Scope, in tensors) (tensors, error) {
		y := s.Empty(platform.Float32, 2<<20)
		ops.Copy(s, y, in[0])
		return tensors{y}, nil
	}
	call := runner.Call{Op: "widen", Inputs: tensors{r.Vector(1)}, Func: widen}
	for range 2 {
		require.NoError(t, platform.Free(lo.Must(run.Run(ctx, r.Stream, call))...))
	}
	require.NoError(t, r.Stream.Device().Trim(ctx))
	small := lo.Times(8, func(int) *platform.Tensor { return lo.Must(r.Stream.Empty(ctx, platform.Uint8, 2<<20)) })
	require.NoError(t, platform.Free(small...))

	err := refusingGate().Check(ctx, func(ctx context.Context) error {
		_, err := run.Run(ctx, r.Stream, call)
		return err
	})
	assert.ErrorContains(t, err, "syncgate_test.go:")
}
