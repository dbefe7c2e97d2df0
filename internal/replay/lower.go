package replay

import (
	"errors"
	"fmt"
	"time"

	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// A lowering is a graph made executable in one pool block.
type lowering struct {
	block    *order.Ref
	exec     driver.Graph // nil if there is nothing to run
	resource *order.Resource

	// A graph's replays are sent one at a time, so they can share these.
	variable []variableNode
	patches  []driver.Patch
}

// A variableNode has addresses in a replay's own tensors.
type variableNode struct {
	driver.Patch
	addresses []address
	// held says that the executable graph is known to hold the command as it stands.
	held bool
}

// An address is a field of a command that points at an offset in a slot's buffer.
type address struct {
	field        *driver.Addr
	slot, offset int
}

// send launches the graph, patching only the nodes whose addresses have changed.
func (l *lowering) send(r driver.Replay, slots []place) error {
	l.patches = l.patches[:0]
	for i := range l.variable {
		n := &l.variable[i]
		for _, a := range n.addresses {
			at := slots[a.slot]
			if addr := at.storage.Addr + driver.Addr(at.offset+a.offset); *a.field != addr {
				*a.field, n.held = addr, false
			}
		}
		if !n.held {
			l.patches = append(l.patches, n.Patch)
		}
	}
	r.Patches = l.patches
	err := l.exec.Launch(r)
	for i := range l.variable {
		l.variable[i].held = err == nil
	}
	return err
}

// retire releases the executable graph after its last use. l may be nil.
func (l *lowering) retire(d *order.Device, last order.Use) {
	if l != nil && l.resource != nil {
		d.Retire(l.resource, last)
	}
}

// ErrDisturbed means that every native capture of a graph was invalidated, through no known fault of the graph's.
var ErrDisturbed = errors.New("something kept syncing the whole device while the graph was captured")

const maxLowerings = 5

// lower captures g natively, with its buffers in block. It tries again if the capture is invalidated, since another
// thread's call can do that. One rank cannot capture collectives again without the others, so a pool that has any is
// never [ErrDisturbed]. The caller holds the pool's lock.
func (g *Graph) lower(block *order.Ref, collectives bool) (*lowering, error) {
	alwaysForeign := true
	for attempt := 1; ; attempt++ {
		l, err := g.lowerOnce(block)
		if !errors.Is(err, driver.ErrCaptureInvalidated) || g.rec.Collective {
			return l, err
		}
		if _, foreign := errors.AsType[foreignError](err); !foreign {
			alwaysForeign = false
		}
		switch {
		case attempt < maxLowerings:
			time.Sleep(time.Millisecond << (attempt - 1))
		case alwaysForeign || collectives:
			return nil, err
		default:
			return nil, disturbedError{err}
		}
	}
}

// A disturbedError hides any foreignError in its cause, which would lay the blame on the graph.
type disturbedError struct{ cause error }

func (e disturbedError) Error() string { return fmt.Sprintf("%v: %v", ErrDisturbed, e.cause) }

func (e disturbedError) Unwrap() []error {
	if vendors, ok := errors.AsType[*driver.Error](e.cause); ok {
		return []error{ErrDisturbed, vendors}
	}
	return []error{ErrDisturbed}
}

func (g *Graph) lowerOnce(block *order.Ref) (*lowering, error) {
	if err := g.Err(); err != nil {
		return nil, err
	}
	l := &lowering{block: block}
	if len(g.rec.Nodes) == 0 {
		return l, nil
	}
	// A rebound buffer is given the block's own address, which is patched before it ever runs.
	b := builder{g: g, l: l, bases: make([]driver.Addr, len(g.rec.Buffers))}
	for id, offset := range g.plan.Offsets {
		b.bases[id] = block.Storage().Addr + driver.Addr(offset)
	}
	for storage, c := range g.rec.captured {
		b.bases[c.buffer] = storage.Addr
	}

	e := g.pool.engine
	err := e.Device.Call(func() (err error) {
		if l.exec, err = e.capture(b.build); err == nil {
			l.resource = e.Device.Own(l.exec)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return l, nil
}

// A foreignError is a failure to capture another library's work.
type foreignError struct{ error }

func (e foreignError) Unwrap() error { return e.error }

// A builder adds a graph's nodes to a capture.
type builder struct {
	g       *Graph
	l       *lowering
	bases   []driver.Addr
	capture driver.Capture
}

func (b *builder) build(capture driver.Capture) error {
	b.capture = capture
	g := b.g
	roots, err := b.addMoves(g.inbound, nil, func(t *driver.Transfer) *driver.Addr { return &t.Src })
	if err != nil {
		return err
	}

	native, followed := make([]driver.Node, len(g.rec.Nodes)), make([]bool, len(g.rec.Nodes))
	for i, parents := range g.plan.After {
		after := roots
		if len(parents) > 0 {
			after = make([]driver.Node, len(parents))
			for p, parent := range parents {
				after[p], followed[parent] = native[parent], true
			}
		}
		cmd, addresses := b.command(i)
		if foreign, ok := cmd.(*driver.Foreign); ok {
			native[i], err = b.addForeign(foreign, after)
		} else {
			native[i], err = b.add(cmd, after, addresses)
		}
		if err != nil {
			return err
		}
	}

	var leaves []driver.Node
	for i, node := range native {
		if !followed[i] {
			leaves = append(leaves, node)
		}
	}
	_, err = b.addMoves(g.outbound, leaves, func(t *driver.Transfer) *driver.Addr { return &t.Dst })
	return err
}

func (b *builder) add(cmd driver.Command, after []driver.Node, addresses []address) (driver.Node, error) {
	node, err := b.capture.Add(cmd, after)
	if len(addresses) > 0 {
		b.l.variable = append(b.l.variable, variableNode{Patch: driver.Patch{Node: node, Command: cmd}, addresses: addresses})
	}
	return node, err
}

// addForeign blames a failure on the function, unless that returned no error and the capture was merely invalidated.
func (b *builder) addForeign(cmd *driver.Foreign, after []driver.Node) (driver.Node, error) {
	var returned error
	enqueue := cmd.Func
	cmd.Func = func(native kernel.Native) error {
		returned = enqueue(native)
		return returned
	}
	node, err := b.capture.Add(cmd, after)
	switch {
	case err == nil:
		return node, nil
	case returned == nil && errors.Is(err, driver.ErrCaptureInvalidated):
		return node, fmt.Errorf("during %s at %v: %w", cmd.Name, cmd.Site, err)
	default:
		return node, foreignError{err}
	}
}

// addMoves adds one node for all the moves, if there are any. callers picks the side of a
// transfer that is not in the pool.
func (b *builder) addMoves(moves []move, after []driver.Node, callers func(*driver.Transfer) *driver.Addr) ([]driver.Node, error) {
	if len(moves) == 0 {
		return nil, nil
	}
	cmd, addresses := &driver.CopyMany{Transfers: make([]driver.Transfer, len(moves)), Site: b.g.site}, make([]address, len(moves))
	for i, m := range moves {
		inPool := b.bases[m.buffer] + driver.Addr(m.extent.From)
		cmd.Transfers[i] = driver.Transfer{Dst: inPool, Src: inPool, Size: m.extent.Len()}
		addresses[i] = address{callers(&cmd.Transfers[i]), b.g.slots[m.buffer], m.extent.From}
	}
	node, err := b.add(cmd, after, addresses)
	return []driver.Node{node}, err
}

// command returns the i-th node's command, and its addresses in rebound buffers.
func (b *builder) command(i int) (cmd driver.Command, addresses []address) {
	g, n := b.g, &b.g.rec.Nodes[i]
	cmd = Command(n, g.functions[i].Function, b.bases)
	var field func(arg int) *driver.Addr
	switch c := cmd.(type) {
	case *driver.Launch:
		after := g.plan.After[i]
		c.Early = g.functions[i].EarlyStart && len(after) == 1 && g.rec.Nodes[after[0]].Op == ir.Launch
		if n.Asserts() && g.counter != nil {
			c.Asserts = g.counter.asserts[i]
		}
		field = func(arg int) *driver.Addr { return (*driver.Addr)(&c.Args[arg].Bits) }
	case *driver.Copy:
		if g.copiesOnDevice(n) { // a kernel, unlike a copy engine's node, can be patched
			many := &driver.CopyMany{Transfers: []driver.Transfer{c.Transfer}, Site: c.Site}
			cmd, field = many, func(arg int) *driver.Addr {
				return [...]*driver.Addr{&many.Transfers[0].Dst, &many.Transfers[0].Src}[arg]
			}
		}
	}
	for a, arg := range n.Tensors() {
		if g.plan.Rebound[arg.Ref.Buffer] {
			addresses = append(addresses, address{field(a), g.slots[arg.Ref.Buffer], arg.Ref.Offset})
		}
	}
	return cmd, addresses
}
