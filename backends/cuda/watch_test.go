//go:build cuda && cgo

package cuda_test

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/internal/gputest"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/syncgate"
)

// needLibrary returns the file of an optional library.
func needLibrary(t *testing.T, name string) string {
	t.Helper()
	libraries := needGPU(t).(driver.Surveyor).Survey().Libraries
	found, _ := lo.Find(libraries, func(l driver.Library) bool { return l.Name == name })
	if found.Path == "" {
		t.Skipf("this test needs %s", name)
	}
	return found.Path
}

func needWatcher(t *testing.T) (*rig.Rig, driver.Watcher) {
	t.Helper()
	needLibrary(t, "CUPTI")
	r := rig.New(t, needGPU(t))
	watcher := r.Stream.Capabilities().Watcher
	require.NoError(t, watcher.Start())
	return r, watcher
}

// Values of cublasPointerMode_t.
const hostPointers, devicePointers = 0, 1

// A blas is a handle to the real cuBLAS.
type blas struct {
	gputest.Library
	handle uint64
}

func needBLAS(t *testing.T, r *rig.Rig) blas {
	t.Helper()
	library := gputest.Library(strings.Replace(needLibrary(t, "cuBLASLt"), "libcublasLt.", "libcublas.", 1))
	handle, addr := gputest.Pageable[uint64](t)
	require.NoError(t, r.Stream.Device().Do(func() error { return library.Call("cublasCreate_v2", addr) }))
	t.Cleanup(func() {
		assert.NoError(t, r.Stream.Device().Do(func() error { return library.Call("cublasDestroy_v2", *handle) }))
	})
	return blas{library, *handle}
}

// square writes to result the dot product of n floats at x with themselves.
func (b blas) square(stream uintptr, mode, n, x, result uint64) error {
	if err := b.Call("cublasSetStream_v2", b.handle, uint64(stream)); err != nil {
		return err
	}
	if err := b.Call("cublasSetPointerMode_v2", b.handle, mode); err != nil {
		return err
	}
	return b.Call("cublasSdot_v2", b.handle, n, x, 1, x, 1, result)
}

// watchForeign runs f as a step, and returns what it waited in. The step itself must wait in nothing.
func watchForeign(t *testing.T, r *rig.Rig, in, out *platform.Tensor, f kernel.Foreign) (calls []string) {
	t.Helper()
	watcher := r.Stream.Capabilities().Watcher
	assert.Empty(t, watcher.Watch(func() {
		require.NoError(t, r.Do(func(s *platform.Scope) {
			s.Foreign("foreign", []*platform.Tensor{in}, []*platform.Tensor{out}, func(n kernel.Native) (err error) {
				calls = watcher.Watch(func() { err = f(n) })
				return err
			})
		}))
	}))
	return calls
}

func TestWatcherCatchesADotToTheHost(t *testing.T) {
	r, _ := needWatcher(t)
	b := needBLAS(t, r)
	x := r.Vector(1, 2, 3)
	out := r.Vector(0)
	result, addr := gputest.Pageable[float32](t)
	for range 2 { // the first call also loads kernels
		calls := watchForeign(t, r, x, out, func(n kernel.Native) error {
			return b.square(n.Stream, hostPointers, 3, n.Reads[0], addr)
		})
		t.Log(calls)
		assert.NotEmpty(t, calls)
		assert.Equal(t, float32(14), *result)
	}
}

func TestStrictGateNamesADotToTheHost(t *testing.T) {
	r, _ := needWatcher(t)
	b := needBLAS(t, r)
	x := r.Vector(1, 2, 3)
	_, addr := gputest.Pageable[float32](t)
	gate := lo.Must(syncgate.New(syncgate.Config{Mode: platform.SyncRefuse, Strict: platform.On}))
	gate.Enable()
	err := gate.Check(t.Context(), func(ctx context.Context) error {
		_, err := r.Stream.Run(ctx, func(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
			s.Foreign("cublasSdot", in, nil, func(n kernel.Native) error {
				return b.square(n.Stream, hostPointers, 3, n.Reads[0], addr)
			})
			return nil, nil
		}, x)
		return err
	})
	t.Logf("%v\n%v", err, gate.Report())
	var caught *platform.SyncError
	require.ErrorAs(t, err, &caught)
	assert.Regexp(t, `^cu\w+ by cublasSdot$`, caught.Op)
	assert.Contains(t, caught.Site.String(), "watch_test.go:")
}

func TestWatcherPassesADotToTheDevice(t *testing.T) {
	r, _ := needWatcher(t)
	b := needBLAS(t, r)
	x := r.Vector(1, 2, 3)
	out := r.Vector(0)
	for i := range 2 {
		assert.Empty(t, watchForeign(t, r, x, out, func(n kernel.Native) error {
			return b.square(n.Stream, devicePointers, 3, n.Reads[0], n.Writes[0])
		}), "call %d", i)
	}
	assert.Equal(t, []float32{14}, r.Read(out))
}

func TestWatcherTellsCopiesApart(t *testing.T) {
	r, _ := needWatcher(t)
	const libcuda = gputest.Library("libcuda.so.1")
	x, out := r.Vector(1), r.Vector(0)
	_, pageable := gputest.Pageable[float32](t)
	pinned, addr := gputest.Pageable[uint64](t)

	want := []string{"cuMemcpyDtoHAsync_v2", "cuMemcpyAsync", "cuMemcpy", "cuStreamSynchronize", "cuMemFreeHost"}
	assert.Equal(t, want,
		watchForeign(t, r, x, out, func(n kernel.Native) error {
			call := func(function string, args ...uint64) { assert.NoError(t, libcuda.Call(function, args...)) }
			src, dst, stream := n.Reads[0], n.Writes[0], uint64(n.Stream)
			call("cuMemHostAlloc", addr, 4, 0)
			call("cuMemcpyDtoHAsync_v2", *pinned, src, 4, stream)
			call("cuMemcpyAsync", *pinned, src, 4, stream)
			call("cuMemcpyAsync", dst, src, 4, stream)
			call("cuMemcpy", dst, src, 4)

			call("cuMemcpyDtoHAsync_v2", pageable, src, 4, stream)
			call("cuMemcpyAsync", pageable, src, 4, stream)
			call("cuMemcpy", *pinned, src, 4)
			call("cuStreamSynchronize", stream)
			call("cuMemFreeHost", *pinned)
			return nil
		}))
}

func TestWatcherLeavesOutOurOwnCalls(t *testing.T) {
	r, watcher := needWatcher(t)
	assert.Empty(t, watcher.Watch(func() {
		x := []*platform.Tensor{r.Vector(1)}
		g := lo.Must(r.Capture(t.Context(), r.Stream, platform.CaptureConfig{
			Inputs: x,
			Step: func(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
				return []*platform.Tensor{ops.Add(s, in[0], in[0])}, nil
			},
		}))
		assert.Equal(t, []float32{2}, r.Read(lo.Must(g.Replay(t.Context(), r.Stream, x, nil))[0]))
		assert.NoError(t, r.Close(t.Context()))
	}))
}

// NVIDIA's own tool keeps its hold on the process, so it gets another.
func TestCUPTITakesRanges(t *testing.T) {
	cupti := needLibrary(t, "CUPTI")
	if os.Getenv("NVTX_INJECTION64_PATH") == "" {
		child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), "NVTX_INJECTION64_PATH="+cupti)
		output, err := child.CombinedOutput()
		assert.NoError(t, err, string(output))
		return
	}
	tracer := rig.New(t, needGPU(t)).Stream.Capabilities().Tracer
	require.NotNil(t, tracer)
	tracer.End(tracer.Begin("reprise"))
}

func TestRangesReachAnNVTXTool(t *testing.T) {
	needGPU(t)
	if os.Getenv("NVTX_INJECTION64_PATH") != "" {
		t.Skip("a profiler is attached")
	}
	assert.Nil(t, rig.New(t, needGPU(t)).Stream.Capabilities().Tracer)
	tool := gputest.BuildTool(t, "tool.so")
	t.Setenv("NVTX_INJECTION64_PATH", tool.Path)
	tool.Hears(t, rig.New(t, needGPU(t)).Stream.Capabilities().Tracer)
}
