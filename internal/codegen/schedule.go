package codegen

import (
	"math/bits"
	"slices"

	"github.com/reprise/reprise/platform/kernel"
)

// This file decides how a map or a reduction is dealt out to threads. Whatever decides the order of a sum follows
// from the operation's shapes and strides alone, so every run gives the same bits.

const (
	blockThreads = 256
	// Beyond maxThreads a kernel loops. HIP takes no more than twice that.
	maxThreads = 1 << 31
	// busyThreads is about how many threads keep a large GPU busy.
	busyThreads = 1 << 16
)

func ceilDiv(n, d int) int { return (n + d - 1) / d }

func powerOfTwoAbove(n int) int { return 1 << bits.Len(uint(max(n, 1)-1)) }

func gridOf(blocks, threads int) kernel.Grid {
	return kernel.Grid{Blocks: kernel.Dim3{X: min(blocks, maxThreads/threads)}, Threads: kernel.Dim3{X: threads}}
}

// widthOf returns how many adjacent points of a role a thread can take at once: a power of two, up to most, that
// divides its innermost loop.
func (p *Program) widthOf(role Role, most int) int {
	l := p.innermost(role)
	if l < 0 {
		return 1
	}
	return gcd(most, p.loops[l].length)
}

// mapWidth returns how many elements each thread of a map takes. Wide loads pay only on a large tensor.
func (p *Program) mapWidth() int {
	const large, widest = 1 << 16, 8
	if p.count(Outer) < large {
		return 1
	}
	narrowest := kernel.MaxAlign
	for _, id := range p.find(loadNode, storeNode) {
		narrowest = min(narrowest, p.nodes[id].dtype.Size())
	}
	return p.widthOf(Outer, min(kernel.MaxAlign/narrowest, widest))
}

// A rowSplit says how threads share the row of a reduction. The row is cut into chunks, which are dealt out to the
// lanes in turn. Each lane combines its own in order, and then the lanes' results are combined. That fixes the bits of
// a sum, so a program keeps its split through fusion.
type rowSplit struct {
	lanes int
	// width is the elements in a chunk.
	width int
	// across gives adjacent threads adjacent rows, instead of adjacent chunks of one row.
	across bool
}

func (s rowSplit) threads() int {
	if s.across {
		return max(blockThreads, 32*s.lanes)
	}
	return max(blockThreads, s.lanes)
}

func (p *Program) chooseSplit() rowSplit {
	const short, fewRows, chunksPerLane, warp = 16, 16, 4, 32
	rows, length := p.count(Outer), p.count(Inner)
	if p.accumulates() {
		return rowSplit{lanes: 1, width: 1}
	}
	across := rows >= fewRows && p.rowsAreCloser()
	if split, ok := p.splitForAnyLength(across); ok {
		return split
	}
	if across {
		split := rowSplit{lanes: 1, width: 1, across: true}
		for split.lanes < warp && rows*split.lanes < 2*busyThreads && split.lanes*2*chunksPerLane <= length {
			split.lanes *= 2
		}
		return split
	}

	split := rowSplit{lanes: 1, width: p.widthOf(Inner, 4)}
	if length <= short {
		return split
	}
	chunks := length / split.width
	most := kernel.MaxThreads
	if chunks <= warp*chunksPerLane {
		most = warp // which needs no barrier
	}
	split.lanes = min(powerOfTwoAbove(chunks/chunksPerLane), blockThreads, most)
	for split.lanes < min(most, chunks) && rows*split.lanes < busyThreads {
		split.lanes *= 2
	}
	return split
}

// splitForAnyLength returns the split of a small sum or extreme, whose time is that of its launch however it is split.
// That does not depend on the length, so that a sum along a sequence needs no new code for each one.
func (p *Program) splitForAnyLength(across bool) (_ rowSplit, ok bool) {
	const shortest, longest = 5, 512
	split := rowSplit{lanes: warpThreads, width: 1}
	mostRows := 256
	if across {
		split = rowSplit{lanes: 16, width: 1, across: true}
		mostRows = 2048
	}
	length := p.count(Inner)
	isSmall := p.count(Outer) <= mostRows && length >= shortest && length <= longest
	return split, isSmall && len(p.find(reduceNode)) == 1
}

func (p *Program) accumulates() bool {
	return slices.ContainsFunc(p.nodes, func(n node) bool { return n.kind == storeNode && n.function != nil })
}

// rowsAreCloser reports whether, in what a reduction loads, the next row is nearer than the next element of this one.
func (p *Program) rowsAreCloser() bool {
	outer, inner := p.innermost(Outer), p.innermost(Inner)
	if inner < 0 {
		return false
	}
	for _, id := range p.find(loadNode) {
		at := p.nodes[id].at
		if at.strides[outer] != 0 && at.strides[inner] != 0 {
			return abs(at.strides[outer]) < abs(at.strides[inner])
		}
	}
	return false
}

func abs(n int) int { return max(n, -n) }
