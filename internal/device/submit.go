package device

import (
	"context"

	"github.com/reprise/reprise/internal/assert"
	"github.com/reprise/reprise/internal/kcache"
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
}

// Reset empties the operation, but keeps the memory of its lists.
func (op *Operation) Reset() {
	clear(op.Accesses)
	*op = Operation{Node: ir.Node{Args: op.Node.Args[:0]}, Accesses: op.Accesses[:0]}
}

// Submit is the one way to enqueue eager work. It loads the kernel, logs the launch, and orders it after whatever it
// conflicts with.
func (s *Stream) Submit(ctx context.Context, op *Operation) error {
	entry := LogEntry(&op.Node)
	entry.Stream = s.Name
	if s.Device.SyncsLaunches() {
		return s.Serialize(ctx, &entry, func() (order.Fence, error) { return s.submit(ctx, op, &entry) })
	}
	_, err := s.submit(ctx, op, &entry)
	return err
}

func (s *Stream) submit(ctx context.Context, op *Operation, entry *launchlog.Entry) (order.Fence, error) {
	cmd, job, err := s.Device.command(ctx, op)
	if err != nil {
		return order.Fence{}, err
	}
	logged := s.Device.Log.Add(entry)
	if s.Device.ReportsAssertions(&op.Node) {
		origin := assert.Origin{Call: op.Call, Stream: &s.Failures, Kernel: entry.Name, Logged: logged}
		return s.submitAsserting(ctx, job, cmd.(*driver.Launch), op.Accesses, &origin)
	}
	return s.Order.Submit(ctx, job, cmd, op.Accesses...)
}

// queueEntryBytes is how many bytes of parameters count as one more entry, since a driver's queue also has a size in
// bytes.
const queueEntryBytes = 2 << 10

// command turns the operation into the driver's terms.
func (d *Device) command(ctx context.Context, op *Operation) (_ driver.Command, _ order.Job, err error) {
	var function kcache.Function
	if k := op.Node.Kernel; k != nil {
		function, err = d.Function(ctx, k)
		if err != nil {
			return nil, order.Job{}, err
		}
	}
	bases := make([]driver.Addr, 0, InlineArgs)
	for _, access := range op.Accesses {
		bases = append(bases, access.Ref.Storage().Addr)
	}
	cmd, err := Command(&op.Node, function.Function, bases)
	return cmd, order.Job{ExtraEntries: function.ParamBytes / queueEntryBytes}, err
}

// submitAsserting submits a launch under an assertion slot of its own.
func (s *Stream) submitAsserting(
	ctx context.Context, job order.Job, cmd *driver.Launch, accesses []order.Access, origin *assert.Origin,
) (order.Fence, error) {
	tracker := s.Device.Asserts
	if _, err := tracker.Start(); err != nil {
		return order.Fence{}, err
	}
	slot, err := tracker.Acquire(ctx, origin)
	if err != nil {
		return order.Fence{}, err
	}
	cmd.Asserts.Route = tracker.Route(slot)
	fence, err := s.Order.Submit(ctx, job, cmd, accesses...)
	tracker.Submitted(slot, fence)
	return fence, err
}
