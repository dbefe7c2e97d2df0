package codegen_test

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/codegen"
	"github.com/reprise/reprise/internal/irtest"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

var update = flag.Bool("update", false, "write the golden files instead of comparing with them")

// A builder writes programs over new tensors.
type builder struct {
	*codegen.Program
	graph *irtest.Builder
}

func newBuilder(t *testing.T, name string) builder { return builder{codegen.New(name), irtest.New(t)} }

func (b builder) tensor(dtype kernel.DType, shape ...int) codegen.Tensor {
	return b.Tensor(b.graph.Buffer(ir.Input, dtype, shape...))
}

// examples has a program for each golden file, at a size n.
var examples = map[string]func(b builder, n int){
	"bias": func(b builder, n int) {
		out, x := b.tensor(kernel.Float16, n, 1536), b.tensor(kernel.Float16, n, 1536)
		bias := b.tensor(kernel.Float16, 1536)
		at := b.Loops(codegen.Outer, n, 1536)
		out.At(at...).Store(x.At(at...).Load().Widen().Add(bias.At(at...).Load().Widen()))
	},
	"gather": func(b builder, n int) {
		out, table, rows := b.tensor(kernel.Uint8, n, 3), b.tensor(kernel.Uint8, n, 3), b.tensor(kernel.Int64, n)
		at := b.Loops(codegen.Outer, n, 3)
		row := rows.At(at[0]).Load()
		ok := row.Less(b.Size(n))
		out.At(at...).Store(table.At(codegen.Index{}, at[1]).Along(0, row).If(ok).Load())
	},
	"softmax": func(b builder, n int) {
		out, x := b.tensor(kernel.Float32, 64*n, 128), b.tensor(kernel.Float32, 64*n, 128)
		row, column := b.Loop(codegen.Outer, 64*n), b.Loop(codegen.Inner, 128)
		v := x.At(row, column).Load()
		share := codegen.Exp.Of(v.Sub(v.Reduce(codegen.Max)))
		out.At(row, column).Store(share.Div(share.Reduce(codegen.Add)))
	},
	"column_sums": func(b builder, n int) {
		out, x := b.tensor(kernel.Int64, 384), b.tensor(kernel.Int64, n, 384)
		column, row := b.Loop(codegen.Outer, 384), b.Loop(codegen.Inner, n)
		out.At(column).Store(x.At(row, column).Load().Reduce(codegen.Add))
	},
	"convolution": func(b builder, n int) {
		out, x := b.tensor(kernel.BFloat16, 64, n), b.tensor(kernel.BFloat16, 8, n)
		w := b.tensor(kernel.BFloat16, 64, 8, 3)
		place, output := b.Loop(codegen.Row, n), b.Loop(codegen.Column, 64)
		input, tap := b.Loop(codegen.Inner, 8), b.Loop(codegen.Inner, 3)
		source := place.Plus(tap).Shift(-1)
		window := x.At(input, source).If(b.Within(source, n)).Load()
		out.At(output, place).Store(b.Dot(window, w.At(output, input, tap).Load(), nil))
	},
	"small_product": func(b builder, n int) {
		out, x := b.tensor(kernel.Float16, n/256, 1152), b.tensor(kernel.Float16, n/256, 384)
		w, bias := b.tensor(kernel.Float16, 1152, 384), b.tensor(kernel.Float16, 1152)
		row, column, term := b.Loop(codegen.Row, n/256), b.Loop(codegen.Column, 1152), b.Loop(codegen.Inner, 384)
		sum := b.Dot(x.At(row, term).Load(), w.At(column, term).Load(), nil)
		out.At(row, column).Store(sum.Add(bias.At(column).Load().Widen()))
	},
	"attention": func(b builder, n int) {
		out, x := b.tensor(kernel.Float16, n, 32), b.tensor(kernel.Float16, n, 32)
		query, key := b.Loop(codegen.Row, n), b.Loop(codegen.Key, n)
		term, column := b.Loop(codegen.Inner, 32), b.Loop(codegen.Column, 32)
		dot := b.Dot(x.At(query, term).Load(), x.At(key, term).Load(), nil)
		out.At(query, column).Store(b.Attend(dot.Mul(dot.Like(0.25)), x.At(key, column).Load()))
	},
}

func compile(t *testing.T, name string, n int) ir.Node {
	b := newBuilder(t, name)
	examples[name](b, n)
	node := b.Compile()
	b.graph.Add(node)
	b.graph.Graph() // which verifies the node
	return node
}

func sourceOf(node ir.Node) string { return string(node.Kernel.Code[0].Data) }

func TestSourceMatchesTheGoldenFiles(t *testing.T) {
	for name := range examples {
		source := sourceOf(compile(t, name, 4096))
		path := filepath.Join("testdata", name+".txt")
		if *update {
			require.NoError(t, os.WriteFile(path, []byte(source), 0o644))
		}
		golden, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, string(golden), source, "if the change is meant, run this test with -update")
	}
}

func TestLikeSizesShareTheirSource(t *testing.T) {
	for name := range examples {
		assert.Equal(t, sourceOf(compile(t, name, 4096)), sourceOf(compile(t, name, 5000)), name)
	}
}

func TestShortSumsShareTheirSource(t *testing.T) {
	for _, n := range []int{5, 19, 32, 63} {
		assert.Equal(t, sourceOf(compile(t, "column_sums", 64)), sourceOf(compile(t, "column_sums", n)), n)
	}
}

func TestIndicesAreWideOnlyIfTheyMustBe(t *testing.T) {
	assert.Contains(t, sourceOf(compile(t, "bias", 1<<19)), "typedef int I;")
	assert.Contains(t, sourceOf(compile(t, "bias", 1<<21)), "typedef long long I;")
}

// Only an sm_90 GPU would show this mistake, and an update of the golden files must not let it in.
func TestSourceAwaitsItsInputsBeforeUsingMemory(t *testing.T) {
	expectAwaitFirst := func(name, source string, access *regexp.Regexp) {
		before, after, awaits := strings.Cut(source, "await_inputs();")
		assert.True(t, awaits, name)
		assert.NotRegexp(t, access, before, name)
		assert.Regexp(t, access, after, name)
	}
	for _, name := range []string{"bias", "gather", "softmax", "column_sums"} {
		node := compile(t, name, 4096)
		assert.True(t, node.Kernel.Code[0].EarlyStart, name)
		expectAwaitFirst(name, sourceOf(node), regexp.MustCompile(`\bt\d+(\[| \+)`))
	}
	for _, name := range []string{"product.h", "attention.h"} {
		template, err := os.ReadFile(filepath.Join("prelude", name))
		require.NoError(t, err)
		expectAwaitFirst(name, string(template), regexp.MustCompile(`\.read\(|= score\(|finish_from\(0|\) finish\(`))
	}

	template, err := os.ReadFile(filepath.Join("prelude", "direct.h"))
	require.NoError(t, err)
	call := regexp.MustCompile(`if constexpr \(!?EarlyB\) await_inputs|read_[ab]\(|prepare\(`)
	want := []string{
		"if constexpr (!EarlyB) await_inputs", "read_b(", "if constexpr (EarlyB) await_inputs", "read_a(", "prepare(",
	}
	assert.Equal(t, want, call.FindAllString(string(template), len(want)))
}

func TestDefinitionCanBeRead(t *testing.T) {
	want := `reduce c0<384:outer c1<10:inner
  v0:i64 = t1[c0 + 384*c1]
  v1:i64 = reduce_add(v0)
  t0[c0] = v1`
	assert.Equal(t, want, compile(t, "column_sums", 10).Kernel.Definition.String())
}

func TestCacheTellsProgramsApart(t *testing.T) {
	kernelFor := func(n int, f *codegen.Function, scalar uint64) *kernel.Kernel {
		b := newBuilder(t, "cached")
		out := b.tensor(kernel.Int32, n)
		at := b.Loop(codegen.Outer, n)
		out.At(at).Store(f.Of(b.Position(at), b.Scalar(kernel.Int32, scalar)))
		return b.CompileCached().Kernel
	}
	first := kernelFor(5, codegen.Add, 1)
	assert.Same(t, first, kernelFor(5, codegen.Add, 1))
	assert.NotSame(t, first, kernelFor(6, codegen.Add, 1))
	assert.NotSame(t, first, kernelFor(5, codegen.Mul, 1))
	assert.NotSame(t, first, kernelFor(5, codegen.Add, 2))
}
