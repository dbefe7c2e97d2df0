//go:build unix

package bench

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/samber/lo"

	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/runner"
)

const callers = 16

// BenchmarkCallers has each of 16 streams call a step of 100 µs and one block, and wait for it, again and again.
func BenchmarkCallers(b *testing.B) {
	r := onGPU(b)
	newRunner := func(cfg runner.Config) *runner.Runner {
		cfg.Logger = r.Log.Logger()
		return lo.Must(runner.New(r, cfg))
	}
	shared := func(cfg runner.Config) []*runner.Runner {
		return slices.Repeat([]*runner.Runner{newRunner(cfg)}, callers)
	}
	streams := lo.Times(callers, func(int) *platform.Stream { return r.NewStream(0) })
	x := r.Vector(1)

	for _, scratch := range []bool{false, true} {
		b.Run(fmt.Sprint("scratch=", scratch), func(b *testing.B) {
			call := runner.Call{Op: "busy", Inputs: tensors{x}, Func: busyStep(scratch)}
			ways := map[string][]*runner.Runner{
				"one-at-a-time": shared(runner.Config{OwnPool: true}),
				"concurrent":    shared(runner.Config{OwnPool: true, Concurrency: callers}),
				"capture-off":   shared(runner.Config{Capture: platform.Off}),
				"runner-each": lo.Times(callers, func(int) *runner.Runner {
					return newRunner(runner.Config{OwnPool: true})
				}),
			}
			rates := map[string][]float64{}
			for b.Loop() {
				for way, runners := range ways {
					rates[way] = append(rates[way], callRate(b.Context(), runners, streams, call))
				}
			}
			median := lo.MapValues(rates, func(all []float64, _ string) float64 {
				slices.Sort(all)
				return all[len(all)/2]
			})
			for way, rate := range median {
				b.ReportMetric(rate, way+"/s")
			}
			target(b, "a runner each, over one concurrent runner", median["runner-each"]/median["concurrent"], 1/0.9)
			target(b, "capture off, over one concurrent runner", median["capture-off"]/median["concurrent"], 1)
		})
	}
}

// busyStep keeps one block busy for 100 µs. With scratch, its graph has a temporary.
func busyStep(scratch bool) platform.Step {
	return func(s *platform.Scope, _ tensors) (tensors, error) {
		out := s.Empty(platform.Float32, 1)
		one := kernel.Dim3{X: 1}
		s.Launch(busyKernel, kernel.Grid{Blocks: one, Threads: one}, out, (100 * time.Microsecond).Nanoseconds())
		if scratch {
			out = ops.ReLU(s, out)
		}
		return tensors{out}, nil
	}
}

// callRate returns the calls a second that the streams make together, each through its own entry of runners.
func callRate(ctx context.Context, runners []*runner.Runner, streams []*platform.Stream, call runner.Call) float64 {
	var calls atomic.Int64
	var wg sync.WaitGroup
	start := time.Now()
	for i, s := range streams {
		wg.Go(func() {
			for time.Since(start) < 100*time.Millisecond {
				out := lo.Must(runners[i].Run(ctx, s, call))
				lo.Must0(s.Sync(ctx))
				lo.Must0(platform.Free(out...))
				calls.Add(1)
			}
		})
	}
	wg.Wait()
	return float64(calls.Load()) / time.Since(start).Seconds()
}

// BenchmarkPreparing prepares twelve feed-forward layers in buckets of batch and length, and reports the most memory
// that was held, beside the weights and the largest input and output.
func BenchmarkPreparing(b *testing.B) {
	const width, maxBatch, maxLength = 768, 32, 512
	buckets := &runner.Buckets{
		Sizes:  []int{1, 8, maxBatch},
		Inputs: []runner.Padding{{}},
		Others: []runner.Buckets{{
			Sizes:  []int{64, 256, maxLength},
			Inputs: []runner.Padding{{Axis: runner.Axis{Dim: 1}}},
		}},
	}
	for _, recordFirst := range []bool{false, true} {
		b.Run(fmt.Sprint("RecordFirst=", recordFirst), func(b *testing.B) {
			for b.Loop() {
				r := onGPU(b)
				step := feedForward(r, 12, width)
				x := zeros(r, 1, 1, width)
				others := r.Memory().InUse + 2*maxBatch*maxLength*width*platform.Float32.Size()
				run := lo.Must(runner.New(r, runner.Config{RecordFirst: recordFirst, Logger: r.Log.Logger()}))
				held := 0
				lo.Must0(run.Prepare(b.Context(), r.Stream, runner.Preparation{
					Calls: []runner.Call{{Op: "layers", Inputs: tensors{x}, Func: step, Buckets: buckets}},
					Progress: func(runner.Progress) {
						memory := r.Memory()
						held = max(held, memory.Peak, memory.InUse+memory.Cached)
					},
				}))
				pool := float64(run.Pool().Bytes(r.Stream.Device()))
				b.ReportMetric(pool/1e6, "pool-MB")
				b.ReportMetric(float64(held-others)/1e6, "peak-MB")
				if recordFirst {
					target(b, "the peak, over the pool", float64(held-others)/pool, 1.25)
				}
				lo.Must0(r.Close(b.Context()))
			}
		})
	}
}

func zeros(r *rig.Rig, shape ...int) *platform.Tensor {
	return lo.Must(platform.FromSlice(context.Background(), r.Stream, make([]float32, lo.Product(shape)), shape...))
}

func feedForward(r *rig.Rig, layers, width int) platform.Step {
	weights := lo.Times(layers, func(int) tensors {
		return tensors{zeros(r, width, 4*width), zeros(r, 4*width, width)}
	})
	return func(s *platform.Scope, in tensors) (tensors, error) {
		x := s.View(in[0], platform.Reshape(in[0].Len()/width, width))
		for _, w := range weights {
			hidden := ops.GELU(s, ops.MatMul(s, x, w[0]))
			x = ops.Add(s, x, ops.MatMul(s, hidden, w[1]))
		}
		return tensors{x}, nil
	}
}
