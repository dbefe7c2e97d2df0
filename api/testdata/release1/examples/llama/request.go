package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

type request struct {
	prompt       []int32
	maxNewTokens int
}

type result struct {
	PromptIDs []int32 `json:"prompt_ids"`
	IDs       []int32 `json:"ids"`
	Text      string  `json:"text"`
	// Captures counts the process's graphs, and Hits this request's replays.
	Captures int `json:"captures"`
	Hits     int `json:"hits"`
}

// A reader turns prompts into requests that fit a context of some length.
type reader struct {
	*tokenizer
	vocabulary, positions int
	// limit names the setting that positions comes from.
	limit string
}

func (r reader) read(prompt string, maxNewTokens int) (request, error) {
	// Encoding takes quadratic time, so what cannot fit is refused before it.
	if len(prompt)/max(r.longest, 1) > r.positions {
		return request{}, fmt.Errorf("a prompt of %d bytes exceeds %s of %d", len(prompt), r.limit, r.positions)
	}
	ids, err := r.encode(prompt)
	switch {
	case err != nil:
	case maxNewTokens < 0:
		err = errors.New("max_new_tokens cannot be negative")
	case len(ids) == 0:
		err = errors.New("the prompt is empty, and this tokenizer adds no first token")
	case slices.Min(ids) < 0 || int(slices.Max(ids)) >= r.vocabulary:
		err = fmt.Errorf("the tokenizer gave an id outside the model's vocab_size of %d", r.vocabulary)
	case maxNewTokens > r.positions-len(ids):
		err = fmt.Errorf("%d prompt tokens and %d new ones exceed %s of %d", len(ids), maxNewTokens, r.limit, r.positions)
	}
	return request{ids, maxNewTokens}, err
}

func (r reader) answer(ctx context.Context, e *engine, req request) (result, error) {
	got, err := e.generate(ctx, req)
	if err != nil {
		return result{}, err
	}
	return result{req.prompt, got.ids, r.decode(slices.Concat(req.prompt, got.ids)), e.runner.Stats().Captures, got.hits}, nil
}
