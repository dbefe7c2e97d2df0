//go:build cgo && cuda && rocm

package backends_test

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// A vendor is one backend's build of testdata/fake.c.
type vendor struct {
	name         string
	files        []string
	flags        []string
	version, old int
}

func eachVendor(t *testing.T, test func(*testing.T, vendor)) {
	for _, v := range []vendor{
		{"cuda", []string{"libcuda.so.1"}, nil, 13000, 11080},
		{"rocm", []string{"libamdhip64.so.6", "libhiprtc.so.6"}, []string{"-DHIP"}, 60342134, 50731921},
	} {
		t.Run(v.name, func(t *testing.T) {
			// A real library would be the next candidate after a bad fake.
			if v.state(v.driver(t)) != driver.NoDriver {
				t.Skip("this test needs a machine without the vendor's library")
			}
			test(t, v)
		})
	}
}

// build returns a folder with the libraries in it.
func (v vendor) build(t *testing.T, version, init int, flags ...string) string {
	t.Helper()
	dir := t.TempDir()
	first := filepath.Join(dir, v.files[0])
	logFlag := fmt.Sprintf("-DLOG=%q", filepath.Join(dir, "log"))
	args := append([]string{
		"-shared", "-fPIC", "-o", first, "testdata/fake.c",
		fmt.Sprint("-DVERSION=", version), fmt.Sprint("-DINIT=", init), logFlag,
	}, v.flags...)
	output, err := exec.Command("gcc", append(args, flags...)...).CombinedOutput()
	require.NoError(t, err, string(output))
	for _, other := range v.files[1:] {
		require.NoError(t, os.Symlink(first, filepath.Join(dir, other)))
	}
	return dir
}

func (v vendor) driver(t *testing.T, dirs ...string) driver.Driver {
	return lo.Must(backends.Config{Backend: v.name, LibraryPath: append(dirs, t.TempDir())}.Candidates())[0]
}

func (vendor) state(d driver.Driver) driver.State {
	_, err := d.Devices()
	if why, ok := lo.ErrorsAs[*driver.UnavailableError](err); ok {
		return why.State
	}
	return driver.Ready
}

func logIn(dir string) []string {
	text, _ := os.ReadFile(filepath.Join(dir, "log"))
	return lo.Compact(strings.Split(string(text), "\n"))
}

func TestBrokenMachinesAreToldApart(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		corrupt := t.TempDir()
		healthy := v.build(t, v.version, 0)
		require.NoError(t, os.WriteFile(filepath.Join(corrupt, v.files[0]), []byte("junk"), 0o600))
		type machine struct {
			dir, fail string
			state     driver.State
			says      string
		}
		tooOld := lo.Ternary(v.name == "cuda", "version 11.8, and 12.0", "version 5.7, and 6.0")
		machines := []machine{
			{t.TempDir(), "", driver.NoDriver, "install"},
			{corrupt, "", driver.Broken, "cannot be loaded"},
			{v.build(t, v.version, 0, "-DBARE"), "", driver.Broken, "it has no"},
			{v.build(t, v.old, 0, "-DBARE"), "", driver.DriverTooOld, tooOld},
			{healthy, "init:35", driver.DriverTooOld, "upgrade"},
			{healthy, "init:100", driver.NoDevice, "lists a GPU"},
			{healthy, "init:2", driver.Broken, "AddressSanitizer"},
			{healthy, "init:3", driver.Broken, "failed to initialise"},
			{healthy, "init:999", driver.Broken, lo.Ternary(v.name == "cuda", "nvidia_uvm", "AMD_LOG_LEVEL")},
			{healthy, "init:12345", driver.Broken, "code 12345"},
		}
		if v.name == "cuda" {
			machines = append(machines,
				machine{healthy, "init:34", driver.StubDriver, "CUDA_ERROR_STUB_LIBRARY"},
				machine{healthy, "init:803", driver.Broken, "different versions"},
				machine{healthy, "init:804", driver.Broken, "forward-compatibility"})
		}
		for _, m := range machines {
			t.Setenv("FAKE_FAIL", m.fail)
			log := new(rig.Log)
			d := v.driver(t, m.dir)
			p := lo.Must(platform.New(d, platform.Config{Logger: log.Logger()}))
			assert.Zero(t, p.DeviceCount()+p.DeviceCount())
			_, err := p.Probe()
			assert.Equal(t, m.state, v.state(d), err)
			assert.ErrorContains(t, err, m.says)
			assert.ErrorContains(t, err, filepath.Join(m.dir, v.files[0]))
			assert.Equal(t, 1, strings.Count(log.String(), "level=WARN"))
		}
	})
}

func TestLoaderGoesOnPastABadCandidate(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		old, good := v.build(t, v.old, 0), v.build(t, v.version, 0)
		d := v.driver(t, old, good)
		require.Equal(t, driver.Ready, v.state(d))
		found := d.(driver.Surveyor).Survey().Libraries[0]
		assert.Equal(t, filepath.Join(good, v.files[0]), found.Path)
		tried := lo.Reject(found.Tried, func(a driver.Attempt, _ int) bool { return a.Outcome == "not found" })
		require.Len(t, tried, 2)
		assert.Contains(t, tried[0].Outcome, "is needed")
		assert.Equal(t, driver.Attempt{Path: found.Path, Outcome: "loaded"}, tried[1])
	})
}

func TestLoaderReachesTheSystemsLibraryPastANamesake(t *testing.T) {
	if dir := os.Getenv("NAMESAKE"); dir != "" {
		_, err := backends.Config{Backend: "cuda", LibraryPath: []string{dir}}.Choose()
		require.NoError(t, err)
		return
	}
	// A library with a soname would shadow others for the rest of the process.
	v := vendor{name: "cuda", files: []string{"libcuda.so.1"}, flags: []string{"-Wl,-soname,libcuda.so.1"}}
	child := exec.Command(os.Args[0], "-test.run="+t.Name())
	child.Env = append(os.Environ(), "NAMESAKE="+v.build(t, 13000, 34), "LD_LIBRARY_PATH="+v.build(t, 13000, 0))
	output, err := child.CombinedOutput()
	assert.NoError(t, err, string(output))
}

func TestROCmIsNotReadyWithoutItsCompiler(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		v.files = v.files[:1]
		state := v.state(v.driver(t, v.build(t, v.version, 0)))
		assert.Equal(t, lo.Ternary(v.name == "rocm", driver.Broken, driver.Ready), state)
	})
}

// The fake fails a graph that has taken as many patches as would matter on HIP.
func TestPatchesDoNotPileUp(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		dir := v.build(t, v.version, 0)
		r := rig.New(t, v.driver(t, dir))
		require.NoError(t, replays(t, r, r.Stream, lo.RangeFrom(int32(0), 7000)...))
		require.NoError(t, r.Close(t.Context()))
		assert.Contains(t, logIn(dir), "live 0")
	})
}

func TestProbeLooksAgain(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		cfg := platform.Config{Logger: new(rig.Log).Logger()}
		p := lo.Must(platform.New(v.driver(t, v.build(t, v.version, 0)), cfg))
		t.Setenv("FAKE_FAIL", "init:100")
		require.Zero(t, p.DeviceCount())
		t.Setenv("FAKE_FAIL", "")
		assert.Zero(t, p.DeviceCount(), "the count is cached")
		assert.Equal(t, 2, lo.Must(p.Probe()))
		assert.Equal(t, 2, p.DeviceCount())
	})
}

func TestVisibilityVariablesAreExplained(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		t.Setenv("ROCR_VISIBLE_DEVICES", "1")
		t.Setenv("CUDA_VISIBLE_DEVICES", "1")
		_, err := v.driver(t, v.build(t, v.version, 100)).Devices()
		assert.ErrorContains(t, err, "CUDA_VISIBLE_DEVICES=1")
		if v.name == "rocm" {
			assert.ErrorContains(t, err, "ROCR_VISIBLE_DEVICES=1")
			assert.ErrorContains(t, err, "renumbers them from 0")
		}
	})
}

func clone(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
	out := s.Empty(in[0].DType(), in[0].Shape()...)
	s.Copy(out, in[0])
	return []*platform.Tensor{out}, nil
}

// replays captures a graph on the stream, and replays it on some values.
func replays(t *testing.T, p platform.Platform, s *platform.Stream, values ...int32) error {
	in := func(v int32) []*platform.Tensor {
		return []*platform.Tensor{lo.Must(platform.FromSlice(t.Context(), s, []int32{v}))}
	}
	g, err := p.Capture(t.Context(), s, platform.CaptureConfig{Step: clone, Inputs: in(0)})
	if err != nil {
		return err
	}
	defer g.Close()
	for _, v := range values {
		runtime.Gosched()
		out := lo.Must(g.Replay(t.Context(), s, in(v), nil))
		assert.Equal(t, v, lo.Must(platform.Item[int32](t.Context(), s, out[0])))
	}
	return nil
}

func TestOnlyTheDeviceInUseGetsAContext(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		dir := v.build(t, v.version, 0)
		p := lo.Must(platform.New(v.driver(t, dir), platform.Config{}))
		second := lo.Must(p.Device(1))
		assert.Equal(t, map[string]driver.Info{
			"cuda": {
				Name: "Fake 1", UUID: "GPU-62626262-6262-6262-6262-626262626262", PCI: "0000:01:00.0",
				Architecture: "sm_90", WarpSize: 32, Memory: 1 << 30, DriverVersion: "13.0",
			},
			"rocm": {
				Name: "Fake 1", UUID: "GPU-bbbbbbbbbbbbbbbb", PCI: "0000:01:00.0",
				Architecture: "gfx1100", WarpSize: 32, Memory: 1 << 30, DriverVersion: "6.3",
			},
		}[v.name], second.Info())
		assert.Nil(t, lo.Must(platform.DeviceWithContext(p)))

		var wg sync.WaitGroup
		for id := range int32(64) {
			wg.Go(func() {
				runtime.LockOSThread() // and so a new thread, which dies with the goroutine
				assert.NoError(t, second.Do(func() error {
					return replays(t, p, lo.Must(second.NewStream()), id, -id)
				}))
			})
		}
		wg.Wait()
		assert.Same(t, second, lo.Must(platform.DeviceWithContext(p)))
		require.NoError(t, p.Close(t.Context()))
		assert.False(t, lo.Must(second.HasContext()))
		wantLog := lo.Compact([]string{"context 1", "live 0", lo.Ternary(v.name == "cuda", "release 1", "")})
		assert.Equal(t, wantLog, logIn(dir))
	})
}

func TestGoroutinesHopBetweenTwoDevices(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		r := rig.New(t, v.driver(t, v.build(t, v.version, 0)))
		streams := []*platform.Stream{r.Stream, r.NewStream(1)}
		var wg sync.WaitGroup
		for id := range 64 {
			wg.Go(func() {
				for i := range 4 {
					s := streams[(id+i)%2]
					assert.NoError(t, replays(t, r, s, int32(id), int32(i)))
					assert.Equal(t, 1000+s.Device().Index(), lo.Must(s.Device().MemoryStats()).Free)
				}
			})
		}
		wg.Wait()

		there := lo.Must(streams[1].Empty(t.Context(), platform.Float32, 1))
		require.NoError(t, platform.Transfer(t.Context(), streams[1], there, r.Stream, r.Vector(7)))
		assert.Equal(t, float32(7), lo.Must(platform.Item[float32](t.Context(), streams[1], there)))
	})
}

func TestDoRestoresWhatWasCurrent(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		dir := v.build(t, v.version, 0)
		r := rig.New(t, v.driver(t, dir))
		first, second := r.Stream.Device(), r.NewStream(1).Device()
		// The fake logs the current device when asked to initialise with this in force.
		current := func() string {
			t.Setenv("FAKE_FAIL", "tell:1")
			lo.Must(v.driver(t, dir).Devices())
			t.Setenv("FAKE_FAIL", "")
			return lo.LastOrEmpty(logIn(dir))
		}
		require.NoError(t, second.Do(func() error {
			assert.Equal(t, "current 1", current())
			lo.Must(first.MemoryStats())
			assert.Equal(t, "current 1", current(), "after a call on another device")
			assert.Panics(t, func() {
				_ = first.Do(func() error {
					assert.Equal(t, "current 0", current())
					panic("foreign")
				})
			})
			assert.Equal(t, "current 1", current(), "after a nested Do")
			return nil
		}))
	})
}

func TestFailedCaptureLeavesTheDeviceUsable(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		dir := v.build(t, v.version, 0)
		r := rig.New(t, v.driver(t, dir))
		for failure, code := range map[string]int{
			"capture_begin": 900, "captured_work": 900, "invalidate": 901, "capture_end": 904, "graph_instantiate": 2,
		} {
			t.Setenv("FAKE_FAIL", fmt.Sprint(failure, ":", code))
			var cause *driver.Error
			require.ErrorAs(t, replays(t, r, r.Stream), &cause, failure)
			assert.Equal(t, code, cause.Code)
			t.Setenv("FAKE_FAIL", "")
			require.NoError(t, replays(t, r, r.Stream, 1, 2), failure)
		}
		require.NoError(t, r.Close(t.Context()))
		assert.Contains(t, logIn(dir), "live 0")
	})
}

func TestFatalCodeLosesOneDevice(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		r := rig.New(t, v.driver(t, v.build(t, v.version, 0)))
		x := r.Vector(1)
		t.Setenv("FAKE_FAIL", "event_query:700")
		_, first := platform.Item[float32](t.Context(), r.Stream, x)
		t.Setenv("FAKE_FAIL", "")
		require.ErrorIs(t, first, platform.ErrDeviceLost)
		assert.Same(t, first, r.Stream.Device().Health())
		assert.NoError(t, replays(t, r, r.NewStream(1), 1))
	})
}

func TestLimitsOfARuntime(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		r := rig.New(t, v.driver(t, v.build(t, lo.Ternary(v.name == "cuda", 12000, v.version), 0, "-DOLD")))
		require.NoError(t, replays(t, r, r.Stream, 1, 2), "the core needs no newer symbol")

		view := kernel.In("x", kernel.AnyDType).AsView()
		small := &kernel.Kernel{
			Name: "k", Params: []kernel.Param{view},
			Code: []kernel.Code{
				{Format: kernel.PTX, Data: []byte("x")},
				{Format: kernel.CodeObject, Data: []byte("x")},
			},
		}
		large := *small
		large.Params = lo.Times(29, func(int) kernel.Param { return view })
		err := r.Stream.Device().Load(&large)
		require.ErrorIs(t, err, platform.ErrUnsupported)
		assert.ErrorContains(t, err, lo.Ternary(v.name == "cuda", "version 12.1, and this is 12.0", "rocm takes 4096"))

		err = r.Do(func(s *platform.Scope) { s.Launch(small, platform.Cover(1<<32), r.Vector(1)) })
		assert.Equal(t, v.name == "rocm", err != nil, "%v", err)
	})
}

func TestGoKeepsItsSignals(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		received := make(chan os.Signal, 1)
		signal.Notify(received, syscall.SIGUSR1)
		defer signal.Stop(received)
		require.Equal(t, driver.Ready, v.state(v.driver(t, v.build(t, v.version, 0, "-DSIGNALS"))))

		// Either of the library's handlers would end the process.
		assert.Panics(t, func() { *lo.Empty[*int]() = 1 })
		require.NoError(t, syscall.Kill(os.Getpid(), syscall.SIGUSR1))
		assert.Equal(t, syscall.SIGUSR1, <-received)
	})
}
