package order

import "slices"

// A Set is the storage that a graph captured. It is touched as a whole, at a
// cost that depends only on how many members others have disturbed since the
// last time: instead of the set writing its use into each member, whoever
// touches a member looks the set's last use up.
//
// A set does not keep its members alive. It goes stale when one is freed.
type Set struct {
	device    *Device
	members   []*member
	disturbed []*member
	last      Use // each use follows the one before, so this implies them all
	uses      uint64
	err       error // why the set has been dissolved
}

// A Member is one storage of a set.
type Member struct {
	Storage *Storage
	Write   bool
	// Through lists references whose freeing makes the set stale, even though
	// the storage lives on.
	Through []*Ref
}

type member struct {
	Member
	set       *Set
	disturbed bool
}

// NewSet returns a set of distinct storages.
func (d *Device) NewSet(members []Member) (*Set, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, m := range members {
		if m.Storage.refs == 0 || slices.ContainsFunc(m.Through, func(r *Ref) bool { return r.freed }) {
			return nil, ErrStale
		}
	}
	s := &Set{device: d}
	for _, m := range members {
		joined := &member{Member: m, set: s}
		joined.disturb()
		s.members = append(s.members, joined)
		m.Storage.members = append(m.Storage.members, joined)
	}
	return s, nil
}

// Err returns why the set can no longer be touched, or nil.
func (s *Set) Err() error {
	s.device.mu.Lock()
	defer s.device.mu.Unlock()
	return s.err
}

// Last returns the set's latest use.
func (s *Set) Last() Use {
	s.device.mu.Lock()
	defer s.device.mu.Unlock()
	return s.last
}

// Close refuses further uses, with that error.
func (s *Set) Close(why error) {
	s.device.mu.Lock()
	defer s.device.mu.Unlock()
	s.dissolve(why)
}

func (m *member) disturb() {
	if !m.disturbed {
		m.disturbed = true
		m.set.disturbed = append(m.set.disturbed, m)
	}
}

// touch orders use after the set's conflicts. A member that is undisturbed has
// none beyond the set's last use, and the sets that it conflicts with are still
// marked from the time before.
func (s *Set) touch(use Use) {
	use.stream.need(s.last)
	for _, m := range s.disturbed {
		m.Storage.conflicts(use.stream, m.Write, m)
		m.disturbed = false
	}
	s.disturbed = s.disturbed[:0]
	s.last = use
	s.uses++
}

// dissolve hands the set's last use down to its members, and leaves them.
func (s *Set) dissolve(why error) {
	s.err = why
	for _, m := range s.members {
		storage := m.Storage
		storage.members = slices.DeleteFunc(storage.members, func(other *member) bool { return other == m })
		if m.Write {
			storage.writes += s.uses
			storage.writers.Add(s.last)
		} else {
			storage.readers.Add(s.last)
		}
	}
	s.members, s.disturbed = nil, nil
}

// Writes returns the unfinished work that writes r's storage, whether by itself or in a set.
func (r *Ref) Writes() []Use {
	s := r.storage
	s.device.mu.Lock()
	defer s.device.mu.Unlock()
	var pending Uses
	for _, u := range s.writers {
		pending.Add(u)
	}
	for _, m := range s.members {
		if m.Write {
			pending.Add(m.set.last)
		}
	}
	return pending
}
