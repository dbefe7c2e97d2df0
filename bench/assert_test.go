package bench

import (
	_ "embed"
	"fmt"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/runner"
)

//go:embed assert.cu
var assertSource []byte

func assertKernel(name string, params ...kernel.Param) *kernel.Kernel {
	return &kernel.Kernel{
		Name: name, Params: params, Asserts: name != "plain",
		Code: []kernel.Code{{Format: kernel.Source, Data: assertSource}},
	}
}

// A chain is calls of one kernel, depth times over, on inputs that take turns.
type chain struct {
	*rig.Rig
	runner *runner.Runner
	calls  []runner.Call
	turn   int
	*samples
}

type samples struct{ host, steady []time.Duration }

func newChain(r *rig.Rig, name string, capture platform.Switch, depth int, to *samples) *chain {
	k := assertKernel(name,
		kernel.Out("out", kernel.Float32), kernel.In("x", kernel.Float32), kernel.Scalar("n", kernel.Int32))
	step := func(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
		for range depth {
			out := s.Empty(platform.Float32, in[0].Len())
			s.Launch(k, platform.Cover(out.Len()), out, in[0], out.Len())
			in[0] = out
		}
		return in, s.Err()
	}
	return &chain{
		Rig: r, samples: to, runner: lo.Must(runner.New(r, runner.Config{Capture: capture, Logger: r.Log.Logger()})),
		calls: lo.Times(3, func(int) runner.Call {
			return runner.Call{Op: name, Inputs: []*platform.Tensor{r.Vector(make([]float32, 1024)...)}, Func: step}
		}),
	}
}

// burst returns the time per call before the sync that ends it, and after.
func (c *chain) burst(b *testing.B, calls int) (host, steady time.Duration) {
	ctx := b.Context()
	start := time.Now()
	for range calls {
		c.turn++
		out, err := c.runner.Run(ctx, c.Stream, c.calls[c.turn%len(c.calls)])
		if err == nil {
			err = platform.Free(out...)
		}
		if err != nil {
			b.Fatal(err)
		}
	}
	host = time.Since(start)
	require.NoError(b, c.Stream.Sync(ctx))
	return host / time.Duration(calls), time.Since(start) / time.Duration(calls)
}

func (c *chain) sample(b *testing.B) {
	for range 100 {
		host, _ := c.burst(b, 1)
		c.host = append(c.host, host)
	}
	_, steady := c.burst(b, 200)
	c.steady = append(c.steady, steady)
}

// copies is how many chains each kernel has. Two graphs of one kernel differ by a few percent on the host.
const copies = 16

// The chains are made, and take turns, in a random order, since a host's speed drifts by more than the difference.
func BenchmarkPassingAssertions(b *testing.B) {
	for _, capture := range []platform.Switch{platform.On, platform.Off} {
		for _, depth := range []int{1, 32} {
			b.Run(fmt.Sprintf("capture=%s/kernels=%d", capture, depth), func(b *testing.B) {
				r := onGPU(b)
				plain, asserting := new(samples), new(samples)
				kernels := lo.Entries(map[string]*samples{"plain": plain, "asserting": asserting})
				var chains []*chain
				for range copies {
					for _, k := range lo.Samples(kernels, len(kernels)) {
						chains = append(chains, newChain(r, k.Key, capture, depth, k.Value))
					}
				}
				for b.Loop() {
					for _, c := range lo.Samples(chains, len(chains)) {
						c.sample(b)
					}
				}
				for measure, times := range map[string][2][]time.Duration{
					"host":   {plain.host, asserting.host},
					"steady": {plain.steady, asserting.steady},
				} {
					without, with := quantile(times[0], 0.5), quantile(times[1], 0.5)
					what := fmt.Sprintf("%s, %.2f µs against %.2f", measure, with, without)
					if capture == platform.On {
						target(b, what+"; % added to a replay", 100*(with/without-1), 5)
					} else {
						target(b, what+"; µs added to a launch", (with-without)/float64(depth), 0.3)
					}
				}
			})
		}
	}
}

// The clock starts when the host lets the kernel fail, which is before its end. By then the
// sync has waited long enough to be sleeping between polls.
func BenchmarkReportDelay(b *testing.B) {
	r := onGPU(b)
	late := assertKernel("late", kernel.In("flag", kernel.Int32))
	flag := lo.Must(r.Stream.Pinned(b.Context(), platform.Int32, 1))
	var delays []time.Duration
	for b.Loop() {
		require.NoError(b, platform.WritePinned(flag, []int32{0}))
		require.NoError(b, r.Do(func(s *platform.Scope) {
			s.Launch(late, kernel.Grid{Blocks: kernel.Dim3{X: 1}, Threads: kernel.Dim3{X: 1}}, flag)
		}))
		raised := make(chan time.Time, 1)
		time.AfterFunc(8*time.Millisecond, func() {
			raised <- time.Now()
			lo.Must0(platform.WritePinned(flag, []int32{1}))
		})
		err := r.Stream.Sync(b.Context())
		delays = append(delays, time.Since(<-raised))
		require.ErrorContains(b, err, "the flag is up")
	}
	target(b, "median µs to the report", quantile(delays, 0.5), 1000)
	target(b, "99th percentile", quantile(delays, 0.99), 1000)
}
