package pass

import (
	"slices"

	"github.com/reprise/reprise/internal/codegen"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// formGroups starts from a group for each node. The list of groups is always in an order that is correct to run.
func (f *fuser) formGroups() {
	f.groups = make([]*group, len(f.g.Nodes))
	for i := range f.g.Nodes {
		f.groups[i] = f.lift(i)
	}
	f.join(false)
	f.inline()
	// Inlining may have taken away what stood between two groups. Unrelated maps are joined last, since a map with
	// several results cannot be inlined.
	f.join(true)
}

func (f *fuser) lift(index int) *group {
	n := &f.g.Nodes[index]
	gr := &group{members: []int{index}, accesses: n.Args}
	if f.excluded[index] || touchesPinned(f.g, n) {
		return gr
	}
	if p := codegen.Lift(n); p != nil {
		gr.setProgram(p)
	}
	return gr
}

func touchesPinned(g *ir.Graph, n *ir.Node) bool {
	isPinned := func(arg ir.Arg) bool { return arg.Access != 0 && g.Buffers[arg.Ref.Buffer].Pinned }
	return slices.ContainsFunc(n.Args, isPinned)
}

// A history says which groups, by their place in a list, were the last to use each buffer. -1 means none.
type history struct{ lastWrite, lastUse []int }

func newHistory(buffers int) history {
	return history{slices.Repeat([]int{-1}, buffers), slices.Repeat([]int{-1}, buffers)}
}

func (h history) add(gr *group, place int) {
	for _, arg := range gr.accesses {
		if arg.Access == 0 {
			continue
		}
		id := arg.Ref.Buffer
		h.lastUse[id] = max(h.lastUse[id], place)
		if arg.Access.Writes() {
			h.lastWrite[id] = max(h.lastWrite[id], place)
		}
	}
}

// lastConflict returns the last group that gr has to follow.
func (h history) lastConflict(gr *group) int {
	last := -1
	for _, arg := range gr.accesses {
		if arg.Access.Writes() {
			last = max(last, h.lastUse[arg.Ref.Buffer])
		} else if arg.Access != 0 {
			last = max(last, h.lastWrite[arg.Ref.Buffer])
		}
	}
	return last
}

// join moves each group up into the last one that it has to follow, if the two can be one kernel. With sideBySide, a
// map may instead join the latest map that it has nothing to do with.
func (f *fuser) join(sideBySide bool) {
	var joined []*group
	h := newHistory(len(f.g.Buffers))
	anchor, lastMap := -1, -1
	for _, gr := range f.groups {
		place := max(h.lastConflict(gr), anchor)
		merged := place >= 0 && joined[place].absorb(gr)
		if !merged && sideBySide && lastMap > place {
			place = lastMap
			merged = joined[place].absorb(gr)
		}
		if !merged {
			place = len(joined)
			joined = append(joined, gr)
		}
		h.add(gr, place)
		switch {
		case gr.program == nil && f.g.Nodes[gr.members[0]].Anchored():
			anchor = place
		case gr.program != nil && !merged && gr.program.IsMap():
			lastMap = place
		}
	}
	f.groups = joined
	f.dropDeadStores()
}

func (gr *group) absorb(next *group) bool {
	if gr.program == nil || next.program == nil {
		return false
	}
	p := codegen.Join(gr.program, next.program)
	if p == nil {
		return false
	}
	gr.setProgram(p)
	gr.members = append(gr.members, next.members...)
	return true
}

// dropDeadStores removes the stores to scratch memory that no later group reads, and the groups that have no others.
func (f *fuser) dropDeadStores() {
	readLater := make([]bool, len(f.g.Buffers))
	dead := func(id ir.BufferID) bool { return f.isScratch(id) && !readLater[id] }
	for i, gr := range slices.Backward(f.groups) {
		writesDead := func(arg ir.Arg) bool { return arg.Access.Writes() && dead(arg.Ref.Buffer) }
		if gr.program != nil && slices.ContainsFunc(gr.accesses, writesDead) && !f.keepsItsKernel(gr) {
			if !gr.program.DropStores(dead) {
				f.groups[i] = nil
				continue
			}
			gr.setProgram(gr.program)
		}
		for _, arg := range gr.accesses {
			if arg.Access&kernel.Read != 0 {
				readLater[arg.Ref.Buffer] = true
			}
		}
	}
	f.groups = slices.DeleteFunc(f.groups, func(gr *group) bool { return gr == nil })
}

// keepsItsKernel reports whether a group asserts. It must then go on writing something, or it would be anchored.
func (f *fuser) keepsItsKernel(gr *group) bool { return f.g.Nodes[gr.members[0]].Asserts() }

// inline puts maps into the groups that read their results, through any view.
func (f *fuser) inline() {
	writers := make([]int, len(f.g.Buffers))
	readers := make([]int, len(f.g.Buffers))
	for _, gr := range f.groups {
		for _, id := range gr.buffers(kernel.Write) {
			writers[id]++
		}
		for _, id := range gr.buffers(kernel.Read) {
			readers[id]++
		}
	}

	h := newHistory(len(f.g.Buffers))
	anchor := -1
	for place, gr := range f.groups {
		if gr.program == nil && f.g.Nodes[gr.members[0]].Anchored() {
			anchor = place
		}
		// A producer has had its own turn, so what it reads has been inlined as far as it can be.
		for _, id := range gr.buffers(kernel.Read) {
			source := h.lastWrite[id]
			if source <= anchor || writers[id] != 1 || !f.isScratch(id) {
				continue
			}
			producer := f.groups[source]
			changed := func(read ir.BufferID) bool { return h.lastWrite[read] >= source }
			if !slices.ContainsFunc(producer.buffers(kernel.Read), changed) {
				gr.inline(producer, readers[id] > 1)
			}
		}
		h.add(gr, place)
	}
	f.dropDeadStores()
}

func (gr *group) inline(producer *group, shared bool) {
	if gr.program == nil || producer.program == nil {
		return
	}
	if p := codegen.Inline(producer.program, gr.program, shared); p != nil {
		gr.setProgram(p)
		gr.members = slices.Concat(gr.members, producer.members)
	}
}

func (gr *group) buffers(access kernel.Access) []ir.BufferID { return buffersOf(gr.accesses, access) }

// buffersOf lists, once each, the buffers that the arguments access in that way.
func buffersOf(args []ir.Arg, access kernel.Access) []ir.BufferID {
	var ids []ir.BufferID
	for _, arg := range args {
		if arg.Access&access != 0 {
			ids = append(ids, arg.Ref.Buffer)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}
