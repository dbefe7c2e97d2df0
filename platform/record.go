package platform

import (
	"context"
	"crypto/sha256"
	"sync"

	"github.com/reprise/reprise/internal/comm"
	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/internal/replay"
	"github.com/reprise/reprise/internal/synccheck"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/ir"
)

// A recording is shared by a step under capture and the steps nested in it.
type recording struct {
	stream *Stream
	serial int64 // among the device's recordings
	root   *Scope
	// internal is for the platform's own allocations, which may sync.
	internal context.Context
	// lockstep says that other ranks capture whenever this one does.
	lockstep bool
	// usesAfterFree is the device's count when the recording began.
	usesAfterFree int64

	mu       sync.Mutex
	graph    *replay.Recording
	outside  map[*Tensor]struct{} // the handles that the step closed over
	consts   []*Tensor            // the pinned source of each Const
	breaks   []breakOp
	members  comm.Members
	err      error
	versions map[ir.BufferID]uint64 // how many nodes so far may write each buffer
}

func (s *Stream) newRecording(ctx context.Context) *recording {
	return &recording{
		stream:        s,
		serial:        s.device.recordings.Add(1),
		usesAfterFree: s.device.usesAfterFree.Load(),
		internal:      synccheck.Allow(ctx),
		outside:       map[*Tensor]struct{}{},
		versions:      map[ir.BufferID]uint64{},
	}
}

// Recording reports whether ctx or any of the tensors comes from a step that is
// being recorded.
func Recording(ctx context.Context, tensors ...*Tensor) bool {
	return recordingOf(ctx, tensors...) != nil
}

func recordingOf(ctx context.Context, tensors ...*Tensor) *recording {
	if s := scopeOf(ctx); s != nil && s.rec != nil {
		return s.rec
	}
	for _, t := range tensors {
		if rec := t.recording(); rec != nil {
			return rec
		}
	}
	return nil
}

// fail dooms the recording, even if the step ignores the returned error.
func (r *recording) fail(err error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.err == nil {
		r.err = err
	}
	return err
}

// placeholder returns a tensor, with no owner yet, that stands for ref.
func (r *recording) placeholder(ref ir.Ref, space driver.Space) *Tensor {
	t := &Tensor{buffer: ref.Buffer, device: r.stream.device, space: space}
	t.operand.Offset = ref.Offset
	t.operand.Layout = ref.Layout
	return t
}

func (r *recording) temporary(size int) ir.BufferID {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.graph.NewBuffer(ir.Temporary, size)
}

// refer returns t's place in the recording, capturing it if it is from outside.
func (r *recording) refer(t *Tensor) ir.Ref {
	if t.operand.Ref == nil {
		return ir.Ref{Buffer: t.buffer, Offset: t.operand.Offset, Layout: t.operand.Layout}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	owner := t.before(r.serial)
	r.outside[owner] = struct{}{}
	return r.graph.Capture(device.Operand{Ref: owner.operand.Ref, Offset: t.operand.Offset, Layout: t.operand.Layout})
}

func (r *recording) overlap(t, u *Tensor) bool {
	if r.root.checkUsable(t) != nil || r.root.checkUsable(u) != nil {
		return false
	}
	a := r.refer(t)
	b := r.refer(u)
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.graph.Overlap(a, b)
}

// writes counts the nodes so far that write a buffer.
func (r *recording) writes(id ir.BufferID) uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.versions[id]
}

func (r *recording) add(node ir.Node) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, arg := range node.Tensors() {
		if arg.Access.Writes() {
			r.versions[arg.Ref.Buffer]++
		}
	}
	return r.graph.Add(node)
}

// own takes charge of the pinned source of a Const.
func (r *recording) own(constant *Tensor, data []byte) {
	buffer := r.refer(constant).Buffer
	r.mu.Lock()
	defer r.mu.Unlock()
	r.consts = append(r.consts, constant)
	r.graph.Constants[buffer] = sha256.Sum256(data)
}

func (r *recording) releaseConsts() {
	for _, t := range r.consts {
		t.release()
	}
}
