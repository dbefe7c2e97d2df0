package platform_test

import (
	"context"
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/internal/intercept"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

func distinctKernel(i int) *kernel.Kernel {
	return &kernel.Kernel{Name: "k", Code: []kernel.Code{{Format: kernel.PTX, Data: fmt.Appendf(nil, "code %d", i)}}}
}

func zero(s *platform.Scope) { s.Zeros(platform.Uint8, 1) }

// A driver's load or free waits for all the work on the device, and no context can end that wait.
func TestLoadsAndFreesFindTheDeviceIdle(t *testing.T) {
	for name, act := range map[string]func(*rig.Rig, int) error{
		"trim": func(r *rig.Rig, _ int) error {
			require.NoError(t, platform.Free(lo.Must(r.Stream.Empty(t.Context(), platform.Uint8, 4<<20))))
			return r.Stream.Device().Trim(t.Context())
		},
		"load": func(r *rig.Rig, i int) error { return r.Stream.Device().Load(distinctKernel(i)) },
	} {
		t.Run(name, func(t *testing.T) {
			var submitted, calls, overlaps atomic.Int64
			r := rig.New(t, intercept.Wrap(rig.Null(), func(c *intercept.Call, do func() error) error {
				switch c.Method {
				case intercept.Submit:
					submitted.Add(1)
				case intercept.Load, intercept.Free:
					before := submitted.Load()
					time.Sleep(time.Millisecond)
					calls.Add(1)
					overlaps.Add(submitted.Load() - before)
				}
				return do()
			}))
			traffic, stop := context.WithCancel(t.Context())
			stopped := make(chan struct{})
			go func() {
				defer close(stopped)
				for traffic.Err() == nil {
					assert.NoError(t, r.Do(zero))
				}
			}()
			for i := range 20 {
				assert.NoError(t, act(r, i))
			}
			stop()
			<-stopped
			assert.GreaterOrEqual(t, calls.Load(), int64(20))
			assert.Zero(t, overlaps.Load())
		})
	}
}

func TestCodeThatNothingUsesIsUnloaded(t *testing.T) {
	var loaded atomic.Int64
	r := rig.New(t, intercept.Wrap(rig.Null(), func(c *intercept.Call, do func() error) error {
		loaded.Add(map[intercept.Method]int64{intercept.Load: 1, intercept.CloseModule: -1}[c.Method])
		return do()
	}))
	next := 0
	load := func() {
		next++
		assert.NoError(t, r.Stream.Device().Load(distinctKernel(next)))
	}
	for range 1000 {
		load()
	}
	assert.Eventually(t, func() bool {
		runtime.GC()
		load()
		return loaded.Load() < 400
	}, 10*time.Second, time.Millisecond)
}

func TestTrimPausesNothingWhileAGraphIsLowered(t *testing.T) {
	r := rig.New(t, sim.New(sim.Config{}))
	other := r.NewStream(0)
	duringLowering := func(kernel.Native) error {
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		assert.ErrorIs(t, other.Device().Trim(ctx), context.DeadlineExceeded)
		_, err := other.Record(t.Context())
		return err
	}
	step := func(s *platform.Scope, _ []*platform.Tensor) ([]*platform.Tensor, error) {
		s.Foreign("slow", nil, nil, duringLowering)
		return nil, nil
	}
	_, err := r.Capture(t.Context(), r.Stream, platform.CaptureConfig{Step: step})
	require.NoError(t, err)
}
