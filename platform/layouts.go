package platform

import (
	"sync/atomic"

	"github.com/reprise/reprise/platform/kernel"
)

// A layoutCache holds the layouts of a stream's latest tensors. A step mostly makes tensors of the same few shapes, and
// each new layout is an allocation.
type layoutCache [32]atomic.Pointer[kernel.Layout]

// get is [kernel.NewLayout].
func (c *layoutCache) get(dtype DType, shape []int) (kernel.Layout, error) {
	hash := uint64(dtype)
	for _, n := range shape {
		hash = (hash + uint64(n) + 1) * 0x9e3779b97f4a7c15 // this spreads the low bits to the high ones
	}
	slot := &c[hash>>32%uint64(len(c))]
	if last := slot.Load(); last != nil && hasShape(*last, dtype, shape) {
		return *last, nil
	}
	layout, err := kernel.NewLayout(dtype, shape...)
	if err == nil {
		slot.Store(new(layout))
	}
	return layout, err
}

func hasShape(layout kernel.Layout, dtype DType, shape []int) bool {
	if layout.DType() != dtype || layout.Rank() != len(shape) {
		return false
	}
	for d, n := range shape {
		if layout.Dim(d) != n {
			return false
		}
	}
	return true
}
