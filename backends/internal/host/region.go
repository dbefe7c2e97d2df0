package host

import "github.com/reprise/reprise/platform/driver"

// A Region is one allocation.
type Region struct {
	driver.Memory
	bytes []byte
	// poisoned marks the pages that are to read as poison, but have not been written
	// yet. So a large tensor costs only the pages that are used.
	poisoned []bool
}

const pageBytes = 64 << 10

// Bytes returns the size bytes at addr, which are within the region.
func (r *Region) Bytes(addr driver.Addr, size int) []byte {
	from := int(addr - r.Addr)
	for page := from / pageBytes; page < len(r.poisoned) && page*pageBytes < from+size; page++ {
		if r.poisoned[page] {
			r.poisoned[page] = false
			Fill(r.bytes[page*pageBytes:][:pageBytes], driver.PoisonByte)
		}
	}
	return r.bytes[from:][:size:size]
}

// Poison fills the size bytes at addr with [driver.PoisonByte]. From then on the
// region is not safe for concurrent use.
func (r *Region) Poison(addr driver.Addr, size int) {
	from := int(addr - r.Addr)
	// The pages from first up to end lie wholly within the range, and are poisoned lazily.
	first := (from + pageBytes - 1) / pageBytes
	end := (from + size) / pageBytes
	if first >= end || r.Space == driver.PinnedSpace {
		Fill(r.Bytes(addr, size), driver.PoisonByte)
		return
	}
	if r.poisoned == nil {
		r.poisoned = make([]bool, r.Size/pageBytes)
	}
	for page := first; page < end; page++ {
		r.poisoned[page] = true
	}
	Fill(r.Bytes(addr, first*pageBytes-from), driver.PoisonByte)
	Fill(r.Bytes(r.Addr+driver.Addr(end*pageBytes), from+size-end*pageBytes), driver.PoisonByte)
}

// Fill sets every byte of b to value.
func Fill(b []byte, value byte) {
	if len(b) > 0 {
		b[0] = value
	}
	for n := 1; n < len(b); n *= 2 {
		copy(b[n:], b[:n])
	}
}
