package plan

import (
	"slices"

	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/ir"
)

// place gives each buffer an offset in the pool. The pool is divided into arenas, one for each lane. Bytes are reused
// only within an arena, where every earlier user of them has finished. One more arena holds the buffers that several
// lanes use, and reuses nothing.
func place(g *ir.Graph, usage []ir.Usage, rebound []bool, l lanes) Plan {
	sharedArena := l.count
	arenaOf := assignArenas(g, usage, l, sharedArena)

	// Step 0 is the copy in, step n+1 is node n, and the last step is the copy out.
	lastStep := len(g.Nodes) + 1
	allocateAt := make([][]int, lastStep+1)
	freeAt := make([][]int, lastStep+1)
	for id, u := range usage {
		kind := g.Buffers[id].Kind
		if kind == ir.Captured || rebound[id] || u.Touched.Len() == 0 {
			continue
		}
		first, last := u.First+1, u.Last+1
		copiedOut := u.Returned.Len() > 0
		if kind == ir.Input {
			first = 0
			copiedOut = u.Written.Len() > 0
		}
		if copiedOut || arenaOf[id] == sharedArena {
			last = lastStep
		}
		allocateAt[first] = append(allocateAt[first], id)
		freeAt[last] = append(freeAt[last], id)
	}

	size := func(id int) int { return (g.Buffers[id].Size + driver.Alignment - 1) &^ (driver.Alignment - 1) }
	offsets := make([]int, len(g.Buffers))
	arenas := make([]arena, l.count+1)
	for step := range lastStep {
		for _, id := range allocateAt[step] {
			offsets[id] = arenas[arenaOf[id]].allocate(size(id))
		}
		for _, id := range freeAt[step] {
			arenas[arenaOf[id]].free(ir.Extent{From: offsets[id], To: offsets[id] + size(id)})
		}
	}

	// The arenas' sizes are now known, so they can be laid end to end.
	starts := make([]int, len(arenas))
	total := 0
	for i, a := range arenas {
		starts[i] = total
		total += a.size
	}
	for _, id := range slices.Concat(allocateAt...) {
		offsets[id] += starts[arenaOf[id]]
	}
	return Plan{After: l.after, Lanes: l.count, Rebound: rebound, Offsets: offsets, Size: total}
}

// assignArenas returns, for each buffer, the one lane that uses it, or else sharedArena.
func assignArenas(g *ir.Graph, usage []ir.Usage, l lanes, sharedArena int) []int {
	arenaOf := make([]int, len(g.Buffers))
	for i := range g.Nodes {
		for _, arg := range g.Nodes[i].Tensors() {
			id := arg.Ref.Buffer
			if usage[id].First == i {
				arenaOf[id] = l.of[i]
			} else if arenaOf[id] != l.of[i] {
				arenaOf[id] = sharedArena
			}
		}
	}
	return arenaOf
}
