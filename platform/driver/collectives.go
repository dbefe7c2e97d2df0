package driver

import (
	"context"
	"time"

	"github.com/reprise/reprise/platform/kernel"
)

// Collectives is the ability to exchange tensors with other devices, through a vendor's library.
// If that is missing, errors wrap [ErrUnsupported].
type Collectives interface {
	// NewID names a new group. This process must live until all its ranks have joined.
	NewID() ([]byte, error)
	// Join waits for the rest of the group, until ctx ends or the group's Timeout has passed.
	Join(ctx context.Context, g Group) (Communicator, error)
}

// A Group is a device's place among others.
type Group struct {
	Rank, Size int
	// The ranks meet by an ID from NewID or, if that is empty, at an Address: a host and port
	// where rank 0 is to listen.
	ID      []byte
	Address string
	// Timeout bounds each wait for the other ranks. Running out is an error that wraps [ErrPeer].
	Timeout time.Duration
}

// A Communicator is a device's membership of a group.
type Communicator interface {
	// Enqueue is called from a [kernel.Foreign] function, whose first read is the source and whose
	// first write is the destination. It may wait for the other ranks. An error that wraps [ErrUnsupported]
	// means that nothing was sent; any other is final.
	Enqueue(Collective, kernel.Native) error
	// Err returns a failure that will keep enqueued work from finishing, or nil. It never waits.
	Err() error
	// Abort makes all its work end soon, with undefined results. It never waits, and may be
	// called again.
	Abort()
	// Close is called after its work has finished or been aborted, and after every graph that has
	// such work has been closed. It may wait for the device and the other ranks.
	Close() error
}

// A Collective is one exchange, which every rank of a group makes alike.
type Collective struct {
	Kind CollectiveKind
	// DType is any type that the device supports. For AllReduce it is not a 16-bit integer or an 8-bit
	// float, and is Bool only with Max or Min.
	DType kernel.DType
	// Count is the elements in the source, Count > 0. The destination has as many, or for
	// AllGather as many for each rank.
	Count     int
	Reduction Reduction // for AllReduce
	Root      int       // for Broadcast
}

// A CollectiveKind says what each rank's destination gets.
type CollectiveKind string

// The kinds of collective.
const (
	AllReduce CollectiveKind = "all-reduce" // every source, combined element by element
	AllGather CollectiveKind = "all-gather" // every source, in the order of the ranks
	Broadcast CollectiveKind = "broadcast"  // the root's source
)

// A Reduction is a way to combine elements.
type Reduction string

// The reductions.
const (
	Sum Reduction = "sum"
	Max Reduction = "max"
	Min Reduction = "min"
)
