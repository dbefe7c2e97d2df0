package main

import (
	"context"
	"errors"

	"github.com/reprise/reprise/onnx"
	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/runner"
	"github.com/reprise/reprise/syncgate"
)

const (
	sampleRate    = 16000
	frameLength   = 512 // samples, which is 32 ms
	contextLength = 64  // samples of the frame before, which the model sees ahead of each frame
	stateLength   = 128
)

// A detector runs the model on a batch that has a row for each audio stream.
type detector struct {
	session *onnx.Session
	stream  *platform.Stream
	gate    *syncgate.Gate
	// These stay on the device. The context and the state start as zeros.
	frames, context, state *platform.Tensor
}

// newDetector leaves its stream and its tensors for the platform's Close to free.
func newDetector(ctx context.Context, p platform.Platform, modelPath string, batch int) (*detector, error) {
	model, err := onnx.Load(modelPath)
	if err != nil {
		return nil, err
	}
	device, err := p.Device(0)
	if err != nil {
		return nil, err
	}
	d := &detector{}
	d.stream, err = device.NewStream()
	if err != nil {
		return nil, err
	}
	tensors, err := d.stream.Run(ctx, func(s *platform.Scope, _ []*platform.Tensor) ([]*platform.Tensor, error) {
		return []*platform.Tensor{
			s.Zeros(platform.Float32, batch, frameLength),
			s.Zeros(platform.Float32, batch, contextLength),
			s.Zeros(platform.Float32, 2, batch, stateLength),
		}, nil
	})
	if err != nil {
		return nil, err
	}
	d.frames, d.context, d.state = tensors[0], tensors[1], tensors[2]
	d.gate, err = syncgate.New(syncgate.Config{Mode: platform.SyncRefuse})
	if err != nil {
		return nil, err
	}
	d.gate.Enable()
	d.session, err = model.Open(ctx, device, onnx.Config{})
	return d, err
}

// step runs the model, and updates the context and the state in place. It all becomes one graph.
func (d *detector) step(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
	frames, lastSamples, state := in[0], in[1], in[2]
	out := d.session.Call(s, onnx.Inputs{
		"input": ops.Concat(s, 1, lastSamples, frames),
		"state": state,
		"sr":    onnx.Scalar[int64](sampleRate),
	})
	ops.Copy(s, state, out["stateN"])
	ops.Copy(s, lastSamples, s.View(frames, platform.Slice(1, frameLength-contextLength, frameLength)))
	return []*platform.Tensor{out["output"]}, nil
}

// detect takes a frame of each stream, and gives the probability that each is speech. It waits for the device once,
// and the gate makes an error of any other wait.
func (d *detector) detect(ctx context.Context, frames, probabilities []float32) error {
	return d.gate.Check(ctx, func(ctx context.Context) error {
		err := platform.StartUpload(ctx, d.stream, d.frames, frames)
		if err != nil {
			return err
		}
		call := runner.Call{Op: "detect", Inputs: []*platform.Tensor{d.frames, d.context, d.state}, Func: d.step}
		out, err := d.session.Runner().Run(ctx, d.stream, call)
		if err != nil {
			return err
		}
		err = platform.Download(syncgate.Allow(ctx), d.stream, out[0], probabilities)
		return errors.Join(err, platform.Free(out...))
	})
}
