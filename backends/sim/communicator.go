package sim

import (
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

type communicator struct {
	object
	device     *device
	group      *group
	rank, size int
	next       int // the round that it is in, or will be in next
	aborted    atomic.Bool
}

// A round is one collective, as every rank takes part in it.
type round struct {
	op            driver.Collective
	sources       [][]byte // by rank
	arrived, left int
}

func (c *communicator) Enqueue(op driver.Collective, native kernel.Native) error {
	if err := c.device.call("Communicator.Enqueue", func() error { return nil }, &c.object); err != nil {
		return err
	}
	return c.device.driver.enqueue(native, task{member: c, foreign: func(reads, writes [][]byte) bool {
		return !c.aborted.Load() && !c.exchange(op, writes[0], reads[0])
	}})
}

// exchange offers src to the other ranks, and fills dst if they have all offered theirs.
func (c *communicator) exchange(op driver.Collective, dst, src []byte) (done bool) {
	g := c.group
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.rounds[c.next] == nil {
		g.rounds[c.next] = &round{op: op, sources: make([][]byte, c.size)}
	}
	r := g.rounds[c.next]
	if r.op != op {
		panic(fmt.Sprintf("the ranks have diverged: one is at %+v, and another at %+v", op, r.op))
	}
	if r.sources[c.rank] == nil {
		r.sources[c.rank] = slices.Clone(src)
		r.arrived++
	}
	if r.arrived < c.size {
		return false
	}
	r.deliver(dst)
	r.left++
	if r.left == c.size {
		delete(g.rounds, c.next)
	}
	c.next++
	return true
}

func (r *round) deliver(dst []byte) {
	switch r.op.Kind {
	case driver.AllGather:
		copy(dst, slices.Concat(r.sources...))
	case driver.Broadcast:
		copy(dst, r.sources[r.op.Root])
	case driver.AllReduce:
		copy(dst, r.sources[0])
		total := elements(r.op.DType, dst)
		for _, source := range r.sources[1:] {
			part := elements(r.op.DType, source)
			for i := range r.op.Count {
				switch {
				case r.op.DType.IsFloat():
					total.StoreFloat64(i, reduce(r.op.Reduction, total.LoadFloat64(i), part.LoadFloat64(i)))
				case r.op.DType.IsSigned():
					total.StoreInt(i, reduce(r.op.Reduction, total.LoadInt(i), part.LoadInt(i)))
				default:
					total.StoreUint(i, reduce(r.op.Reduction, total.LoadUint(i), part.LoadUint(i)))
				}
			}
		}
	}
}

func reduce[T float64 | int64 | uint64](how driver.Reduction, a, b T) T {
	switch how {
	case driver.Max:
		return max(a, b)
	case driver.Min:
		return min(a, b)
	default:
		return a + b
	}
}

func (c *communicator) Err() error { return c.device.driver.inject("Communicator.Err") }

func (c *communicator) Abort() { c.aborted.Store(true) }

func (c *communicator) Close() error {
	d := c.device
	ours := func(t task) bool { return t.member == c }
	return d.release("Communicator.Close", &c.object, func() error {
		for g := range d.graphs {
			if slices.ContainsFunc(g.nodes, func(n node) bool { return slices.ContainsFunc(n.tasks, ours) }) {
				return d.violation("a communicator was closed before one of its graphs")
			}
		}
		queued := func(s *stream) bool { return slices.ContainsFunc(s.queue, ours) }
		if !c.aborted.Load() && slices.ContainsFunc(d.streams, queued) {
			return d.violation("a communicator was closed with work unfinished")
		}
		return nil
	})
}
