package platform_test

import (
	"sync"
	"testing"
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

func unchanged(_ *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) { return in, nil }

func TestCaptureErrorGivesTheCallersLine(t *testing.T) {
	r := rig.New(t, sim.New(sim.Config{}))
	_, err := r.Capture(t.Context(), r.Stream, platform.CaptureConfig{Step: unchanged, Inputs: []*platform.Tensor{nil}})
	assert.ErrorContains(t, err, "capture_test.go")
}

func TestStaleGraphGivesItsOwnCause(t *testing.T) {
	r := rig.New(t, sim.New(sim.Config{}))
	var failure error
	library := func(s *platform.Scope, _ []*platform.Tensor) ([]*platform.Tensor, error) {
		scratch := []*platform.Tensor{s.Empty(platform.Uint8, 1)}
		s.Foreign("library", scratch, scratch, func(kernel.Native) error { return failure })
		return nil, nil
	}
	large := func(s *platform.Scope, _ []*platform.Tensor) ([]*platform.Tensor, error) {
		scratch := s.Empty(platform.Uint8, 8<<20)
		s.Foreign("use", nil, []*platform.Tensor{scratch}, func(kernel.Native) error { return nil })
		return nil, nil
	}
	g := lo.Must(r.Capture(t.Context(), r.Stream, platform.CaptureConfig{Step: library}))
	failure = assert.AnError
	lo.Must(r.Capture(t.Context(), r.Stream, platform.CaptureConfig{Step: large}))

	require.ErrorIs(t, g.Err(), platform.ErrStale)
	require.ErrorContains(t, g.Err(), "its pool moved")
	assert.NotContains(t, g.Err().Error(), "freed")
}

// The platform closes just as a graph with assertions is about to fill its pinned memory in. A write after the
// driver's free would undo sim's poison, or be seen by the race detector.
func TestCloseDuringACaptureTouchesNoFreedMemory(t *testing.T) {
	var closing sync.WaitGroup
	var r *rig.Rig
	var freed [][]byte
	armed := false
	r = rig.New(t, intercept.Wrap(sim.New(sim.Config{}), func(c *intercept.Call, do func() error) error {
		if c.Method == intercept.Free {
			freed = append(freed, c.Memory.Host)
		}
		if fill, ok := c.Command.(*driver.Fill); ok && armed && c.Method == intercept.Submit && fill.Value == 0 {
			closing.Go(func() { assert.NoError(t, r.Close(t.Context())) })
			for r.Stream.Device().Health() == nil {
				time.Sleep(time.Millisecond)
			}
		}
		return do()
	}))
	table := r.Vector(1)
	rows := lo.Must(platform.FromSlice(t.Context(), r.Stream, []int32{0}))
	step := func(s *platform.Scope, _ []*platform.Tensor) ([]*platform.Tensor, error) {
		return lo.Times(2000, func(int) *platform.Tensor { return ops.Gather(s, table, rows) }), nil
	}
	armed = true
	_, err := r.Capture(t.Context(), r.Stream, platform.CaptureConfig{Step: step})
	closing.Wait()
	require.ErrorIs(t, err, platform.ErrClosed)
	for _, memory := range freed {
		assert.Zero(t, len(memory)-lo.Count(memory, driver.PoisonByte))
	}
}
