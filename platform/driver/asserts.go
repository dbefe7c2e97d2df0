package driver

import (
	"github.com/reprise/reprise/internal/board"
	"github.com/reprise/reprise/platform/kernel"
)

// Asserts is the last argument of a kernel that asserts. In C++ it is the header's
// reprise::Asserts: these three fields, of 8 bytes each.
type Asserts struct {
	// Board is pinned memory for the failures. It is 0 on a device without mapped memory,
	// where they go unreported.
	Board Addr
	// Ticket is 4 bytes of device memory that say which launch or replay this is.
	Ticket Addr
	// Node is the launch's place in its graph.
	Node uint64
}

// Post reports a failure as the header's macro does, for a backend that runs Go bodies. It
// takes the whole allocation at a.Board, and the value at a.Ticket.
func (a Asserts) Post(memory []byte, ticket uint32, f kernel.Failure) {
	board.At(memory).Post(board.Report{Failure: f, Ticket: int(ticket), Node: int(a.Node)})
}
