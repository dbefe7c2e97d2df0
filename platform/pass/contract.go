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
	c := contract{buffers: slices.Clone(g.Buffers), usage: g.Usage(), outputs: slices.Clone(g.Outputs), defined: make([]bool, len(g.Buffers))}
	c.library = libraryCallsOf(g)
	c.asserting = map[kernel.Site]int{}
	for i := range g.Nodes {
		n := &g.Nodes[i]
		if n.Asserts() {
			c.asserting[n.Site]++
		}
		if n.Op == ir.Foreign {
			c.foreign = append(c.foreign, n.Name)
		}
		for _, arg := range n.Tensors() {
			id, l := arg.Ref.Buffer, arg.Ref.Layout
			if c.usage[id].First == i && l.Contiguous() && l.Span() == g.Buffers[id].Size {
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
	for id, b := range now.buffers {
		before, was, is, defined := ir.Buffer{}, ir.Usage{}, now.usage[id], true
		if id < len(c.buffers) {
			before, was, defined = c.buffers[id], c.usage[id], c.defined[id]
		}
		switch outside := b.Kind != ir.Temporary || before.Kind != ir.Temporary; {
		case outside && b != before:
			return fmt.Errorf("buffer %d is the caller's, and cannot be added or changed", id)
		case outside && (was.Touched.Hull(is.Touched) != was.Touched || was.Written.Hull(is.Written) != was.Written):
			return fmt.Errorf("it touches or writes more of buffer %d than the step did", id)
		case !outside && is.Touched.Hull(is.Returned).Len() > 0 && is.Written.Len() == 0 && defined:
			return fmt.Errorf("buffer %d is used, but nothing writes it", id)
		}
	}
	return nil
}

// sameOutputs lets the outputs in a temporary move to another, all together and alone.
func (c contract) sameOutputs(now contract) bool {
	type move struct {
		from, to ir.BufferID
		shift    int
	}
	from, to := map[ir.BufferID]move{}, map[ir.BufferID]move{}
	return slices.EqualFunc(now.outputs, c.outputs, func(is, was ir.Ref) bool {
		if c.buffers[was.Buffer].Kind != ir.Temporary || now.buffers[is.Buffer].Kind != ir.Temporary {
			return is.Equal(was)
		}
		m := move{was.Buffer, is.Buffer, is.Offset - was.Offset}
		if _, seen := from[m.from]; !seen {
			if _, taken := to[m.to]; !taken {
				from[m.from], to[m.to] = m, m
			}
		}
		return is.Layout.Equal(was.Layout) && m.shift%kernel.MaxAlign == 0 && from[m.from] == m && to[m.to] == m
	})
}
