package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nlpodyssey/safetensors"
	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends"
)

func newTokens(t *testing.T, dir, backend string) []int32 {
	t.Helper()
	return decoded(t, "--model", dir, "--backend", backend, "--prompt", "abc ab", "--max-new-tokens", "12").IDs
}

func writeFile(t *testing.T, dir, name, text string) {
	t.Helper()
	require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
}

// llama3Rope keeps the test model's first frequency, blends the second, and divides the other two.
func llama3Rope() object {
	return object{
		"rope_type": "llama3", "factor": 32, "low_freq_factor": 1, "high_freq_factor": 4,
		"original_max_position_embeddings": 48,
	}
}

func TestLlama3RopeScaling(t *testing.T) {
	want := []int32{131, 139, 269, 26, 139, 71, 79, 79, 79, 79, 69, 145} // from transformers 5.17
	eachBackend(t, func(t *testing.T, backend string) {
		f := newFixture(safetensors.F32, false)
		assert.NotEqual(t, want, newTokens(t, f.save(t), backend))

		f.config["rope_parameters"] = lo.Assign(llama3Rope(), object{"rope_theta": testTheta})
		assert.Equal(t, want, newTokens(t, f.save(t), backend), "as transformers 5 saves it")

		delete(f.config, "rope_parameters")
		f.config["rope_scaling"] = llama3Rope()
		f.config["rope_theta"] = testTheta
		assert.Equal(t, want, newTokens(t, f.save(t), backend), "as Llama 3.2 is published")
	})
}

func TestGenerationConfigDecidesTheEndTokens(t *testing.T) {
	f := newFixture(safetensors.F32, false)
	all := newTokens(t, f.save(t), "cpu")
	require.Equal(t, all[:4], lo.Uniq(all[:4]))
	f.config["eos_token_id"] = all[2]
	for _, c := range []struct {
		name   string
		file   object
		length int
	}{
		{"no file", nil, 3},
		{"an added id", object{"eos_token_id": []int32{all[2], all[1]}}, 2},
		{"another id", object{"eos_token_id": all[3]}, 4},
		{"null", object{"eos_token_id": nil}, 12},
		{"no id", object{"bos_token_id": 1}, 12},
	} {
		f.generation = c.file
		assert.Equal(t, all[:c.length], newTokens(t, f.save(t), "cpu"), c.name)
	}
}

func TestNoEndTokenIsAssumed(t *testing.T) {
	f := newFixture(safetensors.F32, true)
	delete(f.config, "eos_token_id")
	assert.Empty(t, lo.Must(readConfig(f.save(t))).EndTokens)
}

func TestTiedModelUsesADifferentStoredHead(t *testing.T) {
	f := newFixture(safetensors.BF16, false)
	want := newTokens(t, f.save(t), "cpu")
	f.config["tie_word_embeddings"] = true
	assert.Equal(t, want, newTokens(t, f.save(t), "cpu"))
}

func TestTiedMatrixIsLoadedOnceUnderEitherName(t *testing.T) {
	const embedding, head = "model.embed_tokens.weight", "lm_head.weight"
	f := newFixture(safetensors.BF16, true)
	want := newTokens(t, f.save(t), "cpu")
	shared := f.weights[embedding]

	p := lo.Must(backends.Config{Backend: "cpu"}.Open())
	defer func() { assert.NoError(t, p.Close(t.Context())) }()
	stream := lo.Must(lo.Must(p.Device(0)).NewStream())
	for _, names := range [][]string{{embedding, head}, {head}} {
		delete(f.weights, embedding)
		for _, name := range names {
			f.weights[name] = shared
		}
		dir := f.save(t)
		assert.Equal(t, want, newTokens(t, dir, "cpu"), names)
		m := lo.Must(loadModel(t.Context(), stream, lo.Must(readConfig(dir)), 1))
		assert.Same(t, m.embedding, m.head, names)
	}
}

func TestGitLFSPointersAreNamed(t *testing.T) {
	pointer := "version https://git-lfs.github.com/spec/v1\noid sha256:" + strings.Repeat("0", 64) + "\nsize 1000\n"
	for name, shards := range map[string]int{
		"config.json": 1, "generation_config.json": 1, "tokenizer.json": 1, "model.safetensors": 1,
		"model.safetensors.index.json": 2, "model-1.safetensors": 2,
	} {
		f := newFixture(safetensors.F32, true)
		f.shards = shards
		dir := f.save(t)
		writeFile(t, dir, name, pointer)
		code, _, stderr := llama(t, "--model", dir, "--backend", "cpu", "--max-new-tokens", "1")
		assert.Equal(t, 1, code, name)
		assert.Contains(t, stderr, name+" is a Git LFS pointer")
	}
}
