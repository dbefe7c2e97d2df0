// Package record builds the recording of a step: its IR, and what the IR's buffers stand for. It also decides which
// calls a recording serves, compares two recordings, and cuts one at its breaks.
package record

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// A Recording is a step's IR, and what its buffers stand for. It is built by one goroutine at a time, and is read-only
// once it has been finished and compiled.
type Recording struct {
	ir.Graph
	// Breaks lists the nodes that stand for breaks, in order.
	Breaks []int

	signature string
	groups    []aliasGroup // the one at index i has buffer i
	groupOf   []int        // by input
	captured  map[*order.Storage]*captured
	origins   map[ir.BufferID]Place // where the inputs and the captured buffers were when recorded
	guards    []overlapGuard
	// writesCaptured says that the step writes some captured storage.
	writesCaptured bool
	constants      map[ir.BufferID]constant
	writes         map[ir.BufferID]uint64 // how many nodes so far may write each buffer
}

// A Place is a byte of a storage.
type Place struct {
	Storage *order.Storage
	Offset  int
}

// captured is outside storage that the step reached other than as an input.
type captured struct {
	buffer ir.BufferID
	// through holds the references that the step used. The graph goes stale if one is freed.
	through          map[*order.Ref]struct{}
	touched, written ir.Extent
}

// A constant is pinned memory that holds values from Go.
type constant struct {
	ref    *order.Ref
	digest [sha256.Size]byte
}

// New begins a recording, and returns where the inputs and then the residents are in it.
func New(name string, inputs, resident []*device.Operand) (*Recording, []ir.Ref) {
	r := &Recording{
		Graph:     ir.Graph{Name: name},
		signature: string(AppendSignature(nil, inputs, resident)),
		groupOf:   make([]int, len(inputs)),
		captured:  map[*order.Storage]*captured{},
		origins:   map[ir.BufferID]Place{},
		constants: map[ir.BufferID]constant{},
		writes:    map[ir.BufferID]uint64{},
	}
	refs := make([]ir.Ref, len(inputs), len(inputs)+len(resident))
	for _, members := range overlapping(inputs) {
		r.addGroup(members, inputs, refs)
	}
	for _, o := range resident {
		c := r.capture(o.Ref.Storage())
		refs = append(refs, ir.Ref{Buffer: c.buffer, Offset: o.Offset, Layout: o.Layout})
	}
	return r, refs
}

// NewBuffer adds a buffer.
func (r *Recording) NewBuffer(kind ir.Kind, size int) ir.BufferID {
	r.Buffers = append(r.Buffers, ir.Buffer{Kind: kind, Size: size})
	return ir.BufferID(len(r.Buffers) - 1)
}

// Add appends a node.
func (r *Recording) Add(n ir.Node) error {
	if len(r.Nodes) == ir.MaxNodes {
		return fmt.Errorf("%w: the step has more operations than the limit of %d for a graph; capture it in pieces",
			kernel.ErrInvalid, ir.MaxNodes)
	}
	for _, arg := range n.Tensors() {
		if arg.Access.Writes() {
			r.writes[arg.Ref.Buffer]++
		}
	}
	r.Nodes = append(r.Nodes, n)
	return nil
}

// AddBreak appends a node that stands for a break until the recording is split, which is before any pass sees it. The
// node only reads its tensors, since a break is given the real ones and orders its own work.
func (r *Recording) AddBreak(n ir.Node) error {
	if err := r.Add(n); err != nil {
		return err
	}
	r.Breaks = append(r.Breaks, len(r.Nodes)-1)
	for _, arg := range n.Tensors() {
		r.writes[arg.Ref.Buffer]++ // the break's own work may write it
	}
	return nil
}

// Writes counts the nodes so far that may write a buffer.
func (r *Recording) Writes(id ir.BufferID) uint64 { return r.writes[id] }

// Capture fixes an outside tensor in the graph, which goes stale if o.Ref is freed.
func (r *Recording) Capture(o device.Operand) ir.Ref {
	c := r.capture(o.Ref.Storage())
	c.through[o.Ref] = struct{}{}
	return ir.Ref{Buffer: c.buffer, Offset: o.Offset, Layout: o.Layout}
}

func (r *Recording) capture(s *order.Storage) *captured {
	if c := r.captured[s]; c != nil {
		return c
	}
	id := r.NewBuffer(ir.Captured, s.Size)
	r.Buffers[id].Pinned = s.Host != nil
	r.origins[id] = Place{Storage: s}
	r.captured[s] = &captured{buffer: id, through: map[*order.Ref]struct{}{}}
	return r.captured[s]
}

// AddConstant captures a pinned operand that holds data, and takes charge of it until [Recording.FreeConstants].
func (r *Recording) AddConstant(o device.Operand, data []byte) {
	buffer := r.Capture(o).Buffer
	r.constants[buffer] = constant{ref: o.Ref, digest: sha256.Sum256(data)}
}

// FreeConstants frees the constants. It may be called again.
func (r *Recording) FreeConstants() {
	for _, c := range r.constants {
		c.ref.Free()
	}
}

// Finish ends the recording.
func (r *Recording) Finish(outputs []ir.Ref) {
	r.Outputs = outputs
	usage := r.Usage()
	for _, c := range r.captured {
		c.touched = usage[c.buffer].Touched
		c.written = usage[c.buffer].Written
		r.writesCaptured = r.writesCaptured || c.written.Len() > 0
	}
	for i := range r.groups {
		r.finishGroup(&r.groups[i], usage)
	}
}

// CapturedStorage returns the storage behind a captured buffer, and nil for any other.
func (r *Recording) CapturedStorage(id ir.BufferID) *order.Storage {
	if r.Buffers[id].Kind != ir.Captured {
		return nil
	}
	return r.origins[id].Storage
}

// NewCapturedSet returns the set of all that the recording captured, and more. It goes stale when any of that is freed.
func (r *Recording) NewCapturedSet(
	d *order.Device, onStale func(), more ...order.CapturedStorage,
) (*order.CapturedSet, error) {
	usage := r.Usage()
	members := make([]order.CapturedStorage, 0, len(r.captured))
	for storage, c := range r.captured {
		members = append(members, order.CapturedStorage{
			Storage: storage,
			Write:   usage[c.buffer].Written.Len() > 0,
			Through: slices.Collect(maps.Keys(c.through)),
		})
	}
	return d.NewCapturedSet(append(members, more...), onStale)
}
