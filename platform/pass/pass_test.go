package pass_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/platform/pass"
	"github.com/reprise/reprise/runner"
)

type tensors = []*platform.Tensor

func gated(s *platform.Scope, in tensors) (tensors, error) {
	return tensors{ops.Mul(s, ops.SiLU(s, in[0]), ops.ScaleAdd(s, 0.5, in[0], in[0]))}, nil
}

func Example() {
	ctx := context.Background()
	p := lo.Must(platform.New(sim.New(sim.Config{}), platform.Config{}))
	defer func() { lo.Must0(p.Close(ctx)) }()
	stream := lo.Must(lo.Must(p.Device(0)).NewStream())

	list := pass.New("list", func(g *ir.Graph, env pass.Env) error {
		for _, n := range g.Nodes {
			fmt.Println(n.Label(), "on", env.Device.Architecture, "for a", env.Config.DType, "model")
		}
		return nil
	})
	passes := pass.Config{Passes: append(pass.Default(), list), DType: kernel.BFloat16}
	run := lo.Must(runner.New(p, runner.Config{Passes: passes}))
	lo.Must(run.Run(ctx, stream, runner.Call{
		Op:     "gated",
		Inputs: tensors{lo.Must(platform.FromSlice(ctx, stream, []float32{1}))},
		Func:   gated,
	}))
	// Output: fused[3: ops_silu_dense ops_scale_add_dense ops_mul_dense] on sim for a bf16 model
}

func capture(
	t testing.TB, r *rig.Rig, name string, cfg pass.Config, step platform.Step, in ...*platform.Tensor,
) *platform.Graph {
	cfg.Logger = r.Log.Logger()
	g, err := r.Capture(t.Context(), r.Stream, platform.CaptureConfig{
		Name:     name,
		Step:     step,
		Inputs:   in,
		Pipeline: lo.Must(pass.NewManager(cfg)),
	})
	require.NoError(t, err)
	return g
}

func names(t *testing.T, dir string) []string {
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	return lo.FilterMap(entries, func(e os.DirEntry, _ int) (string, bool) {
		return strings.CutSuffix(e.Name(), ".txt")
	})
}

func TestDumpSettings(t *testing.T) {
	r := rig.New(t, sim.New(sim.Config{}))
	printing := slices.Insert(pass.Default(), 1, pass.Printer("mine"))
	for _, c := range []struct {
		env  map[string]string
		cfg  pass.Config
		want []string
	}{
		{
			nil,
			pass.Config{Disable: []string{" Fusion"}},
			[]string{"g.1.00-recorded", "g.1.01-copies", "g.1.02-dead-code"},
		},
		{
			map[string]string{"REPRISE_DUMP_STAGES": " Fusion , recorded,"},
			pass.Config{},
			[]string{"g.1.00-recorded", "g.1.03-fusion"},
		},
		{
			map[string]string{"REPRISE_DUMP_STAGES": "ALL"},
			pass.Config{DumpStages: []string{"copies"}, Passes: printing},
			[]string{"g.1.01-copies", "g.1.02-mine"},
		},
		{
			map[string]string{"RANK": "1", "WORLD_SIZE": "2", "SLURM_PROCID": "0", "SLURM_NTASKS": "1"},
			pass.Config{Passes: printing[1:2]},
			[]string{"g.1.rank1.00-recorded", "g.1.rank1.01-mine"},
		},
		{
			map[string]string{"SLURM_PROCID": "3", "SLURM_NTASKS": "4"},
			pass.Config{Passes: []pass.Pass{}},
			[]string{"g.1.rank3.00-recorded"},
		},
		{
			map[string]string{"OMPI_COMM_WORLD_RANK": "0", "OMPI_COMM_WORLD_SIZE": "1"},
			pass.Config{Passes: []pass.Pass{}},
			[]string{"g.1.00-recorded"},
		},
	} {
		t.Run(c.want[0], func(t *testing.T) {
			dir := t.TempDir()
			for name, value := range lo.Assign(c.env, map[string]string{"REPRISE_DUMP_DIR": dir}) {
				t.Setenv(name, value)
			}
			capture(t, r, "g", c.cfg, gated, r.Vector(1))
			assert.Equal(t, c.want, names(t, dir))
		})
	}
}

func TestBadSettingsAreRefused(t *testing.T) {
	for want, cfg := range map[string]pass.Config{
		"[recorded copies dead-code fusion all]": {DumpStages: []string{"fuse"}},
		"[copies dead-code fusion]":              {Disable: []string{"dce"}},
		"rank is 4 of 4":                         {Rank: 4, WorldSize: 4},
		"has no name":                            {Passes: []pass.Pass{nil}},
	} {
		_, err := pass.NewManager(cfg)
		require.ErrorIs(t, err, kernel.ErrInvalid)
		assert.ErrorContains(t, err, want)
	}
}

func TestNamesCannotEscapeOrOverwrite(t *testing.T) {
	r := rig.New(t, sim.New(sim.Config{}))
	dir := t.TempDir()
	for range 2 {
		cfg := pass.Config{DumpDir: dir, Passes: []pass.Pass{pass.Printer("/b")}, DumpStages: []string{"/b"}}
		capture(t, r, "../a\"\\\n", cfg, gated, r.Vector(1, 2))
	}
	require.Equal(t, []string{"___a___.1.01-_b", "___a___.2.01-_b"}, names(t, dir))
	contents := func(name string) string { return string(lo.Must(os.ReadFile(filepath.Join(dir, name)))) }
	assert.Contains(t, contents("___a___.1.01-_b.dot"), `digraph "../a\"\\\n" {`)
	const node = `1  t2:f32\[2\] = ops_scale_add_dense\(in0:f32\[2\], in0:f32\[2\], 0.5, 2\)`
	assert.Regexp(t, node+`  // \S+/pass_test.go:\d+\n`, contents("___a___.1.01-_b.txt"))

	capture(t, r, "g", pass.Config{DumpDir: filepath.Join(dir, "___a___.1.01-_b.txt")}, gated, r.Vector(1))
	assert.Contains(t, r.Log.String(), "a graph was not dumped")
}

func TestPassesAreTimed(t *testing.T) {
	r := rig.New(t, sim.New(sim.Config{}))
	run := lo.Must(runner.New(r, runner.Config{
		Capture: platform.On,
		Logger:  r.Log.Logger(),
		Passes:  pass.Config{Disable: []string{pass.Copies}},
	}))
	lo.Must(run.Run(t.Context(), r.Stream, runner.Call{Op: "g", Inputs: tensors{r.Vector(1)}, Func: gated}))
	assert.ElementsMatch(t, []string{pass.DeadCode, pass.Fusion}, lo.Keys(run.Stats().PassTimes))
	assert.Regexp(t, `level=DEBUG.*pass=fusion elapsed=\S+ nodes=1`, r.Log.String())
}

func TestFusionSplitsWhatHasTooManyParameters(t *testing.T) {
	r := rig.New(t, sim.New(sim.Config{}))
	// Each has strides of its own, and so parameters for them.
	in := lo.Times(60, func(i int) *platform.Tensor {
		values := slices.Repeat([]float32{float32(i)}, 9*(i+2))
		corner := []platform.View{platform.Reshape(3, 3, i+2), platform.Slice(1, 0, 2), platform.Slice(2, 0, 2)}
		return r.View(r.Vector(values...), corner...)
	})
	g := capture(t, r, "sum", pass.Config{}, func(s *platform.Scope, in tensors) (tensors, error) {
		sum := in[0]
		for _, x := range in[1:] {
			sum = ops.Add(s, sum, x)
		}
		return tensors{sum}, nil
	}, in...)
	assert.Equal(t, 2, g.Info().Nodes)
	out := lo.Must(g.Replay(t.Context(), r.Stream, in, nil))
	assert.Equal(t, slices.Repeat([]float32{59 * 60 / 2}, 12), r.Read(out[0]))
}

func TestUndefinedBytesThatAreIgnoredAreNoError(t *testing.T) {
	r := rig.New(t, sim.New(sim.Config{}))
	first := &kernel.Kernel{
		Name: "first", Params: []kernel.Param{
			kernel.Out("out", kernel.Float32),
			kernel.In("x", kernel.Float32),
			kernel.In("y", kernel.Float32),
		},
		Body:        func(c *kernel.Call) { copy(c.Args[0].Data, c.Args[1].Data) },
		Elementwise: &kernel.Elementwise{Func: func(v []float32) float32 { return v[0] }},
	}
	x := r.Vector(-1, 2)
	g := capture(t, r, "g", pass.Config{}, func(s *platform.Scope, in tensors) (tensors, error) {
		y := s.Empty(platform.Float32, 2)
		s.Launch(first, platform.Cover(2), y, in[0], y)
		return tensors{ops.ReLU(s, y)}, nil
	}, x)
	assert.Equal(t, []float32{0, 2}, r.Read(lo.Must(g.Replay(t.Context(), r.Stream, tensors{x}, nil))[0]))
}

// rewrite runs passes on a recording of two separate outputs, each a chain of two kernels.
func rewrite(t *testing.T, load func(*kernel.Kernel) error, passes ...pass.Pass) (g ir.Graph, log string, _ error) {
	r := rig.New(t, sim.New(sim.Config{}))
	capture(t, r, "g", pass.Config{Passes: []pass.Pass{pass.New("keep", func(recorded *ir.Graph, _ pass.Env) error {
		g = *recorded
		return nil
	})}}, func(s *platform.Scope, in tensors) (tensors, error) {
		return tensors{ops.Tanh(s, ops.ReLU(s, in[0])), ops.Tanh(s, ops.ReLU(s, in[0]))}, nil
	}, r.Vector(1))
	manager := lo.Must(pass.NewManager(pass.Config{Passes: passes, Logger: r.Log.Logger()}))
	_, err := manager.Run(&g, pass.Target{Load: load})
	return g, r.Log.String(), err
}

func TestPassCannotJoinSeparateOutputs(t *testing.T) {
	_, _, err := rewrite(t, nil, pass.New("cse", func(g *ir.Graph, _ pass.Env) error {
		g.Outputs[1] = g.Outputs[0]
		return nil
	}))
	assert.ErrorContains(t, err, "pass cse broke the graph: the outputs changed")
}

func TestKernelsThatDoNotCompileStayUnfused(t *testing.T) {
	for failure, warned := range map[error]bool{errors.New("syntax error"): true, platform.ErrUnsupported: false} {
		g, log, err := rewrite(t, func(*kernel.Kernel) error { return failure }, pass.Default()...)
		require.NoError(t, err)
		assert.Len(t, g.Nodes, 4)
		assert.Equal(t, warned, strings.Contains(log, "ops_tanh_dense"))
	}
}

// BenchmarkCapture records, optimises and plans a mix of nodes, on a driver that costs nothing.
func BenchmarkCapture(b *testing.B) {
	for _, nodes := range []int{1000, 10000} {
		b.Run(fmt.Sprint(nodes), func(b *testing.B) {
			r := rig.New(b, rig.Null())
			x := r.View(r.Vector(make([]float32, 64)...), platform.Reshape(8, 8))
			for b.Loop() {
				capture(b, r, "mix", pass.Config{}, func(s *platform.Scope, in tensors) (tensors, error) {
					h := in[0]
					for range nodes / 5 {
						copied := s.Empty(platform.Float32, 8, 8)
						s.Copy(copied, ops.Tanh(s, ops.Add(s, ops.MatMul(s, h, x), h)))
						ops.ReLU(s, copied)
						h = copied
					}
					return tensors{h}, nil
				}, x).Close()
			}
		})
	}
}
