package order

import (
	"slices"

	"github.com/reprise/reprise/platform/driver"
)

// A Block is memory from an allocator.
type Block interface {
	Addr() driver.Addr
	// Host returns the bytes of pinned memory, and otherwise nil.
	Host() []byte
	// Fence returns the last use by earlier owners.
	Fence() Use
	// Free takes the block back, to be reused after the given points.
	Free(after []Use)
}

// Storage is a block and its history. It lives until its last Ref is freed.
type Storage struct {
	// ID is never reused on the device, unlike Addr.
	ID   uint64
	Addr driver.Addr
	Size int
	Host []byte

	device  *Device
	block   Block
	refs    int
	writes  uint64 // bar those of its present sets
	writers Uses   // more than one only after a set has dissolved
	readers Uses
	members []*member // its places in sets

	// Room for the usual case, which saves three allocations.
	first  Ref
	inline [2]Use
}

// A Ref is one owner's claim on storage.
type Ref struct {
	storage *Storage
	freed   bool
}

// NewStorage returns the first reference to size bytes of block, which is nil
// if size is zero.
func (d *Device) NewStorage(block Block, size int) *Ref {
	s := &Storage{ID: d.lastID.Add(1), Size: size, device: d, block: block, refs: 1}
	s.first.storage, s.writers, s.readers = s, s.inline[0:0:1], s.inline[1:1:2]
	if block != nil {
		s.Addr, s.Host = block.Addr(), block.Host()
		s.writers.Add(block.Fence())
	}
	return &s.first
}

// Storage returns what r refers to, or referred to.
func (r *Ref) Storage() *Storage { return r.storage }

// Clone returns another reference to the same storage.
func (r *Ref) Clone() (*Ref, error) { return r.storage.retain(r) }

// Retain returns a new reference, if the storage still has any.
func (s *Storage) Retain() (*Ref, error) { return s.retain(nil) }

func (s *Storage) retain(through *Ref) (*Ref, error) {
	s.device.mu.Lock()
	defer s.device.mu.Unlock()
	if s.refs == 0 || through != nil && through.freed {
		return nil, ErrFreed
	}
	s.refs++
	return &Ref{storage: s}, nil
}

// Free drops the reference, if it has not been dropped, and makes stale the
// sets that relied on it. It never calls the driver, unless the memory is borrowed.
func (r *Ref) Free() {
	s := r.storage
	s.device.mu.Lock()
	if r.freed {
		s.device.mu.Unlock()
		return
	}
	r.freed = true
	s.refs--
	last := s.refs == 0
	for i := len(s.members) - 1; i >= 0; i-- {
		if m := s.members[i]; last || slices.Contains(m.Through, r) {
			m.set.dissolve(ErrStale)
		}
	}
	s.device.mu.Unlock()
	if last && s.block != nil {
		for _, u := range s.writers {
			s.readers.Add(u)
		}
		s.block.Free(s.readers)
	}
}

// Writes counts the submissions that have written the storage.
func (s *Storage) Writes() uint64 {
	s.device.mu.Lock()
	defer s.device.mu.Unlock()
	count := s.writes
	for _, m := range s.members {
		if m.Write {
			count += m.set.uses
		}
	}
	return count
}

// conflicts has stream wait for what an access must follow: a read follows the
// last write, and a write follows the reads since then too.
func (s *Storage) conflicts(stream *Stream, write bool, self *member) {
	stream.need(s.writers...)
	if write {
		stream.need(s.readers...)
	}
	for _, m := range s.members {
		if m != self && (write || m.Write) {
			stream.need(m.set.last)
			m.disturb()
		}
	}
}

func (s *Storage) touch(use Use, write bool) {
	if write {
		s.writes++
		s.writers, s.readers = append(s.writers[:0], use), s.readers[:0]
	} else {
		s.readers.Add(use)
	}
}
