//go:build cgo && cuda && rocm

package backends_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/internal/gputest"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// CUPTI's ids for the driver's calls.
const (
	eventSync, streamSync, memFree      = 121, 126, 245
	copySync, copy2DSync, copy3DSync    = 305, 287, 290
	copyAsync, copy2DAsync, copy3DAsync = 306, 289, 291
)

// Addresses, as the fake driver places them.
const pinned, onDevice, pageable = 1, 2, 3

// A watched machine has a fake CUDA driver, and a folder for a fake CUPTI.
type watched struct {
	*rig.Rig
	driver.Watcher
	open        func() driver.Driver
	libcuda     gputest.Library
	cuptiFolder string
}

func newWatched(t *testing.T, version int) watched {
	v := vendor{name: "cuda", files: []string{"libcuda.so.1"}}
	dir := v.build(t, version, 0)
	w := watched{libcuda: gputest.Library(filepath.Join(dir, v.files[0])), cuptiFolder: t.TempDir()}
	w.open = func() driver.Driver { return v.driver(t, dir, w.cuptiFolder) }
	if surveyed(w.open(), "CUPTI").Path != "" {
		t.Skip("this test needs a machine without CUPTI")
	}
	w.Rig = rig.New(t, w.open())
	w.Watcher = w.Stream.Capabilities().Watcher
	return w
}

func (w watched) install(t *testing.T, file string) {
	output, err := exec.Command("gcc", "-shared", "-fPIC", "-o", filepath.Join(w.cuptiFolder, file),
		"testdata/cupti.c", string(w.libcuda),
		fmt.Sprintf("-DLOG=%q", filepath.Join(w.cuptiFolder, "log"))).CombinedOutput()
	require.NoError(t, err, string(output))
}

func startWatched(t *testing.T) watched {
	w := newWatched(t, 13000)
	w.install(t, "libcupti.so.13")
	require.NoError(t, w.Start())
	return w
}

// call makes a call to the driver, given its id and parameters, as another library would.
func (w watched) call(args ...uint64) { lo.Must0(w.libcuda.Call("fake_call", args...)) }

func surveyed(d driver.Driver, name string) driver.Library {
	return lo.KeyBy(d.(driver.Surveyor).Survey().Libraries, func(l driver.Library) string { return l.Name })[name]
}

func TestWatcherSaysWhereItLooked(t *testing.T) {
	w := newWatched(t, 12080)
	w.install(t, "libcupti.so.13") // too new for the driver
	err := w.Start()
	require.ErrorIs(t, err, driver.ErrUnsupported)
	assert.ErrorContains(t, err, "CUPTI was not found")
	assert.ErrorContains(t, err, filepath.Join(w.cuptiFolder, "libcupti.so.12")+": not found")
}

func TestWatcherSaysWhyItWasRefusedAndTriesAgain(t *testing.T) {
	for _, c := range []struct {
		variable, code, says string
		log                  []string
	}{
		{
			"FAKE_SUBSCRIBE", "39", "has taken CUPTI.*cuptiSubscribe.*MULTIPLE_SUBSCRIBERS",
			[]string{"load", "subscribe"},
		},
		{"FAKE_SUBSCRIBE", "15", "CUPTI refused to start.*cuptiSubscribe", []string{"load", "subscribe"}},
		{
			"FAKE_ENABLE", "1", "CUPTI refused to start.*cuptiEnableCallback",
			[]string{"load", "subscribe", "unsubscribe"},
		},
	} {
		w := newWatched(t, 13000)
		w.install(t, "libcupti.so.13")
		synctest.Test(t, func(t *testing.T) {
			t.Setenv(c.variable, c.code)
			err := w.Start()
			require.ErrorIs(t, err, driver.ErrUnsupported)
			assert.Regexp(t, c.says, err.Error())

			t.Setenv(c.variable, "0")
			assert.Same(t, err, w.Start())
			assert.Equal(t, c.log, logIn(w.cuptiFolder))
			time.Sleep(time.Minute)
			assert.NoError(t, w.Start())
		})
	}
}

func TestWatchersShareOneSubscription(t *testing.T) {
	w := newWatched(t, 13000)
	w.install(t, "libcupti.so.12")
	other := rig.New(t, w.open())
	require.NoError(t, replays(t, other, other.Stream, 1))
	require.Empty(t, logIn(w.cuptiFolder), "CUPTI was touched before Start")

	for _, watcher := range []driver.Watcher{w, w, other.Stream.Capabilities().Watcher} {
		require.NoError(t, watcher.Start())
		assert.Equal(t, []string{"cuEventSynchronize"}, watcher.Watch(func() { w.call(eventSync) }))
	}
	assert.Equal(t, []string{"load", "subscribe"}, logIn(w.cuptiFolder))
	assert.Equal(t, filepath.Join(w.cuptiFolder, "libcupti.so.12"), surveyed(w.open(), "CUPTI").Path)
}

func TestWatcherKnowsWhichCallsWait(t *testing.T) {
	w := startWatched(t)
	waits := func(args ...uint64) bool { return len(w.Watch(func() { w.call(args...) })) == 1 }
	assert.True(t, waits(memFree, onDevice))
	assert.False(t, waits(memFree, 0))
	assert.False(t, waits(copyAsync, pageable, onDevice, 0), "an empty copy")

	// strided makes a CUDA_MEMCPY2D or 3D, given the words at which its two memory types are.
	strided := func(dstAt, srcAt int, dst, src uint64) uint64 {
		const host, unified = 1, 4
		words, addr := gputest.Pageable[[25]uint64](t)
		copy(words[dstAt:], lo.Ternary(dst == onDevice, []uint64{onDevice}, []uint64{host, dst}))
		copy(words[srcAt:], []uint64{unified, 0, src})
		return addr
	}
	for _, dst := range []uint64{pinned, onDevice, pageable} {
		for _, src := range []uint64{pinned, onDevice, pageable} {
			in2D, in3D := strided(9, 2, dst, src), strided(15, 4, dst, src)
			for _, call := range [][]uint64{{copySync, dst, src, 4}, {copy2DSync, in2D}, {copy3DSync, in3D}} {
				assert.Equal(t, dst != onDevice || src != onDevice, waits(call...),
					"call %d, from %d to %d", call[0], src, dst)
			}
			for _, call := range [][]uint64{{copyAsync, dst, src, 4}, {copy2DAsync, in2D}, {copy3DAsync, in3D}} {
				assert.Equal(t, dst == pageable, waits(call...), "call %d, from %d to %d", call[0], src, dst)
			}
		}
	}
}

func TestWatchesNestAndKeepToTheirThreads(t *testing.T) {
	w := startWatched(t)
	w.call(eventSync)
	assert.Equal(t, []string{"cuStreamSynchronize", "cuMemFree_v2"}, w.Watch(func() {
		w.call(streamSync)
		assert.Equal(t, []string{"cuEventSynchronize"}, w.Watch(func() { w.call(eventSync) }))
		assert.PanicsWithValue(t, "foreign", func() {
			w.Watch(func() {
				w.call(eventSync)
				panic("foreign")
			})
		})
		var wg sync.WaitGroup
		for n := range 32 {
			wg.Go(func() {
				w.call(eventSync)
				assert.Len(t, w.Watch(func() {
					for range n {
						time.Sleep(time.Microsecond)
						w.call(eventSync)
					}
				}), n)
			})
		}
		wg.Wait()
		w.call(memFree, onDevice)
	}))
}

// To the fake, each of Reprise's copies writes pageable memory.
func TestWatcherLeavesOutOurOwnCalls(t *testing.T) {
	w := startWatched(t)
	assert.Equal(t, []string{"cuStreamSynchronize"}, w.Watch(func() {
		x := w.Vector(1)
		require.NoError(t, w.Do(func(s *platform.Scope) {
			s.Foreign("sync", nil, []*platform.Tensor{x}, func(kernel.Native) error {
				return w.libcuda.Call("fake_call", streamSync)
			})
		}))
		w.Read(x)
		require.NoError(t, w.Close(t.Context()))
	}))
}

func TestTracerIsThereOnlyWithAProfiler(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		t.Setenv("NVTX_INJECTION64_PATH", "")
		dir := v.build(t, v.version, 0)
		name := lo.Ternary(v.name == "cuda", "NVTX", "ROCTx")
		bare := rig.New(t, v.driver(t, dir)).Stream.Capabilities()
		assert.Nil(t, bare.Tracer)
		assert.Equal(t, v.name == "cuda", bare.Watcher != nil)
		assert.Equal(t, "not found", surveyed(v.driver(t, dir), name).Tried[0].Outcome)

		files := []string{"librocprofiler-sdk-roctx.so.1", "libroctx64.so.4"}
		if v.name == "cuda" {
			files = []string{"tool.so"}
		}
		for _, file := range files {
			tool := gputest.BuildTool(t, file)
			t.Setenv("NVTX_INJECTION64_PATH", tool.Path)
			d := v.driver(t, dir, filepath.Dir(tool.Path))
			tool.Hears(t, rig.New(t, d).Stream.Capabilities().Tracer)
			assert.Equal(t, tool.Path, surveyed(d, name).Path)
		}
	})
}

func TestNVTXToolMayTakeNoRanges(t *testing.T) {
	v := vendor{name: "cuda", files: []string{"libcuda.so.1"}}
	dir := v.build(t, 13000, 0)
	for _, flag := range []string{"-DDECLINE", "-DIDLE"} {
		tool := gputest.BuildTool(t, "tool.so", flag)
		t.Setenv("NVTX_INJECTION64_PATH", tool.Path)
		d := v.driver(t, dir)
		assert.Nil(t, rig.New(t, d).Stream.Capabilities().Tracer, flag)
		tried := []driver.Attempt{{Path: tool.Path, Outcome: "it takes no ranges"}}
		assert.Equal(t, driver.Library{Name: "NVTX", Tried: tried}, surveyed(d, "NVTX"))
	}
}
