package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/cmplx"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/nlpodyssey/safetensors"
	"github.com/samber/lo"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/platform/kernel"
)

type object = map[string]any

// The shape of the test model. Its heads are not a whole division of its width.
const (
	testWidth, testFFN, testLayers         = 24, 40, 2
	testHeads, testKVHeads, testHeadWidth  = 4, 2, 8
	testVocabulary, testTheta, testEpsilon = 270, 500.0, 1e-5
)

// A fixture is a small random model, which tests change before they save it.
type fixture struct {
	config, tokenizer object
	dtype             safetensors.DType
	shards            int
	weights           map[string]matrix
}

type matrix struct {
	shape  []uint64
	values []float64
}

func newFixture(dtype safetensors.DType, tied bool) *fixture {
	f := &fixture{dtype: dtype, shards: 1, weights: map[string]matrix{}, tokenizer: testTokenizer(), config: object{
		"model_type": "llama", "hidden_size": testWidth, "intermediate_size": testFFN, "num_hidden_layers": testLayers,
		"num_attention_heads": testHeads, "num_key_value_heads": testKVHeads, "head_dim": testHeadWidth,
		"vocab_size": testVocabulary, "max_position_embeddings": 40, "rms_norm_eps": testEpsilon,
		"rope_parameters":     object{"rope_type": "default", "rope_theta": testTheta},
		"tie_word_embeddings": tied, "eos_token_id": nil,
	}}
	random := rand.New(rand.NewPCG(3, 4))
	add := func(name string, mean float64, shape ...uint64) {
		// Multiples of 1/64 below 4 are exact in all three types.
		f.weights[name+".weight"] = matrix{shape, lo.Times(int(lo.Product(shape)), func(int) float64 { return mean + float64(random.IntN(65)-32)/64 })}
	}
	add("model.embed_tokens", 0, testVocabulary, testWidth)
	add("model.norm", 1, testWidth)
	for i := range testLayers {
		in := fmt.Sprintf("model.layers.%d.", i)
		add(in+"input_layernorm", 1, testWidth)
		add(in+"self_attn.q_proj", 0, testHeads*testHeadWidth, testWidth)
		add(in+"self_attn.k_proj", 0, testKVHeads*testHeadWidth, testWidth)
		add(in+"self_attn.v_proj", 0, testKVHeads*testHeadWidth, testWidth)
		add(in+"self_attn.o_proj", 0, testWidth, testHeads*testHeadWidth)
		add(in+"post_attention_layernorm", 1, testWidth)
		add(in+"mlp.gate_proj", 0, testFFN, testWidth)
		add(in+"mlp.up_proj", 0, testFFN, testWidth)
		add(in+"mlp.down_proj", 0, testWidth, testFFN)
	}
	if !tied {
		add("lm_head", 0, testVocabulary, testWidth)
	}
	return f
}

// testTokenizer has <unk>, <s> and </s>, the bytes from 3, and a few pieces from 259.
func testTokenizer() object {
	pieces := slices.Concat(
		[]string{"<unk>", "<s>", "</s>"},
		lo.Times(256, func(b int) string { return fmt.Sprintf("<0x%02X>", b) }),
		[]string{"▁", "a", "b", "c", "bc", "ab", "▁a", "▁abc"},
	)
	replace := func(from, to string) object {
		return object{"type": "Replace", "pattern": object{"String": from}, "content": to}
	}
	return object{
		"added_tokens": lo.Map(pieces[:3], func(piece string, id int) object { return object{"id": id, "content": piece, "special": true} }),
		"normalizer":   object{"type": "Sequence", "normalizers": []object{{"type": "Prepend", "prepend": "▁"}, replace(" ", "▁")}},
		"post_processor": object{
			"type":           "TemplateProcessing",
			"single":         []object{{"SpecialToken": object{"id": "<s>"}}, {"Sequence": object{"id": "A"}}},
			"special_tokens": object{"<s>": object{"ids": []int{1}}},
		},
		"decoder": object{"type": "Sequence", "decoders": []object{
			replace("▁", " "), {"type": "ByteFallback"}, {"type": "Fuse"}, {"type": "Strip", "content": " ", "start": 1},
		}},
		"model": object{
			"type": "BPE", "byte_fallback": true, "unk_token": "<unk>", "merges": []string{"b c", "a b", "▁ a", "▁a bc"},
			"vocab": lo.SliceToMap(lo.Range(len(pieces)), func(id int) (string, int) { return pieces[id], id }),
		},
	}
}

func (f *fixture) save(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	write := func(name string, data []byte, err error) {
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
	}
	writeJSON := func(name string, value object) {
		data, err := json.Marshal(value)
		write(name, data, err)
	}
	writeJSON("config.json", f.config)
	writeJSON("tokenizer.json", f.tokenizer)

	index := map[string]string{}
	for i, name := range slices.Sorted(maps.Keys(f.weights)) {
		index[name] = lo.Ternary(f.shards == 1, "model.safetensors", fmt.Sprintf("model-%d.safetensors", i%f.shards))
	}
	for _, file := range lo.UniqValues(index) {
		shard := lo.PickBy(f.weights, func(name string, _ matrix) bool { return index[name] == file })
		data, err := safetensors.Serialize(lo.MapValues(shard, func(m matrix, _ string) safetensors.TensorView { return f.encode(m) }), nil)
		write(file, data, err)
	}
	if f.shards > 1 {
		writeJSON("model.safetensors.index.json", object{"weight_map": index})
	}
	return dir
}

func (f *fixture) encode(m matrix) safetensors.TensorView {
	dtype := map[safetensors.DType]kernel.DType{
		safetensors.F32: kernel.Float32, safetensors.F16: kernel.Float16, safetensors.BF16: kernel.BFloat16, safetensors.I32: kernel.Int32,
	}[f.dtype]
	arg := kernel.Arg{Layout: lo.Must(kernel.NewLayout(dtype, len(m.values))), Data: make([]byte, len(m.values)*dtype.Size())}
	for i, v := range m.values {
		arg.Store(i, float32(v))
	}
	return lo.Must(safetensors.NewTensorView(f.dtype, m.shape, arg.Data))
}

// reference decodes in float64, with complex numbers for the rotation, and shares no
// code with the example.
func (f *fixture) reference(prompt []int32, n int) []int32 {
	inner := func(a, b []float64) float64 {
		return lo.Sum(lo.Map(a, func(v float64, i int) float64 { return v * b[i] }))
	}
	plus := func(a, b []float64) []float64 { return lo.Map(a, func(v float64, i int) float64 { return v + b[i] }) }
	apply := func(name string, x []float64) []float64 {
		return lo.Map(lo.Chunk(f.weights[name+".weight"].values, len(x)), func(row []float64, _ int) float64 { return inner(row, x) })
	}
	norm := func(name string, x []float64) []float64 {
		rms := math.Sqrt(inner(x, x)/testWidth + testEpsilon)
		return lo.Map(x, func(v float64, i int) float64 { return v / rms * f.weights[name+".weight"].values[i] })
	}
	rotated := func(x []float64, position int) [][]float64 {
		heads := lo.Chunk(x, testHeadWidth)
		for _, h := range heads {
			for i := range testHeadWidth / 2 {
				z := complex(h[i], h[i+testHeadWidth/2]) * cmplx.Rect(1, float64(position)/math.Pow(testTheta, 2*float64(i)/testHeadWidth))
				h[i], h[i+testHeadWidth/2] = real(z), imag(z)
			}
		}
		return heads
	}

	ids := slices.Clone(prompt)
	var keys, values [testLayers][][][]float64
	for position := 0; len(ids) < len(prompt)+n; position++ {
		x := f.weights["model.embed_tokens.weight"].values[ids[position]*testWidth:][:testWidth]
		for l := range testLayers {
			in := fmt.Sprintf("model.layers.%d.", l)
			h := norm(in+"input_layernorm", x)
			keys[l] = append(keys[l], rotated(apply(in+"self_attn.k_proj", h), position))
			values[l] = append(values[l], lo.Chunk(apply(in+"self_attn.v_proj", h), testHeadWidth))
			mixed := lo.FlatMap(rotated(apply(in+"self_attn.q_proj", h), position), func(q []float64, head int) []float64 {
				kv := head * testKVHeads / testHeads
				shares := lo.Map(keys[l], func(k [][]float64, _ int) float64 { return math.Exp(inner(q, k[kv]) / math.Sqrt(testHeadWidth)) })
				return lo.Times(testHeadWidth, func(i int) float64 {
					return inner(shares, lo.Map(values[l], func(v [][]float64, _ int) float64 { return v[kv][i] })) / lo.Sum(shares)
				})
			})
			x = plus(x, apply(in+"self_attn.o_proj", mixed))
			h = norm(in+"post_attention_layernorm", x)
			up := apply(in+"mlp.up_proj", h)
			gated := lo.Map(apply(in+"mlp.gate_proj", h), func(g float64, i int) float64 { return g / (1 + math.Exp(-g)) * up[i] })
			x = plus(x, apply(in+"mlp.down_proj", gated))
		}
		if position == len(ids)-1 {
			logits := apply(lo.Ternary(f.config["tie_word_embeddings"] == true, "model.embed_tokens", "lm_head"), norm("model.norm", x))
			ids = append(ids, int32(slices.Index(logits, slices.Max(logits))))
		}
	}
	return ids[len(prompt):]
}
