package conformance

import (
	"math/rand/v2"
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/pass"
)

// fusionOfRandomBitCasts expects the same bits fused and unfused from steps that read and write one tensor's bytes as
// several types. Their arithmetic is exact, so pass.Fast must give those bits too.
func fusionOfRandomBitCasts(t *caseEnv) {
	for seed := range lo.Ternary[uint64](t.caps.GoBodies, 100, 3) {
		t.scoped(func() {
			run := func(cfg pass.Config) (results []uint8) {
				in := []*tensor{upload(t, lo.RangeFrom[int32](0x01020304, 32), 4, 8)}
				out := t.own(t.captureWith(cfg, randomBitCasts(seed), in...).Replay(t.ctx, t.stream, in, nil))
				for _, x := range slices.Concat(out, in) {
					bytes := t.view(x, platform.BitCast(platform.Uint8))
					results = append(results, read[uint8](t, t.stream, bytes)...)
				}
				return results
			}
			want := run(without(pass.Fusion, pass.Copies))
			for _, passes := range [][]pass.Pass{pass.Default(), pass.Fast()} {
				got := run(pass.Config{Passes: passes})
				t.expect(slices.Equal(got, want), "seed %d: the bytes are %v, and unfused are %v", seed, got, want)
			}
		})
	}
}

func randomBitCasts(seed uint64) platform.Step {
	return func(s *scope, in []*tensor) ([]*tensor, error) {
		e := &expression{s: s, random: rand.New(rand.NewPCG(seed, 0)), values: slices.Clone(in)}
		for range 10 {
			dtype := oneOf(e, platform.Uint8, platform.Int8, platform.Int32, platform.Int32, platform.Int64)
			x := s.View(e.recent(), platform.BitCast(dtype))
			other := s.View(oneOf(e, e.values...), platform.BitCast(dtype))
			switch e.random.IntN(6) {
			case 0:
				x = ops.AddScalar(s, x, 100)
			case 1:
				x = ops.Add(s, x, other)
			case 2:
				ops.Copy(s, x, ops.AddScalar(s, other, 77))
			case 3:
				x = ops.Flip(s, x, e.dimOf(x))
			case 4:
				x = ops.Full(s, dtype, 3, x.Shape()...)
			default:
				copied := s.Empty(dtype, x.Shape()...)
				s.Copy(copied, x)
				x = copied
			}
			e.values = append(e.values, x)
		}
		return []*tensor{lo.LastOrEmpty(e.values), e.recent()}, nil
	}
}
