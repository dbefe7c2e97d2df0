package exec

import (
	"cmp"
	"slices"

	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// leastGap is the least number of unused bytes that are worth skipping. Copying fewer costs less than another transfer.
const leastGap = 128 << 10

// inputPieces returns the bytes that nodes use and that they write, of each input that is copied through the pool.
// Every written piece lies within a touched one.
func inputPieces(g *ir.Graph, rebound []bool) (touched, written map[ir.BufferID][]ir.Extent) {
	touched = map[ir.BufferID][]ir.Extent{}
	written = map[ir.BufferID][]ir.Extent{}
	for i := range g.Nodes {
		for _, arg := range g.Nodes[i].Tensors() {
			id := arg.Ref.Buffer
			if g.Buffers[id].Kind != ir.Input || rebound[id] || arg.Ref.Layout.Len() == 0 {
				continue
			}
			pieces := piecesOf(arg.Ref.Offset, arg.Ref.Layout)
			touched[id] = append(touched[id], pieces...)
			if arg.Access.Writes() {
				written[id] = append(written[id], pieces...)
			}
		}
	}
	for id := range touched {
		touched[id] = join(touched[id])
		written[id] = join(written[id])
	}
	return touched, written
}

// piecesOf covers the elements of a tensor that has some, and leaves out its wide gaps.
func piecesOf(offset int, layout kernel.Layout) []ir.Extent {
	if layout.Span() <= leastGap || layout.Contiguous() {
		return []ir.Extent{{From: offset, To: offset + layout.Span()}}
	}
	outer := -1 // the dimension with the longest steps
	for d := range layout.Rank() {
		if layout.Dim(d) > 1 && (outer < 0 || layout.Stride(d) > layout.Stride(outer)) {
			outer = d
		}
	}
	row, _, _ := layout.Index(outer, 0) // the index is in range
	step := layout.Stride(outer) * layout.DType().Size()
	if step <= leastGap {
		return []ir.Extent{{From: offset, To: offset + layout.Span()}}
	}
	var pieces []ir.Extent
	for i := range layout.Dim(outer) {
		pieces = append(pieces, piecesOf(offset+i*step, row)...)
	}
	return join(pieces)
}

// join sorts the extents, and makes one of those that have no wide gap between them.
func join(extents []ir.Extent) (joined []ir.Extent) {
	slices.SortFunc(extents, func(a, b ir.Extent) int { return cmp.Compare(a.From, b.From) })
	for _, e := range extents {
		last := len(joined) - 1
		if last >= 0 && e.From-joined[last].To < leastGap {
			joined[last] = joined[last].Hull(e)
		} else {
			joined = append(joined, e)
		}
	}
	return joined
}
