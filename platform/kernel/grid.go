package kernel

import "math"

// Dim3 is an extent in up to three dimensions. A zero Y or Z counts as 1.
type Dim3 struct{ X, Y, Z int }

// Extents returns X, Y and Z, with the defaults applied.
func (d Dim3) Extents() [3]int { return [3]int{d.X, max(d.Y, 1), max(d.Z, 1)} }

// Count returns the product of the extents.
func (d Dim3) Count() int { return d.X * max(d.Y, 1) * max(d.Z, 1) }

func (d Dim3) within(x, y, z int) bool {
	return min(d.X, d.Y, d.Z) >= 0 && d.X <= x && d.Y <= y && d.Z <= z
}

// A Grid is the geometry of a launch. One with no blocks launches nothing.
type Grid struct {
	Blocks  Dim3
	Threads Dim3 // in each block
	// SharedBytes is the dynamic shared memory of each block.
	SharedBytes int
}

// Limits on a launch that every supported GPU can meet.
const (
	MaxThreads          = 1024
	PortableSharedBytes = 48 << 10
	maxThreadsZ         = 64
	maxBlocksYZ         = 65535
)

// maxCluster is the most blocks that any GPU puts in a cluster.
const maxCluster = 16

func (d Dim3) divides(whole Dim3) bool {
	parts, wholes := d.Extents(), whole.Extents()
	return wholes[0]%parts[0] == 0 && wholes[1]%parts[1] == 0 && wholes[2]%parts[2] == 0
}

// Admit reports why a valid kernel cannot be launched over the grid.
func (k *Kernel) Admit(g Grid) error {
	shared := max(k.MaxSharedBytes, PortableSharedBytes)
	switch {
	case !g.Blocks.within(math.MaxInt32, maxBlocksYZ, maxBlocksYZ):
		return invalid("a grid of %v blocks: X must be 0 to %d, Y and Z at most %d",
			g.Blocks, math.MaxInt32, maxBlocksYZ)
	case !g.Threads.within(MaxThreads, MaxThreads, maxThreadsZ) || g.Threads.X == 0 || g.Threads.Count() > MaxThreads:
		return invalid("a block of %v threads: it must have 1 to %d, and Z at most %d",
			g.Threads, MaxThreads, maxThreadsZ)
	case k.Cluster.X > 0 && !k.Cluster.divides(g.Blocks):
		return invalid("a grid of %v blocks does not divide into clusters of %v", g.Blocks, k.Cluster)
	case g.SharedBytes < 0 || g.SharedBytes > shared:
		return invalid("%d bytes of shared memory: the limit is %d, unless Kernel.MaxSharedBytes raises it",
			g.SharedBytes, shared)
	}
	return nil
}
