//go:build unix

package bench

import (
	_ "embed"
	"fmt"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/samber/lo"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

//go:embed busy.cu
var busySource []byte

var busyKernel = &kernel.Kernel{
	Name:   "busy",
	Params: []kernel.Param{kernel.Out("out", kernel.Float32), kernel.Scalar("nanoseconds", kernel.Int64)},
	Code:   []kernel.Code{{Format: kernel.Source, Data: busySource}},
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	lo.Must0(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkWaiting has each of some streams launch a kernel and read its result, again and again.
func BenchmarkWaiting(b *testing.B) {
	r := onGPU(b)
	lo.Must0(r.Stream.Device().Load(busyKernel))
	for _, length := range []time.Duration{0, 100 * time.Microsecond, time.Millisecond, 3 * time.Millisecond} {
		for _, count := range []int{1, 16} {
			b.Run(fmt.Sprintf("%v/%d streams", length, count), func(b *testing.B) {
				streams := lo.Times(count, func(int) *platform.Stream { return r.NewStream(0) })
				times := make([][]time.Duration, count)
				before := cpuTime()
				start := time.Now()
				for b.Loop() {
					var wg sync.WaitGroup
					for i, s := range streams {
						wg.Go(func() { times[i] = append(times[i], requests(b, s, length)...) })
					}
					wg.Wait()
				}
				cores := float64(cpuTime()-before) / float64(time.Since(start))
				lo.ForEach(streams, func(s *platform.Stream, _ int) { s.Close() })
				b.ReportMetric(quantile(lo.Flatten(times), 0.5), "request-µs")
				b.ReportMetric(cores, "cores")
				if count == 16 && length == 3*time.Millisecond {
					target(b, "cores", cores, 1)
				}
			})
		}
	}
}

// requests returns the time of each that it makes in a fifth of a second.
func requests(b *testing.B, stream *platform.Stream, length time.Duration) (times []time.Duration) {
	step := func(s *platform.Scope, _ tensors) (tensors, error) {
		out := s.Empty(platform.Float32, 1)
		one := kernel.Dim3{X: 1}
		s.Launch(busyKernel, kernel.Grid{Blocks: one, Threads: one}, out, length.Nanoseconds())
		return tensors{out}, s.Err()
	}
	for start := time.Now(); time.Since(start) < 200*time.Millisecond; {
		times = append(times, timed(func() {
			out := lo.Must(stream.Run(b.Context(), step))
			lo.Must(platform.Item[float32](b.Context(), stream, out[0]))
			lo.Must0(platform.Free(out...))
		}))
	}
	return times
}
