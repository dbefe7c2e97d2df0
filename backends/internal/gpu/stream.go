//go:build cgo && (cuda || rocm)

package gpu

// #include "device.h"
import "C"

import (
	"errors"
	"math"
	"sync/atomic"
	"time"

	"github.com/reprise/reprise/platform/driver"
)

// queueDepth leaves a margin below the 1,021 launches that one of CUDA's hardware queues takes.
const queueDepth = 896

type stream struct {
	*device
	handle C.gpu_handle
	batch  batch
	// refs counts the stream's owner, and each streamRef to it. The stream is destroyed when it reaches zero.
	refs atomic.Int32
	// wantedSyncs counts the calls of syncSoon that no sync has served yet.
	wantedSyncs atomic.Int32
}

// A streamRef keeps a stream from being destroyed. HIP's events and executable graphs point at the stream that they
// were last on, and it follows that pointer without checking.
type streamRef struct{ stream *stream }

// set makes the reference keep s instead, or nothing if s is nil.
func (r *streamRef) set(s *stream) error {
	old := r.stream
	if old == s {
		return nil
	}
	r.stream = s
	if s != nil {
		s.refs.Add(1)
	}
	if old == nil {
		return nil
	}
	return old.release()
}

func (s *stream) release() error {
	remaining := s.refs.Add(-1)
	if remaining > 0 {
		return nil
	}
	return s.disposal.dispose(func() error { return s.check(C.gpu_stream_destroy(s.c, s.handle)) })
}

// syncSoon has the vendor sync the stream, on a goroutine of its own so that no caller waits. See
// [Vendor.FreesAtSync].
func (s *stream) syncSoon() {
	pending := s.wantedSyncs.Add(1)
	if pending > 1 {
		return // a goroutine is already running, and will sync again
	}
	s.refs.Add(1)
	s.syncing.Go(func() {
		// Errors are ignored here, because a device's failure also reaches the stream's own work.
		wanted := s.wantedSyncs.Load()
		for wanted > 0 {
			C.gpu_stream_sync(s.c, s.handle)
			wanted = s.wantedSyncs.Add(-wanted)
		}
		_ = s.release()
	})
}

func (d *device) NewStream() (driver.Stream, error) {
	s, err := d.newStream()
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (d *device) newStream() (*stream, error) {
	var handle C.gpu_handle
	err := d.check(C.gpu_stream_create(d.c, &handle))
	s := &stream{device: d, handle: handle}
	s.refs.Store(1)
	return s, err
}

func (s *stream) Submit(cmd driver.Command) error { return s.submit(cmd, nil) }

// submit calls launched, if it is not nil, after each kernel launch.
func (s *stream) submit(cmd driver.Command, launched func() error) error {
	switch c := cmd.(type) {
	case *driver.Launch:
		if err := s.checkLaunch(c); err != nil {
			return err
		}
	case *driver.Copy:
		return s.check(C.gpu_copy(s.c, s.handle, C.gpu_addr(c.Dst), C.gpu_addr(c.Src), C.size_t(c.Size)))
	case *driver.Fill:
		return s.check(C.gpu_fill(s.c, s.handle, C.gpu_addr(c.Dst), C.uchar(c.Value), C.size_t(c.Size)))
	case *driver.Foreign:
		return s.Do(func() error { return c.Call(uintptr(s.handle)) })
	}
	s.batch.reset()
	if err := s.batch.add(s.device, cmd); err != nil {
		return err
	}
	for i := range s.batch.launches {
		s.arguments.lock()
		status := C.gpu_run(s.c, s.handle, &s.batch.launches[i], s.batch.packed())
		s.arguments.unlock()
		err := s.check(status)
		if err == nil && launched != nil {
			err = launched()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *stream) Record(e driver.Event) error {
	own := e.(*event)
	if err := s.check(C.gpu_event_record(s.c, own.handle, s.handle)); err != nil {
		return err
	}
	return own.recordedOn.set(s)
}

func (s *stream) Wait(e driver.Event) error {
	return s.check(C.gpu_stream_wait(s.c, s.handle, e.(*event).handle))
}

func (s *stream) Close() error { return s.release() }

type event struct {
	*device
	handle     C.gpu_handle
	recordedOn streamRef
}

func (d *device) NewEvent() (driver.Event, error) { return d.newEvent(C.GPU_EVENT_NO_TIMING) }

func (d *device) NewTimedEvent() (driver.Event, error) { return d.newEvent(C.GPU_EVENT_TIMING) }

func (d *device) Elapsed(start, end driver.Event) (time.Duration, error) {
	var milliseconds C.float
	err := d.check(C.gpu_event_elapsed(d.c, start.(*event).handle, end.(*event).handle, &milliseconds))
	return time.Duration(math.Round(float64(milliseconds) * float64(time.Millisecond))), err
}

func (d *device) newEvent(flags C.uint) (driver.Event, error) {
	var handle C.gpu_handle
	if err := d.check(C.gpu_event_create(d.c, &handle, flags)); err != nil {
		return nil, err
	}
	return &event{device: d, handle: handle}, nil
}

func (e *event) Done() (bool, error) {
	status := C.gpu_event_query(e.c, e.handle)
	if status.code == C.GPU_ERROR_NOT_READY {
		return false, nil
	}
	return status.code == 0, e.check(status)
}

func (e *event) Close() error {
	err := e.check(C.gpu_event_destroy(e.c, e.handle))
	return errors.Join(err, e.recordedOn.set(nil))
}
