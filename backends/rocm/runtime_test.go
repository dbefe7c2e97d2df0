//go:build rocm && cgo

package rocm

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/internal/gpu"
	"github.com/reprise/reprise/backends/internal/gputest"
	"github.com/reprise/reprise/conformance"
	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/runner"
)

// These tests run on HIP's real runtime, over the stand-in.

type tensors = []*platform.Tensor

func libraryPath() string { return os.Getenv("REPRISE_LIBRARY_PATH") }

func hipFile(t *testing.T) string { return "libamdhip64.so." + release(t)[:1] }

func hip(t *testing.T) gputest.Library {
	return gputest.Library(filepath.Join(libraryPath(), hipFile(t)))
}

var (
	oneThread = kernel.Grid{Blocks: kernel.Dim3{X: 1}, Threads: kernel.Dim3{X: 1}}
	increment = &kernel.Kernel{
		Name:   "increment",
		Params: []kernel.Param{kernel.InOut("x", kernel.Float32)},
		Code: []kernel.Code{{
			Format: kernel.Source,
			Data:   []byte(`extern "C" __global__ void increment(float* x) { ++*x; }`),
		}},
	}
)

// increments returns a step that adds n to its tensor, in n nodes.
func increments(n int) platform.Step {
	return func(s *platform.Scope, in tensors) (tensors, error) {
		for range n {
			s.Launch(increment, oneThread, in[0])
		}
		return nil, nil
	}
}

// When a release passes this case with branches, the backend can stop giving it one chain.
func TestBranchesWouldLoseEdges(t *testing.T) {
	if passedInChild(t, "STANDIN_LAG_US=0") {
		return
	}
	want := map[string]struct{ failing, saying string }{
		"6.1.0": {"pass/stream-waits-for-every-branch", "should have been held up"},
		"6.3.3": {"pass/every-child-waits-for-its-parent", "ran too early"},
		"7":     {"pass/every-root-waits-for-the-stream", "ran too early"},
	}[release(t)]
	trusting := vendor()
	trusting.SingleChain = false
	report, err := conformance.Run(t.Context(), conformance.Config{
		Driver:  func() driver.Driver { return gpu.New(trusting, []string{libraryPath()}) },
		Devices: []int{0},
		Run:     regexp.MustCompile(want.failing),
	})
	require.NoError(t, err)
	assert.Contains(t, report.Cases[0].Reason, want.saying)
}

// The function forks the capture and leaves it with two roots, which 7.2 would start early.
func TestForeignBranchesBecomeOneChain(t *testing.T) {
	r := onStandIn(t)
	hip := hip(t)
	handle, out := gputest.Pageable[uint64](t)
	create := func(function string) uint64 {
		require.NoError(t, hip.Call(function, out, 0))
		return *handle
	}
	side := create("hipStreamCreateWithFlags")
	fork := create("hipEventCreateWithFlags")
	join := create("hipEventCreateWithFlags")

	var source uint64
	x := r.Vector(0)
	copies := tensors{r.Vector(0), r.Vector(0)}
	copyTwice := func(n kernel.Native) error {
		const withinDevice = 3
		main := uint64(n.Stream)
		_, state := gputest.Pageable[uint64](t)
		err := errors.Join(
			hip.Call("hipEventRecord", fork, main), hip.Call("hipStreamWaitEvent", side, fork, 0),
			hip.Call("hipMemcpyAsync", n.Writes[0], n.Reads[0], 4, withinDevice, main),
			hip.Call("hipMemcpyAsync", n.Writes[1], n.Reads[0], 4, withinDevice, side),
			hip.Call("hipEventRecord", join, side), hip.Call("hipStreamWaitEvent", main, join, 0),
			hip.Call("hipStreamGetCaptureInfo_v2", main, state, 0, out, 0, 0),
		)
		source = *handle
		return err
	}
	step := func(s *platform.Scope, _ tensors) (tensors, error) {
		s.Foreign("copy twice", tensors{x}, copies, copyTwice)
		return nil, nil
	}
	g := lo.Must(r.Capture(t.Context(), r.Stream, platform.CaptureConfig{Step: step}))
	require.NoError(t, hip.Call("hipGraphGetRootNodes", source, 0, out))
	assert.EqualValues(t, 1, *handle, "the graph's roots")

	for _, want := range lo.RangeFrom[float32](1, 50) {
		lo.Must(r.Stream.Run(t.Context(), increments(1), x))
		lo.Must(g.Replay(t.Context(), r.Stream, nil, nil))
		require.Equal(t, []float32{want, want}, append(r.Read(copies[1]), r.Read(copies[0])...))
	}
}

func TestForeignWorkOnAnotherStream(t *testing.T) {
	gputest.Neighbour{Runtime: hip(t), HIP: true}.WorksOnAnotherStream(t, onStandIn(t))
}

func TestForeignAllocationOnTheStream(t *testing.T) {
	if release(t) == "7" {
		t.Skip("HIP 7 allocates in a graph through virtual memory, which the stand-in lacks")
	}
	gputest.Neighbour{Runtime: hip(t), HIP: true}.AllocatesOnTheStream(t, onStandIn(t))
}

func TestLongestGraph(t *testing.T) {
	if passedInChild(t, "STANDIN_LAG_US=0") {
		return
	}
	const nodes = 100_000
	r := onStandIn(t)
	x := tensors{r.Vector(0)}
	g := lo.Must(r.Capture(t.Context(), r.Stream, platform.CaptureConfig{Step: increments(nodes), Resident: x}))
	for range 2 {
		lo.Must(g.Replay(t.Context(), r.Stream, nil, x))
	}
	assert.Equal(t, []float32{2 * nodes}, r.Read(x[0]))
}

func TestManyPatchedReplaysOnShortLivedStreams(t *testing.T) {
	if passedInChild(t, "STANDIN_LAG_US=0") {
		return
	}
	const streams, replays = 100, 200
	r := onStandIn(t)
	xs := tensors{r.Vector(0), r.Vector(0)}
	g := lo.Must(r.Capture(t.Context(), r.Stream, platform.CaptureConfig{Step: increments(1), Inputs: xs[:1]}))
	before := r.Memory().Free
	for range streams {
		s := r.NewStream(0)
		for i := range replays {
			lo.Must(g.Replay(t.Context(), s, tensors{xs[i%2]}, nil))
		}
		require.NoError(t, s.Sync(t.Context()))
		s.Close()
	}
	assert.Equal(t, []float32{streams * replays / 2}, r.Read(xs[1]))
	assert.Less(t, before-r.Memory().Free, 32<<20)
}

func TestParameterSizesAreChecked(t *testing.T) {
	r := onStandIn(t)
	object := lo.Must(CompileCodeObject(Config{}, increment.Code[0].Data, "gfx942"))
	k := &kernel.Kernel{Name: "increment", Params: []kernel.Param{kernel.Scalar("x", kernel.Int32)}}
	k.Code = []kernel.Code{{Format: kernel.CodeObject, Data: object}}
	assert.ErrorContains(t, r.Stream.Device().Load(k), "parameter 0 is declared with 4 bytes, but has 8")

	bundle := append([]byte("__CLANG_OFFLOAD_BUNDLE__ and its table of entries"), object...)
	sizes, known := paramSizes(kernel.Code{Data: bundle}, "increment")
	assert.True(t, known)
	assert.Equal(t, []int{8}, sizes)
}

func TestParameterOffsetsAreChecked(t *testing.T) {
	source := []byte(`extern "C" __global__ void k(int n, float4 v) {}`)
	k := &kernel.Kernel{Name: "k", Code: []kernel.Code{{Format: kernel.Source, Data: source}}, Params: []kernel.Param{
		kernel.Scalar("n", kernel.Int32), kernel.Array(4, kernel.Scalar("v", kernel.Float32)),
	}}
	assert.ErrorContains(t, onStandIn(t).Stream.Device().Load(k), "begin at byte 4, but begins at 16")
}

// onAnotherThread makes a call of HIP's, whose own failure is beside the point.
func onAnotherThread(hip gputest.Library, function string, args ...uint64) {
	var call sync.WaitGroup
	call.Go(func() {
		runtime.LockOSThread()
		_ = hip.Call(function, args...)
	})
	call.Wait()
}

func TestDisturbedCaptureIsLoweredAgain(t *testing.T) {
	r := onStandIn(t)
	hip := hip(t)
	_, from := gputest.Pageable[uint64](t)
	_, to := gputest.Pageable[uint64](t)
	for function, args := range map[string][]uint64{"hipDeviceSynchronize": nil, "hipMemcpy": {to, from, 8, 0}} {
		run := lo.Must(runner.New(r, runner.Config{Logger: r.Log.Logger()}))
		x := r.Vector(0)
		calls := 0
		step := func(s *platform.Scope, in tensors) (tensors, error) {
			s.Foreign("bystander", nil, nil, func(kernel.Native) error {
				calls++
				if calls == 2 || calls == 3 { // the first is the eager run
					onAnotherThread(hip, function, args...)
				}
				return nil
			})
			return increments(2)(s, in)
		}
		for range 3 {
			lo.Must(run.Run(t.Context(), r.Stream, runner.Call{Op: "step", Resident: tensors{x}, Func: step}))
		}
		assert.Equal(t, []float32{6}, r.Read(x), function)
		assert.Equal(t, 2, run.Stats().Hits, function)
		if release(t) != "6.1.0" { // which lets another thread's capture be
			assert.Equal(t, 4, calls, "%s should have cost two lowerings", function)
		}
	}
}

// A launch on a stream whose capture has just been invalidated must not run.
func TestBusyBystanderHarmsNoResult(t *testing.T) {
	r := onStandIn(t)
	hip := hip(t)
	stop := make(chan struct{})
	var bystander sync.WaitGroup
	bystander.Go(func() {
		for {
			select {
			case <-stop:
				return
			case <-time.After(time.Millisecond):
				_ = hip.Call("hipDeviceSynchronize")
			}
		}
	})
	defer bystander.Wait()
	defer close(stop)

	const calls, nodes = 100, 40
	run := lo.Must(runner.New(r, runner.Config{Logger: r.Log.Logger()}))
	x := r.Vector(0)
	for range calls {
		_, err := run.Run(t.Context(), r.Stream, runner.Call{Op: "step", Resident: tensors{x}, Func: increments(nodes)})
		require.NoError(t, err)
		require.NoError(t, r.Stream.Sync(t.Context()))
		run.Invalidate()
	}
	assert.Equal(t, []float32{calls * nodes}, r.Read(x))
}

func TestMissingPCIeAtomicsAreAnnounced(t *testing.T) {
	if passedInChild(t, "STANDIN_PCIE_ATOMICS=0") {
		return
	}
	r := onStandIn(t)
	require.True(t, r.Stream.Capabilities().NoMappedAtomics)
	for range 2 {
		require.NoError(t, r.Do(func(s *platform.Scope) {
			ops.Gather(s, platform.Const(s, []float32{1}), platform.Const(s, []int32{5}))
		}))
	}
	require.NoError(t, r.Stream.Sync(t.Context()))
	assert.Equal(t, 1, strings.Count(r.Log.String(), "no PCIe atomics"))
}

// HIP 6 would run a cooperative launch at once, and leave it out of the graph.
func TestCooperativeLaunchGetsItsArguments(t *testing.T) {
	if passedInChild(t, "STANDIN_COOPERATIVE=1") {
		return
	}
	r := onStandIn(t)
	source := []byte(`extern "C" __global__ void k(char a, float* x, float2 b) { *x = *x * a + b.y; }`)
	k := &kernel.Kernel{Name: "k", Cooperative: true, Code: []kernel.Code{{Format: kernel.Source, Data: source}}}
	k.Params = []kernel.Param{
		kernel.Scalar("a", kernel.Int8), kernel.InOut("x", kernel.Float32), kernel.Vector("b", kernel.Float32, 2),
	}
	step := func(s *platform.Scope, in tensors) (tensors, error) {
		s.Launch(k, oneThread, 3, in[0], complex64(1i))
		return nil, nil
	}
	x := r.Vector(2)
	lo.Must(r.Stream.Run(t.Context(), step, x))
	assert.Equal(t, []float32{7}, r.Read(x))

	g, err := r.Stream.Device().Platform().Capture(t.Context(), r.Stream,
		platform.CaptureConfig{Step: step, Inputs: tensors{x}})
	assert.Equal(t, []float32{7}, r.Read(x))
	if release(t) != "7" {
		require.ErrorIs(t, err, platform.ErrUnsupported)
		return
	}
	require.NoError(t, err)
	for _, v := range []float32{10, 20} {
		y := r.Vector(v)
		lo.Must(g.Replay(t.Context(), r.Stream, tensors{y}, nil))
		assert.Equal(t, []float32{3*v + 1}, r.Read(y))
	}
}

func TestMissingComgrIsNamed(t *testing.T) {
	if isChild() {
		_, err := New(Config{}).Devices()
		require.ErrorContains(t, err, "comgr")
		assert.NotContains(t, err.Error(), "/dev/kfd")
		return
	}
	if release(t) == "7" {
		t.Skip("the test binary's own search path has Debian's comgr")
	}
	lacking := t.TempDir()
	for _, file := range lo.Must(filepath.Glob(filepath.Join(libraryPath(), "*"))) {
		if !strings.Contains(file, "comgr") {
			require.NoError(t, os.Symlink(file, filepath.Join(lacking, filepath.Base(file))))
		}
	}
	passedInChild(t, "REPRISE_LIBRARY_PATH="+lacking)
}

func TestManagedMemoryCanBeWrapped(t *testing.T) {
	r := onStandIn(t)
	hip := hip(t)
	addr, out := gputest.Pageable[uint64](t)
	const attachGlobal = 1
	require.NoError(t, r.Stream.Device().Do(func() error {
		return hip.Call("hipMallocManaged", out, 256, attachGlobal)
	}))
	_, err := r.Stream.Wrap(t.Context(), platform.Borrowed{Addr: *addr, DType: platform.Float32, Shape: []int{64}})
	require.NoError(t, err)
}
