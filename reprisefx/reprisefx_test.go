package reprisefx_test

import (
	"context"
	"errors"
	"runtime"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"
	"go.uber.org/fx/fxtest"

	"github.com/reprise/reprise/backends"
	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/reprisefx"
	"github.com/reprise/reprise/runner"
	"github.com/reprise/reprise/syncgate"
)

func (s *service) double(ctx context.Context, during func()) error {
	stream := lo.Must(lo.Must(s.Platform.Device(0)).NewStream())
	x := lo.Must(platform.FromSlice(ctx, stream, []float32{1}))
	_, err := s.Decoder.Run(ctx, stream, runner.Call{Op: "double", Inputs: []*platform.Tensor{x},
		Func: func(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
			during()
			return []*platform.Tensor{ops.Add(s, in[0], in[0])}, nil
		}})
	return err
}

func TestRunnersAndGateComeFromConfig(t *testing.T) {
	var s service
	var other struct {
		fx.In
		Encoder *runner.Runner `name:"encoder"`
	}
	log := new(rig.Log)
	app := fxtest.New(t, reprisefx.Module(), reprisefx.Runner("decoder"), reprisefx.Runner("encoder"), reprisefx.Sim(),
		fx.Supply(log.Logger(), reprisefx.Config{
			Backend: backends.Config{Backend: "cuda"},
			Gate:    syncgate.Config{Mode: platform.SyncWarn},
			Runners: map[string]runner.Config{"encoder": {Capture: platform.Off, OwnPool: true}},
		}),
		fx.Populate(&s, &other))
	defer app.RequireStart().RequireStop()

	assert.Same(t, s.Platform.GlobalPool(), s.Decoder.Pool())
	assert.NotSame(t, s.Platform.GlobalPool(), other.Encoder.Pool())
	require.NoError(t, s.double(t.Context(), func() {}))
	assert.Contains(t, log.String(), "runner=decoder")
	s.Decoder = other.Encoder
	require.NoError(t, s.double(t.Context(), func() {}))
	assert.Equal(t, 1, other.Encoder.Stats().Eager[runner.CaptureOff])
	assert.Equal(t, platform.SyncWarn, s.Gate.Mode())
}

func TestStopDrainsThenCloses(t *testing.T) {
	var s service
	machine := sim.New(sim.Config{})
	app := fxtest.New(t, reprisefx.Module(), reprisefx.Runner("decoder"), reprisefx.Driver(machine), fx.Populate(&s))
	app.RequireStart()

	entered := make(chan struct{}, 2)
	done := make(chan error)
	go func() {
		done <- s.double(t.Context(), func() {
			for entered <- struct{}{}; s.Decoder.Err() == nil; {
				runtime.Gosched() // until the stop has begun
			}
		})
	}()
	<-entered
	app.RequireStop()
	require.NoError(t, <-done)
	assert.Zero(t, machine.Live())
	_, err := s.Platform.Device(0)
	assert.ErrorIs(t, err, platform.ErrClosed)
}

func TestFailedWarmUpReleasesEverything(t *testing.T) {
	var gate *syncgate.Gate
	machine := sim.New(sim.Config{})
	cause := errors.New("no weights")
	app := fx.New(fx.NopLogger, reprisefx.Module(), reprisefx.Runner("decoder"), reprisefx.Driver(machine),
		fx.Populate(&gate),
		fx.Invoke(func(s service) {
			s.WarmUp.Append("first", func(ctx context.Context) error { return s.double(ctx, func() {}) })
			s.WarmUp.Append("second", func(context.Context) error { return cause })
			s.WarmUp.Append("third", func(context.Context) error { panic("it ran after a failure") })
		}))
	err := app.Start(t.Context())
	require.ErrorIs(t, err, cause)
	assert.ErrorContains(t, err, "second")
	assert.False(t, gate.Enabled())
	assert.Zero(t, machine.Live())
}

func TestMisspeltRunnerIsRefused(t *testing.T) {
	app := fx.New(fx.NopLogger, reprisefx.Module(), reprisefx.Runner("decoder"), reprisefx.Sim(),
		fx.Supply(reprisefx.Config{Runners: map[string]runner.Config{"decodr": {}}}))
	assert.ErrorContains(t, app.Err(), `"decodr"`)
}
