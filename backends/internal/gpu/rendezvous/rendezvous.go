// Package rendezvous passes a group's id from rank 0 to the other ranks, over TCP.
//
// Each other rank connects and sends a greeting. Rank 0 answers once they are all there, and has by then stopped
// listening, so the address can serve another group at once.
package rendezvous

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// magic starts each message, and tells a rank from anything else that uses the port.
const magic = 0x01_65_73_69_72_70_65_72

type greeting struct {
	Magic      uint64
	Rank, Size uint32
}

// An answer is followed by the id. It has none if the sizes differ.
type answer struct {
	Magic uint64
	Size  uint32
	IDLen uint16
}

var errTimeUp = errors.New("the time is up")

// Meet returns the id that newID gives rank 0, which listens at the group's address. It waits for all the ranks.
func Meet(ctx context.Context, g driver.Group, newID func() ([]byte, error)) ([]byte, error) {
	if _, _, err := net.SplitHostPort(g.Address); err != nil {
		return nil, fmt.Errorf("%w: %w", kernel.ErrInvalid, err)
	}
	if g.Size == 1 {
		return newID()
	}
	ctx, cancel := context.WithTimeoutCause(ctx, g.Timeout, errTimeUp)
	defer cancel()
	if g.Rank == 0 {
		return lead(ctx, g, newID)
	}
	return follow(ctx, g)
}

// gaveUp returns the error for a wait that ctx has ended. detail says who was missing.
func gaveUp(ctx context.Context, g driver.Group, detail string) error {
	if !errors.Is(context.Cause(ctx), errTimeUp) {
		return ctx.Err()
	}
	return fmt.Errorf("%w: not every rank came within %v: %s", driver.ErrPeer, g.Timeout, detail)
}

// closeWith closes the connection when ctx ends, which ends any call on it.
func closeWith(ctx context.Context, conn net.Conn) (stop func() bool) {
	return context.AfterFunc(ctx, func() { _ = conn.Close() })
}
