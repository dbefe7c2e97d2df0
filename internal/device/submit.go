package device

import (
	"context"

	"github.com/reprise/reprise/internal/assert"
	"github.com/reprise/reprise/internal/launchlog"
	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/ir"
)

// An Operation is one node of eager work, and the storage that it uses.
type Operation struct {
	Node ir.Node
	// Accesses has an entry for each of the node's buffers.
	Accesses []order.Access
	// Call is what the node's failed assertions are counted under.
	Call assert.Call

	launch driver.Launch // scratch
}

// Reset empties the operation, but keeps the memory of its lists.
func (op *Operation) Reset() {
	clear(op.Accesses)
	*op = Operation{
		Node:     ir.Node{Args: op.Node.Args[:0]},
		Accesses: op.Accesses[:0],
		launch:   driver.Launch{Args: op.launch.Args[:0]},
	}
}

// Submit is the one way to enqueue eager work. It loads the kernel, logs the launch, and orders it after whatever it
// conflicts with.
func (s *Stream) Submit(ctx context.Context, op *Operation) error {
	entry := LogEntry(&op.Node)
	entry.Stream = s.Name
	return s.Serialize(ctx, &entry, func() (order.Fence, error) { return s.submit(ctx, op, &entry) })
}

func (s *Stream) submit(ctx context.Context, op *Operation, entry *launchlog.Entry) (order.Fence, error) {
	bases := make([]driver.Addr, 0, InlineArgs)
	for _, access := range op.Accesses {
		bases = append(bases, access.Ref.Storage().Addr)
	}
	if op.Node.Op == ir.Launch {
		return s.submitLaunch(ctx, op, entry, bases)
	}
	cmd, err := Command(&op.Node, 0, bases)
	if err != nil {
		return order.Fence{}, err
	}
	s.Device.Log.Add(entry)
	return s.Order.Submit(ctx, order.Job{}, cmd, op.Accesses...)
}

// queueEntryBytes is how many bytes of parameters count as one more entry, since a driver's queue also has a size in
// bytes.
const queueEntryBytes = 2 << 10

func (s *Stream) submitLaunch(
	ctx context.Context, op *Operation, entry *launchlog.Entry, bases []driver.Addr,
) (order.Fence, error) {
	d := s.Device
	function, err := d.Function(ctx, op.Node.Kernel)
	if err != nil {
		return order.Fence{}, err
	}
	cmd := setLaunch(&op.launch, &op.Node, function.Function, bases)
	job := order.Job{ExtraEntries: function.ParamBytes / queueEntryBytes}
	logged := d.Log.Add(entry)
	if !d.ReportsAssertions(&op.Node) {
		return s.Order.Submit(ctx, job, cmd, op.Accesses...)
	}

	if _, err := d.Asserts.Start(); err != nil {
		return order.Fence{}, err
	}
	origin := assert.Origin{Call: op.Call, Stream: &s.Failures, Kernel: entry.Name, Logged: logged}
	slot, err := d.Asserts.Acquire(ctx, &origin)
	if err != nil {
		return order.Fence{}, err
	}
	cmd.Asserts.Route = d.Asserts.Route(slot)
	fence, err := s.Order.Submit(ctx, job, cmd, op.Accesses...)
	d.Asserts.Submitted(slot, fence)
	return fence, err
}
