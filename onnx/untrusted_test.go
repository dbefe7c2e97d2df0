package onnx_test

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/onnx"
	b "github.com/reprise/reprise/onnx/internal/build"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/pass"
)

const lfsPointer = "version https://git-lfs.github.com/spec/v1\noid sha256:0123456789abcdef\nsize 12345\n"

func TestCutFile(t *testing.T) {
	dir := t.TempDir()
	for length := range withFunctions {
		_, err := onnx.Load(writeFile(t, dir, "model.onnx", withFunctions[:length]))
		if length == len(callsOfFunctions) { // a cut between two messages leaves a sound file with unknown operators
			require.ErrorIs(t, err, platform.ErrUnsupported)
		} else {
			require.ErrorIs(t, err, platform.ErrInvalid, "cut at %d", length)
		}
	}
}

func TestCorruptFile(t *testing.T) {
	dir := t.TempDir()
	for i := range nestedIfs {
		file := bytes.Clone(nestedIfs)
		file[i] ^= 0x85
		_, err := onnx.Load(writeFile(t, dir, "model.onnx", file))
		requireKnownKind(t, err)
	}
}

func TestNotAFile(t *testing.T) {
	_, err := onnx.Load(t.TempDir())
	requireInvalid(t, err, "not a regular file")
	_, err = onnx.Load(filepath.Join(t.TempDir(), "missing.onnx"))
	require.ErrorIs(t, err, fs.ErrNotExist)
}

func TestUnsoundModels(t *testing.T) {
	graph := func(parts ...b.Fields) []byte { return b.Model(inputX, inputC, outputY, slices.Concat(parts...)) }
	negate := b.Node("Neg", "x", "y")
	deep := b.Outputs("x")
	for range 40 {
		deep = slices.Concat(b.Node("If", "c", "y", b.Then(deep), b.Else(b.Outputs("x"))), outputY)
	}
	cases := map[string]struct {
		file []byte
		want string
	}{
		"empty":        {nil, "no graph"},
		"text":         {[]byte("<html>Not found</html>"), "not ONNX"},
		"LFS pointer":  {[]byte(lfsPointer), "git lfs pull"},
		"no outputs":   {b.Model(inputX), "no outputs"},
		"cycle":        {graph(b.Node("Add", "x z", "y"), b.Node("Neg", "y", "z")), "cycle"},
		"unused cycle": {graph(negate, b.Node("Neg", "p", "q"), b.Node("Neg", "q", "p")), "cycle"},
		"cycle through a branch": {graph(b.Node("Neg", "y", "z"),
			b.Node("If", "c", "y", b.Then(b.Node("Abs", "z", "t"), b.Outputs("t")), b.Else(b.Outputs("x")))), "cycle"},
		"undefined value":  {graph(b.Node("Neg", "z", "y")), `nothing defines the value "z"`},
		"undefined output": {graph(), `nothing defines the value "y"`},
		"defined twice":    {graph(negate, negate), `"y" is defined twice`},
		"input redefined":  {graph(negate, b.Node("Neg", "y", "x")), `"x" is defined twice`},
		"missing input":    {graph(b.Node("Add", "x _", "y")), "lacks one of its first 2 inputs"},
		"wrong attribute":  {graph(b.Node("Softmax", "x", "y", b.Float("axis", 1))), "wrong type"},
		"uneven branches": {
			graph(b.Node("If", "c", "y", b.Then(b.Outputs("x x")), b.Else(b.Outputs("x")))), "then_branch has 2"},
		"too little data":       {graph(b.Floats("y", []float32{1}, 1<<30)), "and it has 4"},
		"too much data":         {graph(b.Floats("y", []float32{1, 2}, 1)), "and it has 8"},
		"negative dimensions":   {graph(b.Floats("y", []float32{1}, -1, -1)), `tensor "y"`},
		"overflowing dimension": {graph(b.Floats("y", nil, 1<<32, 1<<32)), `tensor "y"`},
		"deep nesting":          {b.Model(inputX, inputC, deep), "nested over 32 deep"},
		"recursion": {slices.Concat(graph(b.Node("local.f", "x", "y")),
			b.Function("f", "a", "r", b.Step("local.f", "a", "r"))), "calls itself"},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			_, err := loadBytes(t, c.file)
			requireInvalid(t, err, c.want)
		})
	}
}

// doublingCalls has functions that each call the one before twice, down to a first one with that body.
func doublingCalls(body ...b.Fields) []byte {
	const levels = 30
	functions := times(levels, func(i int) b.Fields {
		call := b.Step(numbered("local.f", i), "a", "")
		return b.Function(numbered("f", i+1), "a", "", call, call)
	})
	graph := b.Model(inputX, b.Outputs("x"), b.Node(numbered("local.f", levels), "x", ""))
	return slices.Concat(graph, functions, b.Function("f0", "a", "", body...))
}

func TestFunctionsThatMultiply(t *testing.T) {
	const many = 50_000
	calls := b.Model(inputX, b.Outputs("x"), bytes.Repeat(b.Node("local.f", "x", ""), many))
	either := b.Step("If", "a", "r", b.Reference("then_branch", "g"), b.Reference("else_branch", "g"))
	nested := b.Outputs("c")
	for range 25 {
		nested = slices.Concat(b.Node("local.either", "c", "y", b.Graph("g", nested)), outputY)
	}
	cases := map[string][]byte{
		"empty body":       doublingCalls(),
		"long name":        doublingCalls(b.Step("Neg", "a", strings.Repeat("n", 1<<20))),
		"long attribute":   doublingCalls(b.Step("Transpose", "a", "r", b.Ints("perm", make([]int, many)...))),
		"many inputs":      slices.Concat(calls, b.Function("f", nameList("a", many), "")),
		"graph attributes": slices.Concat(b.Model(inputC, nested), b.Function("either", "a", "r", either)),
	}
	for name, file := range cases {
		t.Run(name, func(t *testing.T) {
			_, err := loadBytes(t, file)
			requireInvalid(t, err, "with its functions written out")
		})
	}
}

// explosions compute y from the one-element value "size". Each reduces a value that has that many elements.
var explosions = map[string]b.Fields{
	"ConstantOfShape": b.Node("ConstantOfShape", "size", "vast"),
	"Expand":          b.Node("Expand", "one size", "vast"),
	"Tile":            b.Node("Tile", "one size", "vast"),
	"Range":           b.Node("Range", "zero size step", "vast"),
}

var aroundExplosion = slices.Concat(
	b.Floats("one", []float32{1}, 1), b.Int64("zero", 0), b.Int64("step", 1), b.Node("ReduceMax", "vast", "y"), outputY)

func TestConstantsThatExplodeAtOpen(t *testing.T) {
	r := simRig(t)
	for operator, node := range explosions {
		for _, size := range []int{1 << 31, 1 << 42, 1 << 62} {
			model := mustLoad(t, b.Model(b.Int64s("size", size), node, aroundExplosion))
			_, err := model.Open(t.Context(), r.Stream.Device(), onnx.Config{})
			requireInvalid(t, err, operator)
		}
	}
}

func TestValuesThatExplodeInACall(t *testing.T) {
	size := func(n int64) onnx.Inputs { return onnx.Inputs{"size": onnx.NewArray([]int64{n}), "x": vectorOf(1)} }
	onSimAndCPU(t, func(t *testing.T, r *rig.Rig) {
		for operator, node := range explosions {
			f := openBytes(t, r, b.Model(inputX, b.Input("size", b.I64, "1"), node, aroundExplosion))
			for _, n := range []int64{1 << 42, 1 << 62} {
				err := f.failure(size(n))
				require.ErrorContains(t, err, operator)
				requireKnownKind(t, err)
			}
			require.NoError(t, f.failure(size(3)), operator)
		}
	})
}

func TestHostValueThatExplodes(t *testing.T) {
	f := openBytes(t, simRig(t), b.Model(inputX, outputY, b.Input("size", b.I64, "1"), b.Int64s("one", 1),
		b.Node("Expand", "one size", "vast"), b.Node("ReduceMax", "vast", "shape"), b.Node("Expand", "x shape", "y")))
	err := f.failure(onnx.Inputs{"x": vectorOf(1), "size": onnx.NewArray([]int64{1 << 30})})
	requireInvalid(t, err, "on the host, which is the limit")
}

func TestUnsupportedWeightThatIsOnlyInspected(t *testing.T) {
	weight := b.Raw("w", b.Float8, []byte{1, 2}, 2)
	choose := b.Node("If", "c", "chosen", b.Then(b.Outputs("w")), b.Else(b.Outputs("x")))
	for name, nodes := range map[string]b.Fields{
		"shape":         b.Node("Shape", "w", "y"),
		"type":          b.Node("CastLike", "x w", "y"),
		"through an If": slices.Concat(choose, b.Node("Shape", "chosen", "y")),
	} {
		_, err := loadBytes(t, b.Model(inputX, inputC, outputY, weight, nodes))
		require.ErrorIs(t, err, platform.ErrUnsupported, name)
		assert.ErrorContains(t, err, `tensor "w" has the element type float8e4m3fn`)
	}
	mustLoad(t, b.Model(inputX, b.Outputs("x"), weight)) // one that nothing uses does no harm
}

func TestHostileNamesReachNoCodeOrPath(t *testing.T) {
	const hostile = "../../HOSTILE*/\"\x1b;"
	root := t.TempDir()
	model := mustLoad(t, b.Model(b.Input(hostile, b.F32, hostile), outputY,
		b.Node("Neg", hostile, hostile+"2", b.Name(hostile)), b.Node("Add", hostile+" "+hostile+"2", "y")))
	var cfg onnx.Config
	cfg.Runner.Passes.DumpDir = filepath.Join(root, "a", "b", "dumps")
	var code []byte
	cfg.Runner.Passes.Passes = append(pass.Fast(), pass.New("look", func(g *ir.Graph, _ pass.Env) error {
		code = g.Nodes[0].Kernel.Code[0].Data
		return nil
	}))
	f := openModel(t, simRig(t), model, cfg)
	f.infer(onnx.Inputs{hostile: vectorOf(1, 2)})
	assert.Contains(t, string(code), "neg")
	assert.NotContains(t, string(code), "HOSTILE")

	files := 0
	require.NoError(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		files++
		dump, err := os.ReadFile(path)
		assert.NotContains(t, strings.TrimPrefix(path, root), "HOSTILE")
		assert.NotContains(t, string(dump), "\x1b") // a dump names the node, in quotes
		return err
	}))
	assert.Positive(t, files)
	assert.NotContains(t, f.failure(nil).Error(), "\x1b")
}
