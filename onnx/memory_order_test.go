package onnx_test

import (
	"slices"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	b "github.com/reprise/reprise/onnx/internal/build"
	"github.com/reprise/reprise/platform"
)

func padding(n int) b.Fields { return b.Ints("pads", n, n, n, n) }

// betweenConvolutions has nodes that take "a", of 2×8×6×5, and give "c", which has that many channels.
func betweenConvolutions(channels int, nodes ...b.Fields) []byte {
	return b.Model(append(nodes, b.Input("x", b.F32, "2 8 6 5"), outputY,
		variedWeights("first", 8, 8, 3, 3), variedWeights("bias", 8), b.Node("Conv", "x first bias", "a", padding(1)),
		variedWeights("last", 4, channels, 3, 3), b.Node("Conv", "c last", "y", padding(1)))...)
}

// Each model is compared with itself in float32, which keeps its channels first.
func TestChannelsStayLastBetweenConvolutions(t *testing.T) {
	window := b.Ints("kernel_shape", 2, 2)
	for name, test := range map[string]struct {
		file []byte
		// between counts the kernels between those of the two convolutions.
		between int
	}{
		"residual": {betweenConvolutions(8, b.Node("Relu", "a", "r"), variedWeights("w", 8, 8, 1, 1),
			b.Node("Conv", "r w", "s"), b.Node("Add", "a s", "sum"), b.Node("LeakyRelu", "sum", "c")), 1},
		"by channel": {betweenConvolutions(8, variedWeights("v", 8), b.Floats("variance", repeated(2, 8), 8),
			b.Node("BatchNormalization", "a v bias v variance", "n"), variedWeights("slope", 8, 1, 1),
			b.Node("PRelu", "n slope", "p"), b.Floats("most", []float32{2}), b.Node("Min", "p most", "c")), 0},
		"by column": {betweenConvolutions(8, variedWeights("v", 5), b.Node("Mul", "v a", "c")), 0},
		"pooling": {betweenConvolutions(8, b.Node("MaxPool", "a", "m", window),
			b.Node("AveragePool", "m", "c", window)), 2},
		"depthwise": {betweenConvolutions(8, variedWeights("w", 8, 1, 3, 3),
			b.Node("Conv", "a w", "c", b.Int("group", 8))), 1},
		"odd channels": {betweenConvolutions(3, variedWeights("w", 3, 8, 1, 2), b.Node("Conv", "a w", "c")), 1},
		"transposed": {betweenConvolutions(8, variedWeights("w", 8, 8, 4, 4),
			b.Node("ConvTranspose", "a w bias", "up", padding(1), b.Ints("strides", 2, 2)),
			b.Node("Tanh", "up", "c")), 1},
		"concat": {
			betweenConvolutions(16, b.Node("Relu", "a", "r"), b.Node("Concat", "a r", "c", b.Int("axis", -3))), 1,
		},
		"pad": {betweenConvolutions(8, b.Int64s("pads", 0, 0, 1, 2, 0, 0, 0, 1), b.Node("Pad", "a pads", "c")), 1},
		"resize": {betweenConvolutions(8, b.Floats("scales", []float32{1, 1, 2, 3}, 4),
			b.Node("Resize", "a _ scales", "c")), 4},
	} {
		t.Run(name, func(t *testing.T) {
			want := replay(t, test.file, platform.Float32, variedX(2, 8, 6, 5)).outputs["y"]
			got := replay(t, test.file, platform.Float16, variedX(2, 8, 6, 5))
			require.Equal(t, want.Layout(), got.outputs["y"].Layout())
			assert.InDeltaSlice(t, want.Float64s(), got.outputs["y"].Float64s(), 0.05)

			// The first kernel casts x, and moves its channels.
			require.Len(t, got.labels(), 3+test.between)
			last := len(got.nodes) - 1
			for _, arg := range got.nodes[last].Tensors() {
				if layout := arg.Ref.Layout; layout.DType() == platform.Float16 {
					assert.Equal(t, 1, layout.Stride(1), layout)
				}
			}
		})
	}
}

func TestAnExpandedMaskStaysSmall(t *testing.T) {
	file := b.Model(b.Input("x", b.F32, "2 1 40"), outputY,
		b.Int64s("size", 2, 30, 40), b.Node("Expand", "x size", "wide"), b.Node("Abs", "wide", "mask"),
		b.Int64s("swap", 1, 0), b.Node("Gather", "mask swap", "y")) // nothing is joined to that
	got := replay(t, file, 0, variedX(2, 1, 40))

	var want []float64
	for row := range slices.Chunk(varied(0, 2, 40), 40) {
		magnitudes := lo.Map(row, func(v float32, _ int) float64 { return float64(max(v, -v)) })
		want = append(slices.Repeat(magnitudes, 30), want...)
	}
	assert.Equal(t, want, got.outputs["y"].Float64s())
	require.Contains(t, got.labels()[0], "abs")
	assert.Len(t, got.layouts(0, 2*40), 2)
}

func TestExpandedOperandsMustStillBroadcast(t *testing.T) {
	file := b.Model(inputX, outputY, b.Int64s("three", 3), b.Int64s("four", 4),
		b.Node("Expand", "x three", "a"), b.Node("Expand", "x four", "c"), b.Node("Add", "a c", "y"))
	requireInvalid(t, openBytes(t, simRig(t), file).failure(withX(1)), "do not broadcast")
}
