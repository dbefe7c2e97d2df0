package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/nlpodyssey/safetensors"
	"github.com/samber/lo"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/platform/kernel"
)

// A fixture is a small seeded model, which a test may change before it saves it.
type fixture struct {
	config
	weights map[string]weight
}

type weight struct {
	dtype  safetensors.DType // of four bytes
	shape  []uint64
	values []float64
}

// tiny has sizes that all differ, so that no mix-up of two goes unseen. Its epsilon is large enough to matter.
func tiny() config {
	return config{
		Width: 24, Hidden: 40, Layers: 2, Heads: 4, Vocabulary: 50, Positions: 9, Segments: 2, Epsilon: 0.01,
		Type: "bert", Activation: "gelu", PositionType: "absolute",
	}
}

func newFixture(c config) *fixture {
	f := &fixture{config: c, weights: map[string]weight{}}
	random := rand.New(rand.NewPCG(1, 2))
	add := func(name string, mean float64, shape ...int) {
		// These multiples of 1/128 are exact in float16.
		draw := func(int) float64 { return mean + float64(random.IntN(97)-48)/128 }
		dims := lo.Map(shape, func(n, _ int) uint64 { return uint64(n) })
		f.weights[name] = weight{safetensors.F32, dims, lo.Times(lo.Product(shape), draw)}
	}
	addLinear := func(name string, inputs, outputs int) {
		add(name+".weight", 0, outputs, inputs)
		add(name+".bias", 0, outputs)
	}
	addNorm := func(name string) {
		add(name+".weight", 1, c.Width)
		add(name+".bias", 0, c.Width)
	}

	add("embeddings.word_embeddings.weight", 0, c.Vocabulary, c.Width)
	add("embeddings.position_embeddings.weight", 0, c.Positions, c.Width)
	add("embeddings.token_type_embeddings.weight", 0, c.Segments, c.Width)
	addNorm("embeddings.LayerNorm")
	for i := range c.Layers {
		path := fmt.Sprintf("encoder.layer.%d.", i)
		for _, name := range []string{"self.query", "self.key", "self.value", "output.dense"} {
			addLinear(path+"attention."+name, c.Width, c.Width)
		}
		addNorm(path + "attention.output.LayerNorm")
		addLinear(path+"intermediate.dense", c.Width, c.Hidden)
		addLinear(path+"output.dense", c.Hidden, c.Width)
		addNorm(path + "output.LayerNorm")
	}
	return f
}

// save writes the model as transformers would, and returns its folder.
func (f *fixture) save(t *testing.T) string {
	views := lo.MapValues(f.weights, func(w weight, _ string) safetensors.TensorView {
		values := lo.Map(w.values, func(v float64, _ int) float32 { return float32(v) })
		return lo.Must(safetensors.NewTensorView(w.dtype, w.shape, kernel.Bytes(values)))
	})
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "config.json"), lo.Must(json.Marshal(f.config)), 0o600))
	checkpoint := lo.Must(safetensors.Serialize(views, nil))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "model.safetensors"), checkpoint, 0o600))
	return dir
}
