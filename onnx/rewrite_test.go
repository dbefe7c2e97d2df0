package onnx_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/onnx"
	b "github.com/reprise/reprise/onnx/internal/build"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/platform/pass"
)

// varied returns small multiples of a quarter, whose sums and products 16 bits hold almost exactly.
func varied(seed int, shape ...int) []float32 {
	count := lo.Reduce(shape, func(n, length, _ int) int { return n * length }, 1)
	return lo.Times(count, func(i int) float32 { return float32((i*i+3*i+7*seed+i/5)%7-3) / 4 })
}

func variedWeights(name string, shape ...int) b.Fields {
	return b.Floats(name, varied(len(name)+int(name[len(name)-1]), shape...), shape...)
}

func variedX(shape ...int) onnx.Inputs {
	return onnx.Inputs{"x": onnx.NewArray(varied(0, shape...), shape...)}
}

// A replayed is what one call gave, and the nodes of its graph.
type replayed struct {
	outputs map[string]onnx.Array
	nodes   []ir.Node
	// weightBytes is what Open put on the device.
	weightBytes int
}

func replay(t *testing.T, file []byte, precision platform.DType, inputs onnx.Inputs) (result replayed) {
	t.Helper()
	keep := pass.New("keep", func(g *ir.Graph, _ pass.Env) error {
		result.nodes = slices.Clone(g.Nodes)
		return nil
	})
	cfg := onnx.Config{Precision: precision}
	cfg.Runner.Passes.Passes = append(pass.Fast(), keep)
	r := simRig(t)
	f := openModel(t, r, mustLoad(t, file), cfg)
	result.weightBytes = r.Memory().InUse
	result.outputs = f.infer(inputs)
	return result
}

func (r replayed) labels() []string {
	return lo.Map(r.nodes, func(n ir.Node, _ int) string { return n.Label() })
}

// count returns the number of nodes that do an operation.
func (r replayed) count(operation string) int {
	return lo.CountBy(r.labels(), func(label string) bool { return strings.Contains(label, operation) })
}

// layouts returns those of a node's tensors that have that many elements.
func (r replayed) layouts(node, elements int) (layouts []kernel.Layout) {
	for _, arg := range r.nodes[node].Tensors() {
		if arg.Ref.Layout.Len() == elements {
			layouts = append(layouts, arg.Ref.Layout)
		}
	}
	return layouts
}

// affine is x × weights + bias. at returns the weight for an input and an output.
func affine(x []float32, inputs, outputs int, at func(i, o int) float32, bias []float32) (y []float64) {
	for row := range slices.Chunk(x, inputs) {
		for o := range outputs {
			sum := lo.NthOrEmpty(bias, o)
			for i, v := range row {
				sum += v * at(i, o)
			}
			y = append(y, float64(sum))
		}
	}
	return y
}

func TestProductsOfOneValueMerge(t *testing.T) {
	const inputs = 8
	widths := map[string]int{"q": 4, "k": 6, "v": 5}
	seeds := map[string]int{"q": 1, "k": 2, "v": 3}
	biases := map[string][]float32{"q": varied(4, 4), "v": varied(5, 5)}
	addBias := func(name string) b.Fields {
		if biases[name] == nil {
			return b.Node("Identity", "p"+name, name)
		}
		return b.Node("Add", "b"+name+" p"+name, name)
	}
	for form, test := range map[string]struct {
		byOutputs bool
		nodes     func(name string) b.Fields
	}{
		"MatMul": {false, func(name string) b.Fields {
			return append(b.Node("MatMul", "x w"+name, "p"+name), addBias(name)...)
		}},
		"Transpose": {true, func(name string) b.Fields {
			return slices.Concat(b.Node("Transpose", "w"+name, "t"+name),
				b.Node("MatMul", "x t"+name, "p"+name), addBias(name))
		}},
		"Gemm": {true, func(name string) b.Fields {
			return b.Node("Gemm", "x w"+name+lo.Ternary(biases[name] == nil, "", " b"+name), name, b.Int("transB", 1))
		}},
	} {
		t.Run(form, func(t *testing.T) {
			graph := []b.Fields{b.Input("x", b.F32, "n 8"), b.Outputs("q k v"),
				b.Floats("bq", biases["q"], 4), b.Floats("bv", biases["v"], 5)}
			for _, name := range []string{"k", "q", "v"} {
				shape := lo.Ternary(test.byOutputs, []int{widths[name], inputs}, []int{inputs, widths[name]})
				graph = append(graph, b.Floats("w"+name, varied(seeds[name], shape...), shape...), test.nodes(name))
			}
			file := b.Model(graph...)
			operators := mustLoad(t, file).Info().Operators
			assert.Equal(t, 3, operators["MatMul"]+operators["Gemm"])

			for _, precision := range []platform.DType{platform.Float32, platform.Float16} {
				got := replay(t, file, precision, variedX(5, inputs))
				assert.Equal(t, 1, got.count("linear")+got.count("matmul"), got.labels())
				isProduct := func(label string) bool { return strings.Contains(label, "linear") }
				weights := got.layouts(slices.IndexFunc(got.labels(), isProduct), inputs*15)
				require.Len(t, weights, 1)
				assert.Equal(t, []int{1, inputs}, weights[0].Strides())
				for name, outputs := range widths {
					w := varied(seeds[name], inputs, outputs)
					at := func(i, o int) float32 { return w[lo.Ternary(test.byOutputs, o*inputs+i, i*outputs+o)] }
					want := affine(varied(0, 5, inputs), inputs, outputs, at, biases[name])
					assert.Equal(t, want, got.outputs[name].Float64s(), name)
				}
			}
		})
	}
}

func TestSharedWeightsAreOnTheDeviceOnce(t *testing.T) {
	const side = 64
	product := b.Node("MatMul", "x other", "z")
	turned := append(b.Node("Transpose", "w", "t"), b.Node("MatMul", "x t", "p")...)
	for name, nodes := range map[string][]b.Fields{
		"in two products": {product, b.Node("MatMul", "x w", "p"), b.Node("MatMul", "p w", "y")},
		"tied":            {product, turned, b.Node("Add", "p w", "y")},
		"transposed":      {product, turned, b.Node("Add", "p t", "y")},
	} {
		file := b.Model(append(nodes, b.Input("x", b.F32, "64 64"), b.Outputs("y z"),
			variedWeights("w", side, side), variedWeights("other", side, side))...)
		assert.Equal(t, 2*4*side*side, replay(t, file, 0, variedX(side, side)).weightBytes, name)
	}
}

func TestProductsThatAreNotLayers(t *testing.T) {
	open := func(t *testing.T, precision platform.DType, more ...b.Fields) fixture {
		file := b.Model(append(more, b.Input("x", b.F32, "n m"), outputY, b.Floats("w", []float32{1, 2, 3, 4}, 2, 2),
			b.Node("MatMul", "x w", "p", b.Name("product")))...)
		return openModel(t, simRig(t), mustLoad(t, file), onnx.Config{Precision: precision})
	}
	x := onnx.Inputs{"x": rowsOf(1, 0, 0, 1)}
	add := b.Node("Add", "p bias", "y", b.Name("add"))

	t.Run("the addend is a column", func(t *testing.T) {
		assert.Equal(t, []float64{11, 12, 23, 24}, open(t, 0, add, b.Floats("bias", []float32{10, 20}, 2, 1)).y(x))
	})
	t.Run("the product has another reader", func(t *testing.T) {
		f := open(t, 0, b.Node("Add", "p bias", "s"), b.Node("Mul", "s p", "y"), b.Floats("bias", []float32{10, 20}, 2))
		assert.Equal(t, []float64{11, 44, 39, 96}, f.y(x))
	})
	t.Run("float16 cannot hold the bias", func(t *testing.T) {
		f := open(t, platform.Float16, add, b.Floats("bias", []float32{0, -math.MaxFloat32}, 2))
		assert.Equal(t, []float64{1, -math.MaxFloat32, 3, -math.MaxFloat32}, f.y(x))
	})
	t.Run("the bias does not fit", func(t *testing.T) {
		requireInvalid(t, open(t, 0, add, variedWeights("bias", 3)).failure(x), `node "add" (Add)`)
	})
	t.Run("x does not fit", func(t *testing.T) {
		err := open(t, 0, add, variedWeights("bias", 2)).failure(variedX(2, 3))
		requireInvalid(t, err, `node "product" (MatMul)`, "f32[2 3]", "2 inputs")
	})
}

func TestTransposingABatchTakesNoCopy(t *testing.T) {
	// x is batch × sequence × heads × width, and the keys have their heads second.
	model := func(nodes ...b.Fields) []byte {
		return b.Model(append(nodes, b.Input("x", b.F32, "2 5 3 4"), outputY, b.Node("Neg", "turned", "y"),
			b.Node("Transpose", "x", "keys", b.Ints("perm", 0, 2, 1, 3)))...)
	}
	inSteps := func(joined ...int) []byte {
		return model(b.Int64s("joined", joined...), b.Node("Reshape", "keys joined", "j"),
			b.Node("Transpose", "j", "t", b.Ints("perm", 0, 2, 1)),
			b.Int64s("apart", 2, 3, 4, 5), b.Node("Reshape", "t apart", "turned"))
	}
	x := varied(0, 2, 5, 3, 4)
	key := func(i int) float64 { return float64(x[i/60*60+i/4%5*12+i/20%3*4+i%4]) }
	for _, columns := range []int{4, 10} { // with 10, the first Reshape does more than join the batches
		rows := 20 / columns
		got := replay(t, inSteps(-1, rows, columns), 0, variedX(2, 5, 3, 4))
		want := lo.Times(len(x), func(i int) float64 { return -key(i/20*20 + i%rows*columns + i%20/rows) })
		assert.Equal(t, want, got.outputs["y"].Float64s())
		if columns == 4 {
			direct := model(b.Node("Transpose", "keys", "turned", b.Ints("perm", 0, 1, 3, 2)))
			assert.Equal(t, replay(t, direct, 0, variedX(2, 5, 3, 4)).labels(), got.labels())
		}
	}
}

func TestRegularIndicesNeedNoKernel(t *testing.T) {
	table := func(indices ...b.Fields) []byte {
		return b.Model(append(indices, b.Input("x", b.F32, "n m"), outputY, b.Node("Gather", "x ids", "picked"),
			b.Node("Neg", "picked", "y"), b.Node("Shape", "x", "m", b.Int("start", 1)))...)
	}
	x := onnx.Inputs{"x": rowsOf(1, 2, 3, 4, 5, 6, 7, 8)}
	for name, test := range map[string]struct {
		file []byte
		want []float64
	}{
		"a slice of positions": {
			table(b.Int64s("all", 1, 3, 5), b.Int64s("zero", 0), b.Node("Slice", "all zero m", "ids")),
			[]float64{-3, -4, -7, -8},
		},
		"an expanded row": {
			table(b.Int64s("row", 1, 2), b.Int64s("rows", 600), b.Node("Concat", "rows m", "size", b.Int("axis", 0)),
				b.Node("Expand", "row size", "ids")),
			slices.Repeat([]float64{-3, -4, -5, -6}, 600),
		},
		"all the same": {table(b.Int64s("ids", 3, 3, 3)), []float64{-7, -8, -7, -8, -7, -8}},
	} {
		got := replay(t, test.file, 0, x)
		assert.Equal(t, test.want, got.outputs["y"].Float64s(), name)
		assert.Len(t, got.labels(), 1, name)
	}

	uneven := replay(t, table(b.Int64s("ids", 0, 1, 3)), 0, x)
	assert.Equal(t, []float64{-1, -2, -3, -4, -7, -8}, uneven.outputs["y"].Float64s())
	err := openBytes(t, simRig(t), table(b.Int64s("ids", 2, 3, 4))).failure(variedX(4, 300))
	assert.ErrorIs(t, err, platform.ErrAssertion)
}

func TestShapeArithmeticIsNotCopiedOnEachReplay(t *testing.T) {
	file := b.Model(inputX, outputY, b.Node("Size", "x", "size"), b.Node("CastLike", "size x", "n"),
		b.Node("Div", "x n", "y"))
	got := replay(t, file, 0, withX(repeated(1, 2048)...))
	assert.Equal(t, slices.Repeat([]float64{1.0 / 2048}, 2048), got.outputs["y"].Float64s())
	assert.Len(t, got.labels(), 1)
}
