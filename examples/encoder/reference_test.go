package main

import (
	"fmt"
	"math"

	"github.com/samber/lo"
)

type vector = []float64

// reference embeds one sentence in float64, with no padding. It shares no code with the example.
func (f *fixture) reference(sentence []int64) vector {
	tokens := lo.Map(sentence, func(id int64, position int) vector {
		x := f.row("embeddings.word_embeddings", int(id))
		x = plus(x, f.row("embeddings.position_embeddings", position))
		x = plus(x, f.row("embeddings.token_type_embeddings", 0))
		return f.layerNorm("embeddings.LayerNorm", x)
	})
	for i := range f.Layers {
		path := fmt.Sprintf("encoder.layer.%d.", i)
		tokens = lo.Map(tokens, func(x vector, _ int) vector {
			attended := f.linear(path+"attention.output.dense", f.attention(path+"attention.self.", x, tokens))
			x = f.layerNorm(path+"attention.output.LayerNorm", plus(x, attended))
			hidden := lo.Map(f.linear(path+"intermediate.dense", x), func(v float64, _ int) float64 {
				return v * (1 + math.Erf(v/math.Sqrt2)) / 2
			})
			return f.layerNorm(path+"output.LayerNorm", plus(x, f.linear(path+"output.dense", hidden)))
		})
	}
	mean := make(vector, f.Width)
	for _, x := range tokens {
		mean = plus(mean, times(x, 1/float64(len(tokens))))
	}
	return times(mean, 1/math.Sqrt(dot(mean, mean)))
}

// attention returns what the token x takes from all the tokens, head after head.
func (f *fixture) attention(path string, x vector, tokens []vector) (result vector) {
	depth := f.Width / f.Heads
	for head := range f.Heads {
		project := func(name string, token vector) vector { return lo.Chunk(f.linear(path+name, token), depth)[head] }
		mixed := make(vector, depth)
		total := 0.0
		for _, other := range tokens {
			share := math.Exp(dot(project("query", x), project("key", other)) / math.Sqrt(float64(depth)))
			mixed = plus(mixed, times(project("value", other), share))
			total += share
		}
		result = append(result, times(mixed, 1/total)...)
	}
	return result
}

func (f *fixture) row(table string, i int) vector {
	return lo.Chunk(f.weights[table+".weight"].values, f.Width)[i]
}

func (f *fixture) linear(name string, x vector) vector {
	rows := lo.Chunk(f.weights[name+".weight"].values, len(x))
	products := lo.Map(rows, func(row vector, _ int) float64 { return dot(row, x) })
	return plus(products, f.weights[name+".bias"].values)
}

func (f *fixture) layerNorm(name string, x vector) vector {
	mean := lo.Mean(x)
	centred := lo.Map(x, func(v float64, _ int) float64 { return v - mean })
	deviation := math.Sqrt(dot(centred, centred)/float64(len(x)) + f.Epsilon)
	gains := f.weights[name+".weight"].values
	scaled := lo.Map(centred, func(v float64, i int) float64 { return v / deviation * gains[i] })
	return plus(scaled, f.weights[name+".bias"].values)
}

func plus(a, b vector) vector {
	return lo.Map(a, func(v float64, i int) float64 { return v + b[i] })
}

func times(a vector, factor float64) vector {
	return lo.Map(a, func(v float64, _ int) float64 { return v * factor })
}

func dot(a, b vector) float64 {
	return lo.Sum(lo.Map(a, func(v float64, i int) float64 { return v * b[i] }))
}
