package assert_test

import (
	"cmp"
	"context"
	"errors"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/assert"
	"github.com/reprise/reprise/internal/assert/wire"
	"github.com/reprise/reprise/internal/intercept"
	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/internal/rig"
)

var errPoll = errors.New("the poll failed")

// A fixture acquires slots for a device whose work ends at once, though only a poll shows it.
type fixture struct {
	*assert.Tracker
	t       *testing.T
	stream  *order.Stream
	polls   int
	pollErr error // fails every poll
}

func newFixture(t *testing.T) *fixture {
	d := &fixture{t: t}
	native := lo.Must(intercept.Wrap(rig.Null(), d.watch).Open(0))
	device := order.NewDevice("null:0", native, nil)
	d.Tracker = assert.New(assert.Config{Device: device, Native: native, Stored: 1})
	lo.Must(d.Start())
	d.stream = lo.Must(device.NewStream("stream"))
	return d
}

func (d *fixture) watch(c *intercept.Call, do func() error) error {
	if c.Method != intercept.Done {
		return do()
	}
	d.polls++
	return cmp.Or(d.pollErr, do())
}

func (d *fixture) acquire() *assert.Slot {
	k, err := d.Acquire(d.t.Context(), new(assert.Origin))
	require.NoError(d.t, err)
	return k
}

// use submits work under the slot, and returns its number.
func (d *fixture) use(k *assert.Slot) int {
	d.Submitted(k, lo.Must(d.stream.Submit(d.t.Context(), order.Job{}, nil)))
	return k.Number
}

func (d *fixture) burst(n int) []int { return lo.Times(n, func(int) int { return d.use(d.acquire()) }) }

func TestWorkThatNeverSyncsKeepsToFewSlots(t *testing.T) {
	require.Less(t, lo.Max(newFixture(t).burst(4*wire.Slots)), 512)
}

func TestWorkThatSyncsKeepsToOneSlot(t *testing.T) {
	d := newFixture(t)
	last := lo.LastOrEmpty(d.burst(100))
	for range 3 {
		require.NoError(t, d.stream.LastFence().Wait(t.Context()))
		require.Equal(t, last, d.use(d.acquire()))
	}
}

func TestStalledSlotDoesNotMakeEveryLaunchPoll(t *testing.T) {
	d := newFixture(t)
	stalled := d.acquire()
	require.NotContains(t, d.burst(10_000), stalled.Number)
	require.Less(t, d.polls, 100)
}

func TestFailedPollRefusesNoSlotThatCanBeMade(t *testing.T) {
	d := newFixture(t)
	d.pollErr = errPoll
	require.Len(t, lo.Uniq(d.burst(wire.Slots)), wire.Slots)
	_, err := d.Acquire(t.Context(), new(assert.Origin))
	require.ErrorIs(t, err, errPoll)
}

func TestAcquireWaitsWhileEverySlotIsHeld(t *testing.T) {
	d := newFixture(t)
	held := lo.Times(wire.Slots, func(int) *assert.Slot { return d.acquire() })
	require.Len(t, lo.UniqBy(held, func(k *assert.Slot) int { return k.Number }), wire.Slots)

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := d.Acquire(cancelled, new(assert.Origin))
	require.ErrorIs(t, err, context.Canceled)

	require.Equal(t, d.use(held[wire.Slots/2]), d.acquire().Number)
}
