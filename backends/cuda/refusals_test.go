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
