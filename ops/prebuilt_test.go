package ops

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "write the expressions into ops.cu instead of comparing with it")

func TestSourceHasTheExpressions(t *testing.T) {
	var lines []string
	for _, k := range prebuiltKernels {
		if k.Elementwise == nil || strings.HasSuffix(k.Name, "_dense") {
			continue
		}
		macro := "BINARY"
		if len(k.Params) == 3 {
			macro = "UNARY"
		}
		lines = append(lines, fmt.Sprintf("%s(%s, %s)\n", macro, k.Name, k.Elementwise.Expr))
	}
	slices.Sort(lines)

	const begin, end = "\"make generate\".\n", "// END GENERATED"
	before, rest, _ := strings.Cut(string(source), begin)
	_, after, found := strings.Cut(rest, end)
	require.True(t, found)
	want := before + begin + strings.Join(lines, "") + end + after
	if *update {
		require.NoError(t, os.WriteFile("ops.cu", []byte(want), 0o644))
		return
	}
	assert.Equal(t, want, string(source), "run make generate")
}

// Users' passes see a prebuilt kernel's expression through its Elementwise.
func TestElementwiseFuncComputesTheExpression(t *testing.T) {
	assert.InDelta(t, 23, scaleAddFunction.dense.Elementwise.Func([]float32{2, 3, 10}), 0)
	assert.InDelta(t, 0.5, sigmoidFunction.general.Elementwise.Func([]float32{0}), 0)
}
