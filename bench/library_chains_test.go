//go:build cgo && cuda

package bench

import (
	_ "embed"
	"slices"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

//go:embed link.cu
var linkSource []byte

var linkKernel = &kernel.Kernel{
	Name: "chain_link",
	Params: []kernel.Param{
		kernel.Out("out", kernel.Float32), kernel.In("x", kernel.Float32), kernel.Scalar("n", kernel.Int32),
	},
	Code: []kernel.Code{{Format: kernel.Source, Data: linkSource}},
}

const chainCount, chainLinks, chainWidth = 4, 16, 2 * fftLength

// chainsStep records the chains a link of each at a time, and calls extra once they all have that many links.
func chainsStep(links int, extra func(*platform.Scope)) platform.Step {
	return func(s *platform.Scope, in tensors) (tensors, error) {
		ends := slices.Repeat(in, chainCount)
		for link := 1; link <= chainLinks; link++ {
			for i, x := range ends {
				ends[i] = s.Empty(platform.Float32, chainWidth)
				s.Launch(linkKernel, platform.Cover(chainWidth), ends[i], x, chainWidth)
			}
			if link == links {
				extra(s)
			}
		}
		return ends, s.Err()
	}
}

// BenchmarkLibraryChains replays four independent chains of small kernels, alone and with one foreign node.
func BenchmarkLibraryChains(b *testing.B) {
	r := onGPU(b)
	plan := newFFTPlan(b, r, 1)
	ramp := lo.Times(chainWidth, func(i int) float32 { return float32(i % 7) })
	x, signal, spectrum := r.Vector(ramp...), r.Vector(ramp...), r.Vector(ramp...)
	state := r.Vector(0)
	workspace := lo.Must(r.Stream.Empty(b.Context(), platform.Uint8, plan.Workspace))

	nothing := func(kernel.Native) error { return nil }
	emptyLibrary := func(s *platform.Scope) { s.Library("empty", tensors{state}, tensors{state}, nothing) }
	emptyForeign := func(s *platform.Scope) { s.Foreign("empty", nil, nil, nothing) }
	smallFFT := func(s *platform.Scope) {
		s.Library("cufft", tensors{signal}, tensors{spectrum, workspace}, plan.Forward)
	}
	rows := []struct {
		name string
		step platform.Step
	}{
		{"alone", chainsStep(0, nil)},
		{"beside an empty Library", chainsStep(chainLinks/2, emptyLibrary)},
		{"beside a small FFT in a Library", chainsStep(chainLinks/2, smallFFT)},
		{"before an empty Foreign", chainsStep(chainLinks, emptyForeign)},
		{"joined halfway by an empty Foreign", chainsStep(chainLinks/2, emptyForeign)},
	}
	var callers []*caller
	for _, row := range rows {
		callers = append(callers, newCaller(b, r, platform.On, row.step, tensors{x}))
	}
	times := takeTurns(lo.Map(callers, func(c *caller, _ int) contender { return c.turn })...)

	requireTransform(b, ramp, r.Read(spectrum))
	want := lo.Map(ramp, func(v float32, _ int) float32 { return v + chainLinks })
	for i, c := range callers {
		for _, end := range c.latest() {
			require.Equal(b, want, r.Read(end), rows[i].name)
		}
		c.close()
		b.Logf("four chains %s: %.1f µs", rows[i].name, times[i])
		if i > 0 {
			target(b, "    over their time alone", times[i]/times[0], mostSlowdown)
		}
	}
	require.NoError(b, platform.Free(x, signal, spectrum, state, workspace))
}
