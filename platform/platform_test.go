package platform_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

const mebibyte = 1 << 20

type tensors = []*platform.Tensor

func newSim(t *testing.T) *rig.Rig { return rig.New(t, sim.New(sim.Config{})) }

func capture(
	t *testing.T, r *rig.Rig, x *platform.Tensor, f func(*platform.Scope, *platform.Tensor) *platform.Tensor,
) *platform.Graph {
	t.Helper()
	g, err := r.Capture(t.Context(), r.Stream, platform.CaptureConfig{Inputs: tensors{x},
		Step: func(s *platform.Scope, in tensors) (tensors, error) { return tensors{f(s, in[0])}, nil }})
	require.NoError(t, err)
	return g
}

func replay(t *testing.T, r *rig.Rig, g *platform.Graph, x *platform.Tensor) []float32 {
	t.Helper()
	out, err := g.Replay(t.Context(), r.Stream, tensors{x}, nil)
	require.NoError(t, err)
	defer func() { assert.NoError(t, platform.Free(out...)) }()
	return r.Read(out[0])
}

// doubling is 2x, by way of a temporary of that size.
func doubling(size int) func(*platform.Scope, *platform.Tensor) *platform.Tensor {
	return func(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
		y := s.View(s.Empty(platform.Float32, size/4+1+x.Len()), platform.Slice(0, 0, x.Len()))
		s.Copy(y, x) // which fusion cannot take away
		return ops.Add(s, x, y)
	}
}

func TestGraphDependsOnTheTensorBehindAPassingView(t *testing.T) {
	for _, freed := range []bool{false, true} {
		r := newSim(t)
		w := r.Vector(1, 2)
		x := r.Vector(3)
		g := capture(t, r, x, func(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
			whole := r.View(w)
			last := r.View(whole, platform.Slice(0, 1, 2))
			if freed {
				defer func() { s.Fail(platform.Free(whole, last)) }()
			}
			return ops.Mul(s, x, last)
		})
		assert.Equal(t, []float32{6}, replay(t, r, g, x))
		require.NoError(t, platform.Free(w))
		assert.ErrorIs(t, g.Err(), platform.ErrStale)
	}
}

func TestGraphServesOnlyCallsWhereOverlapsStillHolds(t *testing.T) {
	r := newSim(t)
	w := r.Vector(5)
	x := r.Vector(1)
	for _, pair := range [][2]*platform.Tensor{{w, x}, {x, w}} {
		g := capture(t, r, pair[0], func(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
			return lo.Ternary(x.Overlaps(w), ops.Add, ops.Sub)(s, w, x)
		})
		assert.Equal(t, lo.Ternary(pair[0] == w, []float32{10}, []float32{4}), replay(t, r, g, pair[0]))
		_, err := g.Replay(t.Context(), r.Stream, tensors{pair[1]}, nil)
		assert.ErrorIs(t, err, platform.ErrMismatch)
	}
}

func TestSparseDownloadPinsOnlyItsData(t *testing.T) {
	r := newSim(t)
	column := r.View(lo.Must(r.Stream.Empty(t.Context(), platform.Float32, 3, 4*mebibyte)), platform.Index(1, 5))
	require.NoError(t, platform.Upload(t.Context(), r.Stream, column, []float32{1, 2, 3}))
	assert.Equal(t, []float32{1, 2, 3}, r.Read(column))
	assert.Equal(t, 2*mebibyte, r.Memory().PinnedCached)
}

func TestMemoryLimit(t *testing.T) {
	r := rig.With(t, sim.New(sim.Config{}), platform.Config{MemoryLimit: 100 * mebibyte})
	empty := func(size int) (*platform.Tensor, error) { return r.Stream.Empty(t.Context(), platform.Uint8, size) }
	require.NoError(t, platform.Free(lo.Must(empty(64*mebibyte))))
	small := lo.Must(empty(2 * mebibyte))
	large, err := empty(98*mebibyte - 256)
	require.NoError(t, err, "a small block pinned the cached segment")
	last, err := empty(4)
	require.NoError(t, err, "the rest of a large segment will do for a small block")

	_, err = empty(4)
	var oom *platform.OutOfMemoryError
	require.ErrorAs(t, err, &oom)
	assert.Equal(t, [3]int{4, 100 * mebibyte, 0}, [3]int{oom.Requested, oom.InUse, oom.Cached})
	assert.NoError(t, platform.Free(small, large, last))
}

func TestBlockThatASyncFreesUpIsUsed(t *testing.T) {
	r := rig.With(t, sim.New(sim.Config{}), platform.Config{MemoryLimit: 2 * mebibyte})
	other := r.NewStream(0)
	polls := 0
	lo.Must(r.Stream.Empty(t.Context(), platform.Uint8, mebibyte)) // so that the segment cannot be trimmed
	params := []kernel.Param{kernel.Out("x", platform.Uint8)}
	slow := &kernel.Kernel{Name: "slow", Params: params, Body: func(c *kernel.Call) {
		polls++
		c.Again = polls < 10
	}}
	require.NoError(t, r.Do(func(s *platform.Scope) {
		s.Launch(slow, platform.Cover(1), s.Empty(platform.Uint8, mebibyte))
	}))
	_, err := other.Empty(t.Context(), platform.Uint8, mebibyte)
	require.NoError(t, err)
}

func TestEndlessStepIsRefused(t *testing.T) {
	r := newSim(t)
	recorded := 0
	endless := func(s *platform.Scope, _ tensors) (tensors, error) {
		for ; s.Err() == nil; recorded++ {
			s.Zeros(platform.Uint8)
		}
		return nil, nil
	}
	_, err := r.Capture(t.Context(), r.Stream, platform.CaptureConfig{Step: endless})
	require.ErrorIs(t, err, platform.ErrInvalid)
	assert.ErrorContains(t, err, "limit of 100000")
	assert.Equal(t, 100_001, recorded)
}

func TestOffsetsPassTwoBillion(t *testing.T) {
	const n = 1<<31 + 8
	r := rig.New(t, sim.New(sim.Config{Memory: 2 * n})) // it touches only the pages that are used
	end := r.View(lo.Must(r.Stream.Empty(t.Context(), platform.Uint8, n)), platform.Slice(0, n-3, n))
	require.NoError(t, platform.Upload(t.Context(), r.Stream, end, []uint8{1, 2, 3}))
	g := capture(t, r, end, func(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
		return ops.Cast(s, x, platform.Float32)
	})
	assert.Equal(t, []float32{1, 2, 3}, replay(t, r, g, end))
}

func TestTrimShrinksAPool(t *testing.T) {
	r := newSim(t)
	x := r.Vector(4)
	small := capture(t, r, x, doubling(0))
	capture(t, r, x, doubling(64*mebibyte)).Close()
	require.NoError(t, r.Stream.Device().Trim(t.Context()))
	assert.Equal(t, 2*mebibyte, r.GlobalPool().Bytes(r.Stream.Device()))
	assert.Less(t, r.Memory().Cached, 2*mebibyte)
	assert.Equal(t, []float32{8}, replay(t, r, small, x))
}

func TestPoolMatesForeignFailureIsItsOwn(t *testing.T) {
	r := newSim(t)
	var failure error
	x := r.Vector(4)
	mate := capture(t, r, x, func(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
		s.Foreign("library", tensors{x}, nil, func(kernel.Native) error { return failure })
		return x
	})
	failure = errors.New("handle closed")
	assert.Equal(t, []float32{8}, replay(t, r, capture(t, r, x, doubling(4*mebibyte)), x))
	assert.ErrorIs(t, mate.Err(), platform.ErrStale)
	assert.ErrorIs(t, mate.Err(), failure)
}

func TestCloseHeedsItsContextWhileACallIsStuck(t *testing.T) {
	machine := sim.New(sim.Config{})
	r := rig.New(t, machine)
	entered := make(chan struct{})
	release := make(chan struct{})
	stuck := lo.Async(func() error {
		return r.Do(func(s *platform.Scope) {
			s.Foreign("slow", nil, nil, func(kernel.Native) error {
				close(entered)
				<-release
				return nil
			})
		})
	})
	<-entered
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	require.ErrorIs(t, r.Close(ctx), context.DeadlineExceeded)

	close(release)
	require.NoError(t, <-stuck)
	require.NoError(t, r.Close(t.Context()))
	assert.Zero(t, machine.Live())
}

func TestKeptTensorOutlivesItsStep(t *testing.T) {
	r := newSim(t)
	var kept, dropped *platform.Tensor
	require.NoError(t, r.Do(func(s *platform.Scope) {
		dropped = platform.Const(s, []float32{1, 2})
		kept = s.Keep(dropped)
	}))
	assert.Equal(t, []float32{1, 2}, r.Read(kept))
	assert.ErrorIs(t, platform.Free(dropped), platform.ErrFreed)
}
