package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/samber/lo"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/runner"
)

// embedAll returns a vector for each of one or more sentences. The runner keeps a graph for each shape of batch.
func embedAll(
	ctx context.Context, r *runner.Runner, stream *platform.Stream, m *model, sentences [][]int64,
) (_ [][]float32, err error) {
	err = m.checkSentences(sentences)
	if err != nil {
		return nil, err
	}
	var owned []*platform.Tensor
	defer func() { err = errors.Join(err, platform.Free(owned...)) }()

	ids, mask := pad(sentences)
	var inputs []*platform.Tensor
	for _, values := range [][]int64{ids, mask} {
		input, err := platform.FromSlice(ctx, stream, values, len(sentences), len(values)/len(sentences))
		if err != nil {
			return nil, err
		}
		owned = append(owned, input)
		inputs = append(inputs, input)
	}
	out, err := r.Run(ctx, stream, runner.Call{Op: "embed", Inputs: inputs, Func: m.step})
	if err != nil {
		return nil, err
	}
	owned = append(owned, out...)

	vectors := make([]float32, out[0].Len())
	err = platform.Download(ctx, stream, out[0], vectors)
	if err != nil {
		return nil, err
	}
	return lo.Chunk(vectors, m.Width), nil
}

func (c config) checkSentences(sentences [][]int64) error {
	for i, sentence := range sentences {
		if len(sentence) < 1 || len(sentence) > c.Positions {
			return fmt.Errorf("sentence %d has %d tokens, but the model takes 1 to %d", i+1, len(sentence), c.Positions)
		}
		for _, id := range sentence {
			if id < 0 || id >= int64(c.Vocabulary) {
				return fmt.Errorf("sentence %d has the id %d, but the model's are 0 to %d", i+1, id, c.Vocabulary-1)
			}
		}
	}
	return nil
}

// pad lengthens each sentence to the longest with zeros, and lays them end to end. The mask is 1 for their own tokens.
func pad(sentences [][]int64) (ids, mask []int64) {
	length := lo.Max(lo.Map(sentences, func(sentence []int64, _ int) int { return len(sentence) }))
	ids = make([]int64, len(sentences)*length)
	mask = make([]int64, len(ids))
	for row, sentence := range sentences {
		for column, id := range sentence {
			ids[row*length+column] = id
			mask[row*length+column] = 1
		}
	}
	return ids, mask
}
