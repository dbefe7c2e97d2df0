package driver

import (
	"encoding/binary"

	"github.com/reprise/reprise/internal/assert/wire"
	"github.com/reprise/reprise/platform/kernel"
)

// Asserts says where a launch reports its failed assertions.
type Asserts struct {
	// Route is the kernel's last argument, the header's reprise::Asserts. It points at pinned memory that a
	// failing thread reads. It is 0 on a device without mapped memory, or without atomics on it, where
	// failures go unreported.
	Route Addr
	// Replays is not an argument. In a graph it is the 4 bytes of device memory that the route leads on to.
	Replays Addr
}

// Post reports a failure as the header's macro does, for a backend that runs Go bodies. at
// returns the bytes from an address to the end of its allocation.
func (a Asserts) Post(f kernel.Failure, at func(Addr) []byte) {
	if a.Route == 0 {
		return
	}
	to := wire.RouteAt(at(a.Route))
	report := wire.Report{Failure: f, Slot: int(to.Number), Node: int(to.Number)}
	if to.Replays != 0 {
		replay := binary.NativeEndian.Uint32(at(Addr(to.Replays)))
		report.Slot = int(binary.NativeEndian.Uint16(at(Addr(to.Slots))[2*replay:]))
	}
	wire.At(at(Addr(to.Buffer))).Post(report)
}
