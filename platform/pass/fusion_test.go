package pass_test

import (
	"bytes"
	"errors"
	"log/slog"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/internal/irtest"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/platform/pass"
)

func TestFusedKernelSeesAScalarThatALaterPassChanged(t *testing.T) {
	edit := pass.New("edit", func(g *ir.Graph, _ pass.Env) error {
		args := g.Nodes[0].Args
		for i := range args {
			if args[i].Bits == uint64(math.Float32bits(2)) {
				args[i].Bits = uint64(math.Float32bits(10))
			}
		}
		return nil
	})
	step := func(s *platform.Scope, in tensors) (tensors, error) {
		y := ops.ScaleAdd(s, 3, in[0], in[0])
		return tensors{ops.ScaleAdd(s, 2, y, in[0])}, nil
	}
	r := rig.New(t, sim.New(sim.Config{}))
	x := r.Vector(1)
	g := capture(t, r, "g", pass.Config{Passes: append(pass.Default(), edit)}, step, x)

	out, err := g.Replay(t.Context(), r.Stream, tensors{x}, nil)
	require.NoError(t, err)
	assert.Equal(t, []float32{41}, r.Read(out[0]))
}

func TestFusedKernelKeepsTheFirstLaunchStack(t *testing.T) {
	var stacks [][]uintptr
	look := pass.New("look", func(g *ir.Graph, _ pass.Env) error {
		stacks = append(stacks, g.Nodes[0].Stack)
		return nil
	})
	passes := append([]pass.Pass{look}, pass.Default()...)
	r := rig.With(t, sim.New(sim.Config{}), platform.Config{Debug: platform.Debug{LaunchStacks: platform.On}})
	capture(t, r, "g", pass.Config{Passes: append(passes, look)}, gated, r.Vector(1))

	require.NotEmpty(t, stacks[0])
	assert.Equal(t, stacks[0], stacks[1])
}

func TestFusionTakesOnlyFloat32AndTheTwoHalfTypes(t *testing.T) {
	var fused []kernel.DType
	for _, dtype := range kernel.DTypes() {
		typed := *fusable
		typed.Params = []kernel.Param{kernel.Out("out", dtype), kernel.In("x", dtype)}
		b := irtest.New(t)
		x := b.Buffer(ir.Input, dtype, 8)
		b.LaunchKernel(&typed, write(x), read(x))
		g := b.Graph()
		require.NoError(t, runPasses(g))
		if g.Nodes[0].Kernel != &typed {
			fused = append(fused, dtype)
		}
	}
	assert.Equal(t, []kernel.DType{kernel.Float32, kernel.Float16, kernel.BFloat16}, fused)
}

func TestFusedKernelTakesTheCallersTensorsSideBySide(t *testing.T) {
	binary := *fusable
	binary.Params = []kernel.Param{
		kernel.Out("out", kernel.Float32), kernel.In("x", kernel.Float32), kernel.In("w", kernel.Float32),
	}
	b := irtest.New(t)
	x := b.Input(8)
	y := x
	for range 3 {
		next := b.Temporary(8)
		b.LaunchKernel(&binary, write(next), read(y), read(b.Captured(8)))
		y = next
	}
	b.Return(y)
	g := b.Graph()
	require.NoError(t, runPasses(g))
	require.Len(t, g.Nodes, 1)
	assert.Equal(t, []ir.Arg{read(x), write(y)}, g.Nodes[0].Args[:2])
}

// The prebuilt kernels count their elements in row-major order, so a pass may give one an operand of another shape.
func TestPassMayReshapeAnOperand(t *testing.T) {
	flatten := pass.New("flatten", func(g *ir.Graph, _ pass.Env) (err error) {
		for i := range g.Nodes {
			ref := &g.Nodes[i].Args[1].Ref
			ref.Layout, err = ref.Layout.Reshape(-1)
		}
		return err
	})
	step := func(s *platform.Scope, in tensors) (tensors, error) {
		return tensors{ops.ReLU(s, ops.Cast(s, in[0], platform.Float32))}, nil
	}
	r := rig.New(t, sim.New(sim.Config{}))
	x := r.View(r.Vector(1, -2, 3, -4), platform.Reshape(2, 2))
	for _, passes := range [][]pass.Pass{{flatten}, append([]pass.Pass{flatten}, pass.Default()...)} {
		g := capture(t, r, "g", pass.Config{Passes: passes}, step, x)
		out, err := g.Replay(t.Context(), r.Stream, tensors{x}, nil)
		require.NoError(t, err)
		assert.Equal(t, []float32{1, 0, 3, 0}, r.Read(out[0]))
	}
}

// Each roll loads the one before it twice, so inlining them all would double the code every time.
func TestInliningDoesNotGrowExponentially(t *testing.T) {
	const rolls, length = 12, 16
	step := func(s *platform.Scope, in tensors) (tensors, error) {
		y := in[0]
		for range rolls {
			y = ops.Concat(s, 0, s.View(y, platform.Slice(0, 1, length)), s.View(y, platform.Slice(0, 0, 1)))
		}
		return tensors{y}, nil
	}
	codeBytes := 0
	measure := pass.New("measure", func(g *ir.Graph, _ pass.Env) error {
		for _, n := range g.Nodes {
			codeBytes += len(n.Kernel.Code[0].Data)
		}
		return nil
	})
	r := rig.New(t, sim.New(sim.Config{}))
	values := lo.RangeFrom(float32(0), length)
	x := r.Vector(values...)
	g := capture(t, r, "g", pass.Config{Passes: append(pass.Default(), measure)}, step, x)
	assert.Less(t, codeBytes, 100_000)

	out, err := g.Replay(t.Context(), r.Stream, tensors{x}, nil)
	require.NoError(t, err)
	assert.Equal(t, slices.Concat(values[rolls:], values[:rolls]), r.Read(out[0]))
}

func TestPassMayReshapeAnyOneTensor(t *testing.T) {
	cast := func(s *platform.Scope, in tensors) *platform.Tensor {
		return ops.Cast(s, s.View(in[0], platform.Transpose(0, 1)), platform.Float32)
	}
	gather := func(s *platform.Scope, in tensors) *platform.Tensor { return ops.Gather(s, in[0], in[1]) }
	r := rig.New(t, sim.New(sim.Config{}))
	x := r.View(r.Vector(1, 2, 3, 4), platform.Reshape(2, 2))
	indices := lo.Must(platform.FromSlice(t.Context(), r.Stream, []int32{1, 0, 0, 1}, 2, 2))
	for name, c := range map[string]struct {
		op   func(*platform.Scope, tensors) *platform.Tensor
		arg  int
		want []float32
	}{
		"the result of a strided copy": {cast, 0, []float32{1, 3, 2, 4}},
		"the result of a gather":       {gather, 0, []float32{3, 4, 1, 2, 1, 2, 3, 4}},
		"the indices of a gather":      {gather, 2, []float32{3, 4, 1, 2, 1, 2, 3, 4}},
	} {
		t.Run(name, func(t *testing.T) {
			flatten := pass.New("flatten", func(g *ir.Graph, _ pass.Env) (err error) {
				ref := &g.Nodes[0].Args[c.arg].Ref
				ref.Layout, err = ref.Layout.Reshape(-1)
				return err
			})
			step := func(s *platform.Scope, in tensors) (tensors, error) { return tensors{c.op(s, in)}, nil }
			for _, passes := range [][]pass.Pass{{flatten}, append([]pass.Pass{flatten}, pass.Default()...)} {
				g := capture(t, r, "g", pass.Config{Passes: passes}, step, x, indices)
				out, err := g.Replay(t.Context(), r.Stream, tensors{x, indices}, nil)
				require.NoError(t, err)
				assert.Equal(t, c.want, r.Read(out[0]))
			}
		})
	}
}

func TestFaultyExpressionLeavesOnlyItsOwnGroupUnfused(t *testing.T) {
	faulty := *fusable
	faulty.Name = "faulty"
	faulty.Elementwise = &kernel.Elementwise{Expr: "undeclared(x)"}
	b := irtest.New(t)
	for i, second := range []*kernel.Kernel{&faulty, fusable} {
		length := 7 + i // which keeps the two chains apart
		between, out := b.Temporary(length), b.Temporary(length)
		b.LaunchKernel(fusable, write(between), read(b.Input(length)))
		b.LaunchKernel(second, write(out), read(between))
		b.Return(out)
	}
	load := func(k *kernel.Kernel) error {
		if bytes.Contains(k.Code[0].Data, []byte("undeclared")) {
			return errors.New("it does not compile")
		}
		return nil
	}
	g := b.Graph()
	manager := lo.Must(pass.NewManager(pass.Config{Logger: slog.New(slog.DiscardHandler)}))
	_, err := manager.Run(g, pass.Target{Load: load})
	require.NoError(t, err)
	assert.Equal(t, []string{"fusable", "faulty", "fused[2: fusable]"}, labels(g))
}

// Only an sm_90 GPU would show a mistake here, and then only now and then.
func TestProductReadsEarlyOnlyWhatTheGraphNeverWrites(t *testing.T) {
	r := rig.New(t, sim.New(sim.Config{}))
	out, err := r.Stream.Run(t.Context(), func(s *platform.Scope, _ tensors) (tensors, error) {
		return tensors{ops.Full(s, platform.Float16, 1, 8, 8), ops.Full(s, platform.Float16, 2, 8, 8)}, nil
	})
	require.NoError(t, err)
	x, weight := out[0], out[1]
	readsEarly := func(right func(s *platform.Scope, input *platform.Tensor) *platform.Tensor) (early bool) {
		look := pass.New("look", func(g *ir.Graph, _ pass.Env) error {
			source := string(g.Nodes[len(g.Nodes)-1].Kernel.Code[0].Data)
			require.Contains(t, source, "direct_product")
			early = strings.Contains(source, ", true>(\n")
			return nil
		})
		step := func(s *platform.Scope, in tensors) (tensors, error) {
			return tensors{ops.Linear(s, in[0], right(s, in[0]), nil, nil)}, nil
		}
		capture(t, r, "g", pass.Config{Passes: append(pass.Default(), look)}, step, x)
		return early
	}

	assert.True(t, readsEarly(func(*platform.Scope, *platform.Tensor) *platform.Tensor { return weight }))
	assert.False(t, readsEarly(func(_ *platform.Scope, input *platform.Tensor) *platform.Tensor { return input }))
	assert.False(t, readsEarly(func(s *platform.Scope, _ *platform.Tensor) *platform.Tensor {
		return ops.Exp(s, weight)
	}))
	assert.False(t, readsEarly(func(s *platform.Scope, input *platform.Tensor) *platform.Tensor {
		ops.Copy(s, weight, ops.Exp(s, input))
		return weight
	}))
}
