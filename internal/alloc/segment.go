package alloc

import "github.com/reprise/reprise/platform/driver"

// Segment returns the driver's allocation that the block is a part of. The pointer tells it from any later allocation
// at the same address.
func (b *Block[F]) Segment() *driver.Memory { return &b.segment.Memory }
