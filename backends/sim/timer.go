package sim

import (
	"time"

	"github.com/reprise/reprise/platform/driver"
)

func (d *device) NewTimedEvent() (created driver.Event, err error) {
	err = d.call("Timer.NewTimedEvent", func() error {
		created = &event{object: d.newObject("event"), device: d, timed: true}
		return nil
	})
	return created, err
}

// stamp has a timed event note the host's time when the stream reaches it. An idle stream does so at once.
func (s *stream) stamp(e *event) {
	if len(s.queue) == 0 {
		e.reached = time.Now()
		return
	}
	s.push(task{stamp: e})
}

func (d *device) Elapsed(start, end driver.Event) (elapsed time.Duration, err error) {
	from := start.(*event)
	to := end.(*event)
	err = d.call("Timer.Elapsed", func() error {
		for _, e := range []*event{from, to} {
			if e.device != d || e.reached.IsZero() || !e.at.observed() {
				return d.violation("the time was asked of an event that is not timed, not done, or another device's")
			}
		}
		elapsed = to.reached.Sub(from.reached)
		return nil
	}, &from.object, &to.object)
	return elapsed, err
}
