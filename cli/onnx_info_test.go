package cli_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestONNXInfoNeedsNoDevice(t *testing.T) {
	code, stdout, stderr := reprise(t, "onnx", "info", writeTemp(t, "m.onnx", reshapeModel()), "--backend", "rocm")
	require.Zero(t, code, stderr)
	want := `(?s)opset +17\n.*"x" f32\[batch 2\]\n.*"shape" i64\[1\] \(host value\)\noutput +"y".*Reshape +1.*Tanh +1`
	assert.Regexp(t, want, stdout)
}

func TestONNXInfoListsAllThatIsUnsupported(t *testing.T) {
	code, stdout, _ := reprise(t, "onnx", "info", writeTemp(t, "m.onnx", unsupportedModel()))
	assert.Equal(t, 1, code)
	assert.Contains(t, stdout, `"x" f32[2]`)
	assert.Regexp(t, "unsupported .*Frobnicate", stdout)
	assert.Regexp(t, "unsupported .*NonZero", stdout)
}

func TestONNXInfoFailsOnACutFile(t *testing.T) {
	code, stdout, stderr := reprise(t, "onnx", "info", writeTemp(t, "cut.onnx", reshapeModel()[:20]))
	assert.Equal(t, 1, code)
	assert.Empty(t, stdout)
	assert.Contains(t, stderr, "cut.onnx")
}
