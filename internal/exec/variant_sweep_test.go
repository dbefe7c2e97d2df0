package exec_test

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/irtest"
	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// A sweep is one run on sim, in which the nth call of the driver during some replays fails.
type sweep struct {
	*fixture
	machine *sim.Driver
	planted error
	// countdown is how many more calls there are until the one that fails, or 0.
	countdown int
	failed    string // that call
}

// A plainReporter reports a lost device by its cause, and expects nothing else.
type plainReporter struct{ device.Reporter }

func (plainReporter) LostError(loss device.Loss) error { return loss.Cause }

func newSweep(t *testing.T, planted error) *sweep {
	s := &sweep{fixture: &fixture{t: t}, planted: planted}
	s.machine = sim.New(sim.Config{Inject: func(call string) error {
		s.countdown--
		if s.countdown != 0 {
			return nil
		}
		s.failed = call
		return planted
	}})
	cfg := device.Config{Logger: slog.New(slog.DiscardHandler), Reporter: plainReporter{}}
	d := device.New(lo.Must(s.machine.Open(0)), cfg)
	d.Costs.BytesPerMicrosecond = 1 // so that even a small tensor is costly to copy
	s.stream = lo.Must(d.NewStream())
	s.pool = exec.NewPool(d)
	return s
}

// visit has the device call f with the bytes of x.
func (s *sweep) visit(x *device.Operand, f func([]byte)) error {
	cmd := &driver.Foreign{
		Writes: []driver.Range{{Addr: x.Addr(), Size: x.Layout.Span(), Access: kernel.ReadWrite}},
		Func: func(n kernel.Native) error {
			return s.machine.Enqueue(n, func(_, writes [][]byte) { f(writes[0]) })
		},
	}
	_, err := s.stream.Order.Submit(s.t.Context(), order.Job{}, cmd, order.Access{Ref: x.Ref, Write: true})
	return err
}

// run replays a library's copy of two inputs in turn, and returns the errors.
func (s *sweep) run(n int) (errs []error) {
	b := irtest.New(s.t)
	x, y := b.Input(8), b.Temporary(8)
	b.Library("copy", read(x), write(y))
	b.Return(y)
	g := b.Graph()
	g.Nodes[0].Func = func(n kernel.Native) error {
		return s.machine.Enqueue(n, func(reads, writes [][]byte) { copy(writes[0], reads[0]) })
	}
	e := s.compile(g)
	defer e.Close()
	inputs := slices.Concat(s.newInputs(g), s.newInputs(g))

	for i := range byte(8) {
		in := inputs[i%2:][:1]
		err := s.visit(in[0], func(data []byte) { data[0] = i })
		call := s.newCall(g, in)
		s.countdown = n
		err = errors.Join(err, e.Replay(s.t.Context(), call))
		n = s.countdown
		s.countdown = 0
		if err != nil {
			errs = append(errs, err)
			continue
		}
		var got byte
		require.NoError(s.t, s.visit(call.Outputs[0], func(data []byte) { got = data[0] }))
		require.NoError(s.t, s.stream.Device.Order.Sync(s.t.Context()))
		require.Equal(s.t, i, got, "after %s failed", s.failed)
		call.Outputs[0].Ref.Free()
	}
	if s.failed == "" {
		require.Zero(s.t, e.Info().CopyBytes)
	}
	return errs
}

func TestEachDriverCallMayFailWhileVariantsAreMade(t *testing.T) {
	lowering := []string{"Graphs.BeginCapture", "Capture.Add", "Capture.End"}
	kinds := []error{errors.New("transient"), driver.ErrDeviceLost, driver.ErrOutOfMemory, driver.ErrCaptureInvalidated}
	for _, kind := range kinds {
		var failed []string
		for n := 1; ; n++ {
			s := newSweep(t, &driver.Error{Call: "planted", Kind: kind})
			errs := s.run(n)
			at := fmt.Sprintf("call %d, %s, failed with %v", n, s.failed, kind)
			_ = s.stream.Device.Close(t.Context()) // it reports a lost device again
			require.Zero(t, s.machine.Live(), "%s, and leaked", at)
			for _, err := range errs {
				require.ErrorIs(t, err, s.planted, at)
			}
			switch {
			case errors.Is(kind, driver.ErrDeviceLost) && s.failed != "":
				require.NotEmpty(t, errs, at)
			case s.failed == "" || slices.Contains(lowering, s.failed):
				require.Empty(t, errs, at)
			default:
				require.LessOrEqual(t, len(errs), 1, at)
			}
			if s.failed == "" {
				break
			}
			failed = append(failed, s.failed)
		}
		require.Subset(t, failed, append(lowering, "Graph.Launch"))
	}
}
