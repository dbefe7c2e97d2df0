package exec

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/driver"
)

// An instance is a graph in one arena. Its replays run one at a time, and beside those of the graph's other instances.
//
// The first instance is made when the graph is compiled, and can always be replayed if memory can be had at all. The
// others are spare: each is made when a replay would otherwise wait, and only if that is easy.
type instance struct {
	*native
	arena    *arena
	captured *order.CapturedSet
	counter  *counter // nil if no node reports assertions
	// lowering is nil while the arena is vacated.
	lowering atomic.Pointer[lowering]
	element  *list.Element // in its arena, whose lock guards it
}

// build lowers a new instance in its arena. If that fails, the instance is closed.
func (in *instance) build(ctx context.Context, stream *device.Stream, onStale func()) (err error) {
	built := false
	defer func() {
		if !built {
			in.close(order.ErrClosed)
		}
	}()
	if in.asserting != nil {
		in.counter, err = newCounter(ctx, stream, in.rec, in.arena.Spare())
		if err != nil {
			return err
		}
	}
	in.captured, err = in.rec.NewCapturedSet(in.device.Order, onStale, in.counter.storage()...)
	if err != nil {
		return err
	}
	if err := in.arena.place(ctx, stream, in); err != nil {
		return err
	}
	built = true
	return nil
}

// instanceIn returns the graph's instance in an arena, or nil. The caller holds g.arenas.mu.
func (g *native) instanceIn(a *arena) *instance {
	if a.index >= len(g.instances) {
		return nil
	}
	return g.instances[a.index]
}

func (g *native) isLoweredIn(a *arena) bool {
	in := g.instanceIn(a)
	return in != nil && in.lowering.Load() != nil
}

// instanceFor returns the instance to replay in an arena that has been claimed. If a spare one cannot be had, that is
// the first, and the replay takes its turn.
func (g *native) instanceFor(ctx context.Context, stream *device.Stream, a *arena) *instance {
	if !a.Spare() {
		return g.first
	}
	g.arenas.mu.Lock()
	in := g.instanceIn(a)
	g.arenas.mu.Unlock()

	var err error
	switch {
	case in == nil:
		in, err = g.addSpare(ctx, stream, a)
	case in.lowering.Load() == nil:
		err = a.place(ctx, stream, in)
	}
	if err != nil {
		g.arenas.pauseAfterFailure()
		g.warnOfLostConcurrency(err)
		return g.first
	}
	return in
}

// warnOfLostConcurrency says once that the driver or a library has refused a spare instance.
func (g *native) warnOfLostConcurrency(cause error) {
	_, inLowering := errors.AsType[loweringError](cause)
	_, foreign := errors.AsType[foreignError](cause)
	if inLowering || foreign || errors.Is(cause, ErrDisturbed) {
		g.warnOnce.Do(func() {
			g.device.Logger().Warn("a graph could not be lowered again, so its callers take turns for now",
				"graph", g.rec.Name, "error", cause)
		})
	}
}

func (g *native) addSpare(ctx context.Context, stream *device.Stream, a *arena) (*instance, error) {
	in := &instance{native: g, arena: a}
	if err := in.build(ctx, stream, nil); err != nil {
		return nil, err
	}
	g.arenas.mu.Lock()
	for len(g.instances) <= a.index {
		g.instances = append(g.instances, nil)
	}
	g.instances[a.index] = in
	g.arenas.mu.Unlock()
	// The first instance is the first to be closed or made stale. If that has happened, this one may have been missed.
	if err := g.Err(); err != nil {
		in.close(err)
		return nil, err
	}
	return in, nil
}

// spares returns the instances other than the first.
func (g *native) spares() []*instance {
	g.arenas.mu.Lock()
	defer g.arenas.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(g.instances), func(in *instance) bool { return in == nil || in == g.first })
}

// inLockstep reports whether other ranks lower graphs whenever this instance is lowered. Nothing may then be done for
// this rank's own reasons.
func (in *instance) inLockstep() bool {
	return !in.arena.Spare() && (in.hasCollectives() || in.pool.HasCollectives())
}

// restore lowers the instance again, if its arena has been vacated. If there is no room, the error is [ErrDisturbed]
// too.
func (in *instance) restore(ctx context.Context, stream *device.Stream) error {
	if in.lowering.Load() != nil {
		return nil
	}
	if err := in.captured.Err(); err != nil {
		return err
	}
	err := in.arena.place(ctx, stream, in)
	if errors.Is(err, driver.ErrOutOfMemory) {
		return fmt.Errorf("%w: the pool of %s gave its memory up, and cannot get it back: %w",
			ErrDisturbed, in.rec.Name, err)
	}
	return err
}

// close has replays fail with that reason, and takes the instance out of its arena.
func (in *instance) close(why error) {
	if in.captured != nil {
		in.captured.Close(why)
	}
	in.counter.free()
	in.arena.remove(in)
}
