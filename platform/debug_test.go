package platform_test

import (
	"context"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/internal/intercept"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

func TestDebugSettings(t *testing.T) {
	t.Setenv("REPRISE_LAUNCH_STACKS", " 1 ")
	t.Setenv("REPRISE_LAUNCH_LOG_SIZE", "7")
	t.Setenv("REPRISE_SYNC_LAUNCHES", "ON")
	r := rig.With(t, sim.New(sim.Config{}), platform.Config{Debug: platform.Debug{SyncLaunches: platform.Off}})
	assert.Equal(t, platform.Debug{
		LaunchLog: platform.On, LaunchLogSize: 7, LaunchStacks: platform.On,
		StoredFailures: 16, SyncLaunches: platform.Off,
	}, r.Stream.Device().Debug())

	badValues := map[string]string{
		"REPRISE_LAUNCH_LOG":      "maybe",
		"REPRISE_LAUNCH_LOG_SIZE": "0",
		"REPRISE_STORED_FAILURES": "many",
	}
	for variable, value := range badValues {
		t.Run(variable, func(t *testing.T) {
			t.Setenv(variable, value)
			_, err := platform.New(sim.New(sim.Config{}), platform.Config{})
			require.ErrorIs(t, err, platform.ErrInvalid)
			assert.ErrorContains(t, err, variable)
		})
	}
}

func TestCancelledWaitDoesNotShiftTheBlame(t *testing.T) {
	r := rig.With(t, sim.New(sim.Config{}), platform.Config{Debug: platform.Debug{SyncLaunches: platform.On}})
	ctx, cancel := context.WithCancel(t.Context())
	cancelled := false
	bad := &kernel.Kernel{Name: "bad", Body: func(c *kernel.Call) {
		if cancelled {
			panic("a fault")
		}
		cancel()
		c.Again = true
	}}
	_, err := r.Stream.Run(ctx, func(s *platform.Scope, _ []*platform.Tensor) ([]*platform.Tensor, error) {
		s.Launch(bad, platform.Cover(1))
		return nil, nil
	})
	require.ErrorIs(t, err, context.Canceled)
	cancelled = true
	innocent := &kernel.Kernel{Name: "innocent", Body: func(*kernel.Call) {}}
	later := r.Do(func(s *platform.Scope) { s.Launch(innocent, platform.Cover(1)) })
	assert.ErrorContains(t, later, "the guilty one is bad")
}

// spans notes each beginning, and each end as a closing bracket.
type spans []string

func (s *spans) Begin(name string) driver.Span {
	*s = append(*s, name)
	return driver.Span(len(*s) - 1)
}

func (s *spans) End(span driver.Span) { *s = append(*s, "/"+(*s)[span]) }

func TestCapturePassesAndReplayAreTraced(t *testing.T) {
	var got spans
	r := rig.New(t, intercept.Wrap(sim.New(sim.Config{}), func(c *intercept.Call, do func() error) error {
		err := do()
		c.Capabilities.Tracer = &got
		return err
	}))
	in := []*platform.Tensor{r.Vector(1)}
	g := lo.Must(r.Capture(t.Context(), r.Stream, platform.CaptureConfig{
		Name: "f", Inputs: in, Step: func(_ *platform.Scope, in tensors) (tensors, error) { return in, nil },
	}))
	lo.Must(g.Replay(t.Context(), r.Stream, in, nil))
	assert.Equal(t, spans{
		"reprise capture f",
		"reprise pass copies", "/reprise pass copies",
		"reprise pass dead-code", "/reprise pass dead-code",
		"reprise pass fusion", "/reprise pass fusion",
		"/reprise capture f",
		"reprise replay f", "/reprise replay f",
	}, got)
}
