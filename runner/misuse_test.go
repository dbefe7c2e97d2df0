package runner_test

import (
	"context"
	"math"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/runner"
)

func twice(s *platform.Scope, in tensors) (tensors, error) {
	return tensors{ops.Add(s, in[0], in[0])}, nil
}

func errorOf[T any](_ T, err error) error { return err }

func TestZeroValuesAreErrors(t *testing.T) {
	r := rig.New(t, sim.New(sim.Config{}))
	ctx := t.Context()
	x := r.Vector(1)
	device := r.Stream.Device()
	run := lo.Must(runner.New(r, runner.Config{Logger: r.Log.Logger()}))
	call := runner.Call{Op: "twice", Inputs: tensors{x}, Func: twice}
	capture := platform.CaptureConfig{Step: twice, Inputs: tensors{x}}
	graph := lo.Must(r.Capture(ctx, r.Stream, capture))
	event := lo.Must(r.Stream.Record(ctx))
	pending := lo.Must(platform.StartDownload[float32](ctx, r.Stream, x))

	onStream := map[string]func(context.Context, *platform.Stream) error{
		"Runner.Run": func(ctx context.Context, s *platform.Stream) error { return errorOf(run.Run(ctx, s, call)) },
		"Prepare": func(ctx context.Context, s *platform.Stream) error {
			return run.Prepare(ctx, s, runner.Preparation{Calls: []runner.Call{call}})
		},
		"Run":     func(ctx context.Context, s *platform.Stream) error { return errorOf(s.Run(ctx, twice, x)) },
		"Sync":    func(ctx context.Context, s *platform.Stream) error { return s.Sync(ctx) },
		"Empty":   func(ctx context.Context, s *platform.Stream) error { return errorOf(s.Empty(ctx, platform.Uint8)) },
		"Record":  func(ctx context.Context, s *platform.Stream) error { return errorOf(s.Record(ctx)) },
		"After":   func(ctx context.Context, s *platform.Stream) error { return s.After(ctx, event) },
		"Capture": func(ctx context.Context, s *platform.Stream) error { return errorOf(r.Capture(ctx, s, capture)) },
		"Replay": func(ctx context.Context, s *platform.Stream) error {
			return errorOf(graph.Replay(ctx, s, tensors{x}, nil))
		},
		"RecordTimed": func(ctx context.Context, s *platform.Stream) error { return errorOf(s.RecordTimed(ctx)) },
		"Graph.Profile": func(ctx context.Context, s *platform.Stream) error {
			return errorOf(graph.Profile(ctx, s, tensors{x}, nil))
		},
		"Runner.Profile": func(ctx context.Context, s *platform.Stream) error {
			return errorOf(run.Profile(ctx, s, call))
		},
		"Item": func(ctx context.Context, s *platform.Stream) error {
			return errorOf(platform.Item[float32](ctx, s, x))
		},
		"Transfer": func(ctx context.Context, s *platform.Stream) error { return platform.Transfer(ctx, s, x, s, x) },
	}
	var none context.Context
	calls := map[string]func() error{
		"Device.Sync":     func() error { return device.Sync(none) },
		"Trim":            func() error { return device.Trim(none) },
		"Event.Wait":      func() error { return event.Wait(none) },
		"Pending.Wait":    func() error { return errorOf(pending.Wait(none)) },
		"Runner.Close":    func() error { return run.Close(none) },
		"Platform.Close":  func() error { return r.Close(none) },
		"zero event":      func() error { return r.Stream.After(ctx, new(platform.Event)) },
		"zero Event.Wait": func() error { return new(platform.Event).Wait(ctx) },
		"zero Event.Done": func() error { return errorOf(new(platform.Event).Done()) },
		"largest bucket": func() error {
			vast := call
			vast.Buckets = &runner.Buckets{Sizes: []int{math.MaxInt}, Inputs: []runner.Padding{{}}}
			return errorOf(run.Run(ctx, r.Stream, vast))
		},
	}
	for name, f := range onStream {
		calls[name+" with no context"] = func() error { return f(none, r.Stream) }
		calls[name+" on a zero stream"] = func() error { return f(ctx, new(platform.Stream)) }
	}
	for name, f := range calls {
		assert.NotPanics(t, func() { assert.ErrorIs(t, f(), platform.ErrInvalid, name) }, name)
	}
	assert.NotPanics(t, new(platform.Stream).Close)
	assert.Equal(t, []float32{2}, r.Read(lo.Must(run.Run(ctx, r.Stream, call))[0]))
}

func TestCaptureIsASwitch(t *testing.T) {
	for value, captures := range map[string]int{"0": 0, "false": 0, "off": 0, "1": 1, "True": 1, "": 1} {
		t.Setenv("REPRISE_CAPTURE", value)
		r := rig.New(t, sim.New(sim.Config{}))
		run, err := runner.New(r, runner.Config{Logger: r.Log.Logger()})
		require.NoError(t, err)
		lo.Must(run.Run(t.Context(), r.Stream, runner.Call{Op: "twice", Inputs: tensors{r.Vector(1)}, Func: twice}))
		assert.Equal(t, captures, run.Stats().Captures, value)
	}
}
