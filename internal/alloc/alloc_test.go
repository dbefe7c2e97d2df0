package alloc_test

import (
	"math"
	"slices"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/reprise/reprise/internal/alloc"
	"github.com/reprise/reprise/platform/driver"
)

type queue struct{ given, finished int }

type fence struct {
	queue *queue
	at    int
}

func (f fence) Done() bool { return f.queue == nil || f.queue.finished >= f.at }

func (f fence) Merge(g fence) (fence, bool) {
	if f.queue == g.queue {
		return fence{f.queue, max(f.at, g.at)}, true
	}
	return lo.Ternary(f.Done(), g, f), f.Done() || g.Done()
}

type span struct {
	addr driver.Addr
	size int
}

func (s span) end() driver.Addr { return s.addr + driver.Addr(s.size) }

func (s span) overlaps(o span) bool { return s.addr < o.end() && o.addr < s.end() }

type owned struct {
	span
	block *alloc.Block[fence]
}

type freed struct {
	span
	fence fence
}

// machine is an allocator, beside a model of what is owned and what may be in use.
type machine struct {
	*alloc.Allocator[fence]
	cfg      alloc.Config
	queues   [3]queue
	next     driver.Addr
	segments map[driver.Addr]span
	owned    []owned
	freed    []freed
}

func newMachine(t *rapid.T) *machine {
	m := &machine{segments: map[driver.Addr]span{}, next: driver.Alignment}
	m.cfg = alloc.Config{
		Limit:      rapid.SampledFrom([]int{0, 9<<20 + 1000}).Draw(t, "limit"),
		HostWrites: rapid.Bool().Draw(t, "host"),
		Alloc: func(size int) (driver.Memory, error) {
			s := span{m.next, size}
			m.next = s.end()
			m.segments[s.addr] = s
			return driver.Memory{Addr: s.addr, Size: size}, nil
		},
		Free: func(memory driver.Memory) error {
			require.Contains(t, m.segments, memory.Addr)
			m.requireUnused(t, m.segments[memory.Addr], func(fence) bool { return false })
			delete(m.segments, memory.Addr)
			return nil
		},
	}
	m.Allocator = alloc.New[fence](m.cfg)
	return m
}

func (m *machine) requireUnused(t *rapid.T, s span, follows func(fence) bool) {
	live := slices.ContainsFunc(m.owned, func(o owned) bool { return o.overlaps(s) })
	require.False(t, live, "%v overlaps a live block", s)
	for _, f := range m.freed {
		require.True(t, !f.overlaps(s) || f.fence.Done() || follows(f.fence), "%v may still be in use", s)
	}
}

func (m *machine) queue(t *rapid.T) *queue {
	return &m.queues[rapid.IntRange(0, len(m.queues)-1).Draw(t, "queue")]
}

func (m *machine) take(t *rapid.T) {
	size := rapid.OneOf(rapid.IntRange(1, 2000), rapid.IntRange(1<<18, 5<<20)).Draw(t, "size")
	q := m.queue(t)
	block := m.Take(size, fence{q, q.given + 1})
	if block == nil {
		var err error
		block, err = m.Grow(size, rapid.SampledFrom([]int{0, size}).Draw(t, "spare"))
		if err != nil {
			require.ErrorIs(t, err, driver.ErrOutOfMemory)
			require.Greater(t, m.Stats().Reserved+size+driver.Alignment, m.cfg.Limit)
			return
		}
	}
	s := span{block.Addr(), size}
	inherited := block.Fence()
	require.Zero(t, s.addr%driver.Alignment)
	holdsBlock := func(segment span) bool { return segment.addr <= s.addr && s.end() <= segment.end() }
	require.True(t, lo.SomeBy(lo.Values(m.segments), holdsBlock))
	m.requireUnused(t, s, func(f fence) bool {
		return !m.cfg.HostWrites && f.queue == q && inherited.queue == q && inherited.at >= f.at
	})
	m.owned = append(m.owned, owned{s, block})
}

func (m *machine) free(t *rapid.T) {
	if len(m.owned) == 0 {
		t.Skip("nothing is owned")
	}
	i := rapid.IntRange(0, len(m.owned)-1).Draw(t, "block")
	fences := []fence{m.owned[i].block.Fence()}
	for range rapid.IntRange(0, 2).Draw(t, "uses") {
		q := m.queue(t)
		q.given++
		fences = append(fences, fence{q, q.given})
		m.freed = append(m.freed, freed{m.owned[i].span, fence{q, q.given}})
	}
	m.owned[i].block.Free(fences)
	m.owned = slices.Delete(m.owned, i, i+1)
}

func TestBlocksNeverOverlap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := newMachine(t)
		t.Repeat(map[string]func(*rapid.T){
			"take": m.take, "take again": m.take, "free": m.free,
			"finish": func(t *rapid.T) {
				q := m.queue(t)
				q.finished = rapid.IntRange(q.finished, q.given).Draw(t, "finished")
			},
			"settle": func(*rapid.T) { m.Settle() },
			"trim":   func(t *rapid.T) { lo.Must(m.Trim(rapid.IntRange(1, 20<<20).Draw(t, "bytes"))) },
			"": func(t *rapid.T) {
				reserved := m.Stats().Reserved
				require.Equal(t, lo.SumBy(lo.Values(m.segments), func(s span) int { return s.size }), reserved)
				require.True(t, m.cfg.Limit == 0 || reserved <= m.cfg.Limit)
			},
		})

		for len(m.owned) > 0 {
			m.free(t)
		}
		for i := range m.queues {
			m.queues[i].finished = m.queues[i].given
		}
		lo.Must(m.Trim(math.MaxInt))
		require.Empty(t, m.segments, "free blocks were not joined up again")
		require.Zero(t, m.Stats().InUse)
	})
}
