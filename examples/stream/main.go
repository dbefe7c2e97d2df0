// Command stream finds the speech in many audio streams at once, with the Silero VAD model (version 5).
//
//	stream --model silero_vad.onnx first.pcm second.pcm
//
// Each file stands for a live stream, and has raw float32 samples at 16 kHz. The files are read a frame at a time, and
// each stretch of speech is printed as soon as it ends. detector.go has all the work on the device.
package main

import (
	"context"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"

	"github.com/samber/lo"

	"github.com/reprise/reprise/backends"
)

// Speech starts at one probability, and ends under a lower one.
const startsAt, endsUnder = 0.5, 0.35

func main() {
	model := flag.String("model", "", "the model's ONNX `file`")
	backend := flag.String("backend", "", "cuda, rocm, cpu or sim (default $REPRISE_BACKEND, or by build tags)")
	flag.Parse()

	err := run(context.Background(), *backend, *model, flag.Args(), os.Stdout)
	if err != nil {
		fmt.Fprintln(os.Stderr, "stream:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, backend, model string, paths []string, stdout io.Writer) (err error) {
	if model == "" || len(paths) == 0 {
		return errors.New("give a model and at least one file, as in: stream --model silero_vad.onnx first.pcm")
	}
	var sources []*source
	for _, path := range paths {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }() // it is only read
		sources = append(sources, &source{file: file, report: stdout})
	}

	p, err := backends.Config{Backend: backend}.Open()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.Close(ctx)) }()
	d, err := newDetector(ctx, p, model, len(sources))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.session.Close(ctx)) }()
	return listen(ctx, d, sources)
}

// listen takes a frame from each source at a time, until all have ended. A source that has ended keeps its row of the
// batch, and its results are ignored. The shapes therefore never change, and one graph serves throughout.
func listen(ctx context.Context, d *detector, sources []*source) error {
	frames := make([]float32, len(sources)*frameLength)
	probabilities := make([]float32, len(sources))
	for {
		for i, src := range sources {
			err := src.read(frames[i*frameLength:][:frameLength])
			if err != nil {
				return err
			}
		}
		if lo.EveryBy(sources, func(src *source) bool { return src.ended }) {
			return nil
		}
		err := d.detect(ctx, frames, probabilities)
		if err != nil {
			return err
		}
		for i, src := range sources {
			err = src.observe(probabilities[i])
			if err != nil {
				return err
			}
		}
	}
}

// A source is one audio stream.
type source struct {
	file            *os.File
	report          io.Writer
	ended, speaking bool
	// frames counts those that have been read, and speechStart those that came before the current speech.
	frames, speechStart int
}

// read fills in the next frame. A last frame that is incomplete is dropped.
func (src *source) read(frame []float32) error {
	if src.ended {
		return nil
	}
	err := binary.Read(src.file, binary.LittleEndian, frame)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		src.ended = true
		return src.endSpeech()
	}
	src.frames++
	return err
}

// observe takes the probability that the last frame was speech.
func (src *source) observe(probability float32) error {
	if probability < endsUnder {
		return src.endSpeech()
	}
	if probability >= startsAt && !src.speaking && !src.ended {
		src.speaking = true
		src.speechStart = src.frames - 1
	}
	return nil
}

func (src *source) endSpeech() error {
	if !src.speaking {
		return nil
	}
	src.speaking = false
	start, end := seconds(src.speechStart), seconds(src.frames)
	_, err := fmt.Fprintf(src.report, "%s: %.3f to %.3f s\n", src.file.Name(), start, end)
	return err
}

func seconds(frames int) float64 { return float64(frames*frameLength) / sampleRate }
