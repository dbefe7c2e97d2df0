package main

import (
	"fmt"
	"slices"
	"sync"

	"github.com/reprise/reprise/platform/driver"
)

// A task is a command that is ready to run, and shares no memory with its caller's.
type task func() error

func (d *device) prepare(cmd driver.Command) (task, error) {
	switch c := cmd.(type) {
	case *driver.Launch:
		return d.prepareLaunch(c), nil
	case *driver.Copy:
		return d.prepare(&driver.CopyMany{Transfers: []driver.Transfer{c.Transfer}})
	case *driver.CopyMany:
		transfers := slices.Clone(c.Transfers)
		return func() error {
			for _, t := range transfers {
				copy(d.bytes(t.Dst, t.Size), d.bytes(t.Src, t.Size))
			}
			return nil
		}, nil
	case *driver.Fill:
		dst, value := d.bytes(c.Dst, c.Size), c.Value
		return func() error {
			for i := range dst {
				dst[i] = value
			}
			return nil
		}, nil
	case *driver.Foreign:
		// No other library exists for this hardware, so there is no stream to lend.
		return func() error { return nil }, c.Call(0)
	default:
		return nil, fmt.Errorf("%w: %T", driver.ErrUnsupported, cmd)
	}
}

// A stream is a chain of goroutines, each of which waits for the one before.
type stream struct {
	collected
	device *device

	mu   sync.Mutex
	tail <-chan struct{} // closed when all the work so far has finished
}

func (d *device) NewStream() (driver.Stream, error) {
	idle := make(chan struct{})
	close(idle)
	return &stream{device: d, tail: idle}, nil
}

func (s *stream) enqueue(tasks ...task) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before, done := s.tail, make(chan struct{})
	s.tail = done
	go func() {
		defer close(done)
		<-before
		for _, t := range tasks {
			if s.device.fail(nil) != nil || s.device.fail(t()) != nil {
				return
			}
		}
	}()
}

func (s *stream) Submit(cmd driver.Command) error {
	t, err := s.device.prepare(cmd)
	if err == nil {
		s.enqueue(t)
	}
	return err
}

func (s *stream) Record(e driver.Event) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	e.(*event).passed = s.tail
	return nil
}

func (s *stream) Wait(e driver.Event) error {
	passed := e.(*event).passed
	s.enqueue(func() error {
		<-passed
		return nil
	})
	return nil
}

type event struct {
	collected
	device *device
	passed <-chan struct{}
}

func (d *device) NewEvent() (driver.Event, error) { return &event{device: d}, nil }

func (e *event) Done() (bool, error) {
	select {
	case <-e.passed:
		err := e.device.fail(nil)
		return err == nil, err
	default:
		return false, e.device.fail(nil)
	}
}
