//go:build cgo && (cuda || rocm)

package gpu

// #include "device.h"
import "C"

import "github.com/reprise/reprise/platform/driver"

type stream struct {
	*device
	handle C.gpu_handle
	batch  batch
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
	return &stream{device: d, handle: handle}, err
}

func (s *stream) Submit(cmd driver.Command) error { return s.submit(cmd, nil) }

// submit calls launched, if it is not nil, after each kernel launch.
func (s *stream) submit(cmd driver.Command, launched func() error) error {
	switch c := cmd.(type) {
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
		err := s.check(C.gpu_run(s.c, s.handle, &s.batch.launches[i], s.batch.packed()))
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
	return s.check(C.gpu_event_record(s.c, e.(*event).handle, s.handle))
}

func (s *stream) Wait(e driver.Event) error {
	return s.check(C.gpu_stream_wait(s.c, s.handle, e.(*event).handle))
}

func (s *stream) Close() error { return s.check(C.gpu_stream_destroy(s.c, s.handle)) }

type event struct {
	*device
	handle C.gpu_handle
}

func (d *device) NewEvent() (driver.Event, error) {
	var handle C.gpu_handle
	if err := d.check(C.gpu_event_create(d.c, &handle)); err != nil {
		return nil, err
	}
	return &event{d, handle}, nil
}

func (e *event) Done() (bool, error) {
	status := C.gpu_event_query(e.c, e.handle)
	if status.code == C.GPU_ERROR_NOT_READY {
		return false, nil
	}
	return status.code == 0, e.check(status)
}

func (e *event) Close() error { return e.check(C.gpu_event_destroy(e.c, e.handle)) }
