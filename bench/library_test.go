//go:build cgo && cuda

package bench

import (
	"math"
	"math/cmplx"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/bench/internal/cufft"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/runner"
)

const (
	// A batch of rows of complex values is 64 MiB.
	fftLength, fftBatch = 1024, 8192
	fftFloats           = 2 * fftLength * fftBatch
	mostFFTInputs       = 16

	// callsPerTurn is a multiple of every number of inputs, so that a turn ends with the last of them.
	callsPerTurn = 192
	warmUpTurns  = 3
	timedTurns   = 15
	// mostSlowdown is the target for each ratio.
	mostSlowdown = 1.15
)

// A contender makes callsPerTurn calls, and waits for the device.
type contender func()

// takeTurns returns the median microseconds for a call of each.
func takeTurns(contenders ...contender) []float64 {
	times := make([][]time.Duration, len(contenders))
	for turn := range warmUpTurns + timedTurns {
		for i, run := range contenders {
			elapsed := timed(run)
			if turn >= warmUpTurns {
				times[i] = append(times[i], elapsed)
			}
		}
	}
	return lo.Map(times, func(turns []time.Duration, _ int) float64 { return quantile(turns, 0.5) / callsPerTurn })
}

// A caller runs a step on rotating inputs. It holds the outputs of its latest calls, as a pipeline would.
type caller struct {
	b      *testing.B
	r      *rig.Rig
	runner *runner.Runner
	step   platform.Step
	inputs tensors
	// holds is how many calls' outputs are still held during the next call.
	holds int
	held  []tensors
}

func newCaller(b *testing.B, r *rig.Rig, capture platform.Switch, step platform.Step, inputs tensors) *caller {
	run, err := runner.New(r.Platform, runner.Config{Capture: capture, OwnPool: true})
	require.NoError(b, err)
	return &caller{b: b, r: r, runner: run, step: step, inputs: inputs}
}

func (c *caller) turn() {
	ctx := c.b.Context()
	for i := range callsPerTurn {
		if len(c.held) > c.holds {
			lo.Must0(platform.Free(c.held[0]...))
			c.held = c.held[1:]
		}
		at := i % len(c.inputs)
		call := runner.Call{Op: "step", Inputs: c.inputs[at : at+1], Func: c.step}
		c.held = append(c.held, lo.Must(c.runner.Run(ctx, c.r.Stream, call)))
	}
	lo.Must0(c.r.Stream.Sync(ctx))
}

// latest returns the outputs for the last input.
func (c *caller) latest() tensors { return c.held[len(c.held)-1] }

func (c *caller) close() {
	require.NoError(c.b, platform.Free(slices.Concat(c.held...)...))
	require.NoError(c.b, c.runner.Close(c.b.Context()))
}

// newFFTPlan skips the benchmark if there is no cuFFT.
func newFFTPlan(b *testing.B, r *rig.Rig, batch int) (plan *cufft.Plan) {
	if err := cufft.Load(); err != nil {
		b.Skipf("this benchmark needs cuFFT: %v", err)
	}
	device := r.Stream.Device()
	require.NoError(b, device.Do(func() (err error) {
		plan, err = cufft.NewPlan(fftLength, batch)
		return err
	}))
	b.Cleanup(func() { require.NoError(b, device.Do(plan.Close)) })
	return plan
}

// A foreignCall is [platform.Scope.Library] or [platform.Scope.Foreign].
type foreignCall func(s *platform.Scope, name string, reads, writes tensors, f kernel.Foreign)

func fftStep(plan *cufft.Plan, call foreignCall) platform.Step {
	return func(s *platform.Scope, in tensors) (tensors, error) {
		out := s.Empty(platform.Float32, fftFloats)
		call(s, "cufft", in, tensors{out, s.Empty(platform.Uint8, plan.Workspace)}, plan.Forward)
		return tensors{out}, s.Err()
	}
}

func addressOf(b *testing.B, r *rig.Rig, x *platform.Tensor) (address uint64) {
	require.NoError(b, r.Do(func(s *platform.Scope) {
		s.Foreign("address", tensors{x}, nil, func(n kernel.Native) error {
			address = n.Reads[0]
			return nil
		})
	}))
	return address
}

// newFFTPeer returns hand-written graphs that transform each input into out.
func newFFTPeer(b *testing.B, r *rig.Rig, inputs tensors, out *platform.Tensor) *cufft.Peer {
	plan := newFFTPlan(b, r, fftBatch)
	workspace := lo.Must(r.Stream.Empty(b.Context(), platform.Uint8, plan.Workspace))
	// A first transform outside any capture lets cuFFT load its kernels.
	require.NoError(b, r.Do(func(s *platform.Scope) {
		s.Foreign("cufft", inputs[:1], tensors{out, workspace}, plan.Forward)
	}))
	require.NoError(b, r.Stream.Sync(b.Context()))

	device := r.Stream.Device()
	peer := new(cufft.Peer)
	b.Cleanup(func() {
		require.NoError(b, device.Do(peer.Close))
		require.NoError(b, platform.Free(workspace))
	})
	to, scratch := addressOf(b, r, out), addressOf(b, r, workspace)
	for _, x := range inputs {
		from := addressOf(b, r, x)
		require.NoError(b, device.Do(func() error { return peer.Add(plan, from, to, scratch) }))
	}
	return peer
}

// requireTransform checks the last row of a batch against the definition of the transform.
func requireTransform(b *testing.B, input, output []float32) {
	input = input[len(input)-2*fftLength:]
	output = output[len(output)-2*fftLength:]
	for k := range fftLength {
		var want complex128
		for j := range fftLength {
			value := complex(float64(input[2*j]), float64(input[2*j+1]))
			want += value * cmplx.Rect(1, -2*math.Pi*float64(j*k%fftLength)/fftLength)
		}
		got := complex(float64(output[2*k]), float64(output[2*k+1]))
		require.Less(b, cmplx.Abs(got-want), 1e-2, "bin %d is %v, want %v", k, got, want)
	}
}

// BenchmarkLibraryFFT replays cuFFT on 64 MiB, in turns with hand-written graphs of the same transform.
func BenchmarkLibraryFFT(b *testing.B) {
	r := onGPU(b)
	plan := newFFTPlan(b, r, fftBatch)
	random := rand.New(rand.NewPCG(1, 2))
	noise := lo.Times(fftFloats+2*mostFFTInputs, func(int) float32 { return random.Float32() - 0.5 })
	values := func(input int) []float32 { return noise[2*input:][:fftFloats] }
	inputs := lo.Times(mostFFTInputs, func(i int) *platform.Tensor { return r.Vector(values(i)...) })
	peersOutput := lo.Must(r.Stream.Empty(b.Context(), platform.Float32, fftFloats))
	peer := newFFTPeer(b, r, inputs, peersOutput)

	for _, pattern := range []struct{ inputs, holds int }{{4, 0}, {mostFFTInputs, 2}} {
		rotating := inputs[:pattern.inputs]
		library := newCaller(b, r, platform.On, fftStep(plan, (*platform.Scope).Library), rotating)
		foreign := newCaller(b, r, platform.On, fftStep(plan, (*platform.Scope).Foreign), rotating)
		eager := newCaller(b, r, platform.Off, library.step, rotating)
		callers := []*caller{library, foreign, eager}
		for _, c := range callers {
			c.holds = pattern.holds
		}
		byHand := func() {
			lo.Must0(r.Stream.Device().Do(func() error { return peer.Run(pattern.inputs, callsPerTurn) }))
		}
		times := takeTurns(byHand, library.turn, foreign.turn, eager.turn)

		want := r.Read(peersOutput)
		requireTransform(b, values(pattern.inputs-1), want)
		for i, c := range callers {
			require.True(b, slices.Equal(want, r.Read(c.latest()[0])), "caller %d differs from the peer", i)
			c.close()
		}
		b.Logf("%d inputs, %d outputs held, µs: by hand %.1f, Library %.1f, Foreign %.1f, eager %.1f",
			pattern.inputs, pattern.holds, times[0], times[1], times[2], times[3])
		target(b, "Library, over the hand-written graph", times[1]/times[0], mostSlowdown)
	}
	require.NoError(b, platform.Free(append(inputs, peersOutput)...))
}
