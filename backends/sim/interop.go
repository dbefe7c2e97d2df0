package sim

import (
	"fmt"
	"slices"

	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// The handles up to this one mean the default stream. Nothing can enqueue work there, so it is always idle.
const lastDefaultStream = 2

func (d *device) StreamHandle(s driver.Stream) uintptr { return s.(*stream).handle }

// findStream returns the stream with that handle, or nil for the default stream.
func (d *device) findStream(handle uintptr) (*stream, error) {
	if handle <= lastDefaultStream {
		return nil, nil
	}
	if d.capture != nil && d.capture.handle == handle {
		return nil, fmt.Errorf("%w: the stream %#x is being captured", kernel.ErrInvalid, handle)
	}
	i := slices.IndexFunc(d.streams, func(s *stream) bool { return s.handle == handle })
	if i < 0 {
		return nil, fmt.Errorf("%w: %#x is not an open stream of this device", kernel.ErrInvalid, handle)
	}
	return d.streams[i], nil
}

func (d *device) findEvent(handle uintptr) (*event, error) {
	found, ok := d.driver.events.Load(handle)
	if !ok || found.(*event).device != d {
		return nil, fmt.Errorf("%w: %#x is not an event of this device", kernel.ErrInvalid, handle)
	}
	return found.(*event), nil
}

func (d *device) RecordEvent(stream uintptr) (handle uintptr, err error) {
	err = d.call("Interop.RecordEvent", func() error {
		s, err := d.findStream(stream)
		if err != nil {
			return err
		}
		e := &event{object: d.newObject("event"), device: d}
		if s != nil {
			s.record(e)
		}
		handle = d.driver.handles.Add(1)
		d.driver.events.Store(handle, e)
		return nil
	})
	return handle, err
}

func (d *device) WaitEvent(stream, event uintptr) error {
	return d.call("Interop.WaitEvent", func() error {
		s, err := d.findStream(stream)
		if err != nil {
			return err
		}
		e, err := d.findEvent(event)
		if err == nil && s != nil {
			s.wait(e)
		}
		return err
	})
}

func (d *device) DestroyEvent(event uintptr) error {
	e, err := d.findEvent(event)
	if err != nil {
		return err
	}
	d.driver.events.Delete(event)
	return d.release("Interop.DestroyEvent", &e.object, func() error { return nil })
}
