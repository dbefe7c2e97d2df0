package main

import (
	"bytes"
	"context"
	"encoding/json"
	"strings"
	"testing"

	"github.com/nlpodyssey/safetensors"
	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/pass"
	"github.com/reprise/reprise/runner"
)

// These are the most that an element of an embedding may differ from the reference's.
const float32Tolerance, float16Tolerance = 2e-6, 2e-3

// open returns a platform that closes with the test, and a stream on it. An empty name chooses the default backend.
func open(t testing.TB, backend string) (platform.Platform, *platform.Stream) {
	p, err := backends.Config{Backend: backend}.Open()
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, p.Close(context.Background())) })
	device, err := p.Device(0)
	require.NoError(t, err)
	stream, err := device.NewStream()
	require.NoError(t, err)
	return p, stream
}

func TestEmbeddingsMatchTheReference(t *testing.T) {
	f := newFixture(tiny())
	dir := f.save(t)
	// The batches are padded to one shape, so the second replays the first's graph with other ids and another mask.
	batches := [][][]int64{
		{{3, 49, 0, 17, 8, 21, 5}, {11, 2}, {30, 30, 4, 9}},
		{{6}, {1, 2, 3, 4, 5}, {40, 7, 13, 0, 22, 35, 48}},
	}
	tolerances := map[string]float64{"f32": float32Tolerance, "f16": float16Tolerance}
	modes := map[string]struct {
		config runner.Config
		hits   int
	}{
		"eager":       {runner.Config{Capture: platform.Off}, 0},
		"replayed":    {runner.Config{Capture: platform.On}, 1},
		"fast passes": {runner.Config{Capture: platform.On, Passes: pass.Config{Passes: pass.Fast()}}, 1},
	}
	for dtype, tolerance := range tolerances {
		for name, mode := range modes {
			t.Run(dtype+"/"+name, func(t *testing.T) {
				p, stream := open(t, "sim")
				m, err := loadModel(t.Context(), stream, dir, dtypes[dtype])
				require.NoError(t, err)
				require.Equal(t, dtypes[dtype], m.layers[0].qkv.weight.DType())
				r := lo.Must(runner.New(p, mode.config))
				for _, sentences := range batches {
					vectors, err := embedAll(t.Context(), r, stream, m, sentences)
					require.NoError(t, err)
					for i, sentence := range sentences {
						assert.InDeltaSlice(t, f.reference(sentence), vectors[i], tolerance, "of %v", sentence)
					}
				}
				assert.Equal(t, mode.hits, r.Stats().Hits)
			})
		}
	}
}

func TestNodesInTheGraph(t *testing.T) {
	nodes := func(layers int) int {
		c := tiny()
		c.Layers = layers
		p, stream := open(t, "sim")
		m := lo.Must(loadModel(t.Context(), stream, newFixture(c).save(t), platform.Float16))
		inputs := lo.Times(2, func(int) *platform.Tensor {
			return lo.Must(stream.Empty(t.Context(), platform.Int64, 3, 7))
		})
		g, err := p.Capture(t.Context(), stream, platform.CaptureConfig{Step: m.step, Inputs: inputs})
		require.NoError(t, err)
		require.NoError(t, platform.Free(inputs...))
		return g.Info().Nodes
	}
	one := nodes(1)
	perLayer := nodes(2) - one
	assert.Equal(t, 7, perLayer, "four products, the attention and two norms")
	assert.Equal(t, 5, one-perLayer, "one for the mask, two for the embedding and two for the pooling")
}

func TestCommandReadsEachNamingOfTheWeights(t *testing.T) {
	original := strings.NewReplacer("LayerNorm.weight", "LayerNorm.gamma", "LayerNorm.bias", "LayerNorm.beta")
	for name, rename := range map[string]func(string) string{
		"plain":          func(name string) string { return name },
		"prefixed":       func(name string) string { return "bert." + name },
		"gamma and beta": func(name string) string { return "bert." + original.Replace(name) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(tiny())
			want := []vector{f.reference([]int64{4, 8, 15}), f.reference([]int64{16})}
			f.weights = lo.MapKeys(f.weights, func(_ weight, name string) string { return rename(name) })

			var stdout bytes.Buffer
			opts := options{model: f.save(t), backend: "sim", dtype: "f16", sentences: []string{"4,8,15", "16"}}
			require.NoError(t, run(t.Context(), opts, &stdout))
			lines := strings.Fields(stdout.String())
			require.Len(t, lines, len(want))
			for i, line := range lines {
				var got vector
				require.NoError(t, json.Unmarshal([]byte(line), &got))
				assert.InDeltaSlice(t, want[i], got, float16Tolerance)
			}
		})
	}
}

func TestUnsupportedModelsAreRefused(t *testing.T) {
	const key = "encoder.layer.1.attention.self.key.weight"
	for message, change := range map[string]func(f *fixture){
		`model_type is "roberta"`:                    func(f *fixture) { f.Type = "roberta" },
		`hidden_act is "gelu_new"`:                   func(f *fixture) { f.Activation = "gelu_new" },
		`position_embedding_type is "relative_key"`:  func(f *fixture) { f.PositionType = "relative_key" },
		`is_decoder is "true"`:                       func(f *fixture) { f.IsDecoder = true },
		"num_attention_heads must be given":          func(f *fixture) { f.Heads = 0 },
		"not a multiple of num_attention_heads 5":    func(f *fixture) { f.Heads = 5 },
		"layer_norm_eps is 0":                        func(f *fixture) { f.Epsilon = 0 },
		"[40 24], but config.json calls for [41 24]": func(f *fixture) { f.Hidden++ },
		"encoder.layer.2.attention.self.query":       func(f *fixture) { f.Layers++ },
		key:                                          func(f *fixture) { delete(f.weights, key) },
		key + " is i32": func(f *fixture) {
			f.weights[key] = weight{safetensors.I32, f.weights[key].shape, f.weights[key].values}
		},
	} {
		t.Run(message, func(t *testing.T) {
			f := newFixture(tiny())
			change(f)
			_, stream := open(t, "sim")
			_, err := loadModel(t.Context(), stream, f.save(t), platform.Float16)
			assert.ErrorContains(t, err, message)
			assert.Zero(t, lo.Must(stream.Device().MemoryStats()).InUse, "a failed load frees what it had loaded")
		})
	}
}

func TestBadArgumentsAreRefused(t *testing.T) {
	dir := newFixture(tiny()).save(t)
	for message, change := range map[string]func(o *options){
		"give a model":                     func(o *options) { o.model = "" },
		"at least one sentence":            func(o *options) { o.sentences = nil },
		"config.json":                      func(o *options) { o.model = t.TempDir() },
		`--dtype is "i8"`:                  func(o *options) { o.dtype = "i8" },
		`"1,two" is not a list`:            func(o *options) { o.sentences = []string{"1,two"} },
		"sentence 2 has the id 50":         func(o *options) { o.sentences = []string{"49", "50"} },
		"sentence 1 has the id -1":         func(o *options) { o.sentences = []string{"1,-1"} },
		"10 tokens, but the model takes 1": func(o *options) { o.sentences = []string{"0,1,2,3,4,5,6,7,8,9"} },
	} {
		opts := options{model: dir, backend: "sim", dtype: "f16", sentences: []string{"1,2"}}
		change(&opts)
		assert.ErrorContains(t, run(t.Context(), opts, new(bytes.Buffer)), message)
	}
}
