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
	Fence() Fence
	// Free takes the block back, to be reused after the given fences.
	Free(after []Fence)
}

// Storage is a block and its history. It lives until its last Ref is freed.
type Storage struct {
	// ID is never reused on the device, unlike Addr.
	ID   uint64
	Addr driver.Addr
	Size int
	Host []byte
	// ReadOnly refuses every write. It is set before the storage is shared.
	ReadOnly bool

	device  *Device
	block   Block
	refs    int
	writes  uint64 // except those of a set that is its current writer
	writers FenceList
	readers fenceSet
	sets    *setMemberships // nil if it has never been in one

	// Room for the usual case saves four allocations. The second reference is most often a step's output.
	first, second Ref
	inline        [2]Fence
}

// A Ref is one owner's claim on storage.
type Ref struct {
	storage  *Storage
	freed    bool
	captured bool // it is, or was, in some member's Through
}

// NewStorage returns the first reference to size bytes of block, which is nil
// if size is zero.
func (d *Device) NewStorage(block Block, size int) *Ref {
	s := &Storage{ID: d.lastID.Add(1), Size: size, device: d, block: block, refs: 1}
	s.first.storage = s
	s.writers = s.inline[0:0:1]
	s.readers.list = s.inline[1:1:2]
	if block != nil {
		s.Addr = block.Addr()
		s.Host = block.Host()
		s.writers.Add(block.Fence())
	}
	return &s.first
}

// Storage returns what r refers to, or referred to.
func (r *Ref) Storage() *Storage { return r.storage }

// Clone returns another reference to the same storage.
func (r *Ref) Clone() (*Ref, error) { return r.storage.retain(r, nil) }

// CloneIn is Clone, but makes the new reference in room, unless that is nil. room must never have been used.
func (r *Ref) CloneIn(room *Ref) (*Ref, error) { return r.storage.retain(r, room) }

// Retain returns a new reference, if the storage still has any.
func (s *Storage) Retain() (*Ref, error) { return s.retain(nil, nil) }

func (s *Storage) retain(through, room *Ref) (*Ref, error) {
	s.device.mu.Lock()
	defer s.device.mu.Unlock()
	if s.refs == 0 || through != nil && through.freed {
		return nil, ErrFreed
	}
	switch {
	case room != nil:
	case s.second.storage == nil:
		room = &s.second
	default:
		room = new(Ref)
	}
	room.storage = s
	s.refs++
	return room, nil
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
	var stale []*CapturedSet
	if s.sets != nil && (last || r.captured) {
		for m := range s.sets.members {
			if last || slices.Contains(m.Through, r) {
				m.set.detach(ErrCapturedFreed)
				stale = append(stale, m.set)
			}
		}
	}
	s.device.mu.Unlock()
	for _, set := range stale {
		set.notify()
	}
	if last && s.block != nil {
		for _, f := range s.writers {
			s.readers.add(f)
		}
		s.block.Free(s.readers.list)
	}
}

// Writes counts the submissions that have written the storage.
func (s *Storage) Writes() uint64 {
	s.device.mu.Lock()
	defer s.device.mu.Unlock()
	if s.sets == nil || s.sets.writer == nil {
		return s.writes
	}
	return s.writes + s.sets.writer.set.accessCount - s.sets.writer.countedAccesses
}

// orderAfterConflicts has stream wait for what an access must follow: a read follows the last write, and a write
// follows the reads since then too. It marks dirty the members of sets that the access conflicts with.
func (s *Storage) orderAfterConflicts(stream *Stream, write bool) {
	if s.sets != nil && s.sets.writer != nil {
		s.sets.writer.markDirty()
		s.recordWriter()
	}
	stream.dependOn(s.writers...)
	if !write {
		return
	}
	stream.dependOn(s.readers.list...)
	if s.sets == nil {
		return
	}
	for _, m := range s.sets.readers {
		stream.dependOn(m.set.last)
		m.markDirty()
	}
	clear(s.sets.readers)
	s.sets.readers = s.sets.readers[:0]
}

// access adds an access to the storage's history. A write replaces that history, since it follows all of it.
func (s *Storage) access(fence Fence, write bool) {
	if !write {
		s.readers.add(fence)
		return
	}
	s.writes++
	s.writers = append(s.writers[:0], fence)
	s.readers.reset()
}

// AddAccess enters an access that was not ordered here, and that ends by a fence which has been submitted. Later work
// that conflicts with it waits for that fence, as well as for the rest of the history.
func (r *Ref) AddAccess(fence Fence, write bool) {
	s := r.storage
	s.device.mu.Lock()
	defer s.device.mu.Unlock()
	if s.sets != nil && s.sets.writer != nil {
		s.sets.writer.markDirty()
		s.recordWriter()
	}
	if !write {
		s.readers.add(fence)
		return
	}
	s.writes++
	s.writers.Add(fence)
	if s.sets == nil {
		return
	}
	for _, m := range s.sets.readers {
		s.readers.add(m.set.last)
		m.markDirty()
	}
	s.sets.readers = nil
}

// LastStorageID returns the ID of the newest storage. Later ones are greater.
func (d *Device) LastStorageID() uint64 { return d.lastID.Load() }
