package order

import (
	"context"
	"math"
	"slices"
)

// A Fence is a point in a stream's work: it has passed once the submission with that seq has finished. The zero Fence
// has always passed.
type Fence struct {
	stream *Stream
	seq    uint64
}

// Next returns a fence after everything that s will ever be given.
func (s *Stream) Next() Fence { return Fence{s, math.MaxUint64} }

// Done reports whether the fence is known to have passed, without asking the
// driver.
func (f Fence) Done() bool { return f.stream == nil || f.stream.finished.Load() >= f.seq }

// Merge returns one Fence that implies both, if there is one.
func (f Fence) Merge(other Fence) (Fence, bool) {
	switch {
	case f.stream == other.stream:
		return Fence{f.stream, max(f.seq, other.seq)}, true
	case f.Done():
		return other, true
	default:
		return f, other.Done()
	}
}

// Poll asks the driver whether the fence has passed.
func (f Fence) Poll() (done bool, err error) {
	if f.stream == nil {
		return true, nil
	}
	err = f.stream.device.Call(func() error {
		done, err = f.poll()
		return err
	})
	return done, err
}

// Wait returns once the fence has passed, or ctx has ended.
func (f Fence) Wait(ctx context.Context) error {
	if f.stream == nil {
		return nil
	}
	return f.stream.device.poller.wait(ctx, goal{Fence: f})
}

// FenceList holds the latest unfinished fence of each of some streams.
type FenceList []Fence

// Add includes f, unless it is known to have passed.
func (l *FenceList) Add(f Fence) {
	if f.Done() {
		return
	}
	for i := range *l {
		if merged, ok := (*l)[i].Merge(f); ok {
			(*l)[i] = merged
			return
		}
	}
	*l = append(*l, f)
}

// A fenceSet is like [FenceList], but its operations take constant time however many streams it has.
type fenceSet struct {
	list    FenceList
	index   map[*Stream]int // into list; nil while that is short
	pruneAt int             // the length at which finished fences are next dropped
}

const maxUnindexed = 8

func (s *fenceSet) add(f Fence) {
	if s.index == nil && len(s.list) < maxUnindexed {
		s.list.Add(f)
		return
	}
	if s.index == nil || len(s.list) >= s.pruneAt {
		s.prune()
	}
	s.insert(f)
}

func (s *fenceSet) insert(f Fence) {
	if f.Done() {
		return
	}
	i, known := s.index[f.stream]
	if known {
		s.list[i].seq = max(s.list[i].seq, f.seq)
		return
	}
	s.index[f.stream] = len(s.list)
	s.list = append(s.list, f)
}

func (s *fenceSet) prune() {
	old := s.list
	s.list = nil
	s.index = map[*Stream]int{}
	for _, f := range old {
		s.insert(f)
	}
	s.pruneAt = 2 * max(len(s.list), maxUnindexed)
}

func (s *fenceSet) implies(f Fence) bool {
	if s.index == nil {
		covers := func(other Fence) bool { return other.stream == f.stream && other.seq >= f.seq }
		return slices.ContainsFunc(s.list, covers)
	}
	i, known := s.index[f.stream]
	return known && s.list[i].seq >= f.seq
}

func (s *fenceSet) reset() {
	s.list = s.list[:0]
	s.index = nil
}
