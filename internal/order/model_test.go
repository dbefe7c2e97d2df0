package order_test

import (
	"context"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/driver"
)

// The model keeps every access to every storage, and compares each new one with all of them. The package keeps only a
// summary, and has to order the same pairs.
func TestOrderingMatchesTheModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := newModel(t)
		for range rapid.IntRange(20, 200).Draw(t, "steps") {
			// Most steps submit, so that histories grow long between frees.
			actions := []func(){
				m.submit, m.submit, m.submit, m.submit, m.replay, m.replay, m.replay,
				m.finish, m.poll, m.capture, m.closeGraph, m.free, m.retire,
			}
			actions[rapid.IntRange(0, len(actions)-1).Draw(t, "action")]()
			m.checkCounts()
		}
		m.drain()
	})
}

type model struct {
	t        *rapid.T
	native   *fakeDevice
	device   *order.Device
	streams  []*order.Stream
	storages []*modelStorage
	graphs   []*modelGraph
	work     []modelWork
	retired  int // the resources that have been retired, and not yet closed
}

type modelWork struct {
	*fakeCommand
	fence order.Fence
}

// A modelStorage is its own block.
type modelStorage struct {
	ref      *order.Ref
	accesses []modelAccess
	writes   uint64
	// reusableAfter is what the block was freed with.
	reusableAfter []order.Fence
}

type modelAccess struct {
	modelWork
	write bool
}

type modelGraph struct {
	set *order.CapturedSet
	// writes has an entry for each captured storage.
	writes map[*modelStorage]bool
	err    error
}

func (*modelStorage) Addr() driver.Addr { return 0 }

func (*modelStorage) Host() []byte { return nil }

func (*modelStorage) Fence() order.Fence { return order.Fence{} }

func (s *modelStorage) Free(after []order.Fence) { s.reusableAfter = append(s.reusableAfter, after...) }

func newModel(t *rapid.T) *model {
	m := &model{t: t, native: new(fakeDevice)}
	m.device = order.NewDevice("fake:0", m.native, nil)
	// With more than eight streams, a storage's readers are kept in another way.
	for range rapid.SampledFrom([]int{2, 3, 24}).Draw(t, "streams") {
		m.streams = append(m.streams, lo.Must(m.device.NewStream("stream")))
	}
	for range 3 {
		m.storages = append(m.storages, m.newStorage())
	}
	return m
}

func (m *model) newStorage() *modelStorage {
	s := new(modelStorage)
	s.ref = m.device.NewStorage(s, 1)
	return s
}

func pick[T comparable](t *rapid.T, from []T) T {
	return from[rapid.IntRange(0, len(from)-1).Draw(t, "index")]
}

// drawAccesses chooses some storages, and whether each is written.
func (m *model) drawAccesses() map[*modelStorage]bool {
	writes := map[*modelStorage]bool{}
	for range rapid.IntRange(0, 3).Draw(m.t, "accesses") {
		writes[pick(m.t, m.storages)] = rapid.IntRange(0, 5).Draw(m.t, "kind") == 5
	}
	return writes
}

func (m *model) submit() { m.submitWith(new(modelGraph)) }

func (m *model) replay() {
	if len(m.graphs) > 0 {
		m.submitWith(pick(m.t, m.graphs))
	}
}

func (m *model) submitWith(graph *modelGraph) {
	writes := m.drawAccesses()
	var accesses []order.Access
	for _, s := range m.storages {
		if write, accessed := writes[s]; accessed {
			accesses = append(accesses, order.Access{Ref: s.ref, Write: write})
		}
	}
	job := order.Job{Captured: graph.set, RecordEvent: rapid.Bool().Draw(m.t, "event")}
	fence, err := pick(m.t, m.streams).Submit(context.Background(), job, new(driver.Fill), accesses...)
	require.ErrorIs(m.t, err, graph.err)
	if err != nil {
		return
	}
	work := modelWork{m.native.last, fence}
	m.work = append(m.work, work)
	m.checkOrder(work, graph.writes)
	m.checkOrder(work, writes)
}

// checkOrder requires the work to follow all that it conflicts with, and adds its accesses to the model.
func (m *model) checkOrder(work modelWork, writes map[*modelStorage]bool) {
	for s, write := range writes {
		for _, earlier := range s.accesses {
			if write || earlier.write {
				require.True(m.t, work.follows(earlier.fakeCommand), "two conflicting accesses are not ordered")
			}
		}
		s.accesses = append(s.accesses, modelAccess{work, write})
		if write {
			s.writes++
		}
	}
}

func (m *model) finish() {
	if len(m.work) > 0 {
		pick(m.t, m.work).finish()
	}
}

func (m *model) poll() { require.NoError(m.t, m.device.Poll()) }

func (m *model) capture() {
	graph := &modelGraph{writes: m.drawAccesses()}
	var members []order.CapturedStorage
	for _, s := range m.storages {
		if write, captured := graph.writes[s]; captured {
			members = append(members, order.CapturedStorage{Storage: s.ref.Storage(), Write: write})
		}
	}
	graph.set = lo.Must(m.device.NewCapturedSet(members, nil))
	m.graphs = append(m.graphs, graph)
}

func (m *model) closeGraph() {
	if len(m.graphs) == 0 {
		return
	}
	graph := pick(m.t, m.graphs)
	graph.set.Close(order.ErrClosed)
	graph.err = order.ErrClosed
}

// free replaces a storage. Its block must not be reusable before every access has finished.
func (m *model) free() {
	s := pick(m.t, m.storages)
	s.ref.Free()
	m.storages[lo.IndexOf(m.storages, s)] = m.newStorage()
	for _, graph := range m.graphs {
		if _, captured := graph.writes[s]; captured && graph.err == nil {
			graph.err = order.ErrStale
		}
	}

	guards := lo.Filter(m.work, func(w modelWork, _ int) bool { return lo.Contains(s.reusableAfter, w.fence) })
	for _, access := range s.accesses {
		guarded := lo.SomeBy(guards, func(w modelWork) bool { return w.follows(access.fakeCommand) })
		require.True(m.t, guarded || access.finished(), "a block is reusable while it is in use")
	}
}

func (m *model) retire() {
	if len(m.work) == 0 {
		return
	}
	work := pick(m.t, m.work)
	m.retired++
	resource := m.device.Own(order.CloserFunc(func() error {
		require.True(m.t, work.finished(), "a resource was closed while it was in use")
		m.retired--
		return nil
	}))
	m.device.Retire(resource, work.fence)
}

func (m *model) checkCounts() {
	for _, s := range m.storages {
		require.Equal(m.t, s.writes, s.ref.Storage().Writes())
	}
	for _, work := range m.work {
		require.False(m.t, work.fence.Done() && !work.finished(), "a fence passed before its work")
	}
}

// drain finishes everything, which one sync then has to see.
func (m *model) drain() {
	for _, work := range m.work {
		work.finish()
	}
	require.NoError(m.t, m.device.Sync(context.Background()))
	require.Zero(m.t, m.retired)
	for _, work := range m.work {
		require.True(m.t, work.fence.Done())
	}
}
