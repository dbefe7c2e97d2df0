package order

import "github.com/reprise/reprise/platform/driver"

// An Allocation identifies memory from the driver, for as long as the driver has not had it back. Two can be compared.
type Allocation struct {
	segment *driver.Memory
	storage uint64 // the ID, if the memory is not the allocator's
}

// Allocation returns the memory that s lies in. Borrowed memory counts as new each time, since its owner may have freed
// it and allocated it again meanwhile. So does storage that has been freed, whose block is no longer its own.
func (s *Storage) Allocation() Allocation {
	block, ok := s.block.(interface{ Segment() *driver.Memory })
	s.device.mu.Lock()
	defer s.device.mu.Unlock()
	if !ok || s.refs == 0 {
		return Allocation{storage: s.ID}
	}
	return Allocation{segment: block.Segment()}
}
