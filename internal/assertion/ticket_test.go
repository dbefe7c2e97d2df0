package assertion_test

import (
	"cmp"
	"context"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/assertion"
	"github.com/reprise/reprise/internal/board"
	"github.com/reprise/reprise/internal/intercept"
	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/internal/rig"
)

// A desk issues tickets for a device whose work ends at once, though only a poll shows it.
type desk struct {
	*assertion.Tracker
	t       *testing.T
	stream  *order.Stream
	polls   int
	pollErr error // fails every poll
}

func newDesk(t *testing.T) *desk {
	d := &desk{t: t}
	native := lo.Must(intercept.Wrap(rig.Null(), d.watch).Open(0))
	device := order.NewDevice("null:0", native, nil)
	d.Tracker = assertion.New(assertion.Config{Device: device, Native: native, Stored: 1})
	lo.Must(d.Start())
	d.stream = lo.Must(device.NewStream("stream"))
	return d
}

func (d *desk) watch(c *intercept.Call, do func() error) error {
	if c.Method != intercept.Done {
		return do()
	}
	d.polls++
	return cmp.Or(d.pollErr, do())
}

func (d *desk) issue() *assertion.Ticket {
	k, err := d.Issue(d.t.Context(), new(assertion.Origin))
	require.NoError(d.t, err)
	return k
}

// use submits work under the ticket, and returns its number.
func (d *desk) use(k *assertion.Ticket) int {
	d.Submitted(k, lo.Must(d.stream.Submit(d.t.Context(), order.Job{}, nil)))
	return k.Number
}

func (d *desk) burst(n int) []int { return lo.Times(n, func(int) int { return d.use(d.issue()) }) }

func TestWorkThatNeverSyncsKeepsToFewTickets(t *testing.T) {
	assert.Less(t, lo.Max(newDesk(t).burst(4*board.Tickets)), 512)
}

func TestWorkThatSyncsKeepsToOneTicket(t *testing.T) {
	d := newDesk(t)
	last := lo.LastOrEmpty(d.burst(100))
	for range 3 {
		require.NoError(t, d.stream.Tail().Wait(t.Context()))
		assert.Equal(t, last, d.use(d.issue()))
	}
}

func TestStalledTicketDoesNotMakeEveryLaunchPoll(t *testing.T) {
	d := newDesk(t)
	stalled := d.issue()
	assert.NotContains(t, d.burst(10_000), stalled.Number)
	assert.Less(t, d.polls, 100)
}

func TestFailedPollRefusesNoTicketThatCanBeMade(t *testing.T) {
	d := newDesk(t)
	d.pollErr = assert.AnError
	assert.Len(t, lo.Uniq(d.burst(board.Tickets)), board.Tickets)
	_, err := d.Issue(t.Context(), new(assertion.Origin))
	assert.ErrorIs(t, err, assert.AnError)
}

func TestIssueWaitsWhileEveryTicketIsHeld(t *testing.T) {
	d := newDesk(t)
	held := lo.Times(board.Tickets, func(int) *assertion.Ticket { return d.issue() })
	require.Len(t, lo.UniqBy(held, func(k *assertion.Ticket) int { return k.Number }), board.Tickets)

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := d.Issue(cancelled, new(assertion.Origin))
	require.ErrorIs(t, err, context.Canceled)

	assert.Equal(t, d.use(held[board.Tickets/2]), d.issue().Number)
}
