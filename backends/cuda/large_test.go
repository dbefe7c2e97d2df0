//go:build cuda && cgo

package cuda_test

import (
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/runner"
)

// An index that wrapped at 2³¹ or 2³² would miss the one element that differs, near the end.
func TestTensorsOfMoreThanFourBillionElements(t *testing.T) {
	const n, odd = 1<<32 + 1024, 1<<32 + 1000
	r := rig.New(t, needGPU(t))
	ctx := t.Context()
	if r.Memory().Free < 64<<30 {
		t.Skip("this test needs 64 GiB of device memory")
	}
	x := lo.Must(r.Stream.Empty(ctx, platform.BFloat16, n))
	require.NoError(t, r.Do(func(s *platform.Scope) {
		ops.Fill(s, x, 1)
		ops.Fill(s, s.View(x, platform.Index(0, odd)), 5)
	}))

	run := lo.Must(runner.New(r, runner.Config{Logger: r.Log.Logger()}))
	for range 2 {
		out := lo.Must(run.Run(ctx, r.Stream, runner.Call{Op: "large", Inputs: []*platform.Tensor{x},
			Func: func(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
				y := s.Zeros(platform.BFloat16, n)
				s.Copy(y, ops.Add(s, in[0], in[0]))
				picked := ops.Gather(s, y, platform.Const(s, []int64{0, 1 << 31, odd, n - 1}))
				peaks := ops.Max(s, s.View(y, platform.Reshape(n/1024, 1024)), 1)
				return []*platform.Tensor{ops.Cast(s, picked, platform.Float32), ops.ArgMax(s, peaks, 0), y}, nil
			},
		}))
		assert.Equal(t, []float32{2, 2, 10, 2}, r.Read(out[0]))
		assert.EqualValues(t, odd/1024, lo.Must(platform.Item[int64](ctx, r.Stream, out[1])))
		element := r.View(out[2], platform.Index(0, odd))
		assert.Equal(t, kernel.ToBF16(10), lo.Must(platform.Item[kernel.BF16](ctx, r.Stream, element)))
		require.NoError(t, platform.Free(out...))
	}
	assert.Equal(t, 1, run.Stats().Hits)
}

func TestTransfersOfMoreThanTwoBillionElements(t *testing.T) {
	r := rig.New(t, needGPU(t))
	data := make([]uint8, 1<<31+8)
	data[len(data)-1] = 7
	x := lo.Must(platform.FromSlice(t.Context(), r.Stream, data))
	data[0], data[len(data)-1] = 1, 0
	require.NoError(t, platform.Download(t.Context(), r.Stream, x, data))
	assert.Equal(t, []uint8{0, 7}, []uint8{data[0], data[len(data)-1]})
}
