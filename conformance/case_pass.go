package conformance

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/pass"
)

func passCases() []testCase {
	cases := []testCase{
		define("pass/dead-code", deadCodeIsRemoved, graphs),
		define("pass/redundant-copies", redundantCopiesAreRemoved, graphs),
		define("pass/order-survives-a-removal", orderSurvivesARemoval, graphs),
		define("pass/broken-pass-is-named", brokenPassIsNamed, graphs),
		define("pass/dump-names-the-rank", dumpNamesTheRank, graphs),
		define("pass/fusion-keeps-the-bits", fusionKeepsTheBits, graphs, opsKernels),
		define("pass/fusion-respects-overlap", fusionRespectsOverlap, graphs, opsKernels),
		define("pass/long-unfused-chain", longUnfusedChain, graphs, opsKernels),
		define("pass/large-tensors-are-not-copied", largeTensorsAreNotCopied, graphs),
		define("pass/branches-run-side-by-side", branchesRunSideBySide, graphs),
	}
	// pool/random-programs has them all on.
	all := []string{pass.Copies, pass.DeadCode, pass.Fusion}
	for _, off := range append(lo.Chunk(all, 1), all) {
		name := "pass/random-programs-without-" + lo.Ternary(len(off) == 1, off[0], "any")
		cases = append(cases, define(name, func(t *caseEnv) { randomProgramsWithout(t, off...) }, graphs))
	}
	return cases
}

func (t *caseEnv) tryCapture(cfg pass.Config, step platform.Step, in ...*tensor) (*platform.Graph, error) {
	cfg.Logger = slog.New(t.logs)
	passes, err := pass.NewManager(cfg)
	t.noError(err)
	g, err := t.platform.Capture(t.ctx, t.stream, platform.CaptureConfig{
		Name:     "step",
		Step:     step,
		Inputs:   in,
		Pipeline: passes,
	})
	if err == nil {
		t.cleanup(g.Close)
	}
	return g, err
}

func (t *caseEnv) captureWith(cfg pass.Config, step platform.Step, in ...*tensor) *platform.Graph {
	g, err := t.tryCapture(cfg, step, in...)
	t.noError(err)
	return g
}

func without(passes ...string) pass.Config { return pass.Config{Disable: passes} }

// expectShrinks expects a pass to take a step from one number of nodes to another, with the same result.
func (t *caseEnv) expectShrinks(name string, from, to int, step platform.Step, x *tensor, want ...float32) {
	off := t.captureWith(without(name), step, x)
	on := t.captureWith(without(), step, x)
	t.expect(off.Info().Nodes == from && on.Info().Nodes == to,
		"%s took %d nodes to %d, not %d to %d", name, off.Info().Nodes, on.Info().Nodes, from, to)
	t.expectValues(t.replay(off, x), want...)
	t.expectValues(t.replay(on, x), want...)
}

func deadCodeIsRemoved(t *caseEnv) {
	t.expectShrinks(pass.DeadCode, 3, 2, single(func(s *scope, x *tensor) *tensor {
		m := t.addInPlace(s, t.affine(s, 0, x, 5), 2)
		t.affine(s, 9, m, 0)
		return m
	}), t.vector(1), 7)
}

func redundantCopiesAreRemoved(t *caseEnv) {
	copyOf := func(s *scope, x *tensor) *tensor {
		y := s.Empty(x.DType(), x.Shape()...)
		s.Copy(y, x)
		return y
	}
	t.expectShrinks(pass.Copies, 4, 1, single(func(s *scope, x *tensor) *tensor {
		return copyOf(s, t.affine(s, 2, copyOf(s, copyOf(s, x)), 0))
	}), t.vector(1, 2), 2, 4)

	// This copy is needed, since its source changes afterwards.
	t.expectShrinks(pass.Copies, 4, 4, single(func(s *scope, x *tensor) *tensor {
		y := t.affine(s, 1, x, 0)
		before := copyOf(s, y)
		return t.sum(s, before, t.addInPlace(s, y, 10))
	}), t.vector(1, 2), 12, 14)
}

func orderSurvivesARemoval(t *caseEnv) {
	const n = 1 << 14
	removeMiddle := pass.New("remove-middle", func(g *ir.Graph, _ pass.Env) error {
		g.Nodes = slices.Delete(g.Nodes, 1, 2)
		return nil
	})
	x := upload(t, ramp(0, n))
	g := t.captureWith(pass.Config{Passes: []pass.Pass{removeMiddle}}, single(func(s *scope, x *tensor) *tensor {
		return t.affine(s, 2, t.addInPlace(s, t.affine(s, 1, x, 1), 100), 0)
	}), x)
	t.expect(g.Info().Nodes == 2 && g.Info().Lanes == 1, "the graph is %+v", g.Info())
	t.expectValues(t.replay(g, x), lo.Times(n, func(i int) float32 { return 2 * float32(i+1) })...)
}

func brokenPassIsNamed(t *caseEnv) {
	step := single(func(s *scope, x *tensor) *tensor { return t.affine(s, 2, t.affine(s, 1, x, 1), 0) })
	for want, damage := range map[string]func(*ir.Graph){
		"there is no buffer 99": func(g *ir.Graph) { g.Nodes[0].Args[1].Ref.Buffer = 99 },
		"runs past the end":     func(g *ir.Graph) { g.Nodes[1].Args[1].Ref.Offset = 4 },
		"nothing writes it":     func(g *ir.Graph) { g.Nodes = g.Nodes[1:] },
		"writes more":           func(g *ir.Graph) { g.Nodes[0].Args[0].Ref = g.Nodes[0].Args[1].Ref },
		"outputs changed":       func(g *ir.Graph) { g.Outputs = nil },
		"arguments for":         func(g *ir.Graph) { g.Nodes[0].Args = g.Nodes[0].Args[:2] },
		"panic":                 func(*ir.Graph) { panic(errPlanted) },
	} {
		vandal := pass.New("vandal", func(g *ir.Graph, _ pass.Env) error {
			damage(g)
			return nil
		})
		_, err := t.tryCapture(pass.Config{Passes: append([]pass.Pass{vandal}, pass.Default()...)}, step, t.vector(1))
		t.errorContains(err, "pass vandal", want)
	}
	t.noError(t.device.Health())
}

func dumpNamesTheRank(t *caseEnv) {
	for world, want := range map[int]string{4: "step.1.rank2.02-dead-code", 1: "step.1.02-dead-code"} {
		dir, err := os.MkdirTemp("", "reprise-dump-")
		t.noError(err)
		t.cleanup(func() { _ = os.RemoveAll(dir) })
		cfg := pass.Config{DumpDir: dir, DumpStages: []string{pass.DeadCode}, Rank: 2 % world, WorldSize: world}
		t.captureWith(cfg, t.affineStep(2, 0), t.vector(1))

		paths, err := filepath.Glob(filepath.Join(dir, "*"))
		t.noError(err)
		expectEqual(t, paths, []string{filepath.Join(dir, want+".dot"), filepath.Join(dir, want+".txt")})
		t.expect(strings.Contains(strings.Join(t.logs.at(slog.LevelInfo), "\n"), paths[0]), "the path was not logged")
	}
}

// fuses reports whether the device can run generated kernels.
func (t *caseEnv) fuses() bool { return t.caps.GoBodies || t.compiles() }

// expectSameBits expects a replay to give the bytes that the step gives eagerly.
func (t *caseEnv) expectSameBits(g *platform.Graph, step platform.Step, in ...*tensor) {
	eager := t.own(t.stream.Run(t.ctx, step, in...))
	replayed := t.own(g.Replay(t.ctx, t.stream, in, nil))
	for i := range eager {
		t.expect(bytes.Equal(t.fetch(eager[i]).Data, t.fetch(replayed[i]).Data),
			"output %d, %v, differs from the eager one", i, eager[i])
	}
}

func fusionKeepsTheBits(t *caseEnv) {
	unary := []func(*scope, *tensor) *tensor{ops.ReLU, ops.Tanh, ops.Sigmoid, ops.SiLU, ops.GELU}
	binary := []func(*scope, *tensor, *tensor) *tensor{
		ops.Add, ops.Sub, ops.Mul, ops.Div, func(s *scope, x, y *tensor) *tensor { return ops.ScaleAdd(s, 0.3, x, y) },
	}
	// Each operation feeds each of the other kind, where a compiler would be tempted to contract them.
	step := func(s *scope, in []*tensor) (out []*tensor, _ error) {
		for i, f := range unary {
			x := in[0]
			for j := range binary {
				x = binary[(i+j)%len(binary)](s, f(s, x), in[1+j%2])
			}
			out = append(out, x)
		}
		return out, nil
	}
	for _, c := range []struct {
		dtype platform.DType
		how   placement
		shape []int
	}{
		{platform.Float32, dense, []int{1031}},
		{platform.Float16, scattered, []int{17, 19}},
		{platform.BFloat16, dense, []int{1031}},
	} {
		in := []*tensor{
			t.place(draw(1, 40, c.shape...), c.dtype, c.how).tensor,
			t.place(draw(2, 40, c.shape...), c.dtype, dense).tensor,
			t.place(draw(3, 0), c.dtype, dense).tensor,
		}
		g := t.captureWith(without(), step, in...)
		t.expect(g.Info().Nodes == lo.Ternary(t.fuses(), 1, 50), "50 elementwise nodes became %d", g.Info().Nodes)
		t.expectSameBits(g, step, in...)
	}
	t.expect(len(t.logs.at(slog.LevelWarn)) == lo.Ternary(t.fuses(), 0, 1),
		"the warnings are %q", t.logs.at(slog.LevelWarn))

	// A large, aligned tensor takes wide loads.
	for _, dtype := range []platform.DType{platform.Float32, platform.BFloat16} {
		misaligned := t.place(draw(4, 40, 1<<17), dtype, dense).tensor
		clone := single(func(s *scope, x *tensor) *tensor { return ops.Cast(s, x, dtype) })
		large := t.own(t.stream.Run(t.ctx, clone, misaligned))
		square := single(func(s *scope, x *tensor) *tensor {
			return ops.Add(s, ops.Mul(s, x, x), s.View(x, platform.Index(0, 1)))
		})
		t.expectSameBits(t.captureWith(without(), square, large...), square, large...)
	}
}

func fusionRespectsOverlap(t *caseEnv) {
	step := single(func(s *scope, x *tensor) *tensor {
		y := ops.Tanh(s, x)
		flipped := ops.Add(s, y, s.View(y, platform.Transpose(0, 1)))
		return ops.Mul(s, ops.Sub(s, flipped, s.View(flipped, platform.Index(0, 0))), ops.MatMul(s, x, x))
	})
	x := t.place(draw(1, 0, 37, 37), platform.Float32, dense).tensor
	g := t.captureWith(without(), step, x)
	t.expect(g.Info().Nodes == lo.Ternary(t.fuses(), 2, 5), "the graph has %d nodes", g.Info().Nodes)
	t.expectSameBits(g, step, x)
}

// Where kernels start early, each must still see all that the one before it wrote.
func longUnfusedChain(t *caseEnv) {
	const n = 150
	step := single(func(s *scope, x *tensor) *tensor {
		for range 12 {
			x = ops.ScaleAdd(s, 0.5, s.View(x, platform.Transpose(0, 1)), ops.Tanh(s, x))
		}
		return x
	})
	g := t.captureWith(without(pass.Fusion), step, upload(t, ramp(0, n*n), n, n))
	for seed := range uint64(3) {
		t.expectSameBits(g, step, upload(t, draw(seed, 0, n, n).float32s(), n, n))
	}
}

func largeTensorsAreNotCopied(t *caseEnv) {
	const n = mebibyte
	f := t.newStep(single(func(s *scope, x *tensor) *tensor { return t.affine(s, 1, t.addInPlace(s, x, 1), 1) }))
	var in, out []*tensor
	f.threeRounds(func(round float32) {
		in = append(in, upload(t, ramp(round, n)))
		out = append(out, f.call(in[len(in)-1]))
	})
	for round := range out {
		t.expectValues(in[round], ramp(float32(round+1), n)...)
		t.expectValues(out[round], ramp(float32(round+2), n)...)
	}
	copied := f.runner.Stats().BytesCopied
	t.expect((copied == 0) == t.caps.NodeUpdate, "replays copied %d bytes", copied)
}

func branchesRunSideBySide(t *caseEnv) {
	const lanes, n = 8, 1000
	step := func(s *scope, in []*tensor) ([]*tensor, error) {
		shared := t.affine(s, 1, in[0], 1)
		ends := lo.Times(lanes, func(lane int) *tensor {
			x := shared
			for range 12 {
				x = t.affine(s, 1, x, float32(lane))
			}
			return x
		})
		t.addInPlace(s, shared, 1e6) // it has to wait for every lane's first read
		return append(ends, t.sum(s, ends[0], ends[lanes-1]), shared), nil
	}
	g := t.capture(step, upload(t, ramp(0, n)))
	t.expectLanes(g, lanes)
	for _, from := range ramp(0, 3) {
		out := t.own(g.Replay(t.ctx, t.stream, []*tensor{upload(t, ramp(from, n))}, nil))
		for lane, y := range out[:lanes] {
			t.expectValues(y, ramp(from+1+12*float32(lane), n)...)
		}
		sums := lo.Map(ramp(from+1, n), func(v float32, _ int) float32 { return 2*v + 12*(lanes-1) })
		t.expectValues(out[lanes], sums...)
		t.expectValues(out[lanes+1], ramp(from+1+1e6, n)...)
	}
}
