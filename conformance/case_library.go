package conformance

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"

	"github.com/samber/lo"

	"github.com/reprise/reprise/internal/intercept"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

func libraryCases() []testCase {
	stalls := []requirement{graphs, async, mapped}
	return []testCase{
		define("clone/library-uses-large-tensors-in-place", libraryUsesLargeTensorsInPlace, graphs),
		define("clone/library-writes-a-large-input-in-place", libraryWritesALargeInputInPlace, graphs),
		define("clone/library-copies-what-never-comes-back", libraryCopiesWhatNeverComesBack, graphs),
		define("ops/blas-uses-large-tensors-in-place", blasUsesLargeTensorsInPlace, opsKernels, graphs, blasLibrary),
		define("clone/replays-never-call-a-foreign-function", replaysNeverCallAForeignFunction, graphs),
		define("pool/library-in-place-follows-the-pool", libraryInPlaceFollowsThePool, graphs),
		define("pool/library-in-place-serves-many-callers", libraryInPlaceServesManyCallers, graphs),
		define("failure/library-that-refuses-is-copied-for", libraryThatRefusesIsCopiedFor, graphs),
		define("assert/library-in-place-counts-its-replays", libraryInPlaceCountsItsReplays,
			graphs, opsKernels, reportsAssertions),
		define("pass/chains-run-beside-a-library", chainsRunBesideALibrary, graphs),
		define("pass/foreign-node-joins-the-lanes", foreignNodeJoinsTheLanes, stalls...),
		define("collective/graphs-are-one-chain", collectiveGraphsAreOneChain, graphs, collectives),
	}
}

const (
	// bulk is the length of a tensor that is costly to copy. To be quick, kernels use only its first element.
	bulk      = 4 << 20
	bulkBytes = 4 * bulk
	// patientReplays is more replays than any case here needs until its tensors are used in place.
	patientReplays = 200
)

func enqueueNothing(kernel.Native) error { return nil }

func firstOf(s *scope, x *tensor) *tensor { return s.View(x, platform.Slice(0, 0, 1)) }

// bulky returns a tensor of that length whose first element is the value.
func (t *caseEnv) bulky(length int, value float32) *tensor {
	x := t.ownOne(t.stream.Empty(t.ctx, platform.Float32, length))
	t.setFirst(x, value)
	return x
}

func (t *caseEnv) setFirst(x *tensor, value float32) {
	from := t.vector(value)
	t.noError(t.do(t.stream, func(s *scope) { s.Copy(firstOf(s, x), from) }))
}

func (t *caseEnv) expectFirstOn(on *platform.Stream, x *tensor, want float32) {
	first := t.view(x, platform.Slice(0, 0, 1))
	t.expectValuesOn(on, first, want)
	t.noError(platform.Free(first))
}

// libraryStep gives 2·(x + 1) in the first element. Between the two, f is handed the input and the output.
func (t *caseEnv) libraryStep(f kernel.Foreign) platform.Step {
	return single(func(s *scope, x *tensor) *tensor {
		out := s.Empty(platform.Float32, bulk)
		first := t.affineInto(s, firstOf(s, out), 1, firstOf(s, x), 0, firstOf(s, x), 1)
		s.Library("library", []*tensor{x, out}, []*tensor{out}, f)
		t.affineInto(s, first, 2, first, 0, first, 0)
		return out
	})
}

// replayAndFree expects the first element of a replay's output.
func (t *caseEnv) replayAndFree(g *platform.Graph, x *tensor, want float32) {
	out := t.replay(g, x)
	t.expectFirstOn(t.stream, out, want)
	t.noError(platform.Free(out))
}

// untilCopying calls replay until the graph copies no more than that many bytes.
func (t *caseEnv) untilCopying(g *platform.Graph, bytes int, replay func()) {
	for range patientReplays {
		replay()
		if g.Info().CopyBytes <= bytes {
			return
		}
	}
	t.expect(false, "a replay still copies %d bytes, want %d", g.Info().CopyBytes, bytes)
}

// The inputs rotate, and each output is held until the next replay has been made.
func libraryUsesLargeTensorsInPlace(t *caseEnv) {
	inputs := []*tensor{t.bulky(bulk, 0), t.bulky(bulk, 1)}
	var given []uint64
	g := t.capture(t.libraryStep(func(n kernel.Native) error {
		given = append(given, n.Reads[0])
		return nil
	}), inputs[0])
	t.expect(g.Info().CopyBytes == 2*bulkBytes, "the first replay would copy %d bytes", g.Info().CopyBytes)

	held := t.replay(g, inputs[1])
	round := func() (copied int) {
		for i, x := range inputs {
			var out *tensor
			t.gated(platform.SyncRefuse, func(ctx context.Context) {
				out = t.own(g.Replay(ctx, t.stream, []*tensor{x}, nil))[0]
			})
			copied += g.Info().CopyBytes
			t.expectFirstOn(t.stream, held, float32(4-2*i))
			t.noError(platform.Free(held))
			held = out
		}
		return copied
	}
	for rounds := 0; round() > 0; rounds++ {
		t.expect(rounds < patientReplays, "replays still copy %d bytes", g.Info().CopyBytes)
	}
	for _, x := range inputs {
		t.expect(slices.Contains(given, t.address(x)), "the library was never given an input's own address")
	}

	calls := t.spy.during(func() { t.expect(round()+round() == 0, "replays copy again") })
	t.expect(calls[intercept.BeginCapture] == 0 && calls[intercept.Launch] == 2*len(inputs),
		"four replays made %d captures and %d launches", calls[intercept.BeginCapture], calls[intercept.Launch])

	t.noError(platform.Free(held))
	t.setFirst(inputs[0], 10)
	t.replayAndFree(g, inputs[0], 22)
	t.replayAndFree(g, t.bulky(bulk, 20), 42)
	t.expect(g.Info().CopyBytes >= bulkBytes, "a new input is said to cost %d bytes of copies", g.Info().CopyBytes)
}

func libraryWritesALargeInputInPlace(t *caseEnv) {
	x := t.bulky(bulk, 0)
	g := t.capture(func(s *scope, in []*tensor) ([]*tensor, error) {
		s.Library("library", in, in, enqueueNothing)
		t.addInPlace(s, firstOf(s, in[0]), 1)
		return nil, nil
	}, x)
	var replays float32
	t.untilCopying(g, 0, func() {
		t.own(g.Replay(t.ctx, t.stream, []*tensor{x}, nil))
		replays++
	})
	t.expectFirstOn(t.stream, x, replays)
}

// The input is a window that slides along a signal. The output's address does come back.
func libraryCopiesWhatNeverComesBack(t *caseEnv) {
	const hop, windows = 4, 24
	signal := t.bulky(bulk+hop*windows, 0)
	g := t.capture(t.libraryStep(enqueueNothing), t.view(signal, platform.Slice(0, 0, bulk)))
	calls := t.spy.during(func() {
		for i := range windows {
			window := t.view(signal, platform.Slice(0, hop*i, hop*i+bulk))
			t.setFirst(window, float32(i))
			t.replayAndFree(g, window, float32(2*i+2))
		}
	})
	t.expect(g.Info().CopyBytes == bulkBytes, "a replay copies %d bytes, want only the input's", g.Info().CopyBytes)
	t.expect(calls[intercept.BeginCapture] == 1, "the graph was lowered %d more times", calls[intercept.BeginCapture])
}

// The library multiplies a small matrix at the start of a large tensor.
func blasUsesLargeTensorsInPlace(t *caseEnv) {
	const n = 16
	var plan driver.Plan
	t.noError(t.device.Do(func() (err error) {
		m := driver.Matrix{Stride: n, Alignment: kernel.MaxAlign}
		plan, err = t.caps.BLAS.Plan(driver.Product{DType: platform.Float32, M: n, N: n, K: n, A: m, B: m})
		return err
	}))
	weights := draw(1, 0, n, n)
	w := t.matrix(weights, platform.Float32, matrixLayout{})
	step := single(func(s *scope, x *tensor) *tensor {
		out := s.Empty(platform.Float32, bulk)
		s.Library("product", []*tensor{x, w}, []*tensor{out, s.Empty(platform.Uint8, plan.Workspace)}, plan.Enqueue)
		return out
	})
	corner := []platform.View{platform.Slice(0, 0, n*n), platform.Reshape(n, n)}
	x := t.bulky(bulk, 0)
	t.noError(platform.Free(t.own(t.stream.Run(t.ctx, step, x))...)) // the library sets itself up
	g := t.capture(step, x)

	seed := uint64(1)
	t.untilCopying(g, 0, func() {
		seed++
		a := draw(seed, 0, n, n)
		values := t.matrix(a, platform.Float32, matrixLayout{})
		t.noError(t.do(t.stream, func(s *scope) { s.Copy(s.View(x, corner...), values) }))
		out := t.replay(g, x)
		product := t.view(out, corner...)
		t.expectNear(product, platform.Float32, multiplied(a, weights), sumSlack)
		t.noError(platform.Free(out, product))
	})
}

// Not even a library node beside it has the graph lowered again.
func replaysNeverCallAForeignFunction(t *caseEnv) {
	calls := 0
	library := t.libraryStep(enqueueNothing)
	x := t.bulky(bulk, 1)
	g := t.capture(func(s *scope, in []*tensor) ([]*tensor, error) {
		s.Foreign("foreign", in, nil, func(kernel.Native) error {
			calls++
			return nil
		})
		return library(s, in)
	}, x)
	for range 16 {
		t.replayAndFree(g, x, 4)
	}
	t.expect(calls == 1, "the function was called %d times", calls)
	t.expect(g.Info().CopyBytes == 2*bulkBytes, "a replay copies %d bytes", g.Info().CopyBytes)
}

func libraryInPlaceFollowsThePool(t *caseEnv) {
	library := t.libraryStep(enqueueNothing)
	x := t.bulky(bulk, 1)
	bias := t.vector(10)
	g := t.capture(func(s *scope, in []*tensor) ([]*tensor, error) {
		inPool := t.sum(s, bias, firstOf(s, in[0]))
		out, err := library(s, in)
		first := firstOf(s, out[0])
		t.affineInto(s, first, 1, first, 1, inPool, 0)
		return out, err
	}, x)
	replay := func() { t.replayAndFree(g, x, 15) }
	t.untilCopying(g, 0, replay)

	larger := t.capture(t.largeStep(3*bulkBytes), bias)
	replay()
	t.expect(g.Info().CopyBytes > 0, "a graph that was lowered in the pool's old block is still in use")
	t.untilCopying(g, 0, replay)

	larger.Close()
	t.noError(t.device.Trim(t.allowed()))
	t.untilCopying(g, 0, replay)

	t.noError(platform.Free(bias))
	_, err := g.Replay(t.ctx, t.stream, []*tensor{x}, nil)
	t.errorIs(err, platform.ErrStale)
}

func libraryInPlaceServesManyCallers(t *caseEnv) {
	const callers = 3
	inputs := lo.Times(callers, func(i int) *tensor { return t.bulky(bulk, float32(i)) })
	addresses := lo.Map(inputs, func(x *tensor, _ int) uint64 { return t.address(x) })
	var inPlace atomic.Bool
	f := t.concurrentStep(2, t.libraryStep(func(n kernel.Native) error {
		if slices.Contains(addresses, n.Reads[0]) {
			inPlace.Store(true)
		}
		return nil
	}))
	f.prime(t.bulky(bulk, 0))
	t.parallel(callers, func(i int) {
		s := t.newStream()
		for call := 0; call < 16 || !inPlace.Load(); call++ {
			t.expect(call < patientReplays, "no caller's input is used in place")
			out := f.on(s, inputs[i])[0]
			t.expectFirstOn(s, out, float32(2*i+2))
			t.noError(platform.Free(out))
		}
	})
}

func libraryThatRefusesIsCopiedFor(t *caseEnv) {
	calls := 0
	x := t.bulky(bulk, 1)
	g := t.capture(t.libraryStep(func(kernel.Native) error {
		calls++
		if calls > 1 {
			return errors.New("the plan is gone")
		}
		return nil
	}), x)
	for range 20 {
		t.replayAndFree(g, x, 4)
	}
	t.noError(g.Err())
	t.expect(calls == 2 && g.Info().CopyBytes == 2*bulkBytes,
		"the function was called %d times, and a replay copies %d bytes", calls, g.Info().CopyBytes)
	warnings := t.logs.at(slog.LevelWarn)
	t.expect(len(warnings) == 1, "the warnings are %q, want one", warnings)
}

// Replays that copy and replays that do not share one count, by which a failure finds its request.
func libraryInPlaceCountsItsReplays(t *caseEnv) {
	good, bad := t.bulky(bulk, 1), t.bulky(bulk, -1)
	g := t.capture(func(s *scope, in []*tensor) ([]*tensor, error) {
		s.Library("library", in, in, enqueueNothing)
		return []*tensor{t.nonNegative(s, firstOf(s, in[0]))}, nil
	}, good)
	mixed := func() {
		before, failed, after := t.replay(g, good), t.replay(g, bad), t.replay(g, good)
		t.noError(t.readback(before))
		t.expectAssertions(t.readback(failed), 1)
		t.noError(t.readback(after))
	}
	// The good input is seen twice as often, so it is the first to be used in place.
	t.untilCopying(g, 4, mixed)
	t.untilCopying(g, 4, func() { t.expectAssertions(t.readback(t.replay(g, bad)), 1) })
	mixed()
}

func chainsRunBesideALibrary(t *caseEnv) {
	x := t.vector(1)
	ends := t.zeros(4)
	state := t.zeros(1)
	g := t.captureClosure(func(s *scope) {
		for i, end := range ends {
			if i == len(ends)/2 {
				s.Library("library", state, state, enqueueNothing)
			}
			t.branch(s, end, x)
		}
	})
	t.expectLanes(g, len(ends)+1)
	t.own(g.Replay(t.ctx, t.stream, nil, nil))
	for _, end := range ends {
		t.expectValues(end, 1+branchLength)
	}
}

// One lane before the foreign node is stalled, in each place in turn. Nothing but that node makes the later lanes wait
// for it, and they are all that the stream waits for.
func foreignNodeJoinsTheLanes(t *caseEnv) {
	const lanes = 3
	stall := *t.kernels.stall
	stall.Params = []kernel.Param{kernel.InOut("flag", kernel.Int32)}
	x := t.vector(1)
	before, after := t.zeros(lanes-1), t.zeros(lanes)
	for place := range lanes {
		b := t.newBarrier()
		g := t.captureClosure(func(s *scope) {
			for _, end := range before[:place] {
				t.branch(s, end, x)
			}
			s.Launch(&stall, oneThread, b.flag)
			for _, end := range before[place:] {
				t.branch(s, end, x)
			}
			s.Foreign("foreign", nil, nil, enqueueNothing)
			for i, end := range after {
				t.branch(s, end, before[i%len(before)])
			}
		})
		t.expectLanes(g, lanes)
		t.expect(t.spy.leaves() == g.Info().Lanes, "%d lanes end in %d nodes", g.Info().Lanes, t.spy.leaves())
		t.expectJoinAt((lanes-1)*branchLength + 1)

		t.own(g.Replay(t.ctx, t.stream, nil, nil))
		t.expectBlocked(t.stream)
		b.release()
		for _, end := range after {
			t.expectValues(end, 1+2*branchLength)
		}
	}
}

// expectJoinAt expects the node that was added to the latest capture in that place to follow all the earlier nodes, and
// to be followed by all the later ones.
func (t *caseEnv) expectJoinAt(place int) {
	t.spy.mu.Lock()
	defer t.spy.mu.Unlock()
	nodes := lo.Keys(t.spy.parents)
	slices.Sort(nodes)
	join := nodes[place]
	followed := lo.FlatMap(nodes[:place+1], func(n driver.Node, _ int) []driver.Node { return t.spy.parents[n] })
	t.expect(lo.Every(followed, nodes[:place]), "the foreign node does not follow every lane")
	for _, n := range nodes[place+1:] {
		follows := slices.ContainsFunc(t.spy.parents[n], func(parent driver.Node) bool { return parent >= join })
		t.expect(follows, "node %d does not follow the foreign node", n)
	}
}

func collectiveGraphsAreOneChain(t *caseEnv) {
	_, reduce := t.singleRank()
	x := t.vector(1)
	ends := t.zeros(3)
	g, err := t.platform.Capture(t.ctx, t.stream, platform.CaptureConfig{
		Inputs: []*tensor{x},
		Pool:   t.platform.NewPool(),
		Step: func(s *scope, in []*tensor) ([]*tensor, error) {
			for _, end := range ends {
				t.branch(s, end, in[0])
			}
			return reduce(s, in)
		},
	})
	t.noError(err)
	t.cleanup(g.Close)
	t.expect(g.Info().Lanes == 1, "the graph has %d lanes", g.Info().Lanes)
	t.expectValues(t.replay(g, x), 2)
}
