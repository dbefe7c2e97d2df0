package platform

import (
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"

	"github.com/reprise/reprise/internal/assert"
	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// A Tensor is a handle to typed, strided memory. Views are further handles to
// the same storage, which lives until the last of them is freed.
//
// A tensor belongs to the [Scope] that made it, or else to the caller, who frees
// it. The methods that describe a tensor accept a nil one, so that a step can
// run on to its end after an error.
type Tensor struct {
	// There are three kinds of tensor. A real one has storage. A placeholder stands for a buffer in its scope's
	// recording, and has no Ref. An invalid one comes from a failed scope, and has only a layout.
	operand device.Operand
	buffer  ir.BufferID
	device  *Device

	call        assert.Call // what made it, if that may assert
	scope       *Scope      // nil if the caller owns it
	space       driver.Space
	isStepInput bool // it stands for a step's input
	freed       atomic.Bool
	guard       *order.LeakGuard // set while the caller owns it
	lineage     *lineage         // nil unless it is the caller's view of another tensor
}

// Layout returns the tensor's type, shape and strides.
func (t *Tensor) Layout() kernel.Layout {
	if t == nil {
		return kernel.Layout{}
	}
	return t.operand.Layout
}

// DType returns the element type.
func (t *Tensor) DType() DType { return t.Layout().DType() }

// Shape returns the length of each dimension.
func (t *Tensor) Shape() []int { return t.Layout().Shape() }

// Dim returns the length of dimension d, counting from the end if d is negative.
func (t *Tensor) Dim(d int) int { return t.Layout().Dim(d) }

// Len returns the number of elements.
func (t *Tensor) Len() int { return t.Layout().Len() }

// Device returns the device that holds the tensor, or that pinned it.
func (t *Tensor) Device() *Device {
	if t == nil || t.device == nil {
		return nil
	}
	return t.device
}

// IsPinned reports whether the tensor is in host memory.
func (t *Tensor) IsPinned() bool { return t != nil && t.space == driver.PinnedSpace }

// Alignment returns the largest power of two, up to [kernel.MaxAlign], that
// divides the tensor's address. A step may choose its kernels by it.
func (t *Tensor) Alignment() int {
	if t == nil {
		return kernel.MaxAlign
	}
	return ir.Ref{Offset: t.operand.Offset}.Alignment()
}

// Overlaps reports whether the spans of two tensors share any byte. A span runs from a tensor's first element to the
// end of its last, and includes the bytes that its strides skip.
func (t *Tensor) Overlaps(u *Tensor) bool {
	for _, side := range [...]*Tensor{t, u} {
		if rec := side.recorder(); rec != nil {
			return rec.overlap(t, u)
		}
	}
	return t.checkLive() == nil && u.checkLive() == nil && t.operand.Overlaps(&u.operand)
}

// Version rises whenever work is enqueued that may write the tensor's storage.
func (t *Tensor) Version() uint64 {
	if rec := t.recorder(); rec != nil {
		return rec.writes(t.buffer)
	}
	if t.checkLive() != nil || t.operand.Ref == nil {
		return 0
	}
	return t.operand.Ref.Storage().Writes()
}

func (t *Tensor) String() string {
	if t.Device() == nil {
		return "no tensor"
	}
	if t.IsPinned() {
		return fmt.Sprintf("%v pinned by %v", t.Layout(), t.device)
	}
	return fmt.Sprintf("%v on %v", t.Layout(), t.device)
}

// checkLive reports why t cannot be used at all.
func (t *Tensor) checkLive() error {
	switch {
	case t == nil || t.device == nil:
		return invalid("the tensor is nil")
	case !t.freed.Load():
		return nil
	case t.scope != nil:
		return fmt.Errorf("%w: it belonged to a step; return it or keep it", ErrFreed)
	default:
		t.device.usesAfterFree.Add(1)
		return ErrFreed
	}
}

// checkUsableOn reports why work on s cannot use t.
func (t *Tensor) checkUsableOn(s *Stream) error {
	if err := t.checkLive(); err != nil {
		return err
	}
	if t.device != s.device {
		return invalid("the tensor is %v, but the work is on %v", t, s)
	}
	return nil
}

// ReadOnly reports whether the tensor cannot be written: it is a broadcast, or is in memory that was wrapped as
// read-only. While a step is recorded, ReadOnly reports only broadcasts. A write to read-only memory then fails the
// capture or the replay.
func (t *Tensor) ReadOnly() bool { return t != nil && t.checkWritable() != nil }

func (t *Tensor) checkWritable() error {
	if ref := t.operand.Ref; ref != nil && ref.Storage().ReadOnly {
		return invalid("%v was wrapped as read-only, and cannot be written", t)
	}
	if t.Layout().Repeats() {
		return invalid("%v is a broadcast, and cannot be written", t)
	}
	return nil
}

// recorder returns the recorder whose placeholder t is, or nil.
func (t *Tensor) recorder() *recorder {
	if t == nil || t.scope == nil || t.freed.Load() {
		return nil
	}
	return t.scope.recorder()
}

// newTensors makes the usual single output and its slice with one allocation. Several outputs
// get one each, so that the garbage collector can find any that is forgotten.
func newTensors(n int) []*Tensor {
	if n == 1 {
		one := new(struct {
			list   [1]*Tensor
			tensor Tensor
		})
		one.list[0] = &one.tensor
		return one.list[:]
	}
	list := make([]*Tensor, n)
	for i := range list {
		list[i] = new(Tensor)
	}
	return list
}

// shareWith makes u another handle to a live tensor's bytes, with no owner yet. Its reference is made in room, unless
// that is nil.
func (t *Tensor) shareWith(u *Tensor, room *order.Ref) (err error) {
	u.operand = t.operand
	u.buffer = t.buffer
	u.device = t.device
	u.space = t.space
	u.call = t.call
	if t.operand.Ref != nil {
		u.operand.Ref, err = t.operand.Ref.CloneIn(room)
		runtime.KeepAlive(t)
	}
	return err
}

// ownedBy gives a new tensor to s or, if s is nil or has ended, to the caller.
func (t *Tensor) ownedBy(s *Scope) *Tensor {
	adopted := s != nil && s.adopt(t)
	switch {
	case adopted:
	case t.operand.Ref == nil:
		t.freed.Store(true) // a placeholder is nothing without its scope
	default:
		t.guard = t.operand.Ref.Guard()
	}
	return t
}

// release frees the handle, and reports whether it was live.
func (t *Tensor) release() bool {
	if t.freed.Swap(true) {
		return false
	}
	if t.guard != nil {
		t.guard.Release()
		t.guard = nil
	}
	if t.operand.Ref != nil {
		t.operand.Ref.Free()
	}
	return true
}

// Free releases the tensors, skipping nil ones. It never blocks: work that is already enqueued keeps the storage until
// it finishes. Freeing a handle twice is an error, and does not keep the others from being freed.
func Free(tensors ...*Tensor) error {
	var errs []error
	for _, t := range tensors {
		switch {
		case t == nil:
		case t.isStepInput && !t.freed.Load():
			err := invalid("at %v a step freed its input, which is its caller's to free", kernel.Here())
			t.scope.Fail(err)
			errs = append(errs, err)
		default:
			wasLive := t.release()
			if !wasLive {
				errs = append(errs, fmt.Errorf("freeing %v at %v: %w", t, kernel.Here(), ErrFreed))
			}
		}
	}
	return errors.Join(errs...)
}
