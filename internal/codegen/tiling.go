package codegen

import (
	"slices"

	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// This file decides how a product or attention is dealt out to blocks and warps. It goes by the operation's shapes and
// strides alone, and never by a timing or by the device, so every run gives the same bits.

const (
	// multiprocessors is about how many a large GPU has, and busyBlocks how many blocks keep most of them busy.
	multiprocessors = 128
	busyBlocks      = 96
	warpThreads     = 32
)

// A tiling is the part of a product that one block computes, and how its warps share that. It fixes the order of the
// sums, so a program keeps its tiling through fusion.
type tiling struct {
	rows, columns int
	// depth is how many terms the block has loaded at once.
	depth                                 int
	warpsDown, warpsAcross, warpsAlongSum int
	// direct says that the operands go straight to registers, and not through shared memory.
	direct bool
}

func (t tiling) threads() int { return warpThreads * t.warpsDown * t.warpsAcross * t.warpsAlongSum }

func (t tiling) blocks(p *Program) int {
	return p.count(Outer) * ceilDiv(p.count(Row), t.rows) * ceilDiv(p.count(Column), t.columns)
}

// widestFinish returns how many adjacent results a thread should finish at once. In a direct product it has one turn.
func (t tiling) widestFinish() int {
	if !t.direct {
		return 4
	}
	return min(powerOfTwoAbove(ceilDiv(t.rows*t.columns, t.threads())), 8)
}

func (p *Program) chooseTiling() tiling {
	// Beyond this many multiplications, sharing the operands among a block's warps is worth their passing through
	// shared memory.
	const small = 1 << 28
	size := p.OperandType().Size()
	square := tiling{rows: 64, columns: 64, depth: 128 / size, warpsDown: 2, warpsAcross: 2, warpsAlongSum: 1}
	isSmall := square.blocks(p) < 2*busyBlocks || p.count(Outer, Row, Column) <= small/max(p.count(Inner), 1)
	switch {
	case size == 2 && isSmall && p.readsAlongSum():
		return p.chooseDirectTiling()
	case square.blocks(p) < busyBlocks && p.count(Inner) > square.depth:
		// A small result with long sums would leave most of the GPU idle.
		return tiling{rows: 32, columns: 16, depth: 512 / size, warpsDown: 1, warpsAcross: 1, warpsAlongSum: 8}
	default:
		return square
	}
}

// operands returns the left and the right one of a product.
func (p *Program) operands() []nodeID { return p.nodes[p.find(dotNode)[0]].args }

// readsAlongSum reports whether each operand of a product is a load, which can take eight adjacent terms at a time.
func (p *Program) readsAlongSum() bool {
	const width = 8
	for i, line := range []Role{Row, Column} {
		operand := p.operands()[i]
		n := &p.nodes[operand]
		a := p.readAccess(operand, line, Inner)
		if n.kind != loadNode || p.innermostStride(n, Inner) != 1 || a.along != Inner || a.width != width {
			return false
		}
	}
	return p.count(Inner) > 0
}

// chooseDirectTiling takes the largest tile that keeps the GPU busy, and shares the terms among its warps.
func (p *Program) chooseDirectTiling() tiling {
	const mostWarps, stepTerms, piece = 8, 32, 8
	// A thread has at most this many loads under way. With more registers, the next kernel could not start beside it.
	const mostLoads = 20
	// The rows are rounded up so that like lengths of a sequence share their code.
	rows, columns := max(powerOfTwoAbove(p.count(Row)), 32), p.count(Column)
	t := tiling{warpsDown: 1, direct: true}
	for _, size := range [][2]int{{32, 64}, {32, 32}, {32, 16}, {32, 8}, {16, 8}} {
		t.rows, t.columns = size[0], size[1]
		blocks := p.count(Outer) * rows / t.rows * ceilDiv(columns, t.columns)
		if blocks >= busyBlocks && t.columns < 2*max(columns, piece) {
			break
		}
	}

	const widestWarp = 32
	steps := ceilDiv(p.count(Inner), stepTerms)
	ownSteps := ceilDiv(steps, mostWarps/ceilDiv(t.columns, widestWarp))
	t.warpsAlongSum = ceilDiv(steps, ownSteps)
	t.warpsAcross = 1
	for 2*t.warpsAcross*t.warpsAlongSum <= mostWarps && t.columns/t.warpsAcross > piece {
		t.warpsAcross *= 2
	}
	loadsPerStep := (t.rows + t.columns/t.warpsAcross) / piece
	turns := ceilDiv(ownSteps, mostLoads/loadsPerStep)
	t.depth = ceilDiv(ownSteps, turns) * t.warpsAlongSum * stepTerms
	return t
}

// ReadEarly lets a product load its right operand while the kernel ahead of it still runs, if it is in buffers that
// unchanging reports. It returns whether that changes the kernel.
func (p *Program) ReadEarly(unchanging func(ir.BufferID) bool) bool {
	if !p.tiling.direct {
		return false
	}
	mayChange := func(id nodeID) bool {
		n := &p.nodes[id]
		return n.kind == loadNode && !unchanging(p.tensors[n.tensor].Buffer)
	}
	before := p.readsEarly
	p.readsEarly = !slices.ContainsFunc(p.needs(p.operands()[1:], nothingKnown), mayChange)
	return p.readsEarly != before
}

// An attentionTiling is how many queries a block of attention takes, and how many keys a warp takes at a time. depth
// and width are the lengths of a key and of a value, rounded up to whole steps of the tensor cores. parts is how many
// warps share each query's keys.
type attentionTiling struct{ queries, keys, depth, width, parts int }

func (t attentionTiling) threads() int { return t.queries / 16 * warpThreads * t.parts }

func (t attentionTiling) blocks(p *Program) int {
	return p.count(Outer) * ceilDiv(p.count(Row), t.queries)
}

func (t attentionTiling) fits(dtype kernel.DType) bool {
	const widest = 256
	tileBytes := func(rows, length int) int { return rows * (length*dtype.Size() + kernel.MaxAlign) }
	keys := t.keys * t.parts
	bytes := tileBytes(t.queries+keys, t.depth) + tileBytes(keys, t.width)
	return bytes <= kernel.PortableSharedBytes && t.width <= widest
}

// largestAttentionTiling returns the largest that fits in shared memory, or else the smallest.
func largestAttentionTiling(dtype kernel.DType, depth, width int) attentionTiling {
	const step = 16
	t := attentionTiling{depth: ceilDiv(max(depth, 1), step) * step, width: ceilDiv(width, step) * step, parts: 1}
	for _, size := range [][2]int{{64, 64}, {64, 32}, {32, 32}, {32, 16}, {16, 16}} {
		t.queries, t.keys = size[0], size[1]
		if t.fits(dtype) {
			break
		}
	}
	return t
}

func (p *Program) chooseAttentionTiling(dtype kernel.DType) attentionTiling {
	const few, many, narrow = 32, 256, 64
	t := largestAttentionTiling(dtype, p.count(Inner), p.count(Column))
	if p.count(Key) <= few {
		t.keys = min(t.keys, few)
	}
	// With few blocks and many keys, a second set of warps gives a multiprocessor work while the first one waits.
	if dtype.Size() == 2 && max(t.depth, t.width) <= narrow && p.count(Key) > many && t.blocks(p) <= 2*multiprocessors {
		t.parts = 2
		taller := t
		taller.queries += 16
		if t.blocks(p) > multiprocessors && taller.blocks(p) <= multiprocessors {
			return taller // no multiprocessor then gets two
		}
	}
	return t
}

// AttentionFits reports whether one kernel can attend with keys and values of those lengths.
func AttentionFits(dtype kernel.DType, depth, width int) bool {
	return dtype.IsBasicFloat() && largestAttentionTiling(dtype, depth, width).fits(dtype)
}
