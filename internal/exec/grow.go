package exec

import (
	"context"
	"errors"
	"slices"

	"github.com/reprise/reprise/internal/callctx"
	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/driver"
)

// place lowers an instance into the arena, which grows if need be. If that fails, the other instances are unharmed.
func (a *arena) place(ctx context.Context, stream *device.Stream, in *instance) error {
	err := a.tryPlace(ctx, stream, in)
	_, inLowering := errors.AsType[loweringError](err)
	if !inLowering || !errors.Is(err, driver.ErrOutOfMemory) || in.inLockstep() || a.Spare() {
		return err
	}
	// The vendor takes a graph's own memory from what the caches have left.
	if err := a.device.EmptyCaches(ctx); err != nil {
		return err
	}
	return a.tryPlace(ctx, stream, in)
}

func (a *arena) tryPlace(ctx context.Context, stream *device.Stream, in *instance) error {
	size, err := a.placeIfRoom(ctx, in)
	if size == 0 {
		return err
	}
	// Ordinarily replays go on in the old block until the new one is ready, so for a moment both are held.
	freeFirst := callctx.SavesMemory(ctx) && a.Bytes() > 0 && !in.inLockstep()
	if freeFirst {
		a.Vacate()
		if err := a.device.EmptyCaches(ctx); err != nil {
			return err
		}
	}
	block, size, err := a.allocate(ctx, stream, in, size)
	if err != nil {
		return err
	}
	endMove := a.device.BeginPoolMove(size)
	defer endMove()

	unlock, err := a.lockToLower(ctx)
	if err != nil {
		block.Free()
		return err
	}
	defer unlock()
	if a.hasRoomFor(in) { // another graph has grown it meanwhile
		block.Free()
		return a.lowerInPlace(in)
	}
	others := a.lowered()
	if freeFirst {
		staysOut := func(other *instance) bool { return other == in || other.plan.Size > size }
		others = slices.DeleteFunc(slices.Collect(a.live()), staysOut)
	}
	return a.move(block, size, in, others)
}

// placeIfRoom returns the size that the arena should grow to, or 0 if it has room.
func (a *arena) placeIfRoom(ctx context.Context, in *instance) (size int, _ error) {
	unlock, err := a.lockToLower(ctx)
	if err != nil {
		return 0, err
	}
	defer unlock()
	if a.hasRoomFor(in) {
		return 0, a.lowerInPlace(in)
	}
	if a.getsCollectives(in) {
		return a.exactSize(in), nil
	}
	// Growing by at least an eighth bounds the work of a long rising series.
	return granules(max(in.plan.Size, a.largestNeed(), a.Bytes()+a.Bytes()/8)), nil
}

func (a *arena) hasRoomFor(in *instance) bool {
	if a.getsCollectives(in) {
		return a.Bytes() == a.exactSize(in)
	}
	return in.plan.Size <= a.Bytes()
}

// getsCollectives reports whether the instance is the arena's first with any. The arena then takes a size that owes
// nothing to this rank's shortages or trims, so that from then on every rank's moves at the same time.
func (a *arena) getsCollectives(in *instance) bool { return in.hasCollectives() && !a.hasCollectives() }

func (a *arena) exactSize(in *instance) int { return granules(max(in.plan.Size, a.largestNeed())) }

// allocate returns a block of the preferred size if that is easy to get. Otherwise the first arena insists on just
// what the instance needs, and a spare one fails.
func (a *arena) allocate(
	ctx context.Context, stream *device.Stream, in *instance, preferred int,
) (*order.Ref, int, error) {
	if a.Spare() {
		block, err := a.device.AllocSpare(stream.Order, preferred)
		return block, preferred, err
	}
	if in.inLockstep() { // every rank must grow alike
		block, err := stream.Alloc(ctx, driver.DeviceSpace, preferred)
		return block, preferred, err
	}
	block, err := a.device.TryAlloc(stream.Order, driver.DeviceSpace, preferred)
	if !errors.Is(err, driver.ErrOutOfMemory) {
		return block, preferred, err
	}
	block, err = stream.Alloc(ctx, driver.DeviceSpace, in.plan.Size)
	return block, in.plan.Size, err
}
