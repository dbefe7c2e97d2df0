// Command spectrum finds the strongest frequency in each of many signals, and checks the result in Go. Its step calls
// cuFFT, and then a templated kernel that uses cub and takes a struct. It needs an NVIDIA GPU, cuFFT and cub's headers.
//
//	go run -tags cuda ./examples/spectrum
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"

	"github.com/reprise/reprise/backends"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/runner"
)

const batchRows, batchCalls = 2048, 12

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) (err error) {
	p, err := backends.Open()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.Close(ctx)) }()
	device, err := p.Device(0)
	if err != nil {
		return err
	}
	fft, err := newTransform(device, batchRows)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, device.Do(fft.destroy)) }()
	return analyze(ctx, p, fft, batchRows, os.Stdout)
}

// analyze checks batchCalls batches of new signals. The first runs eagerly, and the rest are replayed.
func analyze(ctx context.Context, p platform.Platform, fft transform, rows int, w io.Writer) (err error) {
	device, err := p.Device(0)
	if err != nil {
		return err
	}
	stream, err := device.NewStream()
	if err != nil {
		return err
	}
	defer stream.Close()
	steps, err := runner.New(p, runner.Config{})
	if err != nil {
		return err
	}
	// The graph goes before the plan that it was captured from.
	defer func() { err = errors.Join(err, steps.Close(ctx)) }()

	random := rand.New(rand.NewPCG(1, 2))
	for call := range batchCalls {
		if err := checkBatch(ctx, steps, stream, fft, newBatch(random, rows)); err != nil {
			return fmt.Errorf("batch %d: %w", call, err)
		}
	}
	_, err = fmt.Fprintf(w, "the peaks of %d signals agree with Go's; %d of %d batches were replayed\n",
		batchCalls*rows, steps.Stats().Hits, batchCalls)
	return err
}

func checkBatch(ctx context.Context, steps *runner.Runner, stream *platform.Stream, fft transform, b batch) error {
	rows := len(b.tones)
	signals, err := platform.FromSlice(ctx, stream, b.samples, rows, length)
	if err != nil {
		return err
	}
	call := runner.Call{Op: "peaks", Inputs: []*platform.Tensor{signals}, Func: fft.findPeaks}
	out, err := steps.Run(ctx, stream, call)
	if err != nil {
		return errors.Join(err, platform.Free(signals))
	}

	found := make([]int32, rows)
	powers := make([]float32, rows)
	err = errors.Join(
		platform.Download(ctx, stream, out[0], found),
		platform.Download(ctx, stream, out[1], powers),
		platform.Free(signals, out[0], out[1]),
	)
	if err != nil {
		return err
	}
	return b.check(found, powers)
}
