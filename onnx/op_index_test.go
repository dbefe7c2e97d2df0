package onnx_test

import (
	"slices"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"

	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/onnx"
	b "github.com/reprise/reprise/onnx/internal/build"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/platform/pass"
)

// counting returns an array whose elements count up from first.
func counting(first float32, shape ...int) onnx.Array {
	count := lo.Reduce(shape, func(n, length, _ int) int { return n * length }, 1)
	return onnx.NewArray(lo.RangeFrom(first, count), shape...)
}

// An indexCase has the indices of a gather, or of a scatter if updates is set. The data is 4×7×3.
type indexCase struct {
	indices        []int64
	shape, updates []int
	regular        bool
}

// check compares constant indices with the same ones as an input, which always take the general kernel.
func (c indexCase) check(t *testing.T, r *rig.Rig, node b.Fields) {
	graph := slices.Concat(b.Input("x", b.F32, "4 7 3"), outputY, node)
	inputs := onnx.Inputs{"x": counting(0, 4, 7, 3)}
	if c.updates != nil {
		graph = append(graph, b.Input("u", b.F32, nameList("d", len(c.updates)))...)
		inputs["u"] = counting(100, c.updates...)
	}
	asserts := false
	inspect := pass.New("inspect", func(g *ir.Graph, _ pass.Env) error {
		asserts = slices.ContainsFunc(g.Nodes, func(n ir.Node) bool { return n.Asserts() })
		return nil
	})
	var cfg onnx.Config
	cfg.Runner.Passes.Passes = append(pass.Fast(), inspect)
	constant := mustLoad(t, b.Model(graph, b.Raw("i", b.I64, kernel.Bytes(c.indices), c.shape...)))
	got := openModel(t, r, constant, cfg).infer(inputs)
	assert.Equal(t, !c.regular, asserts)

	inputs["i"] = onnx.NewArray(c.indices, c.shape...)
	general := b.Model(graph, b.Input("i", b.I64, nameList("n", len(c.shape))))
	assert.Equal(t, openBytes(t, r, general).infer(inputs), got)
}

func TestGatherWithConstantIndices(t *testing.T) {
	for name, c := range map[string]indexCase{
		"one":                {indices: []int64{6}, shape: []int{1, 1}, regular: true},
		"a slice":            {indices: []int64{1, 3, 5}, shape: []int{3, 1}, regular: true},
		"windows":            {indices: []int64{1, 2, 3, 3, 4, 5}, shape: []int{2, 1, 3}, regular: true},
		"transposed windows": {indices: []int64{0, 2, 4, 1, 3, 5}, shape: []int{2, 3}, regular: true},
		"dilated windows":    {indices: []int64{0, 2, 3, 5}, shape: []int{2, 2}},
		"uneven at the end":  {indices: []int64{0, 1, 2, 1, 2, 4}, shape: []int{2, 3}},
		"falling":            {indices: []int64{2, 1, 0}, shape: []int{3}},
		"repeated":           {indices: []int64{2, 2}, shape: []int{2}, regular: true},
		"through zero":       {indices: []int64{-1, 0, 1}, shape: []int{3}},
	} {
		t.Run(name, func(t *testing.T) { c.check(t, simRig(t), b.Node("Gather", "x i", "y", b.Int("axis", -2))) })
	}
}

func TestScatterWithConstantIndices(t *testing.T) {
	square := []int64{1, 5, 1, 6, 2, 5, 2, 6}
	for name, c := range map[string]indexCase{
		"a row":     {indices: []int64{2}, shape: []int{1}, updates: []int{7, 3}, regular: true},
		"every row": {indices: []int64{0, 1, 2, 3}, shape: []int{4, 1}, updates: []int{4, 7, 3}, regular: true},
		"a square":  {indices: square, shape: []int{4, 2}, updates: []int{4, 3}, regular: true},
		"elements":  {indices: []int64{0, 3, 1, 0, 4, 1}, shape: []int{2, 3}, updates: []int{2}, regular: true},
		"a gap":     {indices: []int64{0, 2}, shape: []int{2, 1}, updates: []int{2, 7, 3}},
		"by column": {indices: []int64{1, 5, 2, 5, 1, 6, 2, 6}, shape: []int{4, 2}, updates: []int{4, 3}},
		"negative":  {indices: []int64{-1}, shape: []int{1, 1}, updates: []int{1, 7, 3}},
	} {
		t.Run(name, func(t *testing.T) { c.check(t, simRig(t), b.Node("ScatterND", "x i u", "y")) })
	}
	sum := indexCase{indices: square, shape: []int{4, 2}, updates: []int{4, 3}}
	sum.check(t, simRig(t), b.Node("ScatterND", "x i u", "y", b.Text("reduction", "add")))
}

func TestConstantIndexOutOfRangeFailsAnAssertion(t *testing.T) {
	for _, node := range []b.Fields{b.Node("Gather", "x i", "y"), b.Node("ScatterND", "x i x", "y")} {
		file := b.Model(inputX, outputY, b.Raw("i", b.I64, kernel.Bytes([]int64{1, 2}), 2, 1), node)
		r := simRig(t)
		assert.ErrorContains(t, openBytes(t, r, file).failure(withX(1, 2)), "the index is out of range")
	}
}
