// Package collective exchanges tensors among GPUs, over NCCL or RCCL. Each GPU has a process of its own, called a rank.
//
// Every rank must make the same collectives in the same order. On one rank they run in the order that they were called,
// whichever streams they are on, eagerly or in a replay. A runner whose steps have collectives needs a pool of its own,
// and may neither evict nor fall back to running eagerly.
//
// If a collective does not finish in time, or the library finds that a peer has gone, the device is lost. Every wait on
// it then returns an error for which [errors.Is] matches both [ErrPeer] and [platform.ErrDeviceLost].
package collective

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/reprise/reprise/internal/settings"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/driver"
)

// ErrPeer marks a rank that did not join or respond in time, or has exited.
var ErrPeer = driver.ErrPeer

// DefaultTimeout is the default of [Config.Timeout].
const DefaultTimeout = 5 * time.Minute

// Config says which group to join. Under torchrun, srun or mpirun the zero Config is ready to use.
type Config struct {
	// Rank and Size, if both are 0, come from the launcher's variables. With no launcher the
	// process is a group of one.
	Rank, Size int
	// ID is what [NewID] gave one of the ranks, for an application that can pass it to the others.
	ID []byte
	// Address is the alternative to ID: a host and port for rank 0 to listen on. If neither is set, the address comes
	// from the launcher's variables.
	Address string
	// Timeout bounds the wait for the other ranks to join, and for each collective to finish. The
	// latter includes the other work on its stream.
	Timeout time.Duration
}

// A Communicator is one rank of a group. It is safe for concurrent use, but all ranks must make their calls in the same
// order, and concurrent calls have no defined order.
//
// Its collectives take a contiguous tensor, report errors through the scope, and return a new tensor
// that the scope owns.
type Communicator struct {
	inner      *platform.Communicator
	rank, size int
}

// NewID returns the unique id of a new group, for [Config.ID]. The process that calls it must live until every rank has
// joined.
func NewID(s *platform.Stream) (id []byte, _ error) {
	if s == nil {
		return nil, fmt.Errorf("%w: the stream is nil", platform.ErrInvalid)
	}
	library := s.Capabilities().Collectives
	if library == nil {
		return nil, fmt.Errorf("%w: %v has no collectives", platform.ErrUnsupported, s.Device())
	}
	err := s.Device().Do(func() (err error) {
		id, err = library.NewID()
		return err
	})
	return id, err
}

// Join makes the stream's device a rank of a group, and waits for the others. It is a sync. The
// communicator serves every stream of the device.
func Join(ctx context.Context, s *platform.Stream, cfg Config) (*Communicator, error) {
	rank, size, err := settings.World(cfg.Rank, cfg.Size)
	switch {
	case err != nil || len(cfg.ID) > 0 || cfg.Address != "":
	case size == 1:
		cfg.ID, err = NewID(s)
	default:
		cfg.Address, err = launcherAddress()
	}
	if err != nil {
		return nil, err
	}
	inner, err := s.Join(ctx, driver.Group{
		Rank: rank, Size: size, ID: cfg.ID, Address: cfg.Address,
		Timeout: cmp.Or(cfg.Timeout, DefaultTimeout),
	})
	if err != nil && cfg.Address != "" {
		return nil, fmt.Errorf("meeting at %s: %w", cfg.Address, err)
	}
	if err != nil {
		return nil, err
	}
	return &Communicator{inner, rank, size}, nil
}

// Rank returns this rank's number, from 0.
func (c *Communicator) Rank() int { return c.rank }

// Size returns the number of ranks.
func (c *Communicator) Size() int { return c.size }

// A Reduction is a way to combine elements.
type Reduction = driver.Reduction

// The reductions.
const (
	Sum = driver.Sum
	Max = driver.Max
	Min = driver.Min
)

// AllReduce returns every rank's x, combined element by element. It refuses 16-bit integers, 8-bit
// floats, and the Sum of Bool.
func (c *Communicator) AllReduce(s *platform.Scope, x *platform.Tensor, how Reduction) *platform.Tensor {
	return c.inner.Enqueue(s, driver.Collective{Kind: driver.AllReduce, Reduction: how}, x)
}

// AllGather returns every rank's x, along a new first dimension.
func (c *Communicator) AllGather(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return c.inner.Enqueue(s, driver.Collective{Kind: driver.AllGather}, x)
}

// Broadcast returns the root's x. On other ranks x gives only the type and the shape.
func (c *Communicator) Broadcast(s *platform.Scope, x *platform.Tensor, root int) *platform.Tensor {
	return c.inner.Enqueue(s, driver.Collective{Kind: driver.Broadcast, Root: root}, x)
}

// Close refuses new collectives, closes the graphs that contain its collectives, waits for the device, and leaves the
// group. If ctx ends first, it may be called again. Closing the platform does all that too.
func (c *Communicator) Close(ctx context.Context) error { return c.inner.Close(ctx) }
