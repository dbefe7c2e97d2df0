package pass

import (
	"errors"
	"fmt"
	"slices"

	"github.com/reprise/reprise/platform/ir"
)

// A contract is what the step's caller relies on, and so what no pass may change.
type contract struct {
	buffers []ir.Buffer
	usage   []ir.Usage
	outputs []ir.Ref
	foreign []string
}

func contractOf(g *ir.Graph) contract {
	c := contract{buffers: slices.Clone(g.Buffers), usage: g.Usage(), outputs: slices.Clone(g.Outputs)}
	for i := range g.Nodes {
		if g.Nodes[i].Op == ir.Foreign {
			c.foreign = append(c.foreign, g.Nodes[i].Name)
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
	case !slices.EqualFunc(now.outputs, c.outputs, c.sameOutput(now)):
		return errors.New("the outputs changed in number, in layout, or in what they share with the caller's tensors")
	}
	for id, b := range now.buffers {
		before, was, is := ir.Buffer{}, ir.Usage{Written: ir.Extent{To: 1}}, now.usage[id]
		if id < len(c.buffers) {
			before, was = c.buffers[id], c.usage[id]
		}
		switch outside := b.Kind != ir.Temporary || before.Kind != ir.Temporary; {
		case outside && b != before:
			return fmt.Errorf("buffer %d is the caller's, and cannot be added or changed", id)
		case outside && (was.Touched.Hull(is.Touched) != was.Touched || was.Written.Hull(is.Written) != was.Written):
			return fmt.Errorf("it touches or writes more of buffer %d than the step did", id)
		case !outside && is.Touched.Hull(is.Returned).Len() > 0 && is.Written.Len() == 0 && was.Written.Len() > 0:
			return fmt.Errorf("buffer %d is used, but nothing writes it", id)
		}
	}
	return nil
}

func (c contract) sameOutput(now contract) func(is, was ir.Ref) bool {
	return func(is, was ir.Ref) bool {
		fresh := c.buffers[was.Buffer].Kind == ir.Temporary && now.buffers[is.Buffer].Kind == ir.Temporary
		return is.Equal(was) || fresh && is.Layout.Equal(was.Layout)
	}
}
