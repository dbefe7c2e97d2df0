package bench

import (
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/samber/lo"

	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/runner"
)

type tensors = []*platform.Tensor

// A desk sets calls up on a driver that costs nothing, so that their time is Reprise's own.
type desk struct {
	*rig.Rig
	b *testing.B
}

func (d desk) empty(int) *platform.Tensor {
	return lo.Must(d.Stream.Empty(d.b.Context(), platform.Float32, 8))
}

func (d desk) runner(cfg runner.Config) func(runner.Call) {
	cfg.Logger = slog.New(slog.DiscardHandler)
	r := lo.Must(runner.New(d, cfg))
	return func(call runner.Call) { lo.Must0(platform.Free(lo.Must(r.Run(d.b.Context(), d.Stream, call))...)) }
}

func twice(s *platform.Scope, in tensors) (tensors, error) {
	return tensors{ops.Add(s, in[0], in[0])}, nil
}

// A workload returns the call to time, at size n.
type workload func(d desk, n int) func()

// BenchmarkGrowth times each workload at some size and at ten times that.
func BenchmarkGrowth(b *testing.B) {
	const linear, constant = 15, 2
	for _, w := range []struct {
		name  string
		setUp workload
		size  int
		most  float64
	}{
		{"hit, by layers with a break", layersWithBreaks, 32, linear},
		{"hit, by inputs", manyInputs, 100, linear},
		{"capture, by nested calls", nestedBuckets, 400, linear},
		{"two keys in turn, by graphs", sharedResidents, 32, constant},
		{"call of a full runner, by graphs", fullRunner(false), 320, constant},
		{"call of an evicting runner, by graphs", fullRunner(true), 320, constant},
		{"operation, by streams that read its input", manyReaders, 100, constant},
	} {
		b.Run(w.name, func(b *testing.B) {
			small := w.setUp(desk{rig.New(b, rig.Null()), b}, w.size)
			large := w.setUp(desk{rig.New(b, rig.Null()), b}, 10*w.size)
			var smallTimes, largeTimes []time.Duration
			for b.Loop() {
				smallTimes = append(smallTimes, timed(small))
				largeTimes = append(largeTimes, timed(large))
			}
			b.ReportMetric(quantile(smallTimes, 0.5), "small-µs")
			b.ReportMetric(quantile(largeTimes, 0.5), "large-µs")
			target(b, "ten times the size, times the time", quantile(largeTimes, 0.5)/quantile(smallTimes, 0.5), w.most)
		})
	}
}

func timed(f func()) time.Duration {
	start := time.Now()
	f()
	return time.Since(start)
}

func repeated(run func(runner.Call), calls ...runner.Call) func() {
	all := func() { lo.ForEach(calls, func(call runner.Call, _ int) { run(call) }) }
	all()
	return all
}

func layersWithBreaks(d desk, n int) func() {
	step := func(s *platform.Scope, in tensors) (tensors, error) {
		x := in[0]
		for pair := range slices.Chunk(in[1:], 2) {
			x = ops.Add(s, x, pair[0])
			s.Break("attention", func(*platform.Scope, tensors) error { return nil }, x, pair[1])
		}
		return tensors{x}, nil
	}
	call := runner.Call{Op: "layers", Inputs: lo.Times(1, d.empty), Resident: lo.Times(2*n, d.empty), Func: step}
	return repeated(d.runner(runner.Config{}), call)
}

func manyInputs(d desk, n int) func() {
	return repeated(d.runner(runner.Config{}), runner.Call{Op: "twice", Inputs: lo.Times(n, d.empty), Func: twice})
}

func nestedBuckets(d desk, n int) func() {
	inner := lo.Must(runner.New(d, runner.Config{}))
	buckets := &runner.Buckets{Sizes: []int{16}, Inputs: []runner.Padding{{}}, Outputs: []runner.Axis{{}}}
	step := func(s *platform.Scope, in tensors) (tensors, error) {
		for range n {
			call := runner.Call{Op: "twice", Inputs: in, Func: twice, Buckets: buckets}
			in = lo.Must(inner.Run(s.Context(), s.Stream(), call))
		}
		return in, nil
	}
	cfg := platform.CaptureConfig{Step: step, Inputs: lo.Times(1, d.empty)}
	return func() { lo.Must(d.Capture(d.b.Context(), d.Stream, cfg)).Close() }
}

func sharedResidents(d desk, n int) func() {
	run := d.runner(runner.Config{MaxGraphs: n})
	residents := lo.Times(160, d.empty)
	fill := func(s *platform.Scope, in tensors) (tensors, error) {
		lo.ForEach(in, func(t *platform.Tensor, _ int) { ops.Fill(s, t, 1) })
		return nil, nil
	}
	calls := lo.Times(n, func(i int) runner.Call {
		return runner.Call{Op: "fill", Constants: i, Resident: residents, Func: fill}
	})
	repeated(run, calls...)
	return repeated(run, calls[:2]...)
}

func fullRunner(evict bool) workload {
	return func(d desk, n int) func() {
		run := d.runner(runner.Config{MaxGraphs: n, Evict: evict})
		in := lo.Times(1, d.empty)
		key := 0
		callNewKey := func() {
			key++
			run(runner.Call{Op: "twice", Constants: key, Inputs: in, Func: twice})
		}
		for range n {
			callNewKey()
		}
		return callNewKey
	}
}

func manyReaders(d desk, n int) func() {
	weight := d.empty(0)
	streams := lo.Times(n, func(int) *platform.Stream { return d.NewStream(0) })
	turn := 0
	read := func() {
		turn++
		lo.Must0(platform.Free(lo.Must(streams[turn%n].Run(d.b.Context(), twice, weight))...))
	}
	for range n {
		read()
	}
	return read
}
