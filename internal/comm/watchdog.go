package comm

import (
	"context"
	"fmt"
	"time"

	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/driver"
)

// lookEvery is the longest that the watchdog sleeps.
const lookEvery = 50 * time.Millisecond

// watch gives the latest collective the time limit to finish, again and again. It learns of that
// from the token, so replays do nothing for it.
func (m *Member) watch(ctx context.Context) {
	ticker := time.NewTicker(min(lookEvery, m.group.Timeout/8+1))
	defer ticker.Stop()
	tick := func() bool {
		select {
		case <-ticker.C:
			return true
		case <-ctx.Done():
			return false
		}
	}
	for tick() {
		if m.device.Order.Lost() != nil {
			m.native.Abort() // so that the other ranks learn of it
			return
		}
		for _, fence := range m.token.Writes() {
			m.await(fence, tick)
		}
	}
}

func (m *Member) await(fence order.Fence, tick func() bool) {
	// Polling can block behind a full queue, so the limit has a timer of its own.
	expired := make(chan struct{})
	limit := time.AfterFunc(m.group.Timeout, func() {
		defer close(expired)
		if !fence.Done() {
			_ = m.fail(fmt.Errorf("%w: a collective did not finish within %v", driver.ErrPeer, m.group.Timeout))
		}
	})
	defer func() {
		if !limit.Stop() {
			<-expired
		}
	}()
	for {
		_, _ = fence.Poll() // it fails on a device that is closing, which then does the polling
		if fence.Done() {
			return
		}
		err := m.device.Order.Lost()
		if err == nil {
			err = m.native.Err()
		}
		if err != nil {
			_ = m.fail(err)
			return
		}
		if !tick() {
			return
		}
	}
}

// fail ends the member's work. What that leaves in memory is garbage, so the device is lost first.
func (m *Member) fail(cause error) error {
	err := m.device.Order.Lose(fmt.Errorf("rank %d of %d: %w", m.group.Rank, m.group.Size, cause))
	m.native.Abort()
	return err
}
