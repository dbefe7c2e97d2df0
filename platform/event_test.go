package platform_test

import (
	"runtime"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/platform"
)

func TestTimedEventsAreReleasedOnceTheyAreUnreachable(t *testing.T) {
	machine := sim.New(sim.Config{})
	r := rig.New(t, machine)
	ctx := t.Context()
	kept := *lo.Must(r.Stream.RecordTimed(ctx)) // a copy is enough to keep it
	require.NoError(t, kept.Wait(ctx))
	before := machine.Live()
	for range 100 {
		require.NoError(t, lo.Must(r.Stream.RecordTimed(ctx)).Wait(ctx))
	}
	assert.Eventually(t, func() bool {
		runtime.GC()
		return machine.Live() == before
	}, 10*time.Second, time.Millisecond)

	assert.Zero(t, lo.Must(kept.Since(&kept)))
	require.NoError(t, r.Close(ctx))
	_, err := kept.Since(&kept)
	assert.ErrorIs(t, err, platform.ErrClosed)
}
