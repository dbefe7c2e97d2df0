package platform_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/internal/intercept"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// withAClock hides that a device is simulated, so that profiles time it.
func withAClock(d driver.Driver) driver.Driver {
	return intercept.Wrap(d, func(c *intercept.Call, do func() error) error {
		err := do()
		c.Capabilities.Simulated = false
		return err
	})
}

// tick adds 1 to a count, and takes that many microseconds. So its time is right only if its data is.
var tick = &kernel.Kernel{
	Name:   "tick",
	Params: []kernel.Param{kernel.InOut("count", kernel.Float32)},
	Body: func(c *kernel.Call) {
		count := kernel.Tensor[float32](c, 0)
		count[0]++
		time.Sleep(time.Duration(count[0]) * time.Microsecond)
	},
}

func captureOn(
	t *testing.T, r *rig.Rig, step func(*platform.Scope, []*platform.Tensor), in ...*platform.Tensor,
) *platform.Graph {
	t.Helper()
	g, err := r.Capture(t.Context(), r.Stream, platform.CaptureConfig{
		Name:   "step",
		Inputs: in,
		Step: func(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
			step(s, in)
			return nil, nil
		},
	})
	require.NoError(t, err)
	return g
}

// Within synctest only the kernel's sleep moves the clock, so the times are exact.
func TestProfileTimesEachNodeOnTheDataOfARealReplay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const nodes = 35 // more than two windows
		r := rig.New(t, withAClock(sim.New(sim.Config{})))
		input := r.View(r.Vector(-1, 100), platform.Slice(0, 1, 2))
		captured := r.View(r.Vector(make([]float32, 200)...), platform.Slice(0, 131, 132))
		empty := r.Vector()
		g := captureOn(t, r, func(s *platform.Scope, in []*platform.Tensor) {
			for range nodes - 1 {
				s.Launch(tick, platform.Cover(1), captured)
			}
			s.Launch(tick, platform.Cover(1), in[0])
		}, input, empty)
		inUse := r.Memory().InUse

		profile, err := g.Profile(t.Context(), r.Stream, []*platform.Tensor{input, empty}, nil)
		require.NoError(t, err)
		want := append(lo.RangeFrom(time.Duration(1), nodes-1), 101)
		got := lo.Map(profile.Nodes, func(n platform.ProfiledNode, _ int) time.Duration { return n.Time / 1000 })
		assert.Equal(t, want, got)
		assert.Equal(t, lo.Sum(want)*time.Microsecond, profile.Replay)
		assert.Equal(t, []float32{100}, r.Read(input))
		assert.Equal(t, []float32{0}, r.Read(captured))
		assert.Equal(t, inUse, r.Memory().InUse)
	})
}

func TestProfileRunsLanesAndLibraries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, withAClock(sim.New(sim.Config{})))
		counts := lo.Times(4, func(i int) *platform.Tensor { return r.Vector(float32(10 * i)) })
		lowerings := 0
		g := captureOn(t, r, func(s *platform.Scope, _ []*platform.Tensor) {
			for _, count := range counts {
				for range 4 {
					s.Launch(tick, platform.Cover(1), count)
				}
			}
			s.Library("nothing", nil, counts[:1], func(kernel.Native) error {
				lowerings++
				return nil
			})
		})
		require.Greater(t, g.Info().Lanes, 1)

		profile, err := g.Profile(t.Context(), r.Stream, nil, nil)
		require.NoError(t, err)
		require.Len(t, profile.Nodes, 17)
		assert.Equal(t, 34*time.Microsecond, profile.Nodes[15].Time)
		assert.Equal(t, "nothing", profile.Nodes[16].Label)
		assert.Greater(t, lowerings, 1)
	})
}

func TestProfileOnSimListsNodesAndRunsNothing(t *testing.T) {
	r := rig.New(t, sim.New(sim.Config{Inject: func(call string) error {
		return lo.Ternary(call == "Graph.Launch", errors.New("a graph was launched"), nil)
	}}))
	x := r.Vector(1, 2, 3, 4)
	out := r.Vector(0, 0, 0, 0)
	within := func(s *platform.Scope, origin string, f func(*platform.Scope) *platform.Tensor) *platform.Tensor {
		step := func(s *platform.Scope, _ []*platform.Tensor) ([]*platform.Tensor, error) {
			return []*platform.Tensor{f(s)}, nil
		}
		return lo.Must(s.Stream().Run(platform.WithOrigin(s.Context(), origin), step))[0]
	}
	g := captureOn(t, r, func(s *platform.Scope, in []*platform.Tensor) {
		y := within(s, "outer", func(s *platform.Scope) *platform.Tensor {
			return ops.Tanh(s, within(s, "inner", func(s *platform.Scope) *platform.Tensor {
				return ops.Mul(s, in[0], in[0])
			}))
		})
		ops.Copy(s, out, y)
		s.Launch(tick, platform.Cover(1), out)
	}, x)

	profile, err := g.Profile(t.Context(), r.Stream, []*platform.Tensor{x}, nil)
	require.NoError(t, err)
	require.Len(t, profile.Nodes, 2)
	assert.False(t, profile.Timed)
	assert.Equal(t, []string{"inner", "outer"}, profile.Nodes[0].Origins)
	assert.Equal(t, 2*16, profile.Nodes[0].Bytes)
	assert.Empty(t, profile.Nodes[1].Origins)
	assert.Equal(t, "tick", profile.Nodes[1].Kernel)
	assert.Regexp(t, `(?s)no times.*inner, outer\n.*tick +profile_test.go:\d+\n`, profile.String())
	assert.NotContains(t, profile.String(), "µs")
	assert.Regexp(t, `"replay_us":null.*"time_us":null`, string(lo.Must(json.Marshal(profile))))
	assert.ErrorIs(t, profile.WriteTrace(new(bytes.Buffer)), platform.ErrUnsupported)
}

func TestProfileRefusesWhatItCannotRepeat(t *testing.T) {
	r := rig.New(t, sim.New(sim.Config{}))
	x := []*platform.Tensor{r.Vector(1)}
	profile := func(g *platform.Graph, in []*platform.Tensor) error {
		_, err := g.Profile(t.Context(), r.Stream, in, nil)
		return err
	}
	foreign := captureOn(t, r, func(s *platform.Scope, in []*platform.Tensor) {
		s.Foreign("logger", in, nil, func(kernel.Native) error { return nil })
	}, x...)
	assert.ErrorIs(t, profile(foreign, x), platform.ErrUnsupported)
	assert.ErrorContains(t, profile(foreign, x), "logger at ")
	broken := captureOn(t, r, func(s *platform.Scope, in []*platform.Tensor) {
		s.Break("pause", func(*platform.Scope, []*platform.Tensor) error { return nil }, in...)
	}, x...)
	assert.ErrorIs(t, profile(broken, x), platform.ErrUnsupported)

	plain := captureOn(t, r, func(s *platform.Scope, in []*platform.Tensor) {
		s.Launch(tick, platform.Cover(1), in[0])
	}, x...)
	assert.ErrorIs(t, profile(plain, []*platform.Tensor{r.Vector(1, 2)}), platform.ErrMismatch)
	require.NoError(t, r.SetSyncDebugMode(platform.SyncRefuse))
	assert.ErrorAs(t, profile(plain, x), new(*platform.SyncError))
	require.NoError(t, r.SetSyncDebugMode(platform.SyncOff))
	plain.Close()
	assert.ErrorIs(t, profile(plain, x), platform.ErrClosed)
}

func TestAProfileThatFailsLeavesNothingBehind(t *testing.T) {
	injected := errors.New("injected")
	for _, method := range []string{"Capture.End", "Graph.Launch", "Timer.NewTimedEvent", "Timer.Elapsed", "cancel"} {
		t.Run(method, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			calls := 0
			machine := sim.New(sim.Config{Inject: func(call string) error {
				if method == "cancel" && call == "Graph.Launch" {
					cancel()
				}
				if call != method {
					return nil
				}
				calls++
				return lo.Ternary(calls == 3, injected, nil)
			}})
			r := rig.New(t, withAClock(machine))
			x := []*platform.Tensor{r.Vector(0)}
			g := captureOn(t, r, func(s *platform.Scope, in []*platform.Tensor) {
				s.Launch(tick, platform.Cover(1), in[0])
			}, x...)
			require.NoError(t, r.Stream.Device().Trim(t.Context()))
			live := machine.Live()
			inUse := r.Memory().InUse

			_, err := g.Profile(ctx, r.Stream, x, nil)
			require.ErrorIs(t, err, lo.Ternary(method == "cancel", context.Canceled, injected))
			require.NoError(t, r.Stream.Device().Trim(t.Context()))
			assert.Equal(t, live, machine.Live())
			assert.Equal(t, inUse, r.Memory().InUse)
			lo.Must(g.Replay(t.Context(), r.Stream, x, nil))
			assert.Equal(t, []float32{1}, r.Read(x[0]))
		})
	}
}

func TestProfileAsATableAndATrace(t *testing.T) {
	grid := kernel.Grid{Blocks: kernel.Dim3{X: 2, Y: 3}, Threads: kernel.Dim3{X: 64}}
	profile := &platform.Profile{
		Graph: platform.GraphInfo{Name: "step", Lanes: 1}, Device: "a GPU", Timed: true, Replay: 12 * time.Microsecond,
		Nodes: []platform.ProfiledNode{
			{Label: "fill", Bytes: 8, Time: 1500, Origins: []string{"a\nb"}},
			{Label: "mul", Kernel: "mul_1", Grid: grid, Bytes: 4096, Time: 7000, Origins: []string{"c", "d", "e"}},
			{Label: "fill", Bytes: 8, Time: 1500},
		},
	}
	assert.Equal(t, `step on a GPU: nodes 3, lanes 1, bytes copied in and out 0
a replay takes 12.0 µs on the device; one after another, the nodes take 10.0 µs

node  µs    share  bytes  blocks × threads  label  from
0     1.50  15.0%  8      -                 fill   a b
1     7.00  70.0%  4096   6 × 64            mul    c, d and 1 more
2     1.50  15.0%  8      -                 fill   an unknown site

nodes  µs    share  label
1      7.00  70.0%  mul
2      3.00  30.0%  fill
`, profile.String())

	var text bytes.Buffer
	require.NoError(t, profile.WriteTrace(&text))
	var trace struct{ TraceEvents []json.RawMessage }
	require.NoError(t, json.Unmarshal(text.Bytes(), &trace))
	require.Len(t, trace.TraceEvents, 7)
	assert.JSONEq(t, `{"name": "step", "ph": "X", "ts": 0, "dur": 12, "pid": 1, "tid": 2, "args": {}}`,
		string(trace.TraceEvents[3]))
	assert.JSONEq(t, `{"name": "mul", "ph": "X", "ts": 1.5, "dur": 7, "pid": 1, "tid": 3, "args": {
		"label": "mul", "time_us": 7, "bytes": 4096, "kernel": "mul_1", "blocks": [2, 3, 1], "threads": [64, 1, 1],
		"origins": ["c", "d", "e"]}}`, string(trace.TraceEvents[5]))
}
