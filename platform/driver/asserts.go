package driver

import (
	"encoding/binary"

	"github.com/reprise/reprise/internal/board"
	"github.com/reprise/reprise/platform/kernel"
)

// Asserts is the last argument of a kernel that asserts. In C++ it is the header's
// reprise::Asserts: these four fields, of 8 bytes each.
type Asserts struct {
	// Board is pinned memory for the failures. It is 0 on a device without mapped memory,
	// where they go unreported.
	Board Addr
	// In a graph, Tickets is a list in pinned memory that has an entry for each replay, Replays is
	// 4 bytes of device memory that index it, and Number is the node. Otherwise the first two
	// are 0, and Number is the ticket.
	Tickets, Replays Addr
	Number           uint64
}

// Post reports a failure as the header's macro does, for a backend that runs Go bodies. at
// returns the bytes from an address to the end of its allocation.
func (a Asserts) Post(f kernel.Failure, at func(Addr) []byte) {
	if a.Board == 0 {
		return
	}
	report := board.Report{Failure: f, Ticket: int(a.Number), Node: int(a.Number)}
	if a.Replays != 0 {
		report.Ticket = int(binary.NativeEndian.Uint16(at(a.Tickets)[2*binary.NativeEndian.Uint32(at(a.Replays)):]))
	}
	board.At(at(a.Board)).Post(report)
}
