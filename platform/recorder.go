package platform

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/reprise/reprise/internal/callctx"
	"github.com/reprise/reprise/internal/comm"
	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/internal/record"
	"github.com/reprise/reprise/internal/synccheck"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// A recorder is the sink of a step under capture, and of the steps nested in it. It runs nothing: the step's tensors
// are placeholders for buffers, and its operations become nodes.
type recorder struct {
	stream *Stream
	serial int64 // among the device's recordings
	root   *Scope
	// internal is for the platform's own allocations, which may sync.
	internal context.Context
	// lockstep says that other ranks capture whenever this one does.
	lockstep bool
	// usesAfterFree is the device's count when the recording began.
	usesAfterFree int64

	mu        sync.Mutex
	recording *record.Recording    // nil until the step begins
	outside   map[*Tensor]struct{} // the handles that the step closed over
	breaks    []breakOp
	members   comm.Members
	err       error
}

func (s *Stream) newRecorder(ctx context.Context) *recorder {
	return &recorder{
		stream:        s,
		serial:        s.device.recordings.Add(1),
		usesAfterFree: s.device.usesAfterFree.Load(),
		internal:      synccheck.Allow(ctx),
		outside:       map[*Tensor]struct{}{},
	}
}

// Recording reports whether ctx or any of the tensors comes from a step that is
// being recorded.
func Recording(ctx context.Context, tensors ...*Tensor) bool {
	return recorderOf(ctx, tensors...) != nil
}

// recorderOf returns the recorder that ctx or any of the tensors comes from, or nil.
func recorderOf(ctx context.Context, tensors ...*Tensor) *recorder {
	if rec := scopeOf(ctx).recorder(); rec != nil {
		return rec
	}
	for _, t := range tensors {
		if rec := t.recorder(); rec != nil {
			return rec
		}
	}
	return nil
}

// record runs the step on placeholders and finishes the recording. It returns the kind of memory that each output is
// in.
func (r *recorder) record(
	ctx context.Context, cfg CaptureConfig, inputs, resident []*device.Operand,
) ([]driver.Space, error) {
	var refs []ir.Ref
	r.recording, refs = record.New(cfg.Name, inputs, resident)
	out, err := r.runStep(ctx, cfg, refs)
	if err != nil {
		return nil, err
	}
	outputs := make([]ir.Ref, len(out))
	spaces := make([]driver.Space, len(out))
	for i, t := range out {
		outputs[i] = r.refer(t)
		spaces[i] = t.space
	}
	r.recording.Finish(outputs)
	return spaces, nil
}

func (r *recorder) runStep(ctx context.Context, cfg CaptureConfig, refs []ir.Ref) ([]*Tensor, error) {
	r.root = r.stream.newScope(ctx, r)
	defer r.root.end()
	in := slices.Concat(cfg.Inputs, cfg.Resident)
	for i, t := range in {
		in[i] = r.placeholder(refs[i], t.space).ownedBy(r.root)
		in[i].isStepInput = true
	}
	out, err := r.root.run(cfg.Step, in)
	r.mu.Lock()
	defer r.mu.Unlock()
	return out, joinDistinct(r.err, err)
}

// fail makes the recording fail, even if the step ignores the returned error.
func (r *recorder) fail(err error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.err == nil {
		r.err = err
	}
	return err
}

// placeholder returns a tensor, with no owner yet, that stands for ref.
func (r *recorder) placeholder(ref ir.Ref, space driver.Space) *Tensor {
	operand := device.Operand{Offset: ref.Offset, Layout: ref.Layout}
	return &Tensor{operand: operand, buffer: ref.Buffer, device: r.stream.device, space: space}
}

// refer returns t's place in the recording, capturing it if it is from outside.
func (r *recorder) refer(t *Tensor) ir.Ref {
	if t.operand.Ref == nil {
		return ir.Ref{Buffer: t.buffer, Offset: t.operand.Offset, Layout: t.operand.Layout}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	owner := t.ancestorBefore(r.serial)
	r.outside[owner] = struct{}{}
	operand := t.operand
	operand.Ref = owner.operand.Ref
	return r.recording.Capture(operand)
}

// node returns the operation as a node over the recording's buffers.
func (r *recorder) node(op *operation) ir.Node {
	n := op.Node
	n.Args = slices.Clone(n.Args)
	for _, arg := range n.Tensors() {
		arg.Ref = r.refer(op.tensors[arg.Ref.Buffer])
	}
	return n
}

func (r *recorder) newTensor(_ *Scope, layout kernel.Layout) (*Tensor, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	buffer := r.recording.NewBuffer(ir.Temporary, layout.Span())
	return r.placeholder(ir.Ref{Buffer: buffer, Layout: layout}, driver.DeviceSpace), nil
}

func (r *recorder) resolve(t *Tensor) *Tensor { return r.placeholder(r.refer(t), t.space) }

func (r *recorder) add(s *Scope, op *operation) error {
	n := r.node(op)
	n.Origins = originsOf(s.Context())
	if n.Op == ir.Library {
		n.Definition = callctx.Definition(s.Context())
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.recording.Add(n)
}

func (r *recorder) setConstant(s *Scope, dst *Tensor, data []byte) error {
	staged, err := r.stream.stage(r.internal, dst.Layout(), data)
	if err != nil {
		return err
	}
	r.mu.Lock()
	r.recording.AddConstant(staged.operand, data)
	r.mu.Unlock()
	return s.copy(dst, staged)
}

func (r *recorder) addBreak(s *Scope, b breakOp, tensors []*Tensor) {
	op := newOperation(ir.Foreign)
	defer op.release()
	op.Node.Name = "the break " + b.name
	op.Node.Site = kernel.Here()
	for i, t := range tensors {
		if err := s.addTensor(op, t, kernel.Read); err != nil {
			s.failed("Break", fmt.Errorf("%s: tensor %d: %w", b.name, i, err))
			return
		}
		b.spaces = append(b.spaces, t.space)
	}
	n := r.node(op)
	r.mu.Lock()
	r.breaks = append(r.breaks, b)
	err := r.recording.AddBreak(n)
	r.mu.Unlock()
	s.failed("Break", err)
}

func (r *recorder) addCollective(_ *Scope, member *comm.Member) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.members = r.members.With(member)
}

func (r *recorder) keep(s *Scope, _ *Tensor) *Tensor {
	s.Fail(r.fail(uncapturable(kernel.Here(), "kept a tensor; return it instead")))
	return nil
}

func (r *recorder) overlap(t, u *Tensor) bool {
	if r.root.checkUsable(t) != nil || r.root.checkUsable(u) != nil {
		return false
	}
	a := r.refer(t)
	b := r.refer(u)
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.recording.Overlap(a, b)
}

// writes counts the nodes so far that write a buffer.
func (r *recorder) writes(id ir.BufferID) uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.recording.Writes(id)
}

// freeConstants is for a recording that does not become a graph.
func (r *recorder) freeConstants() {
	if r.recording != nil {
		r.recording.FreeConstants()
	}
}
