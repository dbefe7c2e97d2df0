package exec

import (
	"github.com/reprise/reprise/internal/record"
	"github.com/reprise/reprise/platform/driver"
)

// A patchTable lists the nodes of a lowered graph that have addresses in a replay's bindings. A graph's replays are
// sent one at a time, so they share it.
type patchTable struct {
	nodes   []patchedNode
	changed []driver.Patch // scratch
}

type patchedNode struct {
	driver.Patch
	fields []patchedField
	// current says that the driver's graph is known to hold the command as it stands.
	current bool
}

// A patchedField is a field of a command that points at an offset in a binding's buffer.
type patchedField struct {
	addr            *driver.Addr
	binding, offset int
}

func (f patchedField) addressIn(bindings []record.Place) driver.Addr {
	place := bindings[f.binding]
	return place.Storage.Addr + driver.Addr(place.Offset+f.offset)
}

// update points the commands at the bindings, and returns those that the driver's graph does not hold yet.
func (t *patchTable) update(bindings []record.Place) []driver.Patch {
	t.changed = t.changed[:0]
	for i := range t.nodes {
		n := &t.nodes[i]
		for _, field := range n.fields {
			addr := field.addressIn(bindings)
			if *field.addr != addr {
				*field.addr = addr
				n.current = false
			}
		}
		if !n.current {
			t.changed = append(t.changed, n.Patch)
		}
	}
	return t.changed
}

// noteLaunch takes the result of the launch that was given the patches. After a failure, any of them may be missing.
func (t *patchTable) noteLaunch(err error) {
	for i := range t.nodes {
		t.nodes[i].current = err == nil
	}
}
