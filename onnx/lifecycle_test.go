package onnx_test

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/onnx"
	"github.com/reprise/reprise/platform"
)

func TestClose(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	onSimAndCPU(t, func(t *testing.T, r *rig.Rig) {
		f := openBytes(t, r, doubling)
		outputs, err := f.Run(t.Context(), r.Stream, withX(1))
		require.NoError(t, err)
		require.NoError(t, f.Close(t.Context()))
		require.NoError(t, f.Close(t.Context()))
		assert.Equal(t, []float32{2}, r.Read(outputs["y"]))
		require.NoError(t, outputs.Free())

		assert.ErrorIs(t, f.failure(withX(1)), platform.ErrClosed)
		assert.ErrorIs(t, f.Prepare(t.Context(), r.Stream, withX(1)), platform.ErrClosed)
		assert.ErrorIs(t, f.Open(t.Context()), platform.ErrClosed)
		assert.ErrorIs(t, r.Do(func(s *platform.Scope) { f.Call(s, withX(1)) }), platform.ErrClosed)
		require.NoError(t, r.Stream.Device().Sync(t.Context()))
		assert.Zero(t, r.Memory().InUse)
	})
}

func TestCloseDuringCalls(t *testing.T) {
	onSimAndCPU(t, func(t *testing.T, r *rig.Rig) {
		f := openBytes(t, r, doubling)
		x := r.Vector(1)
		var started, finished sync.WaitGroup
		for _, call := range []func() error{
			func() error { return f.failure(withX(1)) },
			func() error { return r.Do(func(s *platform.Scope) { f.Call(s, onnx.Inputs{"x": x}) }) },
		} {
			started.Add(1)
			finished.Go(func() {
				err := call()
				started.Done()
				for err == nil {
					err = call()
				}
				assert.ErrorIs(t, err, platform.ErrClosed)
			})
		}
		started.Wait()
		require.NoError(t, f.Close(t.Context()))
		finished.Wait()
	})
}

func TestOpenInTwoHalves(t *testing.T) {
	r := simRig(t)
	session, err := mustLoad(t, doubling).NewSession(r.Stream.Device(), onnx.Config{})
	require.NoError(t, err)
	f := fixture{session, t, r}
	requireInvalid(t, f.failure(withX(1)), "not open yet")
	require.NoError(t, f.Open(t.Context()))
	requireInvalid(t, f.Open(t.Context()), "opened already")
	assert.Equal(t, []float64{2}, f.y(withX(1)))
	require.NoError(t, f.Close(t.Context()))
}

func TestOpenStopsWithItsContext(t *testing.T) {
	r := simRig(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := mustLoad(t, doubling).Open(ctx, r.Stream.Device(), onnx.Config{})
	require.ErrorIs(t, err, context.Canceled)
}
