package runner

import (
	_ "embed"

	"github.com/samber/lo"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

var (
	//go:embed pad.cu
	padSource []byte
	//go:embed pad.ptx
	padPTX []byte

	resizeKernel = &kernel.Kernel{
		Name: "runner_resize",
		Params: []kernel.Param{
			kernel.Out("out", kernel.AnyDType).AsView().Accepting(kernel.DTypes()...),
			kernel.In("in", kernel.AnyDType).AsView().Accepting(kernel.DTypes()...),
			kernel.Scalar("dim", kernel.Int32), kernel.Scalar("fill", kernel.Int64), kernel.Scalar("n", kernel.Int64),
		},
		Code: []kernel.Code{{Format: kernel.PTX, Data: padPTX}, {Format: kernel.Source, Data: padSource}},
		Body: resizeBody,
	}
)

// resize copies in to out, which has another length along dim, and fills what in does not reach.
func resize(s *platform.Scope, out, in *platform.Tensor, dim int, fill uint64) {
	const maxThreads = 1 << 24 // the kernel loops
	if s.Err() != nil {
		return // out may have no layout
	}
	rank := out.Layout().Rank()
	s.Launch(resizeKernel, platform.Cover(min(out.Len(), maxThreads)), out, in, (dim+rank)%rank, int64(fill), out.Len())
}

func resizeBody(c *kernel.Call) {
	out := &c.Args[0]
	in := &c.Args[1]
	dim := c.Int(2)
	inner := lo.Product(out.Layout.Shape()[dim+1:])
	size := out.Layout.DType().Size()
	wide := out.Layout.Dim(dim) * inner
	narrow := in.Layout.Dim(dim) * inner
	for i := range c.Int(4) {
		element := c.Args[3].Data
		if i%wide < narrow {
			element = in.Data[in.Layout.Offset(i/wide*narrow+i%wide)*size:]
		}
		copy(out.Data[out.Layout.Offset(i)*size:][:size], element)
	}
}
