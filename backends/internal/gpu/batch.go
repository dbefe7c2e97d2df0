//go:build cgo && (cuda || rocm)

package gpu

// #include "device.h"
import "C"

import (
	"encoding/binary"
	"fmt"
	"slices"
	"unsafe"

	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// These must match copy.cu.
const (
	copyKernelName     = "reprise_copy_many"
	stridedKernelName  = "reprise_copy_strided"
	transfersPerLaunch = 16
	copyThreads        = 256
	copyBlockBytes     = 16 * copyThreads
	maxCopyBlocks      = 1 << 16
)

// A batch is kernel launches in the form that C takes. It is reused, so that a
// launch allocates nothing.
type batch struct {
	launches []C.gpu_launch
	params   []byte
}

// first returns the address of s's elements, which may be nil.
func first[T any](s []T) *T { return unsafe.SliceData(s) }

func (b *batch) reset() {
	b.launches = b.launches[:0]
	b.params = b.params[:0]
}

func (b *batch) packed() *C.uint8_t { return (*C.uint8_t)(first(b.params)) }

// add appends the launches that carry cmd out.
func (b *batch) add(d *device, cmd driver.Command) error {
	switch c := cmd.(type) {
	case *driver.Launch:
		if c.Kernel.ArgOffsets() != nil {
			return b.addFlattened(d, c)
		}
		b.addLaunch(c)
	case *driver.CopyMany:
		b.addAllCopies(d, c.Transfers)
	case *driver.StridedCopy:
		b.addStrided(d.stridedKernel, c)
	default:
		return fmt.Errorf("%w: %T is not a launch", driver.ErrUnsupported, cmd)
	}
	return nil
}

// put appends a value of size bytes, aligned to its size.
func (b *batch) put(bits uint64, size int) {
	b.align(size)
	end := len(b.params) + size
	b.params = binary.LittleEndian.AppendUint64(b.params, bits)[:end]
}

func (b *batch) putWords(words ...int64) {
	b.align(8)
	b.params = append(b.params, kernel.Bytes(words)...)
}

func (b *batch) align(size int) {
	for len(b.params)&(size-1) != 0 {
		b.params = append(b.params, 0)
	}
}

// end appends a launch whose parameters are those from offset on.
func (b *batch) end(function driver.Function, grid kernel.Grid, offset int) {
	b.launches = append(b.launches, C.gpu_launch{})
	l := &b.launches[len(b.launches)-1]
	l.function = C.gpu_handle(function)
	l.shared = C.uint(grid.SharedBytes)
	l.offset = C.size_t(offset)
	l.size = C.size_t(len(b.params) - offset)
	blocks, threads := grid.Blocks.Extents(), grid.Threads.Extents()
	for i := range blocks {
		l.grid[i] = C.uint(blocks[i])
		l.block[i] = C.uint(threads[i])
	}
	b.align(8)
}

func (b *batch) addLaunch(c *driver.Launch) {
	offset := len(b.params)
	for i := range c.Args {
		p, arg := &c.Kernel.Params[i], &c.Args[i]
		b.put(arg.Bits, min(p.Size(), 8))
		if p.Strided {
			b.putView(arg.Layout)
		}
	}
	if c.Kernel.Asserts {
		b.put(uint64(c.Asserts.Route), 8)
	}
	b.endLaunch(c, offset, c.Early)
}

// addFlattened appends a launch whose arguments have given places, between the copies to and from its symbols.
func (b *batch) addFlattened(d *device, c *driver.Launch) error {
	before, after, err := d.symbolTransfers(c)
	if err != nil {
		return err
	}
	b.addAllCopies(d, before)

	offset := len(b.params)
	for i, place := range c.Kernel.ArgOffsets() {
		if place < 0 {
			continue
		}
		p, arg := &c.Kernel.Params[i], &c.Args[i]
		b.padTo(offset + place)
		b.put(arg.Bits, min(p.Size(), 8))
		if p.Strided {
			b.putView(arg.Layout)
		}
	}
	end := offset + c.Kernel.ParamBytes()
	if c.Kernel.Asserts {
		b.padTo(end - 8)
		b.put(uint64(c.Asserts.Route), 8)
	}
	b.padTo(end)
	// A kernel may read its symbols before it waits for its inputs.
	b.endLaunch(c, offset, c.Early && len(before) == 0)

	b.addAllCopies(d, after)
	return nil
}

func (b *batch) padTo(length int) {
	b.params = append(b.params, make([]byte, length-len(b.params))...)
}

// endLaunch is end for the command's own kernel.
func (b *batch) endLaunch(c *driver.Launch, offset int, early bool) {
	var offsets []int
	if c.Kernel.Cooperative {
		offsets = c.Kernel.SignatureOffsets()
	}
	for _, within := range offsets {
		b.put(uint64(within), 4)
	}
	b.end(c.Function, c.Grid, offset)
	l := &b.launches[len(b.launches)-1]
	switch {
	case c.Kernel.Cooperative:
		l.cooperative = 1
		l.count = C.uint(len(offsets))
	case early:
		l.early = 1
	}
	if c.Kernel.Cluster.Count() > 1 {
		for i, extent := range c.Kernel.Cluster.Extents() {
			l.cluster[i] = C.uint(extent)
		}
	}
}

func (b *batch) addAllCopies(d *device, all []driver.Transfer) {
	for transfers := range slices.Chunk(all, transfersPerLaunch) {
		b.addCopies(d.copyKernel, transfers)
	}
}

// putView appends the rest of a reprise::View, after its pointer.
func (b *batch) putView(l kernel.Layout) {
	var words [1 + 2*kernel.MaxRank]int64
	// The first word packs three fields: dtype (32 bits), rank (16) and contiguous (16).
	words[0] = int64(l.DType()) | int64(l.Rank())<<32
	if l.Contiguous() {
		words[0] |= 1 << 48
	}
	for d := range l.Rank() {
		words[1+d] = int64(l.Dim(d))
		words[1+kernel.MaxRank+d] = int64(l.Stride(d))
	}
	b.putWords(words[:]...)
}

func (b *batch) addCopies(function driver.Function, transfers []driver.Transfer) {
	var words [3 * transfersPerLaunch]int64
	largest := 0
	for i, t := range transfers {
		words[3*i] = int64(t.Dst)
		words[3*i+1] = int64(t.Src)
		words[3*i+2] = int64(t.Size)
		largest = max(largest, t.Size)
	}
	offset := len(b.params)
	b.putWords(words[:]...)
	b.end(function, kernel.Grid{
		Blocks:  kernel.Dim3{X: min((largest+copyBlockBytes-1)/copyBlockBytes, maxCopyBlocks), Y: len(transfers)},
		Threads: kernel.Dim3{X: copyThreads},
	}, offset)
}

func (b *batch) addStrided(function driver.Function, c *driver.StridedCopy) {
	var gather int64
	if c.Gather {
		gather = 1
	}
	offset := len(b.params)
	b.put(uint64(c.Strided), 8)
	b.putView(c.Layout)
	b.putWords(int64(c.Packed), int64(c.First), int64(c.Count), int64(c.Layout.DType().Size()), gather)
	b.end(function, kernel.Grid{
		Blocks:  kernel.Dim3{X: min((c.Count+copyThreads-1)/copyThreads, maxCopyBlocks)},
		Threads: kernel.Dim3{X: copyThreads},
	}, offset)
}
