package runner_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/runner"
)

// captureAndReplay captures two graphs, the second of which moves the pool, and replays
// them on two streams. It goes on after an error, as a service would, and returns them
// all. wrong lists the results that came with no error and were not right.
func captureAndReplay(ctx context.Context, d driver.Driver) (wrong []string, _ error) {
	quiet := slog.New(slog.DiscardHandler)
	p, err := platform.New(d, platform.Config{Logger: quiet})
	if err != nil {
		return nil, err
	}
	var errs []error
	ok := func(err error) bool {
		errs = append(errs, err)
		return err == nil
	}
	func() {
		dev, err := p.Device(0)
		if !ok(err) {
			return
		}
		first, err1 := dev.NewStream()
		second, err2 := dev.NewStream()
		run, err3 := runner.New(p, runner.Config{Capture: platform.On, Logger: quiet})
		if !ok(errors.Join(err1, err2, err3)) {
			return
		}
		w, err := platform.FromSlice(ctx, first, []float32{10, 20})
		if !ok(err) {
			return
		}
		for i, s := range []*platform.Stream{first, first, second, first, second, first} {
			scratch := i / 3 * (3 << 20)
			out, err := run.Run(ctx, s, runner.Call{Op: "step", Constants: scratch, Inputs: []*platform.Tensor{w},
				Func: func(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
					if scratch > 0 {
						writes := []*platform.Tensor{s.Zeros(platform.Uint8, scratch)}
						s.Foreign("library", nil, writes, func(kernel.Native) error { return nil })
					}
					return []*platform.Tensor{ops.Add(s, ops.Add(s, in[0], w), platform.Const(s, []float32{1, 2}))}, nil
				}})
			got := make([]float32, 2)
			if ok(err) && ok(platform.Download(ctx, second, out[0], got)) && !slices.Equal(got, []float32{21, 42}) {
				wrong = append(wrong, fmt.Sprint("call ", i, " gave ", got))
			}
			ok(platform.Free(out...))
		}
		first.Close()
		ok(errors.Join(run.Close(ctx), dev.Trim(ctx)))
	}()
	ok(p.Close(ctx))
	return wrong, errors.Join(errs...)
}

func TestEachDriverCallMayFail(t *testing.T) {
	for _, kind := range []error{errors.New("transient"), driver.ErrDeviceLost, driver.ErrOutOfMemory} {
		t.Run(kind.Error(), func(t *testing.T) {
			for n := int64(1); ; n++ {
				var calls atomic.Int64
				failed, planted := "", &driver.Error{Call: "planted", Kind: kind}
				machine := sim.New(sim.Config{Inject: func(call string) error {
					if calls.Add(1) != n {
						return nil
					}
					failed = call
					return planted
				}})
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				wrong, err := captureAndReplay(ctx, machine)
				cancel()

				at := fmt.Sprintf("call %d, %s", n, failed)
				require.Empty(t, wrong, at)
				require.NotErrorIs(t, err, context.DeadlineExceeded, at)
				require.Zero(t, machine.Live(), "%s leaked", at)
				if failed == "" {
					require.NoError(t, err)
					require.Greater(t, n, int64(80))
					return
				}
				// Emptying the cache and trying again is the right answer to one of these.
				retried := []string{
					"Device.Alloc", "Device.NewStream", "Device.NewEvent", "Stream.Record", "Event.Done",
					"Graphs.BeginCapture", "Capture.Add", "Capture.End",
				}
				if err != nil || !slices.Contains(retried, failed) || !errors.Is(kind, driver.ErrOutOfMemory) {
					require.ErrorIs(t, err, planted, at)
					require.NotContains(t, err.Error(), "sim: ", "%s made the platform misuse the driver", at)
				}
			}
		})
	}
}
