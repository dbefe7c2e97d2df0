// Package exec compiles a recording into something that can be replayed, and replays it.
//
// Compiling runs the passes, plans the buffers into a [Pool], and lowers the nodes: it hands them to the driver in one
// native capture. A replay patches the addresses that have changed, and launches once.
package exec

import (
	"context"
	"errors"
	"sync"

	"github.com/reprise/reprise/internal/assert"
	"github.com/reprise/reprise/internal/comm"
	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/internal/record"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/platform/pass"
)

var (
	// ErrMismatch means that a graph was captured for other tensors.
	ErrMismatch = errors.New(
		"the tensors differ from those that the graph was captured for, in layout, alignment, overlap or identity")
	// ErrDisturbed means that a graph could not be captured or lowered, through no known fault of its own.
	ErrDisturbed = errors.New("the capture was disturbed")
	// ErrInterrupted means that a replay with breaks failed after some of its work had been enqueued.
	ErrInterrupted = errors.New("the replay stopped part of the way")
)

// An Executable is a compiled recording: one native graph, or one for each segment between breaks. It is safe for
// concurrent use.
type Executable interface {
	// Replay enqueues the work, and sets the call's outputs, whose references the caller then owns. After an error the
	// caller owns nothing.
	Replay(context.Context, *Call) error
	// Profile lists the nodes and times them, on the call's inputs and residents, which it leaves as they are. It waits
	// for the device.
	Profile(context.Context, *Call) (*Profile, error)
	// Err returns why it can no longer be replayed, or nil.
	Err() error
	Info() Info
	// Close refuses further replays. Its memory is released once the others have finished.
	Close()
}

// Info has the fields of platform.GraphInfo.
type Info struct {
	Name         string
	Nodes, Lanes int
	Breaks       int
	PoolBytes    int
	CopyBytes    int
	Passes       []pass.Timing
}

// Options say how to compile a recording.
type Options struct {
	Pool   *Pool
	Passes *pass.Manager
	// Concurrency is how many of the pool's arenas the executable may use. 0 means 1.
	Concurrency int
	// Inputs are those that the step was recorded with.
	Inputs []*device.Operand
	// Members are the communicators whose collectives are in the recording.
	Members comm.Members
	// Site is the call that captures.
	Site kernel.Site
	// OnStale, if set, is called when the executable goes stale.
	OnStale func()
}

// Compile takes charge of a finished recording, and rewrites it. What it allocates is for work on the stream.
func Compile(ctx context.Context, stream *device.Stream, rec *record.Recording, opts Options) (Executable, error) {
	if len(rec.Breaks) > 0 {
		return compileSegmented(ctx, stream, rec, opts)
	}
	return compileNative(ctx, stream, rec, opts)
}

// A Call is the arguments of one replay.
type Call struct {
	Stream                    *device.Stream
	Inputs, Resident, Outputs []*device.Operand
	// Assertions is what failed assertions are counted under. It is zero for a replay outside any step, which sets it.
	Assertions assert.Call
	// Step is the eager step that the replay is a part of, or nil. A replay with breaks needs one.
	Step *comm.Step
	// RunBreak runs the i-th break of the recording on real tensors. They are valid until it returns.
	RunBreak func(i int, tensors []device.Operand) error

	accesses []order.Access
	bindings []record.Place
}

// calls keeps Calls for reuse, so that a replay allocates nothing but its outputs.
var calls = sync.Pool{New: func() any { return new(Call) }}

// NewCall returns a call on a stream, with empty lists to append to. The caller releases it.
func NewCall(stream *device.Stream) *Call {
	c := calls.Get().(*Call)
	c.Stream = stream
	return c
}

// Release gives the call up for reuse.
func (c *Call) Release() {
	c.Stream = nil
	c.Inputs = emptied(c.Inputs)
	c.Resident = emptied(c.Resident)
	c.Outputs = emptied(c.Outputs)
	c.Assertions = assert.Call{}
	c.Step = nil
	c.RunBreak = nil
	c.accesses = c.accesses[:0]
	c.bindings = c.bindings[:0]
	calls.Put(c)
}

// emptied returns a list with no elements. It keeps its memory, but none of the tensors, which the garbage collector
// must be able to find leaked.
func emptied(list []*device.Operand) []*device.Operand {
	if len(list) > 0 {
		clear(list)
	}
	return list[:0]
}

// freeOutputs frees the outputs that have been set.
func (c *Call) freeOutputs() {
	for _, out := range c.Outputs {
		if out.Ref != nil {
			out.Ref.Free()
		}
	}
}

// setOutput points an output at a tensor of the recording, whose buffer begins at that offset in storage.
func setOutput(out *device.Operand, storage *order.Ref, offset int, tensor ir.Ref) {
	*out = device.Operand{Ref: storage, Layout: tensor.Layout}
	if tensor.Layout.Len() > 0 {
		out.Offset = offset + tensor.Offset
	}
}
