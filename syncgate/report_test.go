package syncgate_test

import (
	"context"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/syncgate"
)

func TestReport(t *testing.T) {
	var traced time.Duration
	r := rig.With(t, sim.New(sim.Config{}), platform.Config{OnSync: func(s platform.SyncTrace) { traced += s.Waited }})
	gate := lo.Must(syncgate.New(syncgate.Config{Mode: platform.SyncRefuse}))
	x := r.Vector(1)
	gate.Enable()
	traced = 0
	for range 3 {
		_ = gate.Check(t.Context(), func(ctx context.Context) error {
			lo.Must(platform.Item[float32](syncgate.Allow(ctx), r.Stream, x))
			return r.Stream.Sync(syncgate.AllowFirst(ctx))
		})
	}
	waited := traced
	require.NoError(t, r.Stream.Sync(t.Context())) // outside any check

	report := gate.Report()
	assert.ElementsMatch(t, []syncgate.Sync{
		{Op: "scalar read", Allowed: true, Count: 3},
		{Op: "stream sync", Allowed: true, Count: 1},
		{Op: "stream sync", Count: 2},
	}, lo.Map(report, func(s syncgate.Sync, _ int) syncgate.Sync {
		return syncgate.Sync{Op: s.Op, Allowed: s.Allowed, Count: s.Count}
	}))
	assert.Equal(t, waited, report[0].Waited+report[1].Waited)
	assert.Equal(t, 2, gate.Violations())
	assert.Regexp(t, `\n0s +2 +no +stream sync +\S+/report_test.go:\d+\n$`, report.String())
}
