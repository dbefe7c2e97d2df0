//go:build cgo && (cuda || rocm)

package gputest

import (
	"errors"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/runner"
)

type tensors = []*platform.Tensor

// A Neighbour plays another library that uses the vendor's runtime, real or fake, beside Reprise.
type Neighbour struct {
	Runtime Library
	HIP     bool
}

func (n Neighbour) call(cuda, hip string, args ...uint64) error {
	return n.Runtime.Call(lo.Ternary(n.HIP, hip, cuda), args...)
}

// copy moves two float32s.
func (n Neighbour) copy(dst, src, stream uint64) error {
	const bytes, withinDevice = 8, 3
	if n.HIP {
		return n.Runtime.Call("hipMemcpyAsync", dst, src, bytes, withinDevice, stream)
	}
	return n.Runtime.Call("cuMemcpyAsync", dst, src, bytes, stream)
}

// outOfPlace is a step in which f makes an output from the input.
func outOfPlace(f kernel.Foreign) platform.Step {
	return func(s *platform.Scope, in tensors) (tensors, error) {
		out := tensors{s.Empty(platform.Float32, 2)}
		s.Foreign("neighbour", in, out, f)
		return out, nil
	}
}

func captureFails(t *testing.T, r *rig.Rig, f kernel.Foreign, says string) {
	run := lo.Must(runner.New(r, runner.Config{Pool: r.NewPool(), Logger: r.Log.Logger()}))
	_, err := run.Run(t.Context(), r.Stream, runner.Call{Op: "f", Inputs: tensors{r.Vector(1, 2)}, Func: outOfPlace(f)})
	assert.ErrorIs(t, err, runner.ErrCaptureFailed)
	assert.ErrorContains(t, err, "neighbour at ")
	assert.ErrorContains(t, err, says)
	assert.NoError(t, r.Stream.Device().Health())
}

func replaysItsInput(t *testing.T, r *rig.Rig, step platform.Step) {
	g, err := r.Capture(t.Context(), r.Stream, platform.CaptureConfig{Step: step, Inputs: tensors{r.Vector(1, 2)}})
	require.NoError(t, err)
	for _, value := range []float32{3, 5, 7} {
		out, err := g.Replay(t.Context(), r.Stream, tensors{r.Vector(value, 6)}, nil)
		require.NoError(t, err)
		assert.Equal(t, []float32{value, 6}, r.Read(out[0]))
	}
}

// WorksOnAnotherStream checks that a capture fails if it misses a foreign function's work, and only then.
func (n Neighbour) WorksOnAnotherStream(t *testing.T, r *rig.Rig) {
	var other uint64
	lo.Must(r.NewStream(0).Run(t.Context(), func(s *platform.Scope, _ tensors) (tensors, error) {
		s.Foreign("stream", nil, nil, func(native kernel.Native) error {
			other = uint64(native.Stream)
			return nil
		})
		return nil, nil
	}))
	captureFails(t, r, func(native kernel.Native) error {
		return n.copy(native.Writes[0], native.Reads[0], other)
	}, "enqueued nothing")
	// Reprise knows nothing of the stray copy, and would hand out the memory that it writes. The fake has no such
	// call, and needs none.
	_ = r.Stream.Device().Do(func() error { return n.call("cuStreamSynchronize", "hipStreamSynchronize", other) })

	replaysItsInput(t, r, outOfPlace(func(native kernel.Native) error {
		return n.copy(native.Writes[0], native.Reads[0], uint64(native.Stream))
	}))
	replaysItsInput(t, r, func(s *platform.Scope, in tensors) (tensors, error) {
		idle := func(kernel.Native) error { return nil }
		s.Foreign("reads", in, nil, idle)
		s.Foreign("writes no bytes", in, tensors{s.Empty(platform.Float32, 0)}, idle)
		s.Foreign("works in place", in, in, idle)
		return in, nil
	})
}

// AllocatesOnTheStream checks that a capture fails if a foreign function keeps such memory, and only then.
func (n Neighbour) AllocatesOnTheStream(t *testing.T, r *rig.Rig) {
	workspace, where := Pageable[uint64](t)
	keeps := func(native kernel.Native) error {
		stream := uint64(native.Stream)
		allocated := n.call("cuMemAllocAsync", "hipMallocAsync", where, 256, stream)
		return errors.Join(allocated, n.copy(native.Writes[0], native.Reads[0], stream))
	}
	replaysItsInput(t, r, outOfPlace(func(native kernel.Native) error {
		if err := keeps(native); err != nil {
			return err
		}
		return n.call("cuMemFreeAsync", "hipFreeAsync", *workspace, uint64(native.Stream))
	}))
	captureFails(t, r, keeps, "1 allocations and 0 frees")
}
