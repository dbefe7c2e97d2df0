package order

import (
	"context"
	"math"
	"slices"
)

// A Fence is a point in a stream's work. The zero Use is long done.
type Fence struct {
	stream *Stream
	seq    uint64
}

// Next returns a point after everything that s will ever have been given.
func (s *Stream) Next() Fence { return Fence{s, math.MaxUint64} }

// Done reports whether the point is known to have passed, without asking the
// driver.
func (u Fence) Done() bool { return u.stream == nil || u.stream.finished.Load() >= u.seq }

// Merge returns one Use that implies both, if there is one.
func (u Fence) Merge(v Fence) (Fence, bool) {
	switch {
	case u.stream == v.stream:
		return Fence{u.stream, max(u.seq, v.seq)}, true
	case u.Done():
		return v, true
	default:
		return u, v.Done()
	}
}

// Poll asks the driver whether the point has passed.
func (u Fence) Poll() (done bool, err error) {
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
func (u Fence) Wait(ctx context.Context) error {
	if u.stream == nil {
		return nil
	}
	return u.stream.device.poller.wait(ctx, goal{Fence: u})
}

// FenceList holds the latest unfinished point of each of some streams.
type FenceList []Fence

// Add includes u, unless it is known to have passed.
func (l *FenceList) Add(u Fence) {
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

// A FenceSet is like [Uses], but its operations take constant time however many streams it has.
type FenceSet struct {
	list    FenceList
	index   map[*Stream]int // into list; nil while that is short
	pruneAt int             // the length at which finished points are next dropped
}

const maxUnindexed = 8

func (s *FenceSet) add(u Fence) {
	if s.index == nil && len(s.list) < maxUnindexed {
		s.list.Add(u)
		return
	}
	if s.index == nil || len(s.list) >= s.pruneAt {
		s.prune()
	}
	s.insert(u)
}

func (s *FenceSet) insert(u Fence) {
	if u.Done() {
		return
	}
	i, known := s.index[u.stream]
	if known {
		s.list[i].seq = max(s.list[i].seq, u.seq)
		return
	}
	s.index[u.stream] = len(s.list)
	s.list = append(s.list, u)
}

func (s *FenceSet) prune() {
	old := s.list
	s.list = nil
	s.index = map[*Stream]int{}
	for _, u := range old {
		s.insert(u)
	}
	s.pruneAt = 2 * max(len(s.list), maxUnindexed)
}

func (s *FenceSet) implies(u Fence) bool {
	if s.index == nil {
		return slices.ContainsFunc(s.list, func(v Fence) bool { return v.stream == u.stream && v.seq >= u.seq })
	}
	i, known := s.index[u.stream]
	return known && s.list[i].seq >= u.seq
}

func (s *FenceSet) reset() {
	s.list = s.list[:0]
	s.index = nil
}
