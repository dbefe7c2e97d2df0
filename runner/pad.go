package runner

import (
	_ "embed"
	"fmt"
	"slices"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

var (
	//go:embed pad.cu
	padSource []byte
	//go:embed pad.ptx
	padPTX []byte

	// resizeKernels differ in how many copies they have parameters for, since each byte slows a launch.
	resizeKernels = []*kernel.Kernel{newResizeKernel(1), newResizeKernel(3), newResizeKernel(maxCopies)}
)

// maxCopies is the most copies that one launch does.
const maxCopies = 8

// The places of one copy's parameters, which pad.cu describes.
const (
	outParam = iota
	inParam
	endParam
	firstFillParam
	dimsParam     = firstFillParam + maxAxes
	sizeParam     = dimsParam + 1
	paramsPerCopy = sizeParam + 1
)

func newResizeKernel(copies int) *kernel.Kernel {
	var params []kernel.Param
	for i := range copies {
		out := kernel.Out(fmt.Sprint("out", i), kernel.AnyDType).AsView().Accepting(kernel.DTypes()...)
		in := kernel.In(fmt.Sprint("in", i), kernel.AnyDType).AsView().Accepting(kernel.DTypes()...)
		params = append(params, out, in, kernel.Scalar(fmt.Sprint("end", i), kernel.Int64))
		for axis := range maxAxes {
			params = append(params, kernel.Scalar(fmt.Sprintf("fill%d_%d", i, axis), kernel.Int64))
		}
		params = append(params, kernel.Scalar(fmt.Sprint("dims", i), kernel.Int32))
		params = append(params, kernel.Scalar(fmt.Sprint("size", i), kernel.Int32))
	}
	return &kernel.Kernel{
		Name:   fmt.Sprint("runner_resize", copies),
		Params: params,
		Code:   []kernel.Code{{Format: kernel.PTX, Data: padPTX}, {Format: kernel.Source, Data: padSource}},
		Body:   resizeBody,
	}
}

// fills says what one tensor is padded with.
type fills struct {
	// bits holds each axis's fill, as an element of the tensor's type.
	bits [maxAxes]uint64
	// dims has a byte for each axis, with a bit for each of the tensor's dimensions that is on that axis.
	dims uint32
}

// add puts a dimension, which is not negative, on an axis.
func (f *fills) add(axis, dim int, bits uint64) {
	f.bits[axis] = bits
	f.dims |= 1 << (8*axis + dim)
}

// dimsOn returns a bit for each dimension that is on an axis.
func (f *fills) dimsOn(axis int) uint8 { return uint8(f.dims >> (8 * axis)) }

// has reports whether a dimension is on an axis.
func (f *fills) has(axis, dim int) bool { return f.dimsOn(axis)&(1<<dim) != 0 }

// A resizedCopy copies in to out, which has other lengths, and fills what in does not reach.
type resizedCopy struct {
	out, in *platform.Tensor
	fills   fills
}

// resize does the copies, in one launch for every maxCopies of them.
func resize(s *platform.Scope, copies []resizedCopy) {
	for first := 0; first < len(copies); first += maxCopies {
		launchResize(s, copies[first:min(first+maxCopies, len(copies))])
	}
}

func launchResize(s *platform.Scope, copies []resizedCopy) {
	const maxThreads = 1 << 24 // the kernel loops
	smallest := slices.IndexFunc(resizeKernels, func(k *kernel.Kernel) bool {
		return len(k.Params) >= len(copies)*paramsPerCopy
	})
	k := resizeKernels[smallest]

	args := make([]any, 0, maxCopies*paramsPerCopy)
	end := 0
	for _, c := range copies {
		end += c.out.Len()
		args = append(args, c.out, c.in, end)
		for _, bits := range c.fills.bits {
			args = append(args, int64(bits))
		}
		args = append(args, int32(c.fills.dims), c.out.DType().Size())
	}
	// Spare parameters repeat the last copy's. With the same end, they have no elements.
	for len(args) < len(k.Params) {
		args = append(args, args[len(args)-paramsPerCopy:]...)
	}
	s.Launch(k, platform.Cover(min(end, maxThreads)), args...)
}

func resizeBody(c *kernel.Call) {
	start := 0
	for args := range slices.Chunk(c.Args, paramsPerCopy) {
		end := int(args[endParam].LoadInt(0))
		if end > start {
			resizeOnHost(args)
		}
		start = end
	}
}

// resizeOnHost does one copy, a row at a time. A row runs along the last dimension.
func resizeOnHost(args []kernel.Arg) {
	out := &args[outParam]
	in := &args[inParam]
	size := int(args[sizeParam].LoadInt(0))
	last := out.Layout.Rank() - 1
	outLength := out.Layout.Dim(last)
	inLength := in.Layout.Dim(last)
	outStride := out.Layout.Stride(last)
	inStride := in.Layout.Stride(last)
	for row := range out.Layout.Len() / outLength {
		outStart, inStart, beyond := locateRow(out.Layout, in.Layout, row)
		rowFill := fillFor(args, beyond)
		tailFill := fillFor(args, beyond|1<<last)
		for i := range outLength {
			var element []byte
			switch {
			case i >= inLength:
				element = tailFill
			case beyond != 0:
				element = rowFill
			default:
				element = in.Data[(inStart+i*inStride)*size:]
			}
			copy(out.Data[(outStart+i*outStride)*size:][:size], element)
		}
	}
}

// locateRow returns where a row of out starts in each layout, and a bit for each dimension in which it is past
// the end of in.
func locateRow(out, in kernel.Layout, row int) (outStart, inStart int, beyond uint32) {
	for d := out.Rank() - 2; d >= 0; d-- {
		index := row % out.Dim(d)
		row /= out.Dim(d)
		outStart += index * out.Stride(d)
		inStart += index * in.Stride(d)
		if index >= in.Dim(d) {
			beyond |= 1 << d
		}
	}
	return outStart, inStart, beyond
}

// fillFor returns the fill of the first axis that has one of the dimensions in beyond, or nil.
func fillFor(args []kernel.Arg, beyond uint32) []byte {
	dims := uint32(args[dimsParam].LoadInt(0))
	for axis := range maxAxes {
		if dims&(beyond<<(8*axis)) != 0 {
			return args[firstFillParam+axis].Data
		}
	}
	return nil
}
