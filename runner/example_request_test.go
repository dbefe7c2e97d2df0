package runner_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/samber/lo"

	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/runner"
	"github.com/reprise/reprise/syncgate"
)

// The code in docs/serving-a-request.md comes from this file.

// A server is what all requests share.
type server struct {
	device *platform.Device
	runner *runner.Runner
	gate   *syncgate.Gate
}

func newServer(p platform.Platform) (*server, error) {
	device, err := p.Device(0)
	if err != nil {
		return nil, err
	}
	run, err := runner.New(p, runner.Config{Name: "model"})
	if err != nil {
		return nil, err
	}
	gate, err := syncgate.New(syncgate.Config{Mode: platform.SyncRefuse})
	if err != nil {
		return nil, err
	}
	gate.Enable()
	return &server{device: device, runner: run, gate: gate}, nil
}

// simulatedServer returns a server and a stream on a simulated GPU, and a function that closes them.
func simulatedServer() (_ *server, _ *platform.Stream, stop func()) {
	p := lo.Must(platform.New(sim.New(sim.Config{}), platform.Config{}))
	sv := lo.Must(newServer(p))
	return sv, lo.Must(sv.device.NewStream()), func() { lo.Must0(p.Close(context.Background())) }
}

// printCounts shows that calls were replayed, and that the gate refused nothing.
func (sv *server) printCounts() {
	stats := sv.runner.Stats()
	fmt.Printf("captures: %d, replays: %d, stray syncs: %d\n", stats.Captures, stats.Hits, sv.gate.Violations())
}

// square stands for a model.
func square(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
	return []*platform.Tensor{ops.Mul(s, in[0], in[0])}, nil
}

func (sv *server) serve(ctx context.Context, stream *platform.Stream, request, response []float32) error {
	return sv.gate.Check(ctx, func(ctx context.Context) (err error) {
		x, err := stream.Empty(ctx, platform.Float32, len(request))
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, platform.Free(x)) }()
		if err := platform.StartUpload(ctx, stream, x, request); err != nil {
			return err
		}
		out, err := sv.runner.Run(ctx, stream, runner.Call{Op: "square", Inputs: []*platform.Tensor{x}, Func: square})
		if err != nil {
			return err
		}
		err = platform.Download(syncgate.Allow(ctx), stream, out[0], response) // the request's one wait
		return errors.Join(err, platform.Free(out...))
	})
}

// A request goes from a Go slice to a Go slice, and waits for the device once.
func Example_request() {
	sv, stream, stop := simulatedServer()
	defer stop()
	response := make([]float32, 2)
	for _, request := range [][]float32{{1, 2}, {3, 4}, {5, 6}} {
		lo.Must0(sv.serve(context.Background(), stream, request, response))
		fmt.Println(response)
	}
	sv.printCounts()
	// Output:
	// [1 4]
	// [9 16]
	// [25 36]
	// captures: 1, replays: 2, stray syncs: 0
}

// A worker serves one request at a time. Its tensors come from Stream.Pinned.
type worker struct {
	*server
	stream  *platform.Stream
	in, out *platform.Tensor
}

func squareInPlace(s *platform.Scope, resident []*platform.Tensor) ([]*platform.Tensor, error) {
	ops.Copy(s, resident[1], ops.Mul(s, resident[0], resident[0]))
	return nil, nil
}

func (w *worker) serveInPlace(ctx context.Context, body io.Reader, response []float32) error {
	err := platform.AccessPinned(w.in, kernel.Write, func(request []float32) error {
		_, err := io.ReadFull(body, kernel.Bytes(request))
		return err
	})
	if err != nil {
		return err
	}
	return w.gate.Check(ctx, func(ctx context.Context) error {
		call := runner.Call{Op: "square in place", Resident: []*platform.Tensor{w.in, w.out}, Func: squareInPlace}
		_, runErr := w.runner.Run(ctx, w.stream, call)
		// The next request overwrites w.in, so wait even if this one has failed or been cancelled.
		syncErr := w.stream.Sync(syncgate.Allow(context.WithoutCancel(ctx)))
		if err := errors.Join(runErr, syncErr); err != nil {
			return err
		}
		return platform.ReadPinned(w.out, response)
	})
}

// A request's body is read straight into memory that the kernels use.
func Example_requestInPlace() {
	ctx := context.Background()
	sv, stream, stop := simulatedServer()
	defer stop()
	w := &worker{
		server: sv,
		stream: stream,
		in:     lo.Must(stream.Pinned(ctx, platform.Float32, 2)),
		out:    lo.Must(stream.Pinned(ctx, platform.Float32, 2)),
	}
	response := make([]float32, 2)
	for _, request := range [][]float32{{1, 2}, {3, 4}, {5, 6}} {
		lo.Must0(w.serveInPlace(ctx, bytes.NewReader(kernel.Bytes(request)), response))
		fmt.Println(response)
	}
	sv.printCounts()
	lo.Must0(platform.Free(w.in, w.out))
	// Output:
	// [1 4]
	// [9 16]
	// [25 36]
	// captures: 1, replays: 2, stray syncs: 0
}

// serveCaller runs on each caller's goroutine.
func (sv *server) serveCaller(ctx context.Context, requests, responses [][]float32) error {
	stream, err := sv.device.NewStream()
	if err != nil {
		return err
	}
	defer stream.Close()
	for i, request := range requests {
		if err := sv.serve(ctx, stream, request, responses[i]); err != nil {
			return err
		}
	}
	return nil
}

// Callers share one runner and one graph, and have a stream each.
func Example_manyCallers() {
	ctx := context.Background()
	sv, stream, stop := simulatedServer()
	defer stop()
	lo.Must0(sv.serve(ctx, stream, []float32{0}, []float32{0})) // warm-up

	responses := make([][][]float32, 3)
	var callers sync.WaitGroup
	for i := range responses {
		responses[i] = [][]float32{{0}, {0}}
		requests := [][]float32{{float32(i + 1)}, {float32(10 * (i + 1))}}
		callers.Go(func() { lo.Must0(sv.serveCaller(ctx, requests, responses[i])) })
	}
	callers.Wait()
	fmt.Println(responses)
	sv.printCounts()
	// Output:
	// [[[1] [100]] [[4] [400]] [[9] [900]]]
	// captures: 1, replays: 6, stray syncs: 0
}

// An audioStream has its own tensors, on the device.
type audioStream struct {
	frame *platform.Tensor
	state *platform.Tensor // what the model remembers between frames
}

// echo adds half of its last output to a frame.
func echo(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
	frame, state := in[0], in[1]
	out := ops.ScaleAdd(s, 0.5, state, frame)
	ops.Copy(s, state, out) // this writes the caller's tensor
	return []*platform.Tensor{out}, nil
}

// process replaces a frame's samples with the model's output.
func (sv *server) process(ctx context.Context, stream *platform.Stream, a audioStream, samples []float32) error {
	return sv.gate.Check(ctx, func(ctx context.Context) error {
		if err := platform.StartUpload(ctx, stream, a.frame, samples); err != nil {
			return err
		}
		call := runner.Call{Op: "echo", Inputs: []*platform.Tensor{a.frame, a.state}, Func: echo}
		out, err := sv.runner.Run(ctx, stream, call)
		if err != nil {
			return err
		}
		err = platform.Download(syncgate.Allow(ctx), stream, out[0], samples)
		return errors.Join(err, platform.Free(out...))
	})
}

// Two audio streams take turns. Each keeps its own state, and one graph serves both.
func Example_audioStreams() {
	ctx := context.Background()
	sv, stream, stop := simulatedServer()
	defer stop()
	silence := func() *platform.Tensor { return lo.Must(platform.FromSlice(ctx, stream, make([]float32, 2))) }
	first := audioStream{frame: silence(), state: silence()}
	second := audioStream{frame: silence(), state: silence()}
	for range 3 {
		quiet := []float32{4, 8}
		loud := []float32{400, 800}
		lo.Must0(sv.process(ctx, stream, first, quiet))
		lo.Must0(sv.process(ctx, stream, second, loud))
		fmt.Println(quiet, loud)
	}
	sv.printCounts()
	lo.Must0(platform.Free(first.frame, first.state, second.frame, second.state))
	// Output:
	// [4 8] [400 800]
	// [6 12] [600 1200]
	// [7 14] [700 1400]
	// captures: 1, replays: 5, stray syncs: 0
}

const unrolled = 4 // iterations in one graph

// halve is a part of the loop "halve x until it is at most 1". The flag is 1 once that has ended, and 0 until then.
func halve(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
	x, done := in[0], in[1]
	one := platform.Const(s, []float32{1})
	for range unrolled {
		active := ops.Sub(s, one, done)
		x = ops.ScaleAdd(s, -0.5, ops.Mul(s, active, x), x) // once done, this leaves x as it is
		overOne := ops.Cast(s, ops.ReLU(s, ops.Sub(s, x, one)), platform.Bool)
		done = ops.Sub(s, one, ops.Cast(s, overOne, platform.Float32))
	}
	ops.Copy(s, in[0], x)
	ops.Copy(s, in[1], done)
	return nil, nil
}

func (sv *server) halveUntilDone(ctx context.Context, stream *platform.Stream, x, done *platform.Tensor) error {
	return sv.gate.Check(ctx, func(ctx context.Context) error {
		call := runner.Call{Op: "halve", Inputs: []*platform.Tensor{x, done}, Func: halve}
		for {
			if _, err := sv.runner.Run(ctx, stream, call); err != nil {
				return err
			}
			flag, err := platform.Item[float32](syncgate.Allow(ctx), stream, done)
			if err != nil || flag == 1 {
				return err
			}
		}
	})
}

// Ten iterations take three calls. The last call's two spare iterations change nothing.
func Example_unrolledLoop() {
	ctx := context.Background()
	sv, stream, stop := simulatedServer()
	defer stop()
	x := lo.Must(platform.FromSlice(ctx, stream, []float32{768}))
	done := lo.Must(platform.FromSlice(ctx, stream, []float32{0}))
	lo.Must0(sv.halveUntilDone(ctx, stream, x, done))
	fmt.Println(lo.Must(platform.Item[float32](ctx, stream, x)))
	sv.printCounts()
	lo.Must0(platform.Free(x, done))
	// Output:
	// 0.75
	// captures: 1, replays: 2, stray syncs: 0
}
