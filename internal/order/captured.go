package order

import (
	"fmt"
	"slices"
)

// ErrCapturedFreed is why a set goes stale by itself.
var ErrCapturedFreed = fmt.Errorf("%w: it refers to a freed tensor", ErrStale)

// A CapturedSet is the storage that a graph captured. Every replay accesses all of it. To keep that cheap, a replay
// does not write its fence into each member's history: whoever else accesses a member looks up the set's last fence,
// and marks the member dirty. The next replay then visits only the dirty members.
//
// A set does not keep its members alive. It goes stale when one is freed.
type CapturedSet struct {
	device      *Device
	members     []*member
	dirty       []*member
	last        Fence // each replay follows the one before, so this implies them all
	accessCount uint64
	err         error  // why the set has been detached
	onStale     func() // may be nil
}

// A CapturedStorage is one storage of a set.
type CapturedStorage struct {
	Storage *Storage
	Write   bool
	// Through lists references whose freeing makes the set stale, even though
	// the storage lives on.
	Through []*Ref
}

// A member is either dirty, or is listed in its storage as a current reader or writer. A dirty member's accesses are
// all in its storage's own history, so other work need not look at it.
type member struct {
	CapturedStorage
	set             *CapturedSet
	dirty           bool
	countedAccesses uint64 // a current writer's: its set's accesses that the storage has counted
	index           int    // a current reader's: its place in the storage's list
}

// NewCapturedSet returns a set of distinct storages. onStale, unless it is nil, is called if the set goes stale.
func (d *Device) NewCapturedSet(members []CapturedStorage, onStale func()) (*CapturedSet, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, m := range members {
		if m.Storage.refs == 0 || slices.ContainsFunc(m.Through, func(r *Ref) bool { return r.freed }) {
			return nil, ErrCapturedFreed
		}
		if m.Write && m.Storage.ReadOnly {
			return nil, errReadOnly
		}
	}
	s := &CapturedSet{device: d, onStale: onStale}
	for _, m := range members {
		joined := &member{CapturedStorage: m, set: s}
		joined.markDirty()
		s.members = append(s.members, joined)
		m.Storage.join(joined)
	}
	return s, nil
}

// Err returns why the set can no longer be accessed, or nil.
func (s *CapturedSet) Err() error {
	s.device.mu.Lock()
	defer s.device.mu.Unlock()
	return s.err
}

// Last returns the fence of the latest replay.
func (s *CapturedSet) Last() Fence {
	s.device.mu.Lock()
	defer s.device.mu.Unlock()
	return s.last
}

// Close refuses further replays, with that error.
func (s *CapturedSet) Close(why error) {
	s.device.mu.Lock()
	defer s.device.mu.Unlock()
	s.detach(why)
}

// MakeStale closes the set with an [ErrStale] that gives the reason and its cause.
func (s *CapturedSet) MakeStale(reason string, cause error) {
	s.Close(fmt.Errorf("%w: %s: %w", ErrStale, reason, cause))
	s.notify()
}

func (s *CapturedSet) notify() {
	if s.onStale != nil {
		s.onStale()
	}
}

func (m *member) markDirty() {
	m.dirty = true
	m.set.dirty = append(m.set.dirty, m)
}

// access orders a replay after the one before, and after whatever has made members dirty since.
func (s *CapturedSet) access(fence Fence) {
	fence.stream.dependOn(s.last)
	for _, m := range s.dirty {
		m.Storage.orderAfterConflicts(fence.stream, m.Write)
		m.Storage.makeCurrent(m)
		m.dirty = false
	}
	s.dirty = s.dirty[:0]
	s.last = fence
	s.accessCount++
}

// detach copies the graph's last replay into each captured storage's history, so that later work still waits for it.
func (s *CapturedSet) detach(why error) {
	s.err = why
	for _, m := range s.members {
		m.Storage.leave(m)
	}
	s.members = nil
	s.dirty = nil
}

// setMemberships is a storage's part in sets. It has one current writer, or any number of current readers.
type setMemberships struct {
	members map[*member]struct{}
	writer  *member
	readers []*member
}

func (s *Storage) join(m *member) {
	if s.sets == nil {
		s.sets = &setMemberships{members: map[*member]struct{}{}}
	}
	s.sets.members[m] = struct{}{}
	for _, r := range m.Through {
		r.captured = true
	}
}

// makeCurrent follows [Storage.orderAfterConflicts] for a member whose set is being accessed.
func (s *Storage) makeCurrent(m *member) {
	if !m.Write {
		m.index = len(s.sets.readers)
		s.sets.readers = append(s.sets.readers, m)
		return
	}
	m.countedAccesses = m.set.accessCount
	s.sets.writer = m
	s.writers = s.writers[:0]
	s.readers.reset()
}

// recordWriter moves the current writer's accesses into the storage's own history.
func (s *Storage) recordWriter() {
	m := s.sets.writer
	s.writes += m.set.accessCount - m.countedAccesses
	s.writers.Add(m.set.last)
	s.sets.writer = nil
}

func (s *Storage) leave(m *member) {
	delete(s.sets.members, m)
	switch {
	case m.dirty:
	case m.Write:
		s.recordWriter()
	default:
		s.readers.add(m.set.last)
		last := len(s.sets.readers) - 1
		s.sets.readers[last].index = m.index
		s.sets.readers[m.index] = s.sets.readers[last]
		s.sets.readers = slices.Delete(s.sets.readers, last, last+1)
	}
}

// Writes returns the unfinished work that writes r's storage, whether by itself or in a set.
func (r *Ref) Writes() []Fence {
	s := r.storage
	s.device.mu.Lock()
	defer s.device.mu.Unlock()
	var pending FenceList
	for _, f := range s.writers {
		pending.Add(f)
	}
	if s.sets != nil && s.sets.writer != nil {
		pending.Add(s.sets.writer.set.last)
	}
	return pending
}
