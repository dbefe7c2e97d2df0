package replay

import (
	"errors"
	"fmt"

	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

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

	native := make([]driver.Node, len(g.rec.Nodes))
	followed := make([]bool, len(g.rec.Nodes))
	for i, parents := range g.plan.After {
		after := roots
		if len(parents) > 0 {
			after = make([]driver.Node, len(parents))
			for p, parent := range parents {
				after[p] = native[parent]
				followed[parent] = true
			}
		}
		cmd, addresses, err := b.command(i)
		if err != nil {
			return err
		}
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
func (b *builder) addMoves(
	moves []move, after []driver.Node, callers func(*driver.Transfer) *driver.Addr,
) ([]driver.Node, error) {
	if len(moves) == 0 {
		return nil, nil
	}
	cmd := &driver.CopyMany{Transfers: make([]driver.Transfer, len(moves)), Site: b.g.site}
	addresses := make([]address, len(moves))
	for i, m := range moves {
		inPool := b.bases[m.buffer] + driver.Addr(m.extent.From)
		cmd.Transfers[i] = driver.Transfer{Dst: inPool, Src: inPool, Size: m.extent.Len()}
		addresses[i] = address{callers(&cmd.Transfers[i]), b.g.slots[m.buffer], m.extent.From}
	}
	node, err := b.add(cmd, after, addresses)
	return []driver.Node{node}, err
}

// command returns the i-th node's command, and its addresses in rebound buffers.
func (b *builder) command(i int) (cmd driver.Command, addresses []address, err error) {
	g, n := b.g, &b.g.rec.Nodes[i]
	cmd, err = device.Command(n, g.functions[i].Function, b.bases)
	if err != nil {
		return nil, nil, err
	}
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
	return cmd, addresses, nil
}
