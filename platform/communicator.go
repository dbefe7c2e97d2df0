package platform

import (
	"context"
	"fmt"
	"slices"

	"github.com/reprise/reprise/internal/callctx"
	"github.com/reprise/reprise/internal/comm"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// A Communicator is a device's membership of a group. It and [Stream.Join] are what package collective is built on, and
// applications should use that package instead.
type Communicator struct {
	member *comm.Member
	size   int
	// Every collective is declared to write the token, which keeps them in program order on
	// whichever streams they are, and shows the member which work to wait for.
	token *Tensor
}

// Join makes the stream's device a rank of a group, and waits for the other ranks. It is a sync.
func (s *Stream) Join(ctx context.Context, g driver.Group) (*Communicator, error) {
	if err := s.checkNotRecording(ctx, "joined a group"); err != nil {
		return nil, err
	}
	d := s.device
	switch {
	case s.core.Device.Caps.Collectives == nil:
		return nil, fmt.Errorf("%w: %s has no collectives", ErrUnsupported, d.platform.Name())
	case g.Rank < 0 || g.Rank >= g.Size:
		return nil, invalid("the rank is %d of %d", g.Rank, g.Size)
	case g.Timeout <= 0:
		return nil, invalid("the time limit is %v", g.Timeout)
	case (len(g.ID) == 0) == (g.Address == ""):
		return nil, invalid("the ranks must meet by an id or at an address, and not both")
	}
	token, err := s.Empty(ctx, Uint8)
	if err != nil {
		return nil, err
	}
	c := &Communicator{size: g.Size, token: token}
	err = d.hostWait(ctx, "joining a group", s, nil, func(ctx context.Context) (err error) {
		c.member, err = comm.Join(ctx, s.core.Device, g, token.operand.Ref)
		return err
	})
	if err != nil {
		token.release()
		return nil, fmt.Errorf("joining as rank %d of %d: %w", g.Rank, g.Size, err)
	}
	return c, nil
}

// Enqueue adds a collective on x to a step, and returns its result. It takes the type and the
// count from x.
func (c *Communicator) Enqueue(s *Scope, op driver.Collective, x *Tensor) *Tensor {
	op.DType = x.DType()
	op.Count = x.Len()
	shape := x.Shape()
	if op.Kind == driver.AllGather {
		shape = slices.Insert(shape, 0, c.size)
	}
	if s.Err() == nil {
		s.failed(string(op.Kind), c.check(s, op, x))
	}
	out := s.Empty(op.DType, shape...)
	if s.Err() != nil || op.Count == 0 {
		return out
	}
	s.sink.addCollective(s, c.member)
	callctx.NoteCollective(s.Context())
	enqueue := func(native kernel.Native) error { return c.member.Enqueue(op, native) }
	s.Foreign(string(op.Kind), []*Tensor{x}, []*Tensor{out, c.token}, enqueue)
	return out
}

func (c *Communicator) check(s *Scope, op driver.Collective, x *Tensor) error {
	if err := callctx.CollectivesErr(s.Context()); err != nil {
		return err
	}
	if err := c.member.Err(); err != nil {
		return err
	}
	if err := s.checkUsable(x); err != nil {
		return err
	}
	kinds := []driver.CollectiveKind{driver.AllReduce, driver.AllGather, driver.Broadcast}
	reductions := []driver.Reduction{driver.Sum, driver.Max, driver.Min}
	switch {
	case s.stream.device != c.token.device:
		return invalid("the communicator is on %v, but the work is on %v", c.token.Device(), s.stream)
	case x.IsPinned() || !x.Layout().Contiguous():
		return invalid("it takes a contiguous tensor on the device, not %v; use ops.Copy", x)
	case !slices.Contains(kinds, op.Kind):
		return invalid("there is no such collective")
	case op.Kind == driver.AllReduce && !slices.Contains(reductions, op.Reduction):
		return invalid("there is no reduction %q", op.Reduction)
	case op.Kind == driver.AllReduce && !canReduce(op.DType, op.Reduction):
		return invalid("it cannot take the %s of %v; cast it to a wider type", op.Reduction, x)
	case op.Root < 0 || op.Root >= c.size:
		return invalid("there is no rank %d among %d", op.Root, c.size)
	}
	return nil
}

// Close refuses new collectives, closes the graphs that contain its collectives, waits for the device, and leaves the
// group. The sync gate does not apply to it. If ctx ends first, Close may be called again.
func (c *Communicator) Close(ctx context.Context) error {
	if ctx == nil {
		return errNilContext
	}
	if rec := recorderOf(ctx); rec != nil {
		return rec.fail(uncapturable(kernel.Here(), "closed a communicator"))
	}
	c.member.CloseGraphs()
	c.token.release()
	return c.member.Leave(ctx)
}
