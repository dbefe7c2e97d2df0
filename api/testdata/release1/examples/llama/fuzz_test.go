package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/nlpodyssey/safetensors"
	"github.com/samber/lo"
	"github.com/stretchr/testify/require"
)

// fuzzFile replaces one file of a good model. The command must then decode or refuse, and never
// crash or lose the device.
func fuzzFile(f *testing.F, name string, shards int) {
	f.Helper()
	model := newFixture(safetensors.BF16, true)
	model.shards = shards
	dir := model.save(f)
	f.Add(lo.Must(os.ReadFile(filepath.Join(dir, name))), "abc <s> é")
	f.Fuzz(func(t *testing.T, data []byte, prompt string) {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
		code, stdout, stderr := llama(t, "--model", dir, "--backend", "cpu", "--prompt", prompt, "--max-new-tokens", "2", "--json")
		require.NotContains(t, stderr, "device lost")
		require.NotContains(t, stderr, "panic")
		require.True(t, code == 0 && stdout != "" || code == 1 && stderr != "", "exit %d: %s", code, stderr)
	})
}

func FuzzConfig(f *testing.F) { fuzzFile(f, "config.json", 1) }

func FuzzTokenizer(f *testing.F) { fuzzFile(f, "tokenizer.json", 1) }

func FuzzWeights(f *testing.F) { fuzzFile(f, "model.safetensors", 1) }

func FuzzIndex(f *testing.F) { fuzzFile(f, "model.safetensors.index.json", 2) }
