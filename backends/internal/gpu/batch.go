//go:build cgo && (cuda || rocm)

package gpu

// #include "device.h"
import "C"

import (
	"slices"
	"unsafe"

	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// These follow copy.cu.
const (
	copyKernelName     = "reprise_copy_many"
	transfersPerLaunch = 16
	copyThreads        = 256
	copyBlockBytes     = 16 * copyThreads
	maxCopyBlocks      = 1 << 16
)

// A batch is kernel launches in the form that C takes. It is reused, so that a
// launch allocates nothing.
type batch struct {
	launches []C.gpu_launch
	words    []C.uint64_t
}

// first returns the address of s's elements, which may be nil.
func first[T any](s []T) *T { return unsafe.SliceData(s) }

func (b *batch) reset() { b.launches, b.words = b.launches[:0], b.words[:0] }

// add appends the launches that carry cmd out, and reports whether any can.
func (b *batch) add(d *device, cmd driver.Command) bool {
	switch c := cmd.(type) {
	case *driver.Launch:
		b.addLaunch(c)
	case *driver.CopyMany:
		for transfers := range slices.Chunk(c.Transfers, transfersPerLaunch) {
			b.addCopies(d.copyKernel, transfers)
		}
	default:
		return false
	}
	return true
}

// begin appends a launch, and returns where its table of parameters is.
func (b *batch) begin(function driver.Function, grid kernel.Grid, params int) int {
	table := len(b.words)
	l := C.gpu_launch{function: C.gpu_handle(function), shared: C.uint(grid.SharedBytes), first: C.uint(table), params: C.uint(params)}
	blocks, threads := grid.Blocks.Extents(), grid.Threads.Extents()
	for i := range blocks {
		l.grid[i], l.block[i] = C.uint(blocks[i]), C.uint(threads[i])
	}
	b.launches, b.words = append(b.launches, l), append(b.words, make([]C.uint64_t, params)...)
	return table
}

func (b *batch) addLaunch(c *driver.Launch) {
	table := b.begin(c.Function, c.Grid, len(c.Args))
	for i := range c.Args {
		arg := &c.Args[i]
		b.words[table+i] = C.uint64_t(len(b.words))
		b.words = append(b.words, C.uint64_t(arg.Bits))
		if c.Kernel.Params[i].Strided {
			b.addView(&arg.Layout)
		}
	}
}

// addView appends the rest of a reprise::View, after its pointer.
func (b *batch) addView(l *kernel.Layout) {
	var shape, strides [kernel.MaxRank]C.uint64_t
	for d := range l.Rank() {
		shape[d], strides[d] = C.uint64_t(l.Dim(d)), C.uint64_t(l.Stride(d))
	}
	head := C.uint64_t(l.DType()) | C.uint64_t(l.Rank())<<32
	if l.Contiguous() {
		head |= 1 << 48
	}
	b.words = append(append(append(b.words, head), shape[:]...), strides[:]...)
}

func (b *batch) addCopies(function driver.Function, transfers []driver.Transfer) {
	var words [3 * transfersPerLaunch]C.uint64_t
	largest := 0
	for i, t := range transfers {
		words[3*i], words[3*i+1], words[3*i+2] = C.uint64_t(t.Dst), C.uint64_t(t.Src), C.uint64_t(t.Size)
		largest = max(largest, t.Size)
	}
	table := b.begin(function, kernel.Grid{
		Blocks:  kernel.Dim3{X: min((largest+copyBlockBytes-1)/copyBlockBytes, maxCopyBlocks), Y: len(transfers)},
		Threads: kernel.Dim3{X: copyThreads},
	}, 1)
	b.words[table] = C.uint64_t(len(b.words))
	b.words = append(b.words, words[:]...)
}
