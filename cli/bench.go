package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/pass"
	"github.com/reprise/reprise/runner"
	"github.com/reprise/reprise/syncgate"
)

type benchReport struct {
	Backend string        `json:"backend"`
	Device  string        `json:"device"`
	Results []benchResult `json:"results"`
}

type benchResult struct {
	Workload string  `json:"workload"`
	Mode     string  `json:"mode"`
	Host     float64 `json:"host_us"`
	Steady   float64 `json:"steady_us"`
	// Checksum lets the peers show that they computed the same values.
	Checksum float64 `json:"checksum"`
}

func (a *app) benchCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Time four workloads, eager beside replay",
		Long: "Time four workloads through the runner, with the sync gate armed. " +
			"host is the median time inside one call\n" +
			"on an idle stream; steady is the median time per call over bursts that end in one sync.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			report, err := a.bench(cmd.Context())
			if err != nil {
				return err
			}
			if asJSON {
				return writeJSON(a.Stdout, report)
			}
			table := tabwriter.NewWriter(a.Stdout, 0, 0, 3, ' ', 0)
			printf(table, "%s (%s)\n\nworkload\tmode\thost µs\tsteady µs\n", report.Backend, report.Device)
			for _, r := range report.Results {
				printf(table, "%s\t%s\t%.2f\t%.2f\n", r.Workload, r.Mode, r.Host, r.Steady)
			}
			return table.Flush()
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the results as JSON")
	return cmd
}

func (a *app) bench(ctx context.Context) (report benchReport, err error) {
	choice, err := a.choose()
	if err != nil {
		return report, err
	}
	p, err := platform.New(choice.Driver, platform.Config{Logger: a.logger()})
	if err != nil {
		return report, err
	}
	defer func() { err = errors.Join(err, p.Close(context.WithoutCancel(ctx))) }()
	if !isGPU(p) {
		printf(a.Stderr, "%s is not a GPU, so these times say nothing about one\n", p.Name())
	}
	device, err := p.Device(0)
	if err != nil {
		return report, err
	}
	b := &bench{platform: p, logger: a.logger()}
	b.stream, err = device.NewStream()
	if err != nil {
		return report, err
	}

	report = benchReport{Backend: p.Name(), Device: device.Info().Name}
	for _, w := range workloads() {
		results, err := b.measure(ctx, w)
		if err != nil {
			return report, fmt.Errorf("%s: %w", w.name, err)
		}
		report.Results = append(report.Results, results...)
	}
	return report, nil
}

type bench struct {
	platform platform.Platform
	stream   *platform.Stream
	logger   *slog.Logger
}

type mode struct {
	name string
	cfg  runner.Config
}

func (b *bench) modes(w workload) []mode {
	modes := []mode{{"eager", runner.Config{Capture: platform.Off}}}
	if b.stream.Capabilities().Graphs != nil {
		modes = append(modes, mode{"replay", runner.Config{Capture: platform.On}})
		if w.depth > 1 {
			unfused := runner.Config{Capture: platform.On, Passes: pass.Config{Disable: []string{pass.Fusion}}}
			modes = append(modes, mode{"replay-unfused", unfused})
		}
	}
	return modes
}

func (b *bench) measure(ctx context.Context, w workload) (results []benchResult, err error) {
	job, err := w.prepare(ctx, b.stream)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, job.free()) }()
	gate, err := syncgate.New(syncgate.Config{Mode: platform.SyncRefuse})
	if err != nil {
		return nil, err
	}
	gate.Enable()

	for _, m := range b.modes(w) {
		m.cfg.Name = w.name
		m.cfg.Logger = b.logger
		r, err := runner.New(b.platform, m.cfg)
		if err != nil {
			return nil, asUsageError(err)
		}
		result := benchResult{Workload: w.name, Mode: m.name}
		err = gate.Check(ctx, func(ctx context.Context) error { return b.time(ctx, r, job, &result) })
		err = errors.Join(err, r.Close(ctx))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", m.name, err)
		}
		results = append(results, result)
	}
	return results, nil
}

// time fills in the result. A call's time includes the freeing of its outputs.
func (b *bench) time(ctx context.Context, r *runner.Runner, job *job, result *benchResult) error {
	allowed := syncgate.Allow(ctx)
	callIndex := 0
	// burst makes that many calls and then syncs. host leaves the sync out, and total includes it.
	burst := func(calls int) (host, total time.Duration, err error) {
		start := time.Now()
		for ; calls > 0 && err == nil; calls-- {
			var out []*platform.Tensor
			out, err = r.Run(ctx, b.stream, job.call(callIndex))
			if err == nil {
				err = platform.Free(out...)
			}
			callIndex++
		}
		host = time.Since(start)
		err = errors.Join(err, b.stream.Sync(allowed))
		return host, time.Since(start), err
	}

	warmUp, samples := 200, 2000 // calls that are not timed, and calls that are timed singly
	bursts, length := 7, 500
	if !isGPU(b.platform) {
		warmUp, samples = 1, 1
		bursts, length = 1, 1
	}
	_, _, err := burst(warmUp)
	hosts := make([]time.Duration, samples)
	totals := make([]time.Duration, bursts)
	for i := 0; i < samples && err == nil; i++ {
		hosts[i], _, err = burst(1)
	}
	for i := 0; i < bursts && err == nil; i++ {
		_, totals[i], err = burst(length)
	}
	if err != nil {
		return err
	}
	result.Host = medianMicros(hosts)
	result.Steady = medianMicros(totals) / float64(length)

	out, err := r.Run(ctx, b.stream, job.call(0))
	if err != nil {
		return err
	}
	result.Checksum, err = job.verify(allowed, b.stream, out)
	return errors.Join(err, platform.Free(out...))
}

func medianMicros(times []time.Duration) float64 {
	slices.Sort(times)
	return times[len(times)/2].Seconds() * 1e6
}
