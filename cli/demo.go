package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/reprise/reprise/backends"
	"github.com/reprise/reprise/backends/cpu"
	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/runner"
	"github.com/reprise/reprise/syncgate"
)

func (a *app) demoCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Stream a small model through the runner and the sync gate",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return a.demo(cmd.Context()) },
	}
}

// chooseOrSim is choose, but gives the simulator where there is no GPU.
func (a *app) chooseOrSim() (backends.Choice, error) {
	choice, err := a.choose()
	var why string
	switch {
	case errors.Is(err, backends.ErrNoGPU):
		why = "there is " + err.Error()
	case err == nil && !choice.Named && choice.Driver.Name() == cpu.Name:
		why = choice.Reason
	default:
		return choice, err
	}
	return backends.Choice{Driver: sim.New(sim.Config{}), Reason: why}, nil
}

// isGPU reports whether times on the backend mean anything.
func isGPU(p platform.Platform) bool { return p.Name() != sim.Name && p.Name() != cpu.Name }

type demo struct {
	*app
	stream *platform.Stream
	runner *runner.Runner
	gate   *syncgate.Gate
	model  *recurrence
}

func (d *demo) show(label, format string, args ...any) {
	printf(d.Stdout, "%-9s %s\n", label, strings.ReplaceAll(fmt.Sprintf(format, args...), "\n", "\n          "))
}

func (a *app) demo(ctx context.Context) (err error) {
	choice, err := a.chooseOrSim()
	if err != nil {
		return err
	}
	p, err := platform.New(choice.Driver, platform.Config{Logger: a.logger()})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.Close(context.WithoutCancel(ctx))) }()

	d := &demo{app: a}
	if err := d.setUp(ctx, p); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.model.free()) }()
	d.show("backend", "%s (%s), because %s", p.Name(), d.stream.Device().Info().Name, choice.Reason)

	d.gate.Enable()
	if err := d.streamSteps(ctx); err != nil {
		return err
	}
	if !isGPU(p) {
		d.show("time", "not measured: %s is not a GPU", p.Name())
	} else if err := d.compareTimes(ctx); err != nil {
		return err
	}
	if err := d.plantSync(ctx); err != nil {
		return err
	}
	return d.plantBadIndex(ctx)
}

func (d *demo) setUp(ctx context.Context, p platform.Platform) (err error) {
	d.runner, err = runner.New(p, runner.Config{Name: "demo", Logger: d.logger()})
	if err != nil {
		return asUsageError(err)
	}
	// The demo always arms error mode, but a misspelt setting is still worth knowing of.
	if _, err := syncgate.FromEnv(); err != nil {
		return asUsageError(err)
	}
	d.gate, err = syncgate.New(syncgate.Config{Mode: platform.SyncRefuse})
	if err != nil {
		return err
	}
	device, err := p.Device(0)
	if err != nil {
		return err
	}
	d.stream, err = device.NewStream()
	if err != nil {
		return err
	}
	d.model, err = newRecurrence(ctx, d.stream)
	return err
}

// streamSteps runs the model under the gate, beside the reference.
func (d *demo) streamSteps(ctx context.Context) error {
	const tolerance = 1e-4
	worst := 0.0
	for i := range chunks {
		got := make([]float32, width)
		err := d.gate.Check(ctx, func(ctx context.Context) error {
			out, err := d.runner.Run(ctx, d.stream, d.model.call(i))
			if err != nil {
				return err
			}
			err = platform.Download(syncgate.Allow(ctx), d.stream, out[0], got)
			return errors.Join(err, platform.Free(out...))
		})
		if err != nil {
			return err
		}
		worst = max(worst, d.model.deviation(i, got))
		if !(worst <= tolerance) {
			return fmt.Errorf("step %d is %.2g from the host's float64 reference, which is more than %g",
				i, worst, tolerance)
		}
	}
	d.show("result", "ok: %d streaming steps are within %.1g of the host's float64 reference", chunks, worst)
	stats := d.runner.Stats()
	eagerCalls := chunks - stats.Captures - stats.Hits
	d.show("graphs", "captures %d, hits %d, eager calls %d", stats.Captures, stats.Hits, eagerCalls)
	return nil
}

func (d *demo) compareTimes(ctx context.Context) error {
	if d.runner.Stats().Hits == 0 {
		d.show("time", "not measured: nothing was replayed")
		return nil
	}
	eager, err := d.timeSteps(ctx, func(c runner.Call) ([]*platform.Tensor, error) {
		return d.stream.Run(ctx, c.Func, c.Inputs[0], c.Resident[0])
	})
	if err != nil {
		return err
	}
	replay, err := d.timeSteps(ctx, func(c runner.Call) ([]*platform.Tensor, error) {
		return d.runner.Run(ctx, d.stream, c)
	})
	if err != nil {
		return err
	}
	d.show("time", "eager %.1f µs a step, replay %.1f µs (%.1f×)", eager, replay, eager/replay)
	return nil
}

// timeSteps returns the microseconds a step takes, over a burst that ends in one sync.
func (d *demo) timeSteps(ctx context.Context, run func(runner.Call) ([]*platform.Tensor, error)) (float64, error) {
	const steps = 1000
	start := time.Now()
	for i := range steps {
		out, err := run(d.model.call(i % chunks))
		err = errors.Join(err, platform.Free(out...))
		if err != nil {
			return 0, err
		}
	}
	err := d.stream.Sync(ctx)
	return time.Since(start).Seconds() * 1e6 / steps, err
}

// plantSync makes the mistake that the gate is there to catch.
func (d *demo) plantSync(ctx context.Context) error {
	err := d.gate.Check(ctx, func(ctx context.Context) error {
		return platform.Download(ctx, d.stream, d.model.cache, make([]float32, width))
	})
	caught, ok := errors.AsType[*platform.SyncError](err)
	switch {
	case ok:
		d.show("sync", "caught the planted one: %v", caught)
	case err != nil:
		return err
	case d.stream.Capabilities().Async:
		return errors.New("the gate missed the planted sync")
	default:
		d.show("sync", "nothing to catch: work on %v is done at once, so the host never waits", d.stream.Device())
	}
	return nil
}

// plantBadIndex fails an assertion in one request, and shows that the next is served.
func (d *demo) plantBadIndex(ctx context.Context) error {
	if d.stream.Capabilities().NoMappedAtomics {
		d.show("assert", "not tried: without PCIe atomics %v cannot report a failed assertion", d.stream.Device())
		return nil
	}
	_, err := d.lookUp(ctx, 9)
	caught, ok := errors.AsType[*platform.AssertionError](err)
	if !ok {
		return errors.Join(errors.New("no assertion caught the planted index"), err)
	}
	d.show("assert", "caught the planted index: %v", caught)
	got, err := d.lookUp(ctx, 2)
	if err == nil && got != 30 {
		err = fmt.Errorf("after the failed assertion, row 2 is %v, not 30", got)
	}
	if err == nil {
		d.show("survived", "the next request on %v is right", d.stream.Device())
	}
	return err
}

// lookUp returns one of four rows.
func (d *demo) lookUp(ctx context.Context, row int32) (float32, error) {
	out, err := d.stream.Run(ctx, func(s *platform.Scope, _ []*platform.Tensor) ([]*platform.Tensor, error) {
		table := platform.Const(s, []float32{10, 20, 30, 40})
		return []*platform.Tensor{ops.Gather(s, table, platform.Const(s, []int32{row}))}, nil
	})
	if err != nil {
		return 0, err
	}
	value, err := platform.Item[float32](ctx, d.stream, out[0])
	return value, errors.Join(err, platform.Free(out...))
}
