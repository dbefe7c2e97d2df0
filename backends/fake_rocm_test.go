//go:build cgo && cuda && rocm

package backends_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/collective"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
)

// These faults are of releases and libraries that the stand-in cannot run, or that it survives by luck.

const hip60, hip61, hip62 = 60032830, 60140091, 60241133

func onROCm(t *testing.T, test func(*testing.T, vendor)) {
	eachVendor(t, func(t *testing.T, v vendor) {
		if v.name == "rocm" {
			test(t, v)
		}
	})
}

// replayOnShortLivedStreams makes a patched replay on each of n new streams.
func replayOnShortLivedStreams(t *testing.T, r *rig.Rig, n int) {
	inputs := [][]*platform.Tensor{{r.Vector(1)}, {r.Vector(2)}}
	g := lo.Must(r.Capture(t.Context(), r.Stream, platform.CaptureConfig{Step: clone, Inputs: inputs[0]}))
	for i := range n {
		s := r.NewStream(0)
		out := lo.Must(g.Replay(t.Context(), s, inputs[i%2], nil))
		require.Equal(t, float32(1+i%2), lo.Must(platform.Item[float32](t.Context(), s, out[0])))
		require.NoError(t, platform.Free(out...))
		s.Close()
	}
}

func TestNoHandleOutlivesItsStream(t *testing.T) {
	onROCm(t, func(t *testing.T, v vendor) {
		dir := v.build(t, hip61, 0)
		r := rig.New(t, v.driver(t, dir))
		replayOnShortLivedStreams(t, r, 5000)
		require.NoError(t, r.Close(t.Context()))
		assert.Equal(t, []string{"context 0", "live 0"}, logIn(dir))
	})
}

func TestRetiredExecutablesAreFreedWhereOnlyASyncDoesIt(t *testing.T) {
	onROCm(t, func(t *testing.T, v vendor) {
		const replays, retired = 20_000, 20_000/2048 - 1 // the last to retire waits for the next
		dir := v.build(t, hip62, 0, "-DFREES_AT_SYNC")
		r := rig.New(t, v.driver(t, dir))
		replayOnShortLivedStreams(t, r, replays)
		freed := func() bool { return lo.Count(logIn(dir), "freed an executable 1") >= retired }
		assert.Eventually(t, freed, 20*time.Second, time.Millisecond)

		require.NoError(t, r.Close(t.Context()))
		assert.Equal(t, []string{"context 0", "live 0"}, lo.Without(logIn(dir), "freed an executable 1"))
	})
}

func TestModuleImageOutlivesGarbageCollection(t *testing.T) {
	if os.Getenv("GODEBUG") != "clobberfree=1" {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run="+t.Name())
		child.Env = append(os.Environ(), "GODEBUG=clobberfree=1")
		output, err := child.CombinedOutput()
		require.NoError(t, err, string(output))
		return
	}
	onROCm(t, func(t *testing.T, v vendor) {
		dir := v.build(t, v.version, 0)
		r := rig.New(t, v.driver(t, dir))
		runtime.GC()
		runtime.GC()
		require.NoError(t, r.Close(t.Context()))
		assert.Equal(t, []string{"context 0", "live 0"}, logIn(dir))
	})
}

func TestRocBLASIsUsedOnlyIfItHasKernelsForTheGPU(t *testing.T) {
	onROCm(t, func(t *testing.T, v vendor) {
		for file, used := range map[string]bool{
			"rocblas/library/TensileLibrary_lazy_gfx942.dat":  true,
			"rocblas/library/gfx942/TensileLibrary.dat":       true,
			"rocblas/2/library/TensileLibrary_gfx942.dat":     true,
			"rocblas/library/TensileLibrary_lazy_gfx90a.dat":  false,
			"rocblas/library/TensileLibrary_lazy_gfx9421.dat": false,
		} {
			r, dir := v.withExtra(t, v.version, "libhipblas.so.2", "hipblasGemmEx_v2")
			require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, file)), 0o700))
			require.NoError(t, os.WriteFile(filepath.Join(dir, file), nil, 0o600))
			square := r.View(r.Vector(make([]float32, 64*64)...), platform.Reshape(64, 64))
			require.NoError(t, r.Do(func(s *platform.Scope) { ops.MatMul(s, square, square) }))
			assert.Equal(t, used, len(logIn(dir)) > 0, file)
		}
	})
}

func TestCollectivesAreCapturedOnlyFromROCm61(t *testing.T) {
	onROCm(t, func(t *testing.T, v vendor) {
		for version, want := range map[int]error{hip60: platform.ErrUnsupported, hip61: nil} {
			r, _ := v.withExtra(t, version, "librccl.so.1", "unused")
			c := lo.Must(collective.Join(t.Context(), r.Stream, collective.Config{Size: 1}))
			x := []*platform.Tensor{r.Vector(1)}
			step := func(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
				return []*platform.Tensor{c.AllReduce(s, in[0], collective.Sum)}, nil
			}
			_, err := r.Capture(t.Context(), r.Stream, platform.CaptureConfig{Step: step, Inputs: x, Pool: r.NewPool()})
			require.ErrorIs(t, err, want)
			out := lo.Must(r.Stream.Run(t.Context(), step, x...))[0]
			assert.Equal(t, []float32{1}, r.Read(out), "eager ones still work")
		}
	})
}

func TestLibrariesAreFoundInAMDsWheels(t *testing.T) {
	onROCm(t, func(t *testing.T, v vendor) {
		_, built := v.withExtra(t, v.version, "librccl.so.1", "unused")
		t.Setenv("VIRTUAL_ENV", t.TempDir())
		wheel := os.ExpandEnv("$VIRTUAL_ENV/lib/python3.12/site-packages/_rocm_sdk_libraries_gfx94X_dcgpu")
		require.NoError(t, os.MkdirAll(wheel, 0o700))
		require.NoError(t, os.Symlink(built, filepath.Join(wheel, "lib")))
		assert.NotEmpty(t, surveyed(v.driver(t, v.build(t, v.version, 0)), "RCCL").Path)
	})
}
