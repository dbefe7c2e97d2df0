package main

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/nlpodyssey/safetensors"
	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends"
	"github.com/reprise/reprise/platform"
)

// eachBackend runs f on every backend that has a device here.
func eachBackend(t *testing.T, f func(t *testing.T, backend string)) {
	t.Setenv("REPRISE_SYNC_CHECK", "error")
	t.Setenv("REPRISE_CACHE_DIR", t.TempDir())
	for _, backend := range []string{"cpu", "sim", "cuda", "rocm"} {
		t.Run(backend, func(t *testing.T) {
			if _, err := (backends.Config{Backend: backend}).Choose(); err != nil {
				t.Skip(err)
			}
			f(t, backend)
		})
	}
}

func llama(t *testing.T, args ...string) (code int, stdout, stderr string) {
	var out, errs bytes.Buffer
	return run(t.Context(), args, &out, &errs), out.String(), errs.String()
}

func decoded(t *testing.T, args ...string) (got result) {
	t.Helper()
	code, stdout, stderr := llama(t, append(args, "--json")...)
	require.Zero(t, code, stderr)
	require.NoError(t, json.Unmarshal([]byte(stdout), &got))
	return got
}

func TestRealModel(t *testing.T) {
	dir := os.Getenv("LLAMA_TEST_MODEL")
	if dir == "" {
		t.Skip("LLAMA_TEST_MODEL names no model folder with an expected.json")
	}
	var want struct {
		result
		Prompt       string `json:"prompt"`
		MaxNewTokens int    `json:"max_new_tokens"`
	}
	require.NoError(t, readJSON(dir, "expected.json", &want))
	eachBackend(t, func(t *testing.T, backend string) {
		expected := want.result
		if backend != "cpu" {
			expected.Captures, expected.Hits = 1, len(want.PromptIDs)+len(want.IDs)-1
		}
		assert.Equal(t, expected, decoded(t, "--model", dir, "--backend", backend, "--prompt", want.Prompt, "--max-new-tokens", strconv.Itoa(want.MaxNewTokens)))
	})
}

func TestMatchesTheReference(t *testing.T) {
	eachBackend(t, func(t *testing.T, backend string) {
		for i, dtype := range []safetensors.DType{safetensors.F32, safetensors.F16, safetensors.BF16} {
			for _, tied := range []bool{true, false} {
				f := newFixture(dtype, tied)
				f.shards = 1 + i
				args := []string{"--model", f.save(t), "--backend", backend, "--prompt", "abc ab", "--max-new-tokens", "12"}
				replayed, eager := decoded(t, args...), decoded(t, append(args, "--eager")...)
				assert.Equal(t, f.reference(replayed.PromptIDs, 12), replayed.IDs, "%v, tied %v", dtype, tied)
				assert.Equal(t, result{PromptIDs: replayed.PromptIDs, IDs: replayed.IDs, Text: replayed.Text}, eager)
			}
		}
	})
}

func TestLogitsHaveTheSameBitsInAnyBatch(t *testing.T) {
	dir := newFixture(safetensors.BF16, false).save(t)
	eachBackend(t, func(t *testing.T, backend string) {
		ctx, p := t.Context(), lo.Must(backends.Config{Backend: backend}.Open())
		defer func() { assert.NoError(t, p.Close(ctx)) }()
		stream := lo.Must(lo.Must(p.Device(0)).NewStream())
		m := lo.Must(loadModel(ctx, stream, lo.Must(readConfig(dir)), 200))
		state := lo.Must(m.newState(ctx, stream, 2))
		// The sequence goes far enough to take attention round its loop, among a changing number of others.
		for position := range int32(140) {
			others := make([]cursor, position%7)
			alone := m.readLogits(t, stream, state, cursor{1, position, position})
			among := m.readLogits(t, stream, state, append(others, cursor{2, position, position})...)
			require.Equal(t, alone, among[len(others)*testVocabulary:])
		}
	})
}

func (m *model) readLogits(t testing.TB, stream *platform.Stream, state []*platform.Tensor, cursors ...cursor) []float32 {
	ctx := t.Context()
	in := lo.Must(sendCursors(ctx, stream, cursors))
	out := lo.Must(stream.Run(ctx, func(s *platform.Scope, _ []*platform.Tensor) ([]*platform.Tensor, error) {
		return []*platform.Tensor{m.logits(s, in[0], state[0], state[1])}, nil
	}))
	logits := make([]float32, out[0].Len())
	require.NoError(t, errors.Join(platform.Download(ctx, stream, out[0], logits), platform.Free(in[0], out[0])))
	return logits
}

func TestStopsAtTheEndToken(t *testing.T) {
	f := newFixture(safetensors.F32, false)
	ids := f.reference([]int32{1}, 4)
	require.NotContains(t, ids[:3], ids[3])
	f.config["eos_token_id"] = ids[3]
	got := decoded(t, "--model", f.save(t), "--backend", "sim", "--max-new-tokens", "30")
	assert.Equal(t, ids, got.IDs)
	assert.Equal(t, 4, got.Hits)
}

func TestNoNewTokens(t *testing.T) {
	_, stdout, _ := llama(t, "--model", newFixture(safetensors.F32, true).save(t), "--backend", "cpu", "--prompt", "abc", "--max-new-tokens", "0", "--json")
	assert.JSONEq(t, `{"prompt_ids":[1,266],"ids":[],"text":"abc","captures":0,"hits":0}`, stdout)
}

func TestTokenizer(t *testing.T) {
	f := newFixture(safetensors.F32, true)
	legacy, err := readTokenizer(f.save(t))
	require.NoError(t, err)
	f.tokenizer["normalizer"] = nil
	f.tokenizer["pre_tokenizer"] = object{"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": false}
	metaspace, err := readTokenizer(f.save(t))
	require.NoError(t, err)

	for _, c := range []struct {
		tokenizer *tokenizer
		text      string
		ids       []int32
		back      string
	}{
		{legacy, "", []int32{1}, ""},
		{legacy, "abc ab", []int32{1, 266, 259, 264}, "abc ab"},
		{legacy, " é", []int32{1, 259, 259, 3 + 0xc3, 3 + 0xa9}, " é"},
		{legacy, "a</s>a", []int32{1, 265, 2, 265}, "a a"},
		{metaspace, "a</s>a", []int32{1, 265, 2, 260}, "aa"},
		{metaspace, " a", []int32{1, 265}, "a"},
	} {
		ids, err := c.tokenizer.encode(c.text)
		require.NoError(t, err)
		assert.Equal(t, c.ids, ids, "%q", c.text)
		assert.Equal(t, c.back, c.tokenizer.decode(ids))
	}
	assert.Equal(t, "a\ufffd", legacy.decode([]int32{265, 3 + 0xc3}))
}

func TestRefusesByName(t *testing.T) {
	for want, change := range map[string]func(*fixture){
		"model_type is gpt2":           func(f *fixture) { f.config["model_type"] = "gpt2" },
		"hidden_act is gelu":           func(f *fixture) { f.config["hidden_act"] = "gelu" },
		"attention_bias is true":       func(f *fixture) { f.config["attention_bias"] = true },
		"rope_scaling is linear":       func(f *fixture) { f.config["rope_scaling"] = object{"type": "linear", "factor": 2} },
		"rope_parameters is llama3":    func(f *fixture) { f.config["rope_parameters"] = object{"rope_type": "llama3"} },
		"num_key_value_heads is 3":     func(f *fixture) { f.config["num_key_value_heads"] = 3 },
		"num_attention_heads is 0":     func(f *fixture) { delete(f.config, "num_attention_heads") },
		"max_position_embeddings of 8": func(f *fixture) { f.config["max_position_embeddings"] = 8 },
		"config.json implies [41 24]":  func(f *fixture) { f.config["intermediate_size"] = 41 },
		"no lm_head.weight":            func(f *fixture) { f.config["tie_word_embeddings"] = false },
		"embed_tokens.weight is I32":   func(f *fixture) { f.dtype = safetensors.I32 },
		"pre_tokenizer is ByteLevel":   func(f *fixture) { f.tokenizer["pre_tokenizer"] = object{"type": "ByteLevel"} },
		"normalizer is NFKC":           func(f *fixture) { f.tokenizer["normalizer"] = object{"type": "NFKC"} },
		"partial_rotary_factor is 0.5": func(f *fixture) { f.config["rope_parameters"] = object{"partial_rotary_factor": 0.5} },
		"have model.layers.1.":         func(f *fixture) { f.config["num_hidden_layers"] = 1 },
		"truncation":                   func(f *fixture) { f.tokenizer["truncation"] = object{"max_length": 3} },
		"does not define <s>":          func(f *fixture) { f.tokenizer["post_processor"].(object)["special_tokens"] = nil },
		"type is Unigram":              func(f *fixture) { f.tokenizer["model"] = object{"type": "Unigram", "vocab": [][]any{{"a", -1}}} },
	} {
		f := newFixture(safetensors.F32, true)
		change(f)
		code, stdout, stderr := llama(t, "--model", f.save(t), "--backend", "sim", "--max-new-tokens", "8")
		assert.Equal(t, 1, code, want)
		assert.Empty(t, stdout)
		assert.Contains(t, stderr, want)
	}
}

func TestDamagedFilesAreNamed(t *testing.T) {
	for _, name := range []string{"config.json", "tokenizer.json", "model.safetensors"} {
		dir := newFixture(safetensors.F32, true).save(t)
		for _, size := range []int64{100, 9, 0} {
			require.NoError(t, os.Truncate(filepath.Join(dir, name), size))
			code, _, stderr := llama(t, "--model", dir, "--backend", "cpu", "--max-new-tokens", "1")
			assert.Equal(t, 1, code)
			assert.Contains(t, stderr, name)
		}
	}
}

func TestOversizeFilesAreRefused(t *testing.T) {
	dir := newFixture(safetensors.F32, true).save(t)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "model.safetensors"), binary.LittleEndian.AppendUint64(nil, 1<<40), 0o600))
	_, _, stderr := llama(t, "--model", dir, "--backend", "cpu", "--max-new-tokens", "1")
	assert.Contains(t, stderr, "header too large")
	require.NoError(t, os.Truncate(filepath.Join(dir, "config.json"), maxJSONBytes+1))
	_, _, stderr = llama(t, "--model", dir, "--backend", "cpu")
	assert.Contains(t, stderr, "the limit is 268435456")
}

func TestFilesSavedOnWindowsReadTheSame(t *testing.T) {
	f := newFixture(safetensors.F32, true)
	f.shards = 2
	args := []string{"--model", f.save(t), "--backend", "cpu", "--prompt", "abc", "--max-new-tokens", "5"}
	want := decoded(t, args...)
	for _, path := range lo.Must(filepath.Glob(filepath.Join(args[1], "*.json"))) {
		var indented bytes.Buffer
		require.NoError(t, json.Indent(&indented, lo.Must(os.ReadFile(path)), "", "\t"))
		require.NoError(t, os.WriteFile(path, []byte("\ufeff"+strings.ReplaceAll(indented.String()+"\n", "\n", "\r\n")), 0o600))
	}
	assert.Equal(t, want, decoded(t, args...))
}

func TestWrongCalls(t *testing.T) {
	for _, args := range [][]string{{}, {"--model", "m", "extra"}, {"--model", "m", "--max-new-tokens", "-1"}, {"--nonsense"}} {
		code, _, stderr := llama(t, args...)
		assert.Equal(t, 2, code, fmt.Sprint(args))
		assert.Contains(t, stderr, "Usage")
	}
}
