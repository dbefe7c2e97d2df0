package pass

import (
	"fmt"
	"slices"

	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// libraryCalls holds the distinct argument lists of a graph's library nodes. A library chooses its algorithm for the
// layouts and the alignment that it was shown, so it would misread any others. A pass that is older than
// [ir.Library] does not know that, and the manager checks it on the pass's behalf.
type libraryCalls map[libraryCaller][][]ir.Arg

// A libraryCaller identifies the library nodes that one line of a step recorded.
type libraryCaller struct {
	name string
	site kernel.Site
}

func libraryCallsOf(g *ir.Graph) libraryCalls {
	calls := libraryCalls{}
	for i := range g.Nodes {
		n := &g.Nodes[i]
		if n.Op == ir.Library && !calls.allow(n) {
			caller := libraryCaller{n.Name, n.Site}
			calls[caller] = append(calls[caller], slices.Clone(n.Args))
		}
	}
	return calls
}

// allow reports whether the node's arguments could replace those of a call from the same place.
func (calls libraryCalls) allow(n *ir.Node) bool {
	return slices.ContainsFunc(calls[libraryCaller{n.Name, n.Site}], func(recorded []ir.Arg) bool {
		return slices.EqualFunc(n.Args, recorded, canReplace)
	})
}

// heldBy reports the first recorded library node whose arguments no longer suit its function.
func (calls libraryCalls) heldBy(g *ir.Graph) error {
	for i := range g.Nodes {
		n := &g.Nodes[i]
		if n.Op != ir.Library {
			continue
		}
		_, recorded := calls[libraryCaller{n.Name, n.Site}]
		if recorded && !calls.allow(n) {
			return fmt.Errorf("it changed the layout or the alignment of a tensor of %s at %v", n.Name, n.Site)
		}
	}
	return nil
}

func canReplace(arg, recorded ir.Arg) bool {
	return arg.Access == recorded.Access &&
		arg.Ref.Layout.Equal(recorded.Ref.Layout) &&
		libraryAlignment(arg.Ref) >= libraryAlignment(recorded.Ref)
}

// libraryAlignment is like [ir.Ref.Alignment], but goes up to an allocation's alignment, which a library may rely on.
func libraryAlignment(ref ir.Ref) int {
	bits := ref.Offset | driver.Alignment
	return bits & -bits
}
