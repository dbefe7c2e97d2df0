package collective_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/collective"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/driver"
)

// A rank has a platform of its own, as a process would.
type rank struct {
	*rig.Rig
	comm *collective.Communicator
	x    []*platform.Tensor
}

func newRanks(t *testing.T, d *sim.Driver, size int, timeout time.Duration) []rank {
	t.Cleanup(func() { assert.Zero(t, d.Live()) })
	ranks := lo.Times(size, func(i int) rank {
		r := rig.New(t, d)
		return rank{Rig: r, x: []*platform.Tensor{r.Vector(float32(i+1), float32(-i))}}
	})
	id := lo.Must(collective.NewID(ranks[0].Stream))
	var wg sync.WaitGroup
	for i := range ranks {
		wg.Go(func() {
			cfg := collective.Config{Rank: i, Size: size, ID: id, Timeout: timeout}
			ranks[i].comm = lo.Must(collective.Join(t.Context(), ranks[i].Stream, cfg))
		})
	}
	wg.Wait()
	return ranks
}

func (r rank) sum(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
	return []*platform.Tensor{r.comm.AllReduce(s, in[0], collective.Sum)}, nil
}

func (r rank) capture(t *testing.T, pool *platform.Pool, step platform.Step) (*platform.Graph, error) {
	return r.Capture(t.Context(), r.Stream, platform.CaptureConfig{Step: step, Inputs: r.x, Pool: pool})
}

func (r rank) replay(t *testing.T) *platform.Tensor {
	return lo.Must(lo.Must(r.capture(t, r.NewPool(), r.sum)).Replay(t.Context(), r.Stream, r.x, nil))[0]
}

func TestThreeRanksReduce(t *testing.T) {
	ranks := newRanks(t, sim.New(sim.Config{}), 3, 0)
	for how, want := range map[collective.Reduction][]float32{
		collective.Sum: {6, -3}, collective.Max: {3, 0}, collective.Min: {1, -2},
	} {
		results := lo.Map(ranks, func(r rank, _ int) (y *platform.Tensor) {
			require.NoError(t, r.Do(func(s *platform.Scope) { y = s.Keep(r.comm.AllReduce(s, r.x[0], how)) }))
			return y
		})
		for i, r := range ranks {
			assert.Equal(t, want, r.Read(results[i]), how)
		}
	}
}

func TestStepThatFailsHalfWayCannotFallOutOfStep(t *testing.T) {
	r := newRanks(t, sim.New(sim.Config{}), 2, 0)[0]
	failure := errors.New("bad request")
	require.ErrorIs(t, r.Do(func(s *platform.Scope) { s.Fail(failure) }), failure)
	require.NoError(t, r.Stream.Device().Health(), "a step that has made no collective may be tried again")

	require.ErrorIs(t, r.Do(func(s *platform.Scope) {
		lo.Must(s.Stream().Run(s.Context(), r.sum, r.x...))
		s.Fail(failure)
	}), failure)
	_, err := r.Stream.Run(t.Context(), r.sum, r.x...)
	require.ErrorIs(t, err, platform.ErrDeviceLost)
	assert.ErrorContains(t, err, "out of step")
}

func TestCloseDuringAStepHarmsNothing(t *testing.T) {
	for _, whole := range []bool{false, true} {
		r := newRanks(t, sim.New(sim.Config{}), 1, 0)[0]
		require.ErrorIs(t, r.Do(func(s *platform.Scope) {
			r.comm.AllReduce(s, r.x[0], collective.Sum)
			require.NoError(t, lo.Ternary(whole, r.Close, r.comm.Close)(t.Context()))
			r.comm.AllReduce(s, r.x[0], collective.Sum)
		}), platform.ErrClosed)
		assert.NotErrorIs(t, r.Stream.Device().Health(), platform.ErrDeviceLost)
	}
}

func TestSilentPeerIsAnErrorAndNotGarbage(t *testing.T) {
	for name, run := range map[string]func(rank) *platform.Tensor{
		"eager":  func(r rank) *platform.Tensor { return lo.Must(r.Stream.Run(t.Context(), r.sum, r.x...))[0] },
		"replay": func(r rank) *platform.Tensor { return r.replay(t) },
	} {
		r := newRanks(t, sim.New(sim.Config{}), 2, 300*time.Millisecond)[0]
		err := platform.Download(t.Context(), r.Stream, run(r), make([]float32, 2))
		require.ErrorIs(t, err, collective.ErrPeer, name)
		require.ErrorIs(t, err, platform.ErrDeviceLost)
		assert.ErrorIs(t, r.comm.Close(t.Context()), collective.ErrPeer)
	}
}

func TestClosingDoesNotHangOnASilentPeer(t *testing.T) {
	r := newRanks(t, sim.New(sim.Config{}), 2, 300*time.Millisecond)[0]
	r.replay(t)
	assert.ErrorIs(t, r.Close(t.Context()), collective.ErrPeer)
}

func TestLibrarysFailuresLoseTheDevice(t *testing.T) {
	for _, call := range []string{"Communicator.Err", "Communicator.Enqueue"} {
		gone := fmt.Errorf("%w: in %s", driver.ErrPeer, call)
		d := sim.New(sim.Config{Inject: func(name string) error { return lo.Ternary(name == call, gone, nil) }})
		r := newRanks(t, d, 2, time.Hour)[0]
		_, err := r.Stream.Run(t.Context(), r.sum, r.x...)
		require.ErrorIs(t, errors.Join(err, r.Stream.Sync(t.Context())), gone)
		assert.ErrorIs(t, r.Stream.Device().Health(), gone)
	}
}

func TestCloseMayBeCalledAgain(t *testing.T) {
	ranks := newRanks(t, sim.New(sim.Config{}), 2, 0)
	y := ranks[0].replay(t)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, ranks[0].comm.Close(ended), context.Canceled)
	ranks[1].replay(t)
	for range 2 {
		require.NoError(t, ranks[0].comm.Close(t.Context()))
	}
	assert.Equal(t, []float32{3, -1}, ranks[0].Read(y))
	require.NoError(t, ranks[1].Close(t.Context()))
	assert.NoError(t, ranks[1].comm.Close(t.Context()))
}

// sim loses the device if a communicator is closed before a graph of its own.
func TestCloseRacesWithCaptures(t *testing.T) {
	for range 20 {
		r := newRanks(t, sim.New(sim.Config{}), 1, 0)[0]
		broken := func(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
			out, _ := r.sum(s, in)
			s.Break("between", func(*platform.Scope, []*platform.Tensor) error { return nil })
			return r.sum(s, out)
		}
		var wg, begun sync.WaitGroup
		for _, step := range []platform.Step{r.sum, broken} {
			begun.Add(1)
			wg.Go(func() {
				for i := 0; ; i++ {
					g, err := r.capture(t, r.NewPool(), step)
					if err == nil {
						_, err = g.Replay(t.Context(), r.Stream, r.x, nil)
					}
					if i == 0 {
						begun.Done()
					}
					if err != nil {
						return
					}
					if i%2 == 0 {
						g.Close()
					}
				}
			})
		}
		begun.Wait()
		require.NoError(t, r.comm.Close(t.Context()))
		wg.Wait()
		require.NoError(t, r.Stream.Device().Health())
	}
}

func TestTrimDoesNotCaptureOnOneRankAlone(t *testing.T) {
	var captures atomic.Int32
	r := newRanks(t, sim.New(sim.Config{Inject: func(call string) error {
		if call == "Communicator.Enqueue" {
			captures.Add(1)
		}
		return nil
	}}), 1, 0)[0]
	pool := r.NewPool()
	large := lo.Must(r.capture(t, pool, func(s *platform.Scope, _ []*platform.Tensor) ([]*platform.Tensor, error) {
		return []*platform.Tensor{s.Zeros(platform.Uint8, 8<<20)}, nil
	}))
	lo.Must(r.capture(t, pool, r.sum))
	require.Greater(t, pool.Bytes(r.Stream.Device()), 4<<20)
	large.Close()
	require.NoError(t, r.Stream.Device().Trim(t.Context()))
	assert.EqualValues(t, 1, captures.Load())
}

func TestWrongCalls(t *testing.T) {
	r := newRanks(t, sim.New(sim.Config{}), 1, 0)[0]
	x := r.x[0]
	for want, step := range map[string]func(*platform.Scope){
		"no rank 1":     func(s *platform.Scope) { r.comm.Broadcast(s, x, 1) },
		"no reduction":  func(s *platform.Scope) { r.comm.AllReduce(s, x, "") },
		"contiguous":    func(s *platform.Scope) { r.comm.AllGather(s, s.View(x, platform.Broadcast(2, 2))) },
		"tensor is nil": func(s *platform.Scope) { r.comm.AllGather(s, nil) },
	} {
		err := r.Do(step)
		require.ErrorIs(t, err, platform.ErrInvalid)
		assert.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, "collective_test.go")
	}
	other := r.NewStream(1)
	_, err := other.Run(t.Context(), r.sum, lo.Must(other.Empty(t.Context(), platform.Float32)))
	require.ErrorContains(t, err, "the communicator is on sim:0")

	for want, cfg := range map[string]collective.Config{
		"rank is 2 of 2": {Rank: 2, Size: 2},
		"not both":       {Size: 2, ID: []byte("id"), Address: "host:1"},
		"time limit":     {Size: 1, Timeout: -1},
	} {
		_, err := collective.Join(t.Context(), r.Stream, cfg)
		require.ErrorIs(t, err, platform.ErrInvalid)
		assert.ErrorContains(t, err, want)
	}
}
