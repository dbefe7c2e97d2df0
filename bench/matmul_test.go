package bench

import (
	"math/rand/v2"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

// BenchmarkMatMul multiplies two 4096×4096 bf16 matrices of standard normal values. matmul.py
// runs it beside PyTorch.
func BenchmarkMatMul(b *testing.B) {
	const n, warmUp = 4096, 20
	r := onGPU(b)
	random := rand.New(rand.NewPCG(1, 2))
	in := lo.Times(2, func(int) *platform.Tensor {
		values := lo.Times(n*n, func(int) kernel.BF16 { return kernel.ToBF16(float32(random.NormFloat64())) })
		return lo.Must(platform.FromSlice(b.Context(), r.Stream, values, n, n))
	})
	step := func(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
		return []*platform.Tensor{ops.MatMul(s, in[0], in[1])}, nil
	}
	g := lo.Must(r.Capture(b.Context(), r.Stream, platform.CaptureConfig{Step: step, Resident: in}))

	measure := func(name string, multiply func() ([]*platform.Tensor, error)) {
		b.Run(name, func(b *testing.B) {
			repeat := func(count int) {
				for range count {
					lo.Must0(platform.Free(lo.Must(multiply())...))
				}
				require.NoError(b, r.Stream.Sync(b.Context()))
			}
			repeat(warmUp)
			b.ResetTimer()
			repeat(b.N)
			b.ReportMetric(2*n*n*n*float64(b.N)/b.Elapsed().Seconds()/1e12, "TFLOP/s")
		})
	}
	measure("eager", func() ([]*platform.Tensor, error) { return r.Stream.Run(b.Context(), step, in...) })
	measure("replay", func() ([]*platform.Tensor, error) { return g.Replay(b.Context(), r.Stream, nil, in) })
}
