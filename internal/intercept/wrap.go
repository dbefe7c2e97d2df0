package intercept

import (
	"time"

	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// Wrap returns d with the hook around its calls.
func Wrap(d driver.Driver, hook Hook) driver.Driver { return backend{d, hook} }

func (h Hook) call(m Method, do func() error) error { return h(&Call{Method: m}, do) }

// value makes a call that has a result, which is zero if the call fails.
func value[T any](h Hook, c *Call, do func() (T, error)) (T, error) {
	var result, zero T
	err := h(c, func() (err error) {
		result, err = do()
		return err
	})
	if err != nil {
		return zero, err
	}
	return result, nil
}

type backend struct {
	driver.Driver
	hook Hook
}

func (b backend) Devices() ([]driver.Info, error) {
	return value(b.hook, &Call{Method: Devices}, b.Driver.Devices)
}

func (b backend) Open(index int) (driver.Device, error) {
	c := &Call{Method: Open, Index: index}
	return value(b.hook, c, func() (driver.Device, error) {
		d, err := b.Driver.Open(c.Index)
		if err == nil {
			c.Capabilities = d.Capabilities()
		}
		return device{d, b.hook, &c.Capabilities}, err
	})
}

type device struct {
	inner driver.Device
	hook  Hook
	caps  *driver.Capabilities
}

func (d device) Capabilities() driver.Capabilities {
	caps := *d.caps
	if caps.Graphs != nil {
		caps.Graphs = graphs{caps.Graphs, d.hook}
	}
	if caps.Timer != nil {
		caps.Timer = timer{caps.Timer, d.hook}
	}
	if caps.Interop != nil {
		caps.Interop = interop{caps.Interop, d.hook}
	}
	return caps
}

func (d device) Alloc(space driver.Space, size int) (driver.Memory, error) {
	c := &Call{Method: Alloc}
	err := d.hook(c, func() (err error) {
		c.Memory, err = d.inner.Alloc(space, size)
		return err
	})
	return c.Memory, err
}

func (d device) Free(m driver.Memory) error {
	c := &Call{Method: Free, Memory: m}
	return d.hook(c, func() error { return d.inner.Free(c.Memory) })
}

func (d device) FreeMemory() (int, error) {
	return value(d.hook, &Call{Method: FreeMemory}, d.inner.FreeMemory)
}

func (d device) NewStream() (driver.Stream, error) {
	return value(d.hook, &Call{Method: NewStream}, func() (driver.Stream, error) {
		s, err := d.inner.NewStream()
		return stream{s, d.hook}, err
	})
}

func (d device) NewEvent() (driver.Event, error) {
	return value(d.hook, &Call{Method: NewEvent}, func() (driver.Event, error) {
		e, err := d.inner.NewEvent()
		return event{e, d.hook}, err
	})
}

func (d device) Load(code kernel.Code) (driver.Module, error) {
	return value(d.hook, &Call{Method: Load}, func() (driver.Module, error) {
		m, err := d.inner.Load(code)
		return module{m, d.hook}, err
	})
}

func (d device) Close() error { return d.hook.call(CloseDevice, d.inner.Close) }

type stream struct {
	inner driver.Stream
	hook  Hook
}

func (s stream) Submit(cmd driver.Command) error {
	c := &Call{Method: Submit, Command: cmd}
	return s.hook(c, func() error { return s.inner.Submit(c.Command) })
}

func (s stream) Record(e driver.Event) error {
	return s.hook.call(Record, func() error { return s.inner.Record(e.(event).inner) })
}

func (s stream) Wait(e driver.Event) error {
	return s.hook.call(Wait, func() error { return s.inner.Wait(e.(event).inner) })
}

func (s stream) Close() error { return s.hook.call(CloseStream, s.inner.Close) }

type event struct {
	inner driver.Event
	hook  Hook
}

func (e event) Done() (bool, error) {
	c := &Call{Method: Done}
	err := e.hook(c, func() (err error) {
		c.Done, err = e.inner.Done()
		return err
	})
	return c.Done && err == nil, err
}

func (e event) Close() error { return e.hook.call(CloseEvent, e.inner.Close) }

type timer struct {
	inner driver.Timer
	hook  Hook
}

func (t timer) NewTimedEvent() (driver.Event, error) {
	return value(t.hook, &Call{Method: NewTimedEvent}, func() (driver.Event, error) {
		e, err := t.inner.NewTimedEvent()
		return event{e, t.hook}, err
	})
}

func (t timer) Elapsed(start, end driver.Event) (time.Duration, error) {
	c := &Call{Method: Elapsed}
	err := t.hook(c, func() (err error) {
		c.Elapsed, err = t.inner.Elapsed(start.(event).inner, end.(event).inner)
		return err
	})
	return c.Elapsed, err
}

type interop struct {
	inner driver.Interop
	hook  Hook
}

func (i interop) StreamHandle(s driver.Stream) uintptr { return i.inner.StreamHandle(s.(stream).inner) }

func (i interop) RecordEvent(stream uintptr) (uintptr, error) {
	return value(i.hook, &Call{Method: RecordEvent}, func() (uintptr, error) { return i.inner.RecordEvent(stream) })
}

func (i interop) WaitEvent(stream, event uintptr) error {
	return i.hook.call(WaitEvent, func() error { return i.inner.WaitEvent(stream, event) })
}

func (i interop) DestroyEvent(event uintptr) error {
	return i.hook.call(DestroyEvent, func() error { return i.inner.DestroyEvent(event) })
}

type module struct {
	inner driver.Module
	hook  Hook
}

func (m module) Function(k *kernel.Kernel) (driver.Function, error) {
	return value(m.hook, &Call{Method: Function}, func() (driver.Function, error) { return m.inner.Function(k) })
}

func (m module) Close() error { return m.hook.call(CloseModule, m.inner.Close) }

type graphs struct {
	inner driver.Graphs
	hook  Hook
}

func (g graphs) BeginCapture() (driver.Capture, error) {
	return value(g.hook, &Call{Method: BeginCapture}, func() (driver.Capture, error) {
		c, err := g.inner.BeginCapture()
		return capture{c, g.hook}, err
	})
}

type capture struct {
	inner driver.Capture
	hook  Hook
}

func (c capture) Add(cmd driver.Command, after []driver.Node) (driver.Node, error) {
	call := &Call{Method: Add, Command: cmd, After: after}
	err := c.hook(call, func() (err error) {
		call.Node, err = c.inner.Add(call.Command, call.After)
		return err
	})
	return call.Node, err
}

func (c capture) End() (driver.Graph, error) {
	return value(c.hook, &Call{Method: End}, func() (driver.Graph, error) {
		g, err := c.inner.End()
		return graph{g, c.hook}, err
	})
}

func (c capture) Abort() error { return c.hook.call(Abort, c.inner.Abort) }

type graph struct {
	inner driver.Graph
	hook  Hook
}

func (g graph) Launch(r driver.Replay) error {
	c := &Call{Method: Launch, Replay: driver.Replay{Stream: r.Stream.(stream).inner, Patches: r.Patches}}
	for _, e := range r.Waits {
		c.Replay.Waits = append(c.Replay.Waits, e.(event).inner)
	}
	if r.Record != nil {
		c.Replay.Record = r.Record.(event).inner
	}
	return g.hook(c, func() error { return g.inner.Launch(c.Replay) })
}

func (g graph) Close() error { return g.hook.call(CloseGraph, g.inner.Close) }
