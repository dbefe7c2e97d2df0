package plan

import (
	"math"
	"slices"

	"github.com/reprise/reprise/platform/ir"
)

// A callerBuffer is an input or an output: a buffer whose bytes the caller supplies or receives.
type callerBuffer struct {
	id ir.BufferID
	// bytesIn and bytesOut are what each replay would copy, if the buffer were not rebound.
	bytesIn, bytesOut int
	// users lists the nodes that rebinding it would patch.
	users []int
	// wasteful says that it is an output which is only a small part of what nodes touch. Used in the caller's memory,
	// it would keep all of that allocated for as long as it lived.
	wasteful   bool
	rebindable bool
}

// callerBuffers lists the inputs and outputs that some node uses.
func callerBuffers(g *ir.Graph, usage []ir.Usage, patchable func(*ir.Node) bool) []callerBuffer {
	users := usersOf(g)
	unpatchable := func(node int) bool {
		n := &g.Nodes[node]
		return n.External() || !patchable(n)
	}
	var all []callerBuffer
	for id, u := range usage {
		b := callerBuffer{id: ir.BufferID(id), users: users[id]}
		kind := g.Buffers[id].Kind
		switch {
		case u.Touched.Len() == 0:
			continue
		case kind == ir.Input:
			b.bytesIn = u.Touched.Len()
			b.bytesOut = u.Written.Len()
		case kind == ir.Temporary && u.Returned.Len() > 0:
			b.bytesOut = u.Returned.Len()
			kept := u.Touched.Hull(u.Returned).Len()
			b.wasteful = kept > 2*b.bytesOut+256
		default:
			continue
		}
		b.rebindable = !b.wasteful && !slices.ContainsFunc(b.users, unpatchable)
		all = append(all, b)
	}
	return all
}

// usersOf returns, for each buffer, the nodes that use it, once each and in order.
func usersOf(g *ir.Graph) [][]int {
	users := make([][]int, len(g.Buffers))
	for i := range g.Nodes {
		for _, arg := range g.Nodes[i].Tensors() {
			users[arg.Ref.Buffer] = append(users[arg.Ref.Buffer], i)
		}
	}
	for id := range users {
		users[id] = slices.Compact(users[id])
	}
	return users
}

// A rebindPolicy says whether to rebind the small inputs, and the small outputs. Rebinding a large buffer always saves
// more than its patches cost. Small ones save time only if they are all rebound, since their copy node then goes.
type rebindPolicy struct{ smallInputs, smallOutputs bool }

// rebind chooses the buffers that nodes use in the caller's memory, by being patched on
// every replay. The rest share one copy node in and one out.
func rebind(g *ir.Graph, buffers []callerBuffer, costs Costs) []bool {
	var best []bool
	leastCost := math.Inf(1)
	for _, policy := range []rebindPolicy{{false, false}, {true, false}, {false, true}, {true, true}} {
		rebound := make([]bool, len(g.Buffers))
		for _, b := range buffers {
			rebound[b.id] = policy.rebinds(b, costs)
		}
		cost := rebindingCost(buffers, rebound, costs)
		if cost < leastCost {
			best = rebound
			leastCost = cost
		}
	}
	return best
}

func (p rebindPolicy) rebinds(b callerBuffer, costs Costs) bool {
	large := costs.copyTime(b.bytesIn+b.bytesOut) > costs.Patch*float64(len(b.users))
	chosen := b.bytesIn > 0 && p.smallInputs || b.bytesOut > 0 && p.smallOutputs
	return b.rebindable && (large || chosen)
}

// rebindingCost is the time that a replay spends on patches, and on copying the buffers that are not rebound.
func rebindingCost(buffers []callerBuffer, rebound []bool, costs Costs) float64 {
	patched := map[int]bool{}
	bytesIn, bytesOut := 0, 0
	for _, b := range buffers {
		if !rebound[b.id] {
			bytesIn += b.bytesIn
			bytesOut += b.bytesOut
			continue
		}
		for _, node := range b.users {
			patched[node] = true
		}
	}
	copyNodes := min(bytesIn, 1) + min(bytesOut, 1)
	patching := costs.Patch * float64(len(patched))
	copyOverhead := (costs.Patch + costs.Node) * float64(copyNodes) // a copy node is patched too
	return patching + copyOverhead + costs.copyTime(bytesIn+bytesOut)
}
