// Package comm looks after a device's membership of a group of ranks. It gives up on
// collectives that do not finish, and destroys a communicator only after its graphs.
package comm

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

var errLeft = fmt.Errorf("the communicator: %w", order.ErrClosed)

// A Member guards a driver's communicator. It is safe for concurrent use.
type Member struct {
	device   *device.Device
	group    driver.Group
	native   driver.Communicator
	resource *order.Resource
	token    *order.Ref

	stopWatching context.CancelFunc
	watching     sync.WaitGroup
	compiling    sync.WaitGroup

	mu      sync.Mutex
	leaving bool
	graphs  map[Graph]struct{}
}

// Join waits for the group. Each of the member's collectives must be declared to write token.
func Join(ctx context.Context, d *device.Device, g driver.Group, token *order.Ref) (_ *Member, err error) {
	m := &Member{device: d, group: g, graphs: map[Graph]struct{}{}}
	m.token, err = token.Clone()
	if err != nil {
		return nil, err
	}
	err = d.Order.Call(func() (err error) {
		m.native, err = d.Caps.Collectives.Join(ctx, g)
		if err != nil {
			return err
		}
		ctx, m.stopWatching = context.WithCancel(context.WithoutCancel(ctx))
		m.watching.Go(func() { m.watch(ctx) })
		m.resource = d.Order.OwnLast(order.CloserFunc(m.destroy))
		return nil
	})
	if err != nil {
		m.token.Free()
		return nil, err
	}
	return m, nil
}

// Err returns an error once the member has begun to leave.
func (m *Member) Err() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.leaving {
		return errLeft
	}
	return nil
}

// Enqueue is the body of a foreign function. A failure is final, since the other ranks may
// have gone ahead. A refusal is not, since they make the same one.
func (m *Member) Enqueue(op driver.Collective, native kernel.Native) error {
	err := m.native.Enqueue(op, native)
	if err == nil || errors.Is(err, driver.ErrUnsupported) {
		return err
	}
	return m.fail(err)
}

// CloseGraphs closes every graph that has a collective of the member's, and admits no more.
func (m *Member) CloseGraphs() {
	m.mu.Lock()
	m.leaving = true
	m.mu.Unlock()
	m.compiling.Wait()

	m.mu.Lock()
	defer m.mu.Unlock()
	for g := range m.graphs {
		g.CloseFor(fmt.Errorf("its communicator is %w; after joining again, Invalidate its runner", order.ErrClosed))
	}
	clear(m.graphs)
}

// Leave waits for the device, and destroys the communicator. It follows CloseGraphs, and the
// freeing of the caller's token. On a lost device that is left for when the device is closed.
func (m *Member) Leave(ctx context.Context) error {
	err := m.device.Order.Sync(ctx)
	if err == nil {
		err = m.device.Order.Release(m.resource)
	}
	if errors.Is(err, order.ErrClosed) {
		return nil // the device has taken the communicator with it
	}
	return err
}

func (m *Member) destroy() error {
	m.stopWatching()
	m.watching.Wait()
	m.token.Free()
	if m.device.Order.Lost() != nil {
		m.native.Abort()
	}
	unlock := m.device.LockOutCaptures() // closing frees memory
	defer unlock()
	return m.native.Close()
}
