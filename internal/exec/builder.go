package exec

import (
	"errors"
	"fmt"
	"slices"

	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/internal/record"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// A builder adds a graph's nodes to a native capture, and fills in the lowering's patch table.
type builder struct {
	g       *instance
	l       *lowering
	bases   []driver.Addr // by buffer
	capture driver.Capture
	// fixed has the bindings of a graph that is never patched, and is empty for any other.
	fixed []record.Place
	// inPlace lists the buffers that the plan copies, but whose bases here are in their bindings.
	inPlace []ir.BufferID
}

func (b *builder) build(capture driver.Capture) error {
	b.capture = capture
	g := b.g
	roots, err := b.addMoves(g.bindingTable.inbound, nil, source)
	if err != nil {
		return err
	}

	added := make([]driver.Node, len(g.rec.Nodes))
	followed := make([]bool, len(g.rec.Nodes))
	for i, parents := range g.plan.After {
		var after []driver.Node
		for _, parent := range parents {
			after = append(after, added[parent])
			followed[parent] = true
		}
		if len(after) == 0 {
			after = roots
		}
		added[i], err = b.addNode(i, after, b.startsEarly(i, parents))
		if err != nil {
			return err
		}
	}

	var leaves []driver.Node
	for i, node := range added {
		if !followed[i] {
			leaves = append(leaves, node)
		}
	}
	_, err = b.addMoves(g.bindingTable.outbound, leaves, destination)
	return err
}

func source(t *driver.Transfer) *driver.Addr { return &t.Src }

func destination(t *driver.Transfer) *driver.Addr { return &t.Dst }

// addNode adds the recording's i-th node.
func (b *builder) addNode(i int, after []driver.Node, early bool) (driver.Node, error) {
	g := b.g
	n := &g.rec.Nodes[i]
	cmd, err := device.Command(n, g.functions[i].Function, b.bases)
	if err != nil {
		return 0, err
	}
	var addrs []*driver.Addr // by argument, if the command can be patched
	switch c := cmd.(type) {
	case *driver.Foreign:
		return b.addForeign(c, after)
	case *driver.Launch:
		c.Early = early
		if n.Asserts() && g.counter != nil {
			c.Asserts = g.counter.asserts[i]
		}
		for a := range c.Args {
			addrs = append(addrs, (*driver.Addr)(&c.Args[a].Bits))
		}
	case *driver.Copy:
		if g.copiesOnDevice(n) { // a kernel, unlike a copy engine's node, can be patched
			many := &driver.CopyMany{Transfers: []driver.Transfer{c.Transfer}, Site: c.Site}
			addrs = []*driver.Addr{&many.Transfers[0].Dst, &many.Transfers[0].Src}
			cmd = many
		}
	}

	var fields []patchedField
	for a, arg := range n.Tensors() {
		if g.plan.Rebound[arg.Ref.Buffer] {
			fields = append(fields, patchedField{addrs[a], g.bindingTable.index[arg.Ref.Buffer], arg.Ref.Offset})
		}
	}
	return b.add(cmd, after, fields)
}

// startsEarly reports whether a launch may start before the node that it follows has finished. Its code must wait for
// its inputs itself, and that wait covers only a single kernel before it.
func (b *builder) startsEarly(i int, parents []int) bool {
	return b.g.functions[i].EarlyStart && len(parents) == 1 && b.g.rec.Nodes[parents[0]].Op == ir.Launch
}

func (b *builder) add(cmd driver.Command, after []driver.Node, fields []patchedField) (driver.Node, error) {
	if len(b.fixed) > 0 {
		for _, field := range fields {
			*field.addr = field.addressIn(b.fixed)
		}
		return b.capture.Add(cmd, after)
	}
	node, err := b.capture.Add(cmd, after)
	if len(fields) > 0 {
		patch := driver.Patch{Node: node, Command: cmd}
		b.l.patches.nodes = append(b.l.patches.nodes, patchedNode{Patch: patch, fields: fields})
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

// addMoves adds one node for all the moves, if there are any. callersSide picks the side of a transfer that is not in
// the pool.
func (b *builder) addMoves(
	moves []move, after []driver.Node, callersSide func(*driver.Transfer) *driver.Addr,
) ([]driver.Node, error) {
	moves = slices.DeleteFunc(slices.Clone(moves), func(m move) bool { return slices.Contains(b.inPlace, m.buffer) })
	if len(moves) == 0 {
		return nil, nil
	}
	cmd := &driver.CopyMany{Transfers: make([]driver.Transfer, len(moves)), Site: b.g.site}
	fields := make([]patchedField, len(moves))
	for i, m := range moves {
		inPool := b.bases[m.buffer] + driver.Addr(m.extent.From)
		cmd.Transfers[i] = driver.Transfer{Dst: inPool, Src: inPool, Size: m.extent.Len()}
		fields[i] = patchedField{callersSide(&cmd.Transfers[i]), b.g.bindingTable.index[m.buffer], m.extent.From}
	}
	node, err := b.add(cmd, after, fields)
	return []driver.Node{node}, err
}
