package conformance

import (
	"time"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

// A barrier holds streams up until the host releases it. A case that uses one needs
// async and mapped.
type barrier struct {
	t    *caseEnv
	flag *tensor
}

func (t *caseEnv) newBarrier() barrier {
	// Loading a kernel may wait for the device, which would then never finish.
	t.noError(t.device.Load(t.kernels.all()...))
	b := barrier{t, t.pinned(platform.Int32, 1)}
	t.noError(platform.WritePinned(b.flag, []int32{0}))
	t.cleanup(func() { _ = platform.WritePinned(b.flag, []int32{1}) }) // it fails only on a dead device
	return b
}

var oneThread = kernel.Grid{Blocks: kernel.Dim3{X: 1}, Threads: kernel.Dim3{X: 1}}

func (b barrier) enqueue(s *scope) { s.Launch(b.t.kernels.stall, oneThread, b.flag) }

func (b barrier) release() { b.t.noError(platform.WritePinned(b.flag, []int32{1})) }

// stall holds a stream's later work up.
func (t *caseEnv) stall(s *platform.Stream) barrier {
	b := t.newBarrier()
	t.noError(t.do(s, b.enqueue))
	return b
}

// recordEvent returns an event behind the stream's work so far.
func (t *caseEnv) recordEvent(s *platform.Stream) *platform.Event {
	e, err := s.Record(t.ctx)
	t.noError(err)
	return e
}

// expectBlocked gives the stream's work the time to finish, and expects that it does not.
func (t *caseEnv) expectBlocked(s *platform.Stream) {
	e := t.recordEvent(s)
	for start, polls := time.Now(), 0; polls < 64 || time.Since(start) < 10*time.Millisecond; polls++ {
		done, err := e.Done()
		t.noError(err)
		t.expect(!done, "%v finished work that should have been held up", s)
	}
}
