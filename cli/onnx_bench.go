package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/reprise/reprise/onnx"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/pass"
)

type onnxBenchFlags struct {
	dims, inputs []string
	precision    precisionFlag
	json         bool
	profile      bool
	trace        string
}

type onnxBenchReport struct {
	Backend string `json:"backend"`
	Device  string `json:"device"`
	// Kernels is 0 where calls run eagerly, with no graph.
	Kernels int `json:"kernels"`
	// The times are nil on the simulator.
	FirstCall *float64 `json:"first_call_ms"`
	Steady    *float64 `json:"steady_us"`
	// Profile is nil unless it was asked for.
	Profile *platform.Profile `json:"profile,omitempty"`
}

func (a *app) onnxBenchCommand() *cobra.Command {
	var f onnxBenchFlags
	cmd := &cobra.Command{
		Use:   "bench MODEL",
		Short: "Time a model on seeded inputs",
		Args:  cobra.ExactArgs(1),
		RunE:  func(cmd *cobra.Command, args []string) error { return a.onnxBench(cmd.Context(), args[0], f) },
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&f.dims, "dim", nil,
		"the length of a dynamic dimension, as `NAME=N`, or as INPUT:AXIS=N with axes counted from 0")
	flags.StringArrayVar(&f.inputs, "input", nil,
		"an input, as `NAME=FILE` (.npy or .pb), or as NAME=NUMBER to fill it with that number")
	flags.BoolVar(&f.json, "json", false, "print the results as JSON")
	flags.BoolVar(&f.profile, "profile", false, "list the graph's nodes too, with the device's time for each")
	flags.StringVar(&f.trace, "trace", "", "write the profile to `FILE`, as a trace for Perfetto")
	f.precision.addTo(cmd)
	return cmd
}

func (a *app) onnxBench(ctx context.Context, path string, f onnxBenchFlags) error {
	model, err := onnx.Load(path)
	if err != nil {
		return err
	}
	ports := model.Info().Inputs
	arrays, err := benchInputs(ports, f.dims, f.inputs)
	if err != nil {
		return err
	}

	var report onnxBenchReport
	countNodes := pass.New("count-nodes", func(g *ir.Graph, _ pass.Env) error {
		report.Kernels = len(g.Nodes)
		return nil
	})
	cfg := onnx.Config{Precision: f.precision.dtype}
	cfg.Runner.Passes.Passes = append(pass.Fast(), countNodes)
	err = a.withSession(ctx, model, cfg, func(session *onnx.Session, stream *platform.Stream) error {
		b := &modelBench{session: session, stream: stream, inputs: onnx.Inputs{}}
		err := b.upload(ctx, ports, arrays)
		if err == nil {
			err = b.measure(ctx, f, &report)
		}
		return errors.Join(err, platform.Free(b.uploaded...))
	})
	if err != nil {
		return err
	}
	if f.trace != "" {
		if err := writeTrace(f.trace, report.Profile); err != nil {
			return err
		}
	}
	if !f.profile {
		report.Profile = nil
	}
	if f.json {
		return writeJSON(a.Stdout, report)
	}
	a.writeBenchReport(report)
	if f.profile {
		printf(a.Stdout, "\n%v", report.Profile)
	}
	return nil
}

func writeTrace(path string, profile *platform.Profile) error {
	var trace bytes.Buffer
	if err := profile.WriteTrace(&trace); err != nil {
		return err
	}
	return os.WriteFile(path, trace.Bytes(), 0o644)
}

func (a *app) writeBenchReport(report onnxBenchReport) {
	row := func(label, text string) { printf(a.Stdout, "%-11s %s\n", label, text) }
	row("backend", fmt.Sprintf("%s (%s)", report.Backend, report.Device))
	row("kernels", fmt.Sprintf("%d in a replayed graph", report.Kernels))
	if report.Steady == nil {
		row("time", "not measured: "+report.Backend+" is a simulator")
		return
	}
	row("first call", fmt.Sprintf("%.1f ms", *report.FirstCall))
	row("steady", fmt.Sprintf("%.1f µs a call", *report.Steady))
}

// A modelBench calls a model again and again on the same inputs.
type modelBench struct {
	session  *onnx.Session
	stream   *platform.Stream
	inputs   onnx.Inputs
	uploaded []*platform.Tensor
}

// upload puts all but the host values on the device, and waits for them.
func (b *modelBench) upload(ctx context.Context, ports []onnx.Port, arrays map[string]onnx.Array) error {
	for _, port := range ports {
		if port.OnHost {
			b.inputs[port.Name] = arrays[port.Name]
			continue
		}
		tensor, err := onnx.FromArray(ctx, b.stream, arrays[port.Name])
		if err != nil {
			return fmt.Errorf("input %q: %w", port.Name, err)
		}
		b.inputs[port.Name] = tensor
		b.uploaded = append(b.uploaded, tensor)
	}
	return b.stream.Sync(ctx)
}

func (b *modelBench) measure(ctx context.Context, f onnxBenchFlags, report *onnxBenchReport) (err error) {
	device := b.stream.Device()
	report.Backend = device.Platform().Name()
	report.Device = device.Info().Name
	caps := b.stream.Capabilities()
	wantsProfile := f.profile || f.trace != ""
	switch {
	case wantsProfile && caps.Graphs == nil:
		return usageErrorf("%s has no graphs, so there is none to profile", report.Backend)
	case f.trace != "" && (caps.Simulated || caps.Timer == nil):
		return usageErrorf("%s has no times to make a trace of; --profile lists the nodes", report.Backend)
	}

	if !caps.Simulated {
		if err := b.timeCalls(ctx, report); err != nil {
			return err
		}
	}
	// A simulator would take long to run the model. Its profile only records it, which is enough to count the nodes.
	if wantsProfile || caps.Simulated {
		report.Profile, err = b.session.Profile(ctx, b.stream, b.inputs)
	}
	if !wantsProfile && errors.Is(err, platform.ErrUnsupported) {
		_, err = b.burst(ctx, 1) // the model may run eagerly
	}
	return err
}

func (b *modelBench) timeCalls(ctx context.Context, report *onnxBenchReport) error {
	firstCall, err := b.burst(ctx, 1)
	if err != nil {
		return err
	}
	steady, err := b.steadyMicros(ctx)
	if err != nil {
		return err
	}
	report.FirstCall = new(firstCall.Seconds() * 1e3)
	report.Steady = &steady
	return nil
}

// steadyMicros returns the median time per call over several bursts.
func (b *modelBench) steadyMicros(ctx context.Context) (float64, error) {
	const bursts = 7
	const shortestBurst = 50 * time.Millisecond
	// Doubling the calls until a burst is long enough also warms the device up.
	calls := 1
	for {
		elapsed, err := b.burst(ctx, calls)
		if err != nil {
			return 0, err
		}
		if elapsed >= shortestBurst {
			break
		}
		calls *= 2
	}
	times := make([]time.Duration, bursts)
	for i := range times {
		var err error
		times[i], err = b.burst(ctx, calls)
		if err != nil {
			return 0, err
		}
	}
	return medianMicros(times) / float64(calls), nil
}

// burst times that many calls, the freeing of their outputs, and one sync.
func (b *modelBench) burst(ctx context.Context, calls int) (time.Duration, error) {
	start := time.Now()
	for range calls {
		outputs, err := b.session.Run(ctx, b.stream, b.inputs)
		if err != nil {
			return 0, err
		}
		if err := outputs.Free(); err != nil {
			return 0, err
		}
	}
	if err := b.stream.Sync(ctx); err != nil {
		return 0, err
	}
	elapsed := time.Since(start)
	// No output is read, so a bad index has to be asked about.
	return elapsed, b.stream.Device().Platform().Assertions()
}
