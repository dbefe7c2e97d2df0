package codegen_test

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/codegen"
	"github.com/reprise/reprise/internal/irtest"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

var update = flag.Bool("update", false, "write the golden files instead of comparing with them")

var (
	scaleAdd = &kernel.Kernel{
		Name: "scale_add",
		Params: []kernel.Param{
			kernel.Out("out", kernel.AnyDType).AsView(),
			kernel.In("x", kernel.AnyDType).AsView(),
			kernel.In("y", kernel.AnyDType).AsView(),
			kernel.Scalar("a", kernel.Float32),
		},
		Elementwise: &kernel.Elementwise{
			Expr: "add(mul(a, x), y)",
			Func: func(v []float32) float32 { return float32(v[2]*v[0]) + v[1] },
		},
	}
	negate = &kernel.Kernel{
		Name:        "negate",
		Params:      scaleAdd.Params[:2],
		Elementwise: &kernel.Elementwise{Expr: "-x", Func: func(v []float32) float32 { return -v[0] }},
	}
)

// addChain adds -(2x + y) + y, by way of two temporaries.
func addChain(b *irtest.Builder, x, y ir.Ref) {
	temporary := func() ir.Ref { return b.Buffer(ir.Temporary, x.Layout.DType(), x.Layout.Shape()...) }
	sum := temporary()
	negated := temporary()
	out := temporary()
	b.LaunchKernel(scaleAdd, irtest.Write(sum), irtest.Read(x), irtest.Read(y), irtest.Scalar(2))
	b.LaunchKernel(negate, irtest.Write(negated), irtest.Read(sum))
	b.LaunchKernel(scaleAdd, irtest.Write(out), irtest.Read(negated), irtest.Read(y), irtest.Scalar(1))
	b.Return(out)
}

// examples has a graph for each golden file.
var examples = map[string]func(*irtest.Builder){
	"chain": func(b *irtest.Builder) { addChain(b, b.Input(100), b.Input(100)) },
	"wide": func(b *irtest.Builder) {
		const length = 1 << 16
		x := b.Buffer(ir.Input, kernel.BFloat16, length)
		scalar := b.Buffer(ir.Captured, kernel.BFloat16)
		scalar.Layout = lo.Must(scalar.Layout.Broadcast(length))
		addChain(b, x, scalar)
	},
	"strided_in_place": func(b *irtest.Builder) {
		x := b.Buffer(ir.Input, kernel.Float16, 3, 5)
		x.Layout = lo.Must(x.Layout.Transpose(0, 1))
		b.LaunchKernel(negate, irtest.Write(x), irtest.Read(x))
	},
}

// fuseAll returns the one node that all of a graph's nodes become.
func fuseAll(t *testing.T, build func(*irtest.Builder)) ir.Node {
	b := irtest.New(t)
	build(b)
	g := b.Graph()
	usedLater := func(id ir.BufferID) bool {
		return g.Buffers[id].Kind != ir.Temporary || g.Usage()[id].Returned.Len() > 0
	}
	perCall := func(ir.BufferID) bool { return false }
	fused := codegen.Fuse(lo.ToSlicePtr(g.Nodes), usedLater, perCall)
	g.Nodes = []ir.Node{fused}
	require.NoError(t, g.Verify())
	return fused
}

func TestSourceMatchesTheGoldenFiles(t *testing.T) {
	for name, build := range examples {
		t.Run(name, func(t *testing.T) {
			source := fuseAll(t, build).Kernel.Code[0].Data
			path := filepath.Join("testdata", name+".cu")
			if *update {
				require.NoError(t, os.WriteFile(path, source, 0o644))
			}
			golden, err := os.ReadFile(path)
			require.NoError(t, err)
			assert.Equal(t, string(golden), string(source), "if the change is meant, run this test with -update")
		})
	}
}

// Only an sm_90 GPU would show this mistake, and an update of the golden files must not let it in.
func TestSourceAwaitsItsInputsBeforeUsingMemory(t *testing.T) {
	tensorAccess := regexp.MustCompile(`\bt\d+[\[.]`)
	for name, build := range examples {
		code := fuseAll(t, build).Kernel.Code[0]
		before, after, awaits := strings.Cut(string(code.Data), "await_inputs();")
		assert.True(t, code.EarlyStart, name)
		assert.True(t, awaits, name)
		assert.NotRegexp(t, tensorAccess, before, name)
		assert.Regexp(t, tensorAccess, after, name)
	}
}
