//go:build rocm && cgo

package rocm

import (
	_ "embed"
	"errors"
	"os"
	"os/exec"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/internal/gputest"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

// This file tests the stand-in itself. runtime_test.go tests the backend on it.

// release returns the release of HIP that is running over the stand-in, and skips the test if none is.
func release(t *testing.T) string {
	t.Helper()
	name := os.Getenv("REPRISE_TEST_STANDIN")
	if name == "" {
		t.Skip("this test needs the HIP stand-in; run make test-rocm")
	}
	return name
}

func onStandIn(t *testing.T) *rig.Rig {
	t.Helper()
	release(t)
	return rig.With(t, New(Config{}), platform.Config{CacheDir: os.Getenv("REPRISE_CACHE_DIR")})
}

const childVariable = "REPRISE_TEST_CHILD"

func isChild() bool { return os.Getenv(childVariable) != "" }

// runChild runs the calling test again in a process of its own, with more environment variables.
func runChild(t *testing.T, variables ...string) (output string, err error) {
	t.Helper()
	release(t)
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(append(os.Environ(), childVariable+"=1"), variables...)
	bytes, err := child.CombinedOutput()
	return string(bytes), err
}

// passedInChild is true in the parent, once the test has passed in a child. The test goes on only in the child.
func passedInChild(t *testing.T, variables ...string) bool {
	t.Helper()
	if isChild() {
		return false
	}
	output, err := runChild(t, variables...)
	require.NoError(t, err, output)
	return true
}

//go:embed testdata/language.cu
var languageSource []byte

const languageThreads = 128

// launchLanguage returns what a kernel of language.cu leaves in n zeros.
func launchLanguage(t *testing.T, name string, blocks, sharedBytes, n int) []int32 {
	r := onStandIn(t)
	k := &kernel.Kernel{
		Name:   name,
		Params: []kernel.Param{kernel.InOut("out", kernel.Int32)},
		Code:   []kernel.Code{{Format: kernel.Source, Data: languageSource}},
	}
	grid := kernel.Grid{
		Blocks:      kernel.Dim3{X: blocks},
		Threads:     kernel.Dim3{X: languageThreads},
		SharedBytes: sharedBytes,
	}
	values := make([]int32, n)
	out := lo.Must(platform.FromSlice(t.Context(), r.Stream, values))
	require.NoError(t, r.Do(func(s *platform.Scope) { s.Launch(k, grid, out) }))
	require.NoError(t, platform.Download(t.Context(), r.Stream, out, values))
	return values
}

func TestStandInShuffles(t *testing.T) {
	for i, row := range lo.Chunk(launchLanguage(t, "shuffles", 1, 0, 5*languageThreads), 5) {
		own := int32(i)
		up, down := lo.Ternary(i%8 >= 2, own-2, own), lo.Ternary(i%8 < 6, own+2, own)
		assert.Equal(t, []int32{own/16*16 + 3, own ^ 5, up, down, 1}, row, "thread %d", i)
	}
}

func TestStandInShufflesInWavesOf32(t *testing.T) {
	if passedInChild(t, "STANDIN_ARCH=gfx1100") {
		return
	}
	require.Equal(t, 32, onStandIn(t).Stream.Device().Info().WarpSize)
	TestStandInShuffles(t)
}

func TestStandInArithmetic(t *testing.T) {
	want := []int32{127 * 128 / 2, -127, 127, 127, 5, 0x3f800000, 16, 8, 9}
	assert.Equal(t, want, launchLanguage(t, "arithmetic", 1, 0, len(want)))
}

func TestStandInHasDynamicSharedMemory(t *testing.T) {
	const n = languageThreads
	want := lo.Times(2*n, func(i int) int32 { return int32(i/n*n + n - 1 - i%n) })
	assert.Equal(t, want, launchLanguage(t, "reverse", 2, 4*n, 2*n))
}

func TestStandInCatchesASharedMemoryOverrun(t *testing.T) {
	if isChild() {
		launchLanguage(t, "reverse", 1, 4*languageThreads-4, languageThreads)
		return
	}
	output, err := runChild(t)
	require.Error(t, err)
	assert.Contains(t, output, "reverse wrote past its 508 bytes of dynamic shared memory")
}

//go:embed testdata/variables.cu
var variablesSource []byte

// kernelNode is a hipKernelNodeParams.
type kernelNode struct {
	block    [3]uint32
	_        uint64
	function uint64
	grid     [3]uint32
	_        [2]uint64
}

func TestStandInBindsVariables(t *testing.T) {
	r, library := onStandIn(t), hip(t)
	code := lo.Must(r.Stream.Capabilities().Compiler.Compile(variablesSource))
	image, imageAddr := gputest.Pageable[[1 << 16]byte](t)
	require.Equal(t, len(code.Data), copy(image[:], code.Data))
	text := func(s string) uint64 {
		buffer, addr := gputest.Pageable[[64]byte](t)
		copy(buffer[:], s)
		return addr
	}
	word, wordAddr := gputest.Pageable[uint64](t)
	_, sizeAddr := gputest.Pageable[uint64](t)
	get := func(function string, args ...uint64) uint64 {
		require.NoError(t, library.Call(function, append([]uint64{wordAddr}, args...)...))
		return *word
	}
	node, nodeAddr := gputest.Pageable[kernelNode](t)
	*node = kernelNode{block: [3]uint32{1, 1, 1}, grid: [3]uint32{1, 1, 1}}

	// The second module has variables of its own, which start from their first values again.
	for _, factor := range []uint64{5, 7} {
		require.NoError(t, r.Stream.Device().Do(func() error {
			module := get("hipModuleLoadData", imageAddr)
			factorAddr := get("hipModuleGetGlobal", sizeAddr, module, text("factor"))
			totalAddr := get("hipModuleGetGlobal", sizeAddr, module, text("_ZN8counters5totalE"))
			node.function = get("hipModuleGetFunction", module, text("accumulate"))
			graph := get("hipGraphCreate", 0)
			get("hipGraphAddKernelNode", graph, 0, 0, nodeAddr)
			executable := get("hipGraphInstantiateWithFlags", graph, 0)

			*word = factor
			require.NoError(t, library.Call("hipMemcpyHtoDAsync", factorAddr, wordAddr, 4, 0))
			require.NoError(t, library.Call("hipGraphLaunch", executable, 0))
			require.NoError(t, library.Call("hipMemcpyDtoH", wordAddr, totalAddr, 4))
			assert.Equal(t, 100+factor, *word)
			return errors.Join(library.Call("hipGraphExecDestroy", executable), library.Call("hipGraphDestroy", graph),
				library.Call("hipModuleUnload", module))
		}))
	}
}
