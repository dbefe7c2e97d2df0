//go:build cuda && cgo

package cuda_test

import (
	_ "embed"
	"fmt"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/internal/gputest"
	"github.com/reprise/reprise/collective"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

var neighbour = gputest.Neighbour{Runtime: "libcuda.so.1"}

func TestForeignWorkOnAnotherStream(t *testing.T) {
	neighbour.WorksOnAnotherStream(t, rig.New(t, needGPU(t)))
}

func TestForeignAllocationOnTheStream(t *testing.T) {
	neighbour.AllocatesOnTheStream(t, rig.New(t, needGPU(t)))
}

// With one rank NCCL launches no kernel, but its copy must still count as captured work.
func TestForeignCollectivesOfOneRankAreCaptured(t *testing.T) {
	needLibrary(t, "NCCL")
	r := rig.New(t, needGPU(t))
	c, err := collective.Join(t.Context(), r.Stream, collective.Config{Size: 1})
	require.NoError(t, err)
	g, err := r.Capture(t.Context(), r.Stream, platform.CaptureConfig{
		Inputs: []*platform.Tensor{r.Vector(1)},
		Pool:   r.NewPool(),
		Step: func(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
			sum := c.AllReduce(s, in[0], collective.Sum)
			return []*platform.Tensor{c.Broadcast(s, c.AllGather(s, sum), 0)}, nil
		},
	})
	require.NoError(t, err)
	out, err := g.Replay(t.Context(), r.Stream, []*platform.Tensor{r.Vector(5)}, nil)
	require.NoError(t, err)
	assert.Equal(t, []float32{5}, r.Read(out[0]))
}

//go:embed testdata/pair.fatbin
var pairFatbin []byte

func TestShortDeclarationOfAFatbin(t *testing.T) {
	r := rig.New(t, needGPU(t))
	whole := &kernel.Kernel{
		Name:   "pair",
		Params: []kernel.Param{kernel.Out("out", kernel.Float32), kernel.In("x", kernel.Float32)},
		Code:   []kernel.Code{{Format: kernel.Cubin, Data: pairFatbin}},
	}
	out, x := r.Vector(0), r.Vector(2)
	require.NoError(t, r.Do(func(s *platform.Scope) { s.Launch(whole, platform.Cover(1), out, x) }))
	assert.Equal(t, []float32{3}, r.Read(out))

	short := &kernel.Kernel{Name: whole.Name, Params: whole.Params[:1], Code: whole.Code}
	assert.ErrorContains(t, r.Stream.Device().Load(short), "the code has 2")
}

func TestShortDeclarationOfLargeParameters(t *testing.T) {
	const views = 30 // of 144 bytes each
	r := rig.New(t, needGPU(t))
	text := fmt.Sprintf("#include \"reprise.h\"\nextern \"C\" __global__ void large(%sreprise::View) {}",
		strings.Repeat("reprise::View, ", views-1))
	cubin, err := r.Stream.Capabilities().Compiler.Compile([]byte(text))
	require.NoError(t, err)
	declaring := func(count int) *kernel.Kernel {
		params := lo.Times(count, func(int) kernel.Param { return kernel.In("x", kernel.AnyDType).AsView() })
		return &kernel.Kernel{Name: "large", Params: params, Code: []kernel.Code{cubin}}
	}
	assert.NoError(t, r.Stream.Device().Load(declaring(views)))
	assert.ErrorContains(t, r.Stream.Device().Load(declaring(views-1)), "the code has 30")
}

func TestPTXThatIsNewerThanTheDriver(t *testing.T) {
	device := rig.New(t, needGPU(t)).Stream.Device()
	const ptx = ".version 19.9\n.target sm_75\n.address_size 64\n.visible .entry future()\n{\nret;\n}\n"
	err := device.Load(&kernel.Kernel{Name: "future", Code: []kernel.Code{{Format: kernel.PTX, Data: []byte(ptx)}}})
	t.Log(err)
	assert.ErrorContains(t, err, "the PTX is version 19.9, and the driver is CUDA "+device.Info().DriverVersion)
}
