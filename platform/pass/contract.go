package pass

import (
	"errors"
	"fmt"
	"slices"

	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// A contract is what the step's caller relies on, and so what no pass may change.
type contract struct {
	buffers []ir.Buffer
	usage   []ir.Usage
	outputs []ir.Ref
	foreign []string
	library libraryCalls
	// asserting counts the nodes that assert, by where they were recorded.
	asserting map[kernel.Site]int
	// defined marks the buffers that are written whole before anything reads them.
	defined []bool
}

func contractOf(g *ir.Graph) contract {
	c := contract{
		buffers:   slices.Clone(g.Buffers),
		usage:     g.Usage(),
		outputs:   slices.Clone(g.Outputs),
		library:   libraryCallsOf(g),
		asserting: map[kernel.Site]int{},
		defined:   make([]bool, len(g.Buffers)),
	}
	for i := range g.Nodes {
		n := &g.Nodes[i]
		if n.Asserts() {
			c.asserting[n.Site]++
		}
		if n.External() && n.Anchored() {
			c.foreign = append(c.foreign, n.Name)
		}
		for _, arg := range n.Tensors() {
			id := arg.Ref.Buffer
			whole := arg.Ref.Layout.Contiguous() && arg.Ref.Layout.Span() == g.Buffers[id].Size
			if c.usage[id].First == i && whole {
				c.defined[id] = true
			}
		}
		// A buffer is not defined if its first node reads it, through any of its arguments.
		for _, arg := range n.Tensors() {
			if c.usage[arg.Ref.Buffer].First == i && arg.Access&kernel.Read != 0 {
				c.defined[arg.Ref.Buffer] = false
			}
		}
	}
	return c
}

// heldBy reports the first way in which g, after a pass, breaks the contract.
func (c contract) heldBy(g *ir.Graph) error {
	if err := g.Verify(); err != nil {
		return err
	}
	now := contractOf(g)
	switch {
	case len(now.buffers) < len(c.buffers):
		return errors.New("it removed buffers; leave those that are unused, which cost nothing")
	case !slices.Equal(now.foreign, c.foreign):
		return fmt.Errorf("the foreign nodes were %q, and are %q", c.foreign, now.foreign)
	case !c.sameOutputs(now):
		return errors.New("the outputs changed in number, layout or alignment, or in what they share")
	}
	if err := c.library.heldBy(g); err != nil {
		return err
	}
	for site, count := range c.asserting {
		if now.asserting[site] < count {
			return fmt.Errorf("it dropped the asserting kernel that was recorded at %v, or its site", site)
		}
	}
	for id := range now.buffers {
		if err := c.checkBuffer(id, now.buffers[id], now.usage[id]); err != nil {
			return err
		}
	}
	return nil
}

// checkBuffer compares a buffer and its usage after a pass with what was recorded.
func (c contract) checkBuffer(id int, buffer ir.Buffer, usage ir.Usage) error {
	// A buffer that a pass has added is compared with an unused temporary, and must be written.
	var recorded ir.Buffer
	var recordedUsage ir.Usage
	needsWriter := true
	if id < len(c.buffers) {
		recorded = c.buffers[id]
		recordedUsage = c.usage[id]
		needsWriter = c.defined[id]
	}

	if buffer.Kind == ir.Temporary && recorded.Kind == ir.Temporary {
		used := usage.Touched.Len() > 0 || usage.Returned.Len() > 0
		if used && needsWriter && usage.Written.Len() == 0 {
			return fmt.Errorf("buffer %d is used, but nothing writes it", id)
		}
		return nil
	}
	if buffer != recorded {
		return fmt.Errorf("buffer %d is the caller's, and cannot be added or changed", id)
	}
	if !within(usage.Touched, recordedUsage.Touched) || !within(usage.Written, recordedUsage.Written) {
		return fmt.Errorf("it touches or writes more of buffer %d than the step did", id)
	}
	return nil
}

func within(inner, outer ir.Extent) bool { return outer.Hull(inner) == outer }

// sameOutputs reports whether the caller could not tell the outputs from the recorded ones. The outputs in one
// temporary may move to another, if they all move by the same aligned distance and no other output joins them.
func (c contract) sameOutputs(now contract) bool {
	type move struct {
		from, to ir.BufferID
		shift    int
	}
	bySource := map[ir.BufferID]move{}
	byDestination := map[ir.BufferID]move{}
	return slices.EqualFunc(now.outputs, c.outputs, func(output, recorded ir.Ref) bool {
		if c.buffers[recorded.Buffer].Kind != ir.Temporary || now.buffers[output.Buffer].Kind != ir.Temporary {
			return output.Equal(recorded)
		}
		m := move{recorded.Buffer, output.Buffer, output.Offset - recorded.Offset}
		_, sourceSeen := bySource[m.from]
		_, destinationSeen := byDestination[m.to]
		if !sourceSeen && !destinationSeen {
			bySource[m.from] = m
			byDestination[m.to] = m
		}
		consistent := bySource[m.from] == m && byDestination[m.to] == m
		return consistent && m.shift%kernel.MaxAlign == 0 && output.Layout.Equal(recorded.Layout)
	})
}
