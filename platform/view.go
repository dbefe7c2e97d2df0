package platform

import (
	"sync/atomic"

	"github.com/reprise/reprise/platform/kernel"
)

// A View is a way to look at a tensor without copying it, for [Tensor.View] and
// [Scope.View]. A negative dimension counts from the end. The zero View changes
// nothing.
type View struct {
	// apply returns the new layout, and the bytes to its first element.
	apply func(kernel.Layout) (kernel.Layout, int, error)
}

// Slice keeps the indices in the half-open range [from, to) of a dimension.
func Slice(dim, from, to int) View {
	return View{func(l kernel.Layout) (kernel.Layout, int, error) { return l.Slice(dim, from, to) }}
}

// Index keeps one index of a dimension, and drops the dimension.
func Index(dim, i int) View {
	return View{func(l kernel.Layout) (kernel.Layout, int, error) { return l.Index(dim, i) }}
}

// Transpose swaps two dimensions.
func Transpose(a, b int) View {
	return inPlace(func(l kernel.Layout) (kernel.Layout, error) { return l.Transpose(a, b) })
}

// Permute reorders the dimensions: the result's i-th is the tensor's order[i].
func Permute(order ...int) View {
	return inPlace(func(l kernel.Layout) (kernel.Layout, error) { return l.Permute(order...) })
}

// Every keeps index 0 of a dimension, and every step-th after it. After [Slice], it gives a slice with a step.
func Every(dim, step int) View {
	return inPlace(func(l kernel.Layout) (kernel.Layout, error) { return l.Every(dim, step) })
}

// Squeeze drops the given dimensions, which must have length 1. With none given, it drops all of that length.
func Squeeze(dims ...int) View {
	return inPlace(func(l kernel.Layout) (kernel.Layout, error) { return l.Squeeze(dims...) })
}

// Unsqueeze inserts a dimension of length 1, which is the result's dimension dim.
func Unsqueeze(dim int) View {
	return inPlace(func(l kernel.Layout) (kernel.Layout, error) { return l.Unsqueeze(dim) })
}

// Reshape gives a tensor another shape with as many elements. One dimension may be -1, for whatever is left. It
// always works on a contiguous tensor; see [kernel.Layout.Reshape] for the others.
func Reshape(shape ...int) View {
	return inPlace(func(l kernel.Layout) (kernel.Layout, error) { return l.Reshape(shape...) })
}

// Broadcast repeats a tensor to fill a shape. The result cannot be written.
func Broadcast(shape ...int) View {
	return inPlace(func(l kernel.Layout) (kernel.Layout, error) { return l.Broadcast(shape...) })
}

// BitCast reads a tensor's bytes as another type. If the types differ in size, the last dimension must be contiguous,
// and grows or shrinks to match; each new element must then be aligned to its size.
func BitCast(dtype DType) View {
	return inPlace(func(l kernel.Layout) (kernel.Layout, error) { return l.BitCast(dtype) })
}

func inPlace(change func(kernel.Layout) (kernel.Layout, error)) View {
	return View{func(l kernel.Layout) (kernel.Layout, int, error) {
		l, err := change(l)
		return l, 0, err
	}}
}

// View returns a new handle to t's storage, through each of views in turn. It has
// the same owner as t. Within a step prefer [Scope.View], whose result the scope
// always frees.
func (t *Tensor) View(views ...View) (*Tensor, error) {
	if err := t.checkLive(); err != nil {
		return nil, err
	}
	u, err := t.view(views)
	if err != nil {
		return nil, err
	}
	if t.scope == nil {
		u.lineage = t.descend()
	}
	return u.ownedBy(t.scope), nil
}

// A lineage says what a view was made from, and when. A step that makes a view of a
// tensor that it closes over depends on that tensor, not on the passing view.
type lineage struct {
	parent atomic.Pointer[Tensor]
	// recordings is how many the device had begun.
	recordings int64
}

func (t *Tensor) descend() *lineage {
	if t.lineage != nil {
		// Dropping freed ancestors keeps a long series of views from piling up.
		if parent := t.lineage.parent.Load(); parent != nil && parent.freed.Load() {
			t.lineage.parent.Store(parent.parent())
		}
	}
	l := &lineage{recordings: t.device.recordings.Load()}
	l.parent.Store(t)
	return l
}

func (t *Tensor) parent() *Tensor {
	if t.lineage == nil {
		return nil
	}
	return t.lineage.parent.Load()
}

// ancestorBefore returns t, or its nearest ancestor that is older than that recording.
func (t *Tensor) ancestorBefore(recording int64) *Tensor {
	for parent := t.parent(); parent != nil && t.lineage.recordings >= recording; parent = t.parent() {
		t = parent
	}
	return t
}

// view returns a handle with no owner yet.
func (t *Tensor) view(views []View) (*Tensor, error) {
	layout, offset := t.operand.Layout, t.operand.Offset
	for _, v := range views {
		if v.apply == nil {
			continue
		}
		next, skip, err := v.apply(layout)
		if err != nil {
			return nil, err
		}
		offset += skip
		if next.DType() != layout.DType() {
			if err := t.checkCast(next, offset); err != nil {
				return nil, err
			}
		}
		layout = next
	}
	u := new(Tensor)
	if err := t.shareWith(u, nil); err != nil {
		return nil, err
	}
	u.operand.Layout = layout
	u.operand.Offset = offset
	if layout.Len() == 0 {
		u.operand.Offset = 0
	}
	return u, nil
}

// checkCast refuses a bit cast of t to a layout, if the device lacks its type or the view is not aligned for it.
func (t *Tensor) checkCast(layout kernel.Layout, offset int) error {
	dtype := layout.DType()
	switch {
	case t.device == nil:
		return nil
	case layout.Len() > 0 && offset%dtype.Size() != 0:
		return invalid("cannot cast %v to %v: its address is not a multiple of %d", t, dtype, dtype.Size())
	}
	return t.device.checkDType(dtype)
}
