package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.uber.org/fx"

	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/reprisefx"
	"github.com/reprise/reprise/runner"
	"github.com/reprise/reprise/syncgate"
)

type request struct {
	prompt       []int32
	maxNewTokens int
}

func (r request) fits(cfg *config) error {
	switch {
	case len(r.prompt) == 0:
		return errors.New("the prompt is empty, and this tokenizer adds no first token")
	case slices.Min(r.prompt) < 0 || int(slices.Max(r.prompt)) >= cfg.Vocabulary:
		return fmt.Errorf("the tokenizer gave an id outside the model's vocab_size of %d", cfg.Vocabulary)
	case r.maxNewTokens > cfg.Context-len(r.prompt):
		return fmt.Errorf("%d prompt tokens and %d new ones exceed the model's max_position_embeddings of %d",
			len(r.prompt), r.maxNewTokens, cfg.Context)
	}
	return nil
}

type decoderParams struct {
	fx.In

	Config   *config
	Platform platform.Platform
	Runner   *runner.Runner `name:"decoder"`
	Gate     *syncgate.Gate
}

// A decoder serves one request. The platform frees its tensors when it closes.
type decoder struct {
	request
	config   *config
	platform platform.Platform
	runner   *runner.Runner
	gate     *syncgate.Gate

	stream *platform.Stream
	model  *model
	// start is the first cursor: a token and its position.
	start, promptIDs, cache *platform.Tensor
}

func newDecoder(p decoderParams, req request, warmUp *reprisefx.WarmUp) *decoder {
	d := &decoder{request: req, config: p.Config, platform: p.Platform, runner: p.Runner, gate: p.Gate}
	warmUp.Append("the model", d.load)
	warmUp.Append("the graph", func(ctx context.Context) error {
		cursor, err := d.advance(ctx, d.start)
		return errors.Join(err, platform.Free(cursor))
	})
	return d
}

func (d *decoder) load(ctx context.Context) error {
	device, err := d.platform.Device(0)
	if err != nil {
		return err
	}
	if d.stream, err = device.NewStream(); err != nil {
		return err
	}
	if d.model, err = loadModel(ctx, d.stream, d.config); err != nil {
		return err
	}
	if d.cache, err = d.model.newCache(ctx, d.stream, len(d.prompt)+d.maxNewTokens); err != nil {
		return err
	}
	if d.promptIDs, err = platform.FromSlice(ctx, d.stream, d.prompt); err != nil {
		return err
	}
	d.start, err = platform.FromSlice(ctx, d.stream, []int32{d.prompt[0], 0})
	return err
}

// advance enqueues one step, and returns the next cursor.
func (d *decoder) advance(ctx context.Context, cursor *platform.Tensor) (*platform.Tensor, error) {
	out, err := d.runner.Run(ctx, d.stream, runner.Call{
		Op: "decode", Inputs: []*platform.Tensor{cursor}, Resident: []*platform.Tensor{d.cache}, Func: d.step,
	})
	if err != nil {
		return nil, err
	}
	return out[0], nil
}

func (d *decoder) step(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
	cursor, cache := in[0], in[1]
	best := ops.ArgMax(s, d.model.logits(s, cursor, cache), 0)
	next := s.Empty(platform.Int32, 2)
	s.Launch(advanceKernel, blocks(1), next, cursor, best, d.promptIDs, len(d.prompt))
	return []*platform.Tensor{next}, nil
}

// decode returns the new tokens, ending with an end-of-sequence one if it meets one.
func (d *decoder) decode(ctx context.Context) ([]int32, error) {
	ids := []int32{}
	err := d.gate.Check(ctx, func(ctx context.Context) error {
		cursor, err := d.start.View()
		if err != nil {
			return err
		}
		defer func() { _ = platform.Free(cursor) }()

		for position := 1; len(ids) < d.maxNewTokens; position++ {
			next, err := d.advance(ctx, cursor)
			if err = errors.Join(err, platform.Free(cursor)); err != nil {
				return err
			}
			if cursor = next; position < len(d.prompt) {
				continue // the device feeds itself the prompt, with no sync
			}
			var got [2]int32
			if err := platform.Download(syncgate.Allow(ctx), d.stream, cursor, got[:]); err != nil {
				return err
			}
			if ids = append(ids, got[0]); slices.Contains(d.config.EndTokens, got[0]) {
				break
			}
		}
		return nil
	})
	return ids, err
}
