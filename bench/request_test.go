package bench

import (
	"context"
	_ "embed"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/runner"
	"github.com/reprise/reprise/syncgate"
)

// request.cu and request.py have the same figures.
const (
	requestLength  = 1024 // float32, and so 4 KiB
	requestKinds   = 3    // how many different requests take turns
	warmUpRequests = 500
)

//go:embed request_kernel.cu
var respondSource []byte

var respondKernel = &kernel.Kernel{
	Name:   "respond",
	Params: []kernel.Param{wide(kernel.Out("out", kernel.Float32)), wide(kernel.In("in", kernel.Float32))},
	Code:   []kernel.Code{{Format: kernel.Source, Data: respondSource}},
	Body: func(c *kernel.Call) {
		copy(kernel.Tensor[float32](c, 0), responseTo(kernel.Tensor[float32](c, 1)))
	},
}

var respondGrid = kernel.Grid{Blocks: kernel.Dim3{X: 1}, Threads: kernel.Dim3{X: requestLength / 4}}

// wide declares that the kernel takes four of a parameter's elements at a time.
func wide(p kernel.Param) kernel.Param {
	p.Align = 16
	return p
}

func requestOfKind(kind int) []float32 {
	request := make([]float32, requestLength)
	for i := range request {
		request[i] = float32((7*i+5*kind)%64) / 64
	}
	return request
}

// responseTo is exact in float32 for these requests, however a compiler orders the arithmetic.
func responseTo(request []float32) []float32 {
	response := make([]float32, len(request))
	for i, x := range request {
		response[i] = 0.5*x + 1
	}
	return response
}

// A handler serves one request, from Go slice to Go slice.
type handler func(ctx context.Context, request, response []float32) error

// A way is one way for a service to move a request's data.
type way struct {
	name       string
	newHandler func(testing.TB, *platform.Stream, *runner.Runner) handler
}

var ways = []way{{"copies", withCopies}, {"in-place", inPlace}}

// withCopies uploads the request, replays, and downloads the response.
func withCopies(t testing.TB, stream *platform.Stream, run *runner.Runner) handler {
	x, err := stream.Empty(t.Context(), platform.Float32, requestLength)
	require.NoError(t, err)
	step := func(s *platform.Scope, in tensors) (tensors, error) {
		out := s.Empty(platform.Float32, requestLength)
		s.Launch(respondKernel, respondGrid, out, in[0])
		return tensors{out}, nil
	}
	call := runner.Call{Op: "respond", Inputs: tensors{x}, Func: step}
	return func(ctx context.Context, request, response []float32) error {
		if err := platform.StartUpload(ctx, stream, x, request); err != nil {
			return err
		}
		out, err := run.Run(ctx, stream, call)
		if err != nil {
			return err
		}
		if err := platform.Download(syncgate.Allow(ctx), stream, out[0], response); err != nil {
			return err
		}
		return platform.Free(out...)
	}
}

// inPlace has the kernel read and write pinned residents.
func inPlace(t testing.TB, stream *platform.Stream, run *runner.Runner) handler {
	in, err := stream.Pinned(t.Context(), platform.Float32, requestLength)
	require.NoError(t, err)
	out, err := stream.Pinned(t.Context(), platform.Float32, requestLength)
	require.NoError(t, err)
	step := func(s *platform.Scope, resident tensors) (tensors, error) {
		s.Launch(respondKernel, respondGrid, resident[1], resident[0])
		return nil, nil
	}
	call := runner.Call{Op: "respond", Resident: tensors{in, out}, Func: step}
	return func(ctx context.Context, request, response []float32) error {
		if err := platform.WritePinned(in, request); err != nil {
			return err
		}
		if _, err := run.Run(ctx, stream, call); err != nil {
			return err
		}
		if err := stream.Sync(syncgate.Allow(ctx)); err != nil {
			return err
		}
		return platform.ReadPinned(out, response)
	}
}

// A service runs each request under a gate in error mode.
type service struct {
	runner *runner.Runner
	gate   *syncgate.Gate
	handle handler
}

func newService(t testing.TB, r *rig.Rig, w way) *service {
	run, err := runner.New(r, runner.Config{Capture: platform.On, Logger: r.Log.Logger()})
	require.NoError(t, err)
	gate, err := syncgate.New(syncgate.Config{Mode: platform.SyncRefuse, Strict: platform.Off})
	require.NoError(t, err)
	gate.Enable()
	return &service{runner: run, gate: gate, handle: w.newHandler(t, r.Stream, run)}
}

func (s *service) serve(ctx context.Context, request, response []float32) error {
	return s.gate.Check(ctx, func(ctx context.Context) error { return s.handle(ctx, request, response) })
}

// measure serves that many requests, and checks every response. It returns their times, and a checksum of the last
// response of each kind.
func (s *service) measure(t testing.TB, count int) (times []time.Duration, checksum float64) {
	var requests, want, responses [requestKinds][]float32
	for kind := range requestKinds {
		requests[kind] = requestOfKind(kind)
		want[kind] = responseTo(requests[kind])
		responses[kind] = make([]float32, requestLength)
	}
	ctx := t.Context()
	times = make([]time.Duration, count)
	for i := range times {
		kind := i % requestKinds
		clear(responses[kind])
		start := time.Now()
		err := s.serve(ctx, requests[kind], responses[kind])
		times[i] = time.Since(start)
		require.NoError(t, err)
		require.True(t, slices.Equal(want[kind], responses[kind]), "a response is wrong")
	}
	for kind, response := range responses {
		for i, y := range response {
			checksum += float64(y) * float64(1+(i+kind)%7)
		}
	}
	return times, checksum
}

// BenchmarkRequest times a 4 KiB request through a one-kernel graph. request.py runs it beside C and PyTorch.
func BenchmarkRequest(b *testing.B) {
	r := onGPU(b)
	for _, w := range ways {
		s := newService(b, r, w)
		b.Run(w.name, func(b *testing.B) {
			s.measure(b, warmUpRequests)
			hits := s.runner.Stats().Hits
			times, checksum := s.measure(b, b.N)
			require.Equal(b, hits+b.N, s.runner.Stats().Hits, "not every request was replayed")
			b.ReportMetric(0, "ns/op") // that would include the checks
			b.ReportMetric(quantile(times, 0.5)*1e3, "median-ns")
			b.ReportMetric(quantile(times, 0.99)*1e3, "p99-ns")
			b.ReportMetric(checksum*128, "checksum") // in 128ths, since a large metric is printed as a whole number
		})
	}
}

// BenchmarkOwnCostOfARequest needs no GPU. Its driver does nothing, so the time is all Reprise's own.
func BenchmarkOwnCostOfARequest(b *testing.B) {
	for _, w := range ways {
		b.Run(w.name, func(b *testing.B) {
			s := newService(b, rig.New(b, rig.Null()), w)
			ctx := b.Context()
			request := requestOfKind(0)
			response := make([]float32, requestLength)
			b.ReportAllocs()
			for b.Loop() {
				if err := s.serve(ctx, request, response); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// The simulator also shows that neither way races with the device.
func TestEachWayServesARequest(t *testing.T) {
	const requests = 10
	for _, w := range ways {
		t.Run(w.name, func(t *testing.T) {
			s := newService(t, rig.New(t, sim.New(sim.Config{})), w)
			s.measure(t, requests)
			require.Equal(t, requests-1, s.runner.Stats().Hits)
			require.Zero(t, s.gate.Violations())
		})
	}
}
