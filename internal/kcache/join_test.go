package kcache_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/platform/kernel"
)

func behind(prelude, source string) *kernel.Kernel {
	code := kernel.Code{Format: kernel.Source, Prelude: prelude, Data: []byte(source)}
	return &kernel.Kernel{Name: source, Code: []kernel.Code{code}}
}

func TestKernelsThatShareAPreludeBecomeOneModule(t *testing.T) {
	c := &toolchain{}
	cache := c.cache("")
	load := func(kernels ...*kernel.Kernel) []string {
		c.loaded = nil
		require.NoError(t, cache.LoadAll(t.Context(), kernels))
		return c.loaded
	}
	assert.Equal(t, []string{"cubin P\nA\nB\n", "cubin Q\nA", "cubin ALONE"},
		load(behind("p", "a"), behind("q", "a"), behind("p", "b"), behind("p", "a"), fromSource("alone")))
	assert.Equal(t, []string{"cubin P\nC\nD\n"}, load(behind("p", "c"), behind("p", "b"), behind("p", "d")))
	assert.Empty(t, load(behind("p", "d"), behind("p", "a")))
	require.NoError(t, cache.Close())
}

func TestManyKernelsBecomeSeveralModules(t *testing.T) {
	c := &toolchain{}
	cache := c.cache("")
	var kernels []*kernel.Kernel
	for _, letter := range "abcdefghijklmnopq" {
		kernels = append(kernels, behind("p", string(letter)))
	}
	require.NoError(t, cache.LoadAll(t.Context(), kernels))
	want := []string{"cubin P\nA\nB\nC\nD\nE\nF\nG\nH\n", "cubin P\nI\nJ\nK\nL\nM\nN\nO\nP\n", "cubin P\nQ\n"}
	assert.ElementsMatch(t, want, c.loaded)
	require.NoError(t, cache.Close())
}

func TestJoinedModuleThatDoesNotCompileIsNotKept(t *testing.T) {
	c := &toolchain{broken: errors.New("syntax error")}
	cache := c.cache("")
	kernels := []*kernel.Kernel{behind("p", "a"), behind("p", "b")}
	require.ErrorIs(t, cache.LoadAll(t.Context(), kernels), c.broken)

	c.broken = nil
	require.NoError(t, cache.LoadAll(t.Context(), kernels[:1]))
	assert.Equal(t, []string{"cubin P\nA"}, c.loaded)
}
