package sim_test

import (
	"context"
	"fmt"
	"math"
	"runtime"
	"slices"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

// nextLine names the line after its call.
func nextLine() string {
	_, file, line, _ := runtime.Caller(1)
	return fmt.Sprintf("%s:%d", file, line+1)
}

func onX(access kernel.Access, body func(x []float32)) *kernel.Kernel {
	return &kernel.Kernel{
		Name:   "mine",
		Params: []kernel.Param{{Name: "x", DType: kernel.Float32, Access: access}},
		Body:   func(c *kernel.Call) { body(kernel.Tensor[float32](c, 0)) },
	}
}

func step(f func(*platform.Scope, *platform.Tensor)) platform.Step {
	return func(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
		f(s, in[0])
		return nil, nil
	}
}

func TestUsersMistakesNameTheirLine(t *testing.T) {
	ctx := t.Context()
	one := platform.Cover(1)
	for want, mistake := range map[string]func(r *rig.Rig, x *platform.Tensor, line *string) error{
		"would make the host wait": func(r *rig.Rig, x *platform.Tensor, line *string) error {
			lo.Must0(r.SetSyncDebugMode(platform.SyncRefuse))
			*line = nextLine()
			return platform.Download(ctx, r.Stream, x, make([]float32, 2))
		},
		"has been freed": func(r *rig.Rig, x *platform.Tensor, line *string) error {
			lo.Must0(platform.Free(x))
			*line = nextLine()
			return r.Do(func(s *platform.Scope) { ops.Tanh(s, x) })
		},
		"wrote x, which it declared read-only": func(r *rig.Rig, x *platform.Tensor, line *string) error {
			careless := onX(kernel.Read, func(x []float32) { x[1] = 0 })
			*line = nextLine()
			lo.Must0(r.Do(func(s *platform.Scope) { s.Launch(careless, one, x) }))
			return r.Stream.Sync(ctx)
		},
		"index out of range": func(r *rig.Rig, x *platform.Tensor, line *string) error {
			overrun := step(func(s *platform.Scope, x *platform.Tensor) {
				*line = nextLine()
				s.Launch(onX(kernel.Write, func(x []float32) { x[2] = 0 }), one, x)
			})
			g := lo.Must(r.Capture(ctx, r.Stream, platform.CaptureConfig{Step: overrun, Inputs: []*platform.Tensor{x}}))
			lo.Must(g.Replay(ctx, r.Stream, []*platform.Tensor{x}, nil))
			return r.Stream.Sync(ctx)
		},
		"race: the host used pinned memory": func(r *rig.Rig, x *platform.Tensor, line *string) error {
			host := lo.Must(r.Stream.Pinned(ctx, platform.Float32, 2))
			lo.Must0(r.Do(func(s *platform.Scope) { s.Copy(host, x) }))
			*line = nextLine()
			return platform.ReadPinned(host, make([]float32, 2))
		},
		"cannot be captured": func(r *rig.Rig, x *platform.Tensor, line *string) error {
			*line = nextLine()
			keeps := step(func(s *platform.Scope, x *platform.Tensor) { s.Keep(x) })
			return lo.T2(r.Capture(ctx, r.Stream, platform.CaptureConfig{Step: keeps, Inputs: []*platform.Tensor{x}})).B
		},
	} {
		t.Run(want, func(t *testing.T) {
			r := rig.New(t, sim.New(sim.Config{}))
			line := ""
			err := mistake(r, r.Vector(1, 2), &line)
			assert.ErrorContains(t, err, want)
			assert.ErrorContains(t, err, line)
		})
	}
}

func TestFreshMemoryIsPoisoned(t *testing.T) {
	r := rig.New(t, sim.New(sim.Config{}))
	for _, n := range []int{3, 100_001} {
		require.NoError(t, platform.Free(r.Vector(make([]float32, n+64)...)))
		keep := r.Vector(1)
		reused := lo.Must(r.Stream.Empty(t.Context(), platform.Float32, n))
		assert.True(t, lo.EveryBy(r.Read(reused), func(v float32) bool { return math.IsNaN(float64(v)) }))
		assert.Equal(t, []float32{1}, r.Read(keep))
	}
}

func TestSeedChoosesTheInterleaving(t *testing.T) {
	trace := func(seed uint64) (order []int) {
		r := rig.New(t, sim.New(sim.Config{Seed: seed}))
		streams := []*platform.Stream{r.Stream, r.NewStream(0)}
		for i := range 20 {
			note := &kernel.Kernel{Name: "note", Body: func(*kernel.Call) { order = append(order, i) }}
			launch := step(func(s *platform.Scope, _ *platform.Tensor) { s.Launch(note, platform.Cover(1)) })
			lo.Must(streams[i%2].Run(t.Context(), launch, r.Vector()))
		}
		require.Empty(t, order, "work ran before anyone waited")
		require.NoError(t, r.Stream.Device().Sync(t.Context()))
		for _, own := range lo.GroupBy(order, func(i int) int { return i % 2 }) {
			require.True(t, len(own) == 10 && slices.IsSorted(own))
		}
		return order
	}
	assert.Equal(t, trace(1), trace(1))
	assert.NotEqual(t, trace(1), trace(2))
}

func TestForeignLibrary(t *testing.T) {
	machine := sim.New(sim.Config{})
	r := rig.New(t, machine)
	ctx := context.Background()
	x := []*platform.Tensor{r.Vector(1, 2)}
	library := func(f kernel.Foreign) platform.CaptureConfig {
		return platform.CaptureConfig{
			Inputs: x,
			Step: step(func(s *platform.Scope, x *platform.Tensor) {
				s.Foreign("lib", nil, []*platform.Tensor{x}, f)
			}),
		}
	}

	swap := library(func(n kernel.Native) error {
		return machine.Enqueue(n, func(_, writes [][]byte) {
			copy(writes[0], slices.Concat(writes[0][4:], writes[0][:4]))
		})
	})
	g := lo.Must(r.Capture(ctx, r.Stream, swap))
	lo.Must(g.Replay(ctx, r.Stream, x, nil))
	assert.Equal(t, []float32{2, 1}, r.Read(x[0]))

	var eager kernel.Native
	syncing := library(func(n kernel.Native) error {
		eager = n
		return machine.Synchronize(n)
	})
	lo.Must(r.Stream.Run(ctx, syncing.Step, x...))
	for want, f := range map[string]kernel.Foreign{
		"synchronised the context": func(n kernel.Native) error {
			_ = machine.Synchronize(n)
			return nil
		},
		"missing from a graph": func(kernel.Native) error { return machine.Enqueue(eager, func(_, _ [][]byte) {}) },
	} {
		_, err := r.Capture(ctx, r.Stream, library(f))
		assert.ErrorContains(t, err, want)
	}
	assert.NoError(t, r.Stream.Device().Health())
}
