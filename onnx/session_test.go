package onnx_test

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/cpu"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/onnx"
	b "github.com/reprise/reprise/onnx/internal/build"
	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/syncgate"
)

// largeLookup is lookup with a table of that many bytes.
func largeLookup(size int) []byte {
	return b.Model(b.Input("ids", b.I64, "n"), outputY,
		b.Floats("table", make([]float32, size/4), size/4), b.Node("Gather", "table ids", "y"))
}

func withIDs(ids ...int64) onnx.Inputs { return onnx.Inputs{"ids": onnx.NewArray(ids)} }

func TestWeightsAreOnTheDeviceOnce(t *testing.T) {
	const size = 16 << 20
	r := simRig(t)
	f := openBytes(t, r, largeLookup(size))
	for n := range 5 {
		f.infer(withIDs(make([]int64, n+1)...))
	}
	assert.Equal(t, 5, f.Runner().Stats().Graphs)
	assert.Less(t, r.Memory().Peak, size*3/2)
}

func TestSessionDoesNotKeepTheFile(t *testing.T) {
	const size = 32 << 20
	r := rig.New(t, rig.Null())
	before := liveHeap()
	f := openBytes(t, r, largeLookup(size))
	pinned := r.Memory().PinnedCached + r.Memory().PinnedInUse
	assert.Less(t, liveHeap()-before-pinned, size/2)
	assert.NoError(t, f.Close(t.Context()))
}

func TestHitDoesNoneOfTheModelsWork(t *testing.T) {
	allocations := func(nodes int) float64 {
		r := rig.New(t, rig.Null())
		f := openBytes(t, r, chainOf(nodes))
		x, err := r.Stream.Empty(t.Context(), platform.Float32, 4)
		require.NoError(t, err)
		return testing.AllocsPerRun(100, func() {
			outputs, err := f.Run(t.Context(), r.Stream, onnx.Inputs{"x": x})
			require.NoError(t, err)
			require.NoError(t, outputs.Free())
		})
	}
	assert.InDelta(t, allocations(1), allocations(300), 3)
}

func TestEagerRunFreesValues(t *testing.T) {
	const length = 1 << 14
	r := rig.New(t, cpu.New())
	openBytes(t, r, chainOf(100)).infer(withX(make([]float32, length)...))
	assert.LessOrEqual(t, r.Memory().Peak, 4*4*length)
	assert.Zero(t, r.Memory().InUse)
}

func TestOutputsAliasNothing(t *testing.T) {
	file := b.Model(inputX, b.Outputs("x w y twin y"), b.Floats("w", []float32{5}, 1),
		b.Node("Neg", "x", "y"), b.Node("Identity", "y", "twin"))
	want := map[string]float32{"x": 1, "w": 5, "y": -1, "twin": -1}
	onSimAndCPU(t, func(t *testing.T, r *rig.Rig) {
		f := openBytes(t, r, file)
		x := r.Vector(1)
		for range 3 {
			outputs, err := f.Run(t.Context(), r.Stream, onnx.Inputs{"x": x})
			require.NoError(t, err)
			require.Len(t, outputs, len(want))
			for name, output := range outputs {
				assert.Equal(t, []float32{want[name]}, r.Read(output), name)
				require.NoError(t, platform.Upload(t.Context(), r.Stream, output, []float32{99}))
			}
			require.NoError(t, outputs.Free())
		}
		assert.Equal(t, []float32{1}, r.Read(x))
	})
}

func TestConcurrentCalls(t *testing.T) {
	onSimAndCPU(t, func(t *testing.T, r *rig.Rig) {
		f := openModel(t, r, mustLoad(t, shapeArithmetic), onnx.Config{Concurrency: 4})
		var callers sync.WaitGroup
		for caller := range 4 {
			stream := r.NewStream(0)
			callers.Go(func() {
				for i := range 20 {
					outputs, err := f.Infer(t.Context(), stream, withX(repeated(float32(caller), 1+i%5)...))
					assert.NoError(t, err)
					y, err := onnx.Elements[float32](outputs["y"])
					assert.NoError(t, err)
					assert.Equal(t, repeated(float32(-caller), 1+i%5), y)
				}
			})
		}
		callers.Wait()
	})
}

func TestBucketsAndPrepare(t *testing.T) {
	model := mustLoad(t, b.Model(inputX, b.Output("y", b.F32, "n"), b.Output("least", b.F32, "1"),
		b.Node("Neg", "x", "y"), b.Node("ReduceMin", "x", "least")))
	buckets := map[string]onnx.Buckets{"n": {Sizes: []int{2, 4}, Fill: map[string]float64{"x": 100}}}
	onSimAndCPU(t, func(t *testing.T, r *rig.Rig) {
		f := openModel(t, r, model, onnx.Config{Buckets: buckets})
		require.NoError(t, f.Prepare(t.Context(), r.Stream, withX(0)))
		for n := 1; n <= 5; n++ {
			outputs := f.infer(withX(repeated(3, n)...))
			assert.Equal(t, vectorOf(repeated(-3, n)...).Float64s(), outputs["y"].Float64s())
			assert.Equal(t, []float64{3}, outputs["least"].Float64s())
		}
		if r.Name() == "sim" {
			assert.Equal(t, 2, f.Runner().Stats().Captures)
			assert.Equal(t, 4, f.Runner().Stats().Hits)
		}
	})
}

func TestCallInAStep(t *testing.T) {
	onSimAndCPU(t, func(t *testing.T, r *rig.Rig) {
		f := openBytes(t, r, doubling)
		step := func(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
			outputs := f.Call(s, onnx.Inputs{"x": ops.AddScalar(s, in[0], 1)})
			return []*platform.Tensor{ops.Neg(s, outputs["y"])}, nil
		}
		in := []*platform.Tensor{r.Vector(1, 2)}
		out, err := r.Stream.Run(t.Context(), step, in...)
		require.NoError(t, err)
		assert.Equal(t, []float32{-4, -6}, r.Read(out[0]))
		requireInvalid(t, r.Do(func(s *platform.Scope) { assert.Nil(t, f.Call(s, nil)) }), "takes the inputs")
		if r.Name() == "cpu" {
			return
		}

		graph, err := r.Capture(t.Context(), r.Stream, platform.CaptureConfig{Step: step, Inputs: in})
		require.NoError(t, err)
		defer graph.Close()
		out, err = graph.Replay(t.Context(), r.Stream, []*platform.Tensor{r.Vector(3, 4)}, nil)
		require.NoError(t, err)
		assert.Equal(t, []float32{-8, -10}, r.Read(out[0]))
	})
}

func TestSyncGate(t *testing.T) {
	gate, err := syncgate.New(syncgate.Config{Mode: platform.SyncRefuse})
	require.NoError(t, err)
	gate.Enable()
	r := simRig(t)
	model := mustLoad(t, shapeArithmetic)
	require.NoError(t, gate.Check(t.Context(), func(ctx context.Context) error {
		session, err := model.Open(ctx, r.Stream.Device(), onnx.Config{})
		require.NoError(t, err)
		for range 2 {
			outputs, err := session.Run(ctx, r.Stream, withX(1))
			require.NoError(t, err)
			require.NoError(t, outputs.Free())
			_, err = session.Infer(ctx, r.Stream, withX(1, 2))
			require.NoError(t, err)
		}
		outputs, err := session.Run(ctx, r.Stream, withX(1))
		require.NoError(t, err)
		_, err = onnx.Download(ctx, r.Stream, outputs["y"])
		require.Error(t, err, "the caller's own wait is refused")
		return session.Close(ctx)
	}))
	assert.Equal(t, 1, gate.Violations())
}
