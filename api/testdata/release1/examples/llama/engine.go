package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"go.uber.org/fx"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/reprisefx"
	"github.com/reprise/reprise/runner"
	"github.com/reprise/reprise/syncgate"
)

var errStopped = errors.New("the engine has stopped")

// capacity is how many sequences an engine decodes at once, and how long each may be.
type capacity struct{ sequences, positions int }

// buckets returns the batch sizes that have a graph.
func (c capacity) buckets() (sizes []int) {
	for size := 1; size < c.sequences; size *= 2 {
		sizes = append(sizes, size)
	}
	return append(sizes, c.sequences)
}

type engineParams struct {
	fx.In

	Config    *config
	Capacity  capacity
	Logger    *slog.Logger
	Platform  platform.Platform
	Runner    *runner.Runner `name:"decoder"`
	Gate      *syncgate.Gate
	WarmUp    *reprisefx.WarmUp
	Lifecycle fx.Lifecycle
}

// An engine decodes its requests together, a token each at a step. One goroutine owns all but the
// channels. The platform frees its tensors when it closes.
type engine struct {
	config   *config
	capacity capacity
	logger   *slog.Logger
	platform platform.Platform
	runner   *runner.Runner
	gate     *syncgate.Gate

	stream *platform.Stream
	model  *model
	call   runner.Call // but for its inputs

	arrivals chan *sequence
	stopped  chan struct{}
	active   []*sequence
	slots    []int32 // those that are free
	ranSteps int     // how often the step's Go code has run
}

// A sequence is a request in the engine.
type sequence struct {
	request
	ctx  context.Context
	slot int32
	sent int // its steps that have been enqueued

	// These are the requester's once done is closed.
	completion
	err  error
	done chan struct{}
}

type completion struct {
	ids []int32
	// hits counts the request's steps that were replayed.
	hits int
}

func newEngine(p engineParams) *engine {
	e := &engine{
		config: p.Config, capacity: p.Capacity, logger: p.Logger, platform: p.Platform, runner: p.Runner, gate: p.Gate,
		arrivals: make(chan *sequence), stopped: make(chan struct{}),
	}
	for slot := range p.Capacity.sequences {
		e.slots = append(e.slots, int32(slot+1))
	}
	p.WarmUp.Append("the model", e.load)
	p.WarmUp.Append("the graphs", e.prepare)
	ctx, stop := context.WithCancelCause(context.Background())
	p.Lifecycle.Append(fx.StartStopHook(func() { go e.run(ctx) }, func() {
		stop(errStopped)
		<-e.stopped
	}))
	return e
}

func (e *engine) load(ctx context.Context) error {
	device, err := e.platform.Device(0)
	if err != nil {
		return err
	}
	if e.stream, err = device.NewStream(); err != nil {
		return err
	}
	if e.model, err = loadModel(ctx, e.stream, e.config, e.capacity.positions); err != nil {
		return err
	}
	e.call = runner.Call{
		Op:      "decode",
		Buckets: &runner.Buckets{Sizes: e.capacity.buckets(), Inputs: []runner.Padding{{}}, Outputs: []runner.Axis{{}}},
		Func: func(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
			e.ranSteps++
			return e.model.step(s, in)
		},
	}
	if e.call.Resident, err = e.model.newState(ctx, e.stream, e.capacity.sequences); err != nil {
		return fmt.Errorf("the cache for %d sequences of %d tokens: %w", e.capacity.sequences, e.capacity.positions, err)
	}
	return nil
}

// prepare captures every bucket on a batch that is all padding.
func (e *engine) prepare(ctx context.Context) (err error) {
	call := e.call
	if call.Inputs, err = sendCursors(ctx, e.stream, nil); err != nil {
		return err
	}
	err = e.runner.Prepare(ctx, e.stream, runner.Preparation{Calls: []runner.Call{call}, Progress: func(p runner.Progress) {
		e.logger.Info("prepared a batch size", "size", p.Shapes[0][0], "done", p.Done, "of", p.Total, "elapsed", p.Elapsed)
	}})
	e.runner.Freeze()
	return errors.Join(err, platform.Free(call.Inputs...), e.stream.Sync(ctx))
}

// generate waits for a slot, and returns the new tokens, ending with an end-of-sequence one if
// it meets one. If ctx ends first, the slot is free by the next step.
func (e *engine) generate(ctx context.Context, req request) (completion, error) {
	q := &sequence{request: req, ctx: ctx, completion: completion{ids: []int32{}}, done: make(chan struct{})}
	if req.maxNewTokens == 0 {
		return q.completion, nil
	}
	select {
	case e.arrivals <- q:
		<-q.done
		return q.completion, q.err
	case <-e.stopped:
		return completion{}, errStopped
	case <-ctx.Done():
		return completion{}, ctx.Err()
	}
}

// A flight is a step whose tokens are on their way to the host.
type flight struct {
	batch     []*sequence
	positions []int
	tokens    *platform.Pending[int32]
	replayed  bool
}

// run keeps one step ahead: it enqueues the next before it waits for the tokens of the last.
func (e *engine) run(ctx context.Context) {
	defer close(e.stopped)
	var last *flight
	for ctx.Err() == nil {
		e.admit(ctx, last == nil)
		err := e.gate.Check(ctx, func(ctx context.Context) error {
			next, err := e.launch(ctx)
			landing := e.land(ctx, last)
			last = next
			return errors.Join(err, landing)
		})
		if err != nil {
			e.finishAll(err)
		}
	}
	e.finishAll(errStopped)
}

// admit gives the free slots to those who wait. An engine with nothing to do waits for the first.
func (e *engine) admit(ctx context.Context, idle bool) {
	for _, q := range slices.Clone(e.active) {
		if err := q.ctx.Err(); err != nil {
			e.finish(q, err)
		}
	}
	if idle && len(e.active) == 0 {
		select {
		case q := <-e.arrivals:
			e.seat(q)
		case <-ctx.Done():
		}
	}
	for len(e.slots) > 0 {
		select {
		case q := <-e.arrivals:
			e.seat(q)
		default:
			return
		}
	}
}

// seat may reuse a slot that a step in flight still writes, since the stream keeps them in order.
func (e *engine) seat(q *sequence) {
	q.slot, e.slots, e.active = e.slots[0], e.slots[1:], append(e.active, q)
}

func (e *engine) finish(q *sequence, err error) {
	e.active, e.slots = slices.DeleteFunc(e.active, func(other *sequence) bool { return other == q }), append(e.slots, q.slot)
	q.slot, q.err = 0, err
	close(q.done)
}

func (e *engine) finishAll(err error) {
	for len(e.active) > 0 {
		e.finish(e.active[0], err)
	}
}

// launch enqueues a step for the sequences that need another, if any does.
func (e *engine) launch(ctx context.Context) (_ *flight, err error) {
	var f flight
	var cursors []cursor
	for _, q := range e.active {
		if q.sent == len(q.prompt)+q.maxNewTokens-1 {
			continue
		}
		at := cursor{slot: q.slot, position: int32(q.sent), token: -1}
		if q.sent < len(q.prompt) {
			at.token = q.prompt[q.sent]
		}
		cursors, f.batch, f.positions = append(cursors, at), append(f.batch, q), append(f.positions, q.sent)
		q.sent++
	}
	if len(cursors) == 0 {
		return nil, nil
	}

	call, ranSteps := e.call, e.ranSteps
	if call.Inputs, err = sendCursors(ctx, e.stream, cursors); err != nil {
		return nil, err
	}
	out, err := e.runner.Run(ctx, e.stream, call)
	if err == nil {
		f.tokens, err = platform.StartDownload[int32](ctx, e.stream, out[0])
	}
	if err = errors.Join(err, platform.Free(append(out, call.Inputs...)...)); err != nil {
		return nil, err
	}
	f.replayed = e.ranSteps == ranSteps
	return &f, nil
}

// land hands a step's tokens out. f may be nil.
func (e *engine) land(ctx context.Context, f *flight) error {
	if f == nil {
		return nil
	}
	defer f.tokens.Discard()
	tokens, err := f.tokens.Wait(syncgate.Allow(ctx))
	if err != nil {
		return err
	}
	for i, q := range f.batch {
		if q.slot == 0 {
			continue // it ended while this step was in flight
		}
		if f.replayed {
			q.hits++
		}
		if f.positions[i] < len(q.prompt)-1 {
			continue
		}
		if q.ids = append(q.ids, tokens[i]); len(q.ids) == q.maxNewTokens || slices.Contains(e.config.EndTokens, tokens[i]) {
			e.finish(q, nil)
		}
	}
	return nil
}

// health returns why no request can succeed, or nil.
func (e *engine) health() error { return errors.Join(e.stream.Device().Health(), e.runner.Err()) }
