package replay

import (
	"errors"
	"runtime"

	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/ir"
)

// A lowering is a graph made executable in one pool block.
type lowering struct {
	block    *order.Ref
	exec     driver.Graph // nil if there is nothing to run
	resource *order.Resource

	// A graph's replays are sent one at a time, so they can share these.
	in, out copyNode
	patches []driver.Patch
}

// A copyNode moves bytes between the pool and one replay's own tensors.
type copyNode struct {
	node driver.Node
	cmd  driver.CopyMany
	// held says that the executable graph is known to hold cmd as it stands.
	held bool
}

// lower captures g natively, with its buffers in block.
func (g *Graph) lower(block *order.Ref) (*lowering, error) {
	if err := g.Err(); err != nil {
		return nil, err
	}
	l := &lowering{block: block}
	if len(g.rec.Nodes) == 0 {
		return l, nil
	}
	bases := make([]driver.Addr, len(g.rec.Buffers))
	for id, offset := range g.plan.Offsets {
		bases[id] = block.Storage().Addr + driver.Addr(offset)
	}
	for storage, c := range g.rec.captured {
		bases[c.buffer] = storage.Addr
	}
	l.in.cmd, l.out.cmd = g.copyMany(g.inbound, bases), g.copyMany(g.outbound, bases)

	e := g.pool.engine
	err := e.Device.Call(func() (err error) {
		l.exec, err = e.capture(func(c *chain) {
			if len(g.inbound) > 0 {
				l.in.node = c.add(&l.in.cmd)
			}
			for i := range g.rec.Nodes {
				c.add(Command(&g.rec.Nodes[i], g.functions[i], bases))
			}
			if len(g.outbound) > 0 {
				l.out.node = c.add(&l.out.cmd)
			}
		})
		if err == nil {
			l.resource = e.Device.Own(l.exec)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return l, nil
}

// copyMany returns a command for the moves with the pool on both sides. The
// caller's side is patched in before it ever runs.
func (g *Graph) copyMany(moves []move, bases []driver.Addr) driver.CopyMany {
	cmd := driver.CopyMany{Site: g.site}
	for _, m := range moves {
		inPool := bases[m.buffer] + driver.Addr(m.extent.From)
		cmd.Transfers = append(cmd.Transfers, driver.Transfer{Dst: inPool, Src: inPool, Size: m.extent.Len()})
	}
	return cmd
}

// A foreignError is a failure to capture another library's work.
type foreignError struct{ error }

func (e foreignError) Unwrap() error { return e.error }

// A chain adds each node after the one before, and keeps its first error.
type chain struct {
	capture driver.Capture
	last    []driver.Node
	err     error
}

func (c *chain) add(cmd driver.Command) driver.Node {
	if c.err != nil {
		return 0
	}
	var node driver.Node
	node, c.err = c.capture.Add(cmd, c.last)
	if _, foreign := cmd.(*driver.Foreign); foreign && c.err != nil {
		c.err = foreignError{c.err}
	}
	c.last = append(c.last[:0], node)
	return node
}

// capture runs one native capture, and ends it exactly once however build ends.
func (e *Engine) capture(build func(*chain)) (exec driver.Graph, err error) {
	e.Capturing.Lock()
	defer e.Capturing.Unlock()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	capture, err := e.Graphs.BeginCapture()
	if err != nil {
		return nil, err
	}
	c, built := &chain{capture: capture}, false
	defer func() {
		if !built {
			err = errors.Join(err, capture.Abort())
		}
	}()
	build(c)
	if built = c.err == nil; !built {
		return nil, c.err
	}
	return capture.End()
}

// retire releases the executable graph after its last use. l may be nil.
func (l *lowering) retire(d *order.Device, last order.Use) {
	if l != nil && l.resource != nil {
		d.Retire(l.resource, last)
	}
}

// aim points one side of a transfer at the caller's memory.
func (n *copyNode) aim(side *driver.Addr, at driver.Addr) {
	if *side != at {
		*side, n.held = at, false
	}
}

// send launches the graph, patching only the copy nodes whose addresses have
// changed.
func (l *lowering) send(g *Graph, r driver.Replay, slots []place) error {
	for i, m := range g.inbound {
		l.in.aim(&l.in.cmd.Transfers[i].Src, m.addr(slots))
	}
	for i, m := range g.outbound {
		l.out.aim(&l.out.cmd.Transfers[i].Dst, m.addr(slots))
	}
	l.patches = l.patches[:0]
	for _, n := range [...]*copyNode{&l.in, &l.out} {
		if !n.held && len(n.cmd.Transfers) > 0 {
			l.patches = append(l.patches, driver.Patch{Node: n.node, Command: &n.cmd})
		}
	}
	r.Patches = l.patches
	err := l.exec.Launch(r)
	l.in.held, l.out.held = err == nil, err == nil
	return err
}

// A move is an extent of a buffer that is copied in or out on every replay.
type move struct {
	buffer ir.BufferID
	extent ir.Extent
	slot   int // which of a replay's own storages is on the other side
}

func (m move) addr(slots []place) driver.Addr {
	at := slots[m.slot]
	return at.storage.Addr + driver.Addr(at.offset+m.extent.From)
}
