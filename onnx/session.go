package onnx

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/samber/lo"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/pass"
	"github.com/reprise/reprise/runner"
	"github.com/reprise/reprise/syncgate"
)

// Config says how to run a model. The zero Config is ready to use.
type Config struct {
	// Precision, if it is Float16 or BFloat16, runs a float32 model in that type. Its products and large weights take
	// it, while sums, norms and softmax are worked out in float32, and so is whatever involves a constant that float16
	// cannot hold. Inputs and outputs keep the model's types.
	Precision platform.DType
	// Concurrency is how many calls may be on the device at once, if they come from different streams. It defaults
	// to 1.
	Concurrency int
	// Buckets pads the inputs along some of the model's named dimensions, so that calls of many lengths share a few
	// graphs. Padding can change a model's results, so there is none unless it is asked for.
	Buckets map[string]Buckets
	// Runner has the other settings of the session's runner. Its name defaults to "onnx", and its passes to
	// [pass.Fast]. It always records first.
	Runner runner.Config
}

// A Session is a model whose weights are on a device. It is safe for concurrent use.
type Session struct {
	model  *Model
	device *platform.Device
	// precision is 0 unless it is a 16-bit type.
	precision platform.DType
	runner    *runner.Runner
	buckets   *runner.Buckets
	host      *host
	// constants is by value, and weights lists the tensors among them.
	constants []value
	weights   []*tensor
	life      lifecycle
	closing   sync.Once
}

// Open computes what depends only on the model's weights, and puts the results on a device. It waits for that, and the
// sync gate allows it.
func (m *Model) Open(ctx context.Context, device *platform.Device, cfg Config) (*Session, error) {
	session, err := m.NewSession(device, cfg)
	if err != nil {
		return nil, err
	}
	if err := session.Open(ctx); err != nil {
		return nil, err
	}
	return session, nil
}

// NewSession is the first half of [Model.Open], for an application that builds its parts before it starts them. It
// checks the settings and acquires nothing. The session has its runner, but refuses calls until [Session.Open].
func (m *Model) NewSession(device *platform.Device, cfg Config) (*Session, error) {
	if m == nil || device == nil {
		return nil, fmt.Errorf("onnx: %w", invalid("the model or the device is nil"))
	}
	session := &Session{model: m, device: device, constants: make([]value, len(m.values))}
	if err := session.configure(cfg); err != nil {
		return nil, fmt.Errorf("onnx: %w", err)
	}
	return session, nil
}

func (session *Session) configure(cfg Config) (err error) {
	switch cfg.Precision {
	case platform.Float16, platform.BFloat16:
		session.precision = cfg.Precision
	case 0, platform.Float32:
	default:
		return invalid("the precision is %v, and must be f32, f16 or bf16", cfg.Precision)
	}
	session.buckets, err = session.model.runnerBuckets(cfg.Buckets)
	if err != nil {
		return err
	}

	settings := cfg.Runner
	if cfg.Concurrency != 0 && settings.Concurrency != 0 && cfg.Concurrency != settings.Concurrency {
		return fmt.Errorf("%w: Concurrency is %d, but Runner.Concurrency is %d; set only the first",
			platform.ErrInvalid, cfg.Concurrency, settings.Concurrency)
	}
	settings.Name = cmp.Or(settings.Name, "onnx")
	settings.Concurrency = cmp.Or(cfg.Concurrency, settings.Concurrency)
	settings.RecordFirst = true
	if settings.Passes.Passes == nil {
		settings.Passes.Passes = pass.Fast()
	}
	session.runner, err = runner.New(session.device.Platform(), settings)
	return err
}

// Open is the second half of [Model.Open], for a session from [Model.NewSession]. If it cannot put the weights on the
// device, it closes the session.
func (session *Session) Open(ctx context.Context) error {
	if ctx == nil {
		return fmt.Errorf("onnx: %w", invalid("the context is nil"))
	}
	if err := session.life.beginOpening(); err != nil {
		return fmt.Errorf("onnx: %w", err)
	}
	if err := session.open(ctx); err != nil {
		return errors.Join(fmt.Errorf("onnx: %w", err), session.Close(context.WithoutCancel(ctx)))
	}
	return nil
}

func (session *Session) open(ctx context.Context) (err error) {
	defer session.life.leave()
	session.host, err = newHost(maxHostBytes)
	if err != nil {
		return err
	}
	if err := session.loadConstants(syncgate.Allow(ctx)); err != nil {
		return err
	}
	session.model = session.model.withoutWeights()
	return session.life.finishOpening()
}

// withoutWeights returns a copy of the model that does not keep its file in memory.
func (m *Model) withoutWeights() *Model {
	light := *m
	light.values = slices.Clone(m.values)
	for id := range light.values {
		light.values[id].stored = nil
	}
	return &light
}

// Runner returns the runner that keeps the session's graphs, for its statistics and metrics, or to freeze it.
func (session *Session) Runner() *runner.Runner { return session.runner }

// Close refuses new calls, waits for those under way, and frees the graphs and the weights. Outputs stay valid. If ctx
// ends first, call it again.
func (session *Session) Close(ctx context.Context) (err error) {
	if ctx == nil {
		return fmt.Errorf("onnx: %w", invalid("the context is nil"))
	}
	if err := session.life.close(ctx); err != nil {
		return fmt.Errorf("onnx: %w", err)
	}
	if err := session.runner.Close(ctx); err != nil {
		return fmt.Errorf("onnx: %w", err)
	}
	session.closing.Do(func() {
		err = platform.Free(session.weights...)
		if session.host != nil {
			err = errors.Join(err, session.host.close())
		}
	})
	return err
}

// Inputs has a value for each of a model's inputs, by name.
type Inputs map[string]Value

// Outputs has each of a model's outputs, by name.
type Outputs map[string]*platform.Tensor

// Free frees them all.
func (out Outputs) Free() error { return platform.Free(lo.Values(out)...) }

// Run enqueues the model on a stream, and returns outputs that the caller owns. It does not wait for the device, not
// even to upload an [Array], and leaves its inputs as they are.
//
// The first call with new shapes, or with new values of an input that is [Port.OnHost], captures a graph. An index that
// is out of range, such as a bad token id, fails an assertion, which is reported when this call's outputs are read.
func (session *Session) Run(ctx context.Context, stream *platform.Stream, inputs Inputs) (Outputs, error) {
	if err := session.life.enter(); err != nil {
		return nil, fmt.Errorf("onnx: %w", err)
	}
	defer session.life.leave()
	r, err := session.newRequest(ctx, stream, inputs)
	if err != nil {
		return nil, err
	}
	defer r.free()
	outputs, err := session.runner.Run(ctx, stream, r.call)
	if err != nil {
		return nil, fromRunner(err)
	}
	return session.byName(outputs), nil
}

// fromRunner names the package in a runner's error, unless that starts with the runner's default name, which is the
// same.
func fromRunner(err error) error {
	if strings.HasPrefix(err.Error(), "onnx: ") {
		return err
	}
	return fmt.Errorf("onnx: %w", err)
}

func (session *Session) byName(tensors []*tensor) Outputs {
	outputs := make(Outputs, len(tensors))
	for i, port := range session.model.info.Outputs {
		if outputs[port.Name] != nil {
			_ = platform.Free(tensors[i]) // the model lists this output twice
		} else {
			outputs[port.Name] = tensors[i]
		}
	}
	return outputs
}

// Infer is [Session.Run] from the host to the host: it waits for the outputs, and returns them as arrays. The sync gate
// allows that wait.
func (session *Session) Infer(ctx context.Context, stream *platform.Stream, inputs Inputs) (map[string]Array, error) {
	outputs, err := session.Run(ctx, stream, inputs)
	if err != nil {
		return nil, err
	}
	defer func() { _ = outputs.Free() }() // it fails only if they have been freed
	return outputs.download(syncgate.Allow(ctx), stream)
}

// Prepare captures graphs ahead of traffic, by running the model on examples. With buckets, an example stands for every
// size that it fits in, so give the shortest.
func (session *Session) Prepare(ctx context.Context, stream *platform.Stream, examples ...Inputs) error {
	if err := session.life.enter(); err != nil {
		return fmt.Errorf("onnx: %w", err)
	}
	defer session.life.leave()
	var calls []runner.Call
	for _, inputs := range examples {
		r, err := session.newRequest(ctx, stream, inputs)
		if err != nil {
			return err
		}
		defer r.free()
		calls = append(calls, r.call)
	}
	if err := session.runner.Prepare(ctx, stream, runner.Preparation{Calls: calls}); err != nil {
		return fromRunner(err)
	}
	return nil
}

// Call runs the model as a part of the caller's own step, so that it shares a graph with the work around it. The scope
// owns the outputs, and gets any error, after which they are nil. An [Array] is fixed in the graph, and the session's
// buckets do not apply.
func (session *Session) Call(s *platform.Scope, inputs Inputs) Outputs {
	if s.Err() != nil {
		return nil
	}
	if err := session.life.enter(); err != nil {
		s.Fail(fmt.Errorf("onnx: %w", err))
		return nil
	}
	defer session.life.leave()
	values, err := session.check(s.Stream(), inputs)
	var outputs []*tensor
	if err == nil {
		step := func(s *scope, _ []*tensor) ([]*tensor, error) { return session.step(s, values) }
		outputs, err = s.Stream().Run(s.Context(), step)
	}
	if err != nil {
		s.Fail(fmt.Errorf("onnx: %w", err))
		return nil
	}
	return session.byName(outputs)
}
