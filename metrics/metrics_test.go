package metrics_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"
	"go.uber.org/fx/fxtest"

	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/metrics"
	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/reprisefx"
	"github.com/reprise/reprise/runner"
	"github.com/reprise/reprise/syncgate"
)

func Example() {
	p := lo.Must(platform.New(sim.New(sim.Config{}), platform.Config{}))
	defer func() { _ = p.Close(context.Background()) }()
	decoder := lo.Must(runner.New(p, runner.Config{Name: "decoder"}))

	registry := prometheus.NewRegistry() // serve it with promhttp.HandlerFor
	registry.MustRegister(lo.Must(metrics.New(metrics.Config{Platform: p, Runners: []*runner.Runner{decoder}})))
	fmt.Println(lo.Must(registry.Gather())[0].GetName())
	// Output: reprise_bucketed_rows_total
}

// scrape returns each value by its name and its labels' values.
func scrape(t *testing.T, from prometheus.Gatherer) map[string]float64 {
	families, err := from.Gather()
	require.NoError(t, err)
	values := map[string]float64{}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			key := strings.TrimPrefix(family.GetName(), "reprise_")
			for _, label := range m.GetLabel() {
				key += " " + label.GetValue()
			}
			values[key] = m.GetCounter().GetValue() + m.GetGauge().GetValue()
		}
	}
	return values
}

func TestValuesFollowTheWork(t *testing.T) {
	r := rig.New(t, sim.New(sim.Config{}))
	run := lo.Must(runner.New(r, runner.Config{Name: "embed", Pool: r.NewPool(), Logger: r.Log.Logger()}))
	gate := lo.Must(syncgate.New(syncgate.Config{Mode: platform.SyncRefuse}))
	collector := lo.Must(metrics.New(metrics.Config{Platform: r, Runners: []*runner.Runner{run}, Gate: gate}))
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(collector)

	table := r.Vector(1, 2)
	for _, ids := range [][]int32{{0}, {1, 7, 1}, {0, 0, 0, 0, 0}} {
		lo.Must(run.Run(t.Context(), r.Stream, runner.Call{
			Op: "embed", Inputs: []*platform.Tensor{lo.Must(platform.FromSlice(t.Context(), r.Stream, ids))},
			Buckets: &runner.Buckets{Sizes: []int{4}, Inputs: []runner.Padding{{}}},
			Func: func(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
				doubled := ops.Add(s, table, table) // a temporary, so that the pool holds memory
				return []*platform.Tensor{ops.Gather(s, doubled, in[0])}, nil
			},
		}))
	}
	gate.Enable()
	require.Error(t, gate.Check(t.Context(), r.Stream.Sync))
	require.ErrorIs(t, r.Stream.Sync(t.Context()), platform.ErrAssertion)

	got := scrape(t, registry)
	assert.Subset(t, got, map[string]float64{
		"captures_total embed": 1, "hits_total embed": 1, "graphs embed": 1,
		"eager_calls_total oversize embed": 1, "eager_calls_total full embed": 0,
		"bucketed_rows_total embed": 4, "padding_rows_total embed": 4,
		"failed_assertions_total sim:0": 1, "sync_violations_total": 1,
		"syncs_total sim:0": 5, "device_up sim:0": 1, "device_up sim:1": 1,
		"pool_bytes sim:0 ": 0, "runner_up embed": 1,
	})
	for _, key := range []string{
		"pool_bytes sim:0 embed", "allocator_bytes sim:0 device in_use",
		"pass_seconds_total fusion embed", "sync_seconds_total sim:0",
	} {
		assert.Positive(t, got[key], key)
	}
	assert.False(t, lo.Must(lo.Must(r.Device(1)).HasContext()), "the scrape opened a device")
	assert.Empty(t, lo.Must(testutil.CollectAndLint(collector)))

	require.NoError(t, r.Do(func(s *platform.Scope) {
		s.Launch(&kernel.Kernel{Name: "fault", Body: func(*kernel.Call) { panic("a fault") }}, platform.Cover(1))
	}))
	require.ErrorIs(t, r.Stream.Sync(t.Context()), platform.ErrDeviceLost)
	assert.Subset(t, scrape(t, registry), map[string]float64{"device_up sim:0": 0, "device_up sim:1": 1})
}

func TestPaddingIsMultipliedOverAxes(t *testing.T) {
	r := rig.New(t, sim.New(sim.Config{}))
	run := lo.Must(runner.New(r, runner.Config{Name: "encode", Logger: r.Log.Logger()}))
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(lo.Must(metrics.New(metrics.Config{Platform: r, Runners: []*runner.Runner{run}})))

	x := lo.Must(platform.FromSlice(t.Context(), r.Stream, make([]float32, 15), 3, 5))
	length := runner.Buckets{Sizes: []int{8}, Inputs: []runner.Padding{{Axis: runner.Axis{Dim: 1}}}}
	lo.Must(run.Run(t.Context(), r.Stream, runner.Call{
		Op: "encode", Inputs: []*platform.Tensor{x},
		Buckets: &runner.Buckets{Sizes: []int{4}, Inputs: []runner.Padding{{}}, Others: []runner.Buckets{length}},
		Func: func(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
			return []*platform.Tensor{ops.Tanh(s, in[0])}, nil
		},
	}))
	assert.Subset(t, scrape(t, registry), map[string]float64{
		"bucketed_rows_total encode": 3 * 5, "padding_rows_total encode": 4*8 - 3*5,
	})
}

func TestRunnersNeedDifferentNames(t *testing.T) {
	r := rig.New(t, sim.New(sim.Config{}))
	namesakes := lo.Times(2, func(int) *runner.Runner { return lo.Must(runner.New(r, runner.Config{})) })
	_, err := metrics.New(metrics.Config{Platform: r, Runners: namesakes})
	assert.ErrorIs(t, err, platform.ErrInvalid)
}

func TestModuleRegistersWhileTheApplicationRuns(t *testing.T) {
	registry := prometheus.NewRegistry()
	app := fxtest.New(t, fx.NopLogger, reprisefx.Module(), reprisefx.Sim(),
		reprisefx.Runner("a"), reprisefx.Runner("b"), metrics.Module(),
		fx.Provide(func() prometheus.Registerer { return registry })).RequireStart()
	want := map[string]float64{"runner_up a": 1, "runner_up b": 1, "sync_violations_total": 0}
	assert.Subset(t, scrape(t, registry), want)
	app.RequireStop()
	assert.Empty(t, scrape(t, registry))
}
