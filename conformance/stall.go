package conformance

import (
	"time"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

// A barrier holds streams up until the host lifts it. A case that uses one needs
// async and mapped.
type barrier struct {
	t    *trial
	flag *tensor
}

func (t *trial) newBarrier() barrier {
	// Loading a kernel may wait for the device, which would then never finish.
	t.ok(t.device.Load(t.kernels.all()...))
	b := barrier{t, t.pinned(platform.Int32, 1)}
	t.ok(platform.WritePinned(b.flag, []int32{0}))
	t.later(func() { _ = platform.WritePinned(b.flag, []int32{1}) }) // it fails only on a dead device
	return b
}

var oneThread = kernel.Grid{Blocks: kernel.Dim3{X: 1}, Threads: kernel.Dim3{X: 1}}

func (b barrier) enqueue(s *scope) { s.Launch(b.t.kernels.stall, oneThread, b.flag) }

func (b barrier) lift() { b.t.ok(platform.WritePinned(b.flag, []int32{1})) }

// stall holds a stream's later work up.
func (t *trial) stall(s *platform.Stream) barrier {
	b := t.newBarrier()
	t.ok(t.do(s, b.enqueue))
	return b
}

// mark returns an event behind the stream's work so far.
func (t *trial) mark(s *platform.Stream) *platform.Event {
	e, err := s.Record(t.ctx)
	t.ok(err)
	return e
}

// stuck gives the stream's work the time to finish, and expects that it does not.
func (t *trial) stuck(s *platform.Stream) {
	e := t.mark(s)
	for start, polls := time.Now(), 0; polls < 64 || time.Since(start) < 10*time.Millisecond; polls++ {
		done, err := e.Done()
		t.ok(err)
		t.that(!done, "%v finished work that should have been held up", s)
	}
}
