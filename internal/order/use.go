package order

import (
	"context"
	"math"
	"slices"
)

// A Use is a point in a stream's work. The zero Use is long done.
type Use struct {
	stream *Stream
	ticket uint64
}

// Next returns a point after everything that s will ever have been given.
func (s *Stream) Next() Use { return Use{s, math.MaxUint64} }

// Done reports whether the point is known to have passed, without asking the
// driver.
func (u Use) Done() bool { return u.stream == nil || u.stream.finished.Load() >= u.ticket }

// Merge returns one Use that implies both, if there is one.
func (u Use) Merge(v Use) (Use, bool) {
	switch {
	case u.stream == v.stream:
		return Use{u.stream, max(u.ticket, v.ticket)}, true
	case u.Done():
		return v, true
	default:
		return u, v.Done()
	}
}

// Poll asks the driver whether the point has passed.
func (u Use) Poll() (done bool, err error) {
	if u.stream == nil {
		return true, nil
	}
	err = u.stream.device.Call(func() error {
		done, err = u.poll()
		return err
	})
	return done, err
}

// Wait returns once the point has passed, or ctx has ended.
func (u Use) Wait(ctx context.Context) error {
	if u.stream == nil {
		return nil
	}
	return u.stream.device.poller.wait(ctx, goal{Use: u})
}

// Uses holds the latest unfinished point of each of some streams.
type Uses []Use

// Add includes u, unless it is known to have passed.
func (l *Uses) Add(u Use) {
	if u.Done() {
		return
	}
	for i := range *l {
		if merged, ok := (*l)[i].Merge(u); ok {
			(*l)[i] = merged
			return
		}
	}
	*l = append(*l, u)
}

// A useSet is like [Uses], but its operations take constant time however many streams it has.
type useSet struct {
	list    Uses
	index   map[*Stream]int // into list; nil while that is short
	pruneAt int             // the length at which finished points are next dropped
}

const shortUses = 8

func (s *useSet) add(u Use) {
	if s.index == nil && len(s.list) < shortUses {
		s.list.Add(u)
		return
	}
	if s.index == nil || len(s.list) >= s.pruneAt {
		s.prune()
	}
	s.insert(u)
}

func (s *useSet) insert(u Use) {
	if u.Done() {
		return
	}
	i, known := s.index[u.stream]
	if known {
		s.list[i].ticket = max(s.list[i].ticket, u.ticket)
		return
	}
	s.index[u.stream] = len(s.list)
	s.list = append(s.list, u)
}

func (s *useSet) prune() {
	old := s.list
	s.list = nil
	s.index = map[*Stream]int{}
	for _, u := range old {
		s.insert(u)
	}
	s.pruneAt = 2 * max(len(s.list), shortUses)
}

func (s *useSet) implies(u Use) bool {
	if s.index == nil {
		return slices.ContainsFunc(s.list, func(v Use) bool { return v.stream == u.stream && v.ticket >= u.ticket })
	}
	i, known := s.index[u.stream]
	return known && s.list[i].ticket >= u.ticket
}

func (s *useSet) reset() {
	s.list = s.list[:0]
	s.index = nil
}
