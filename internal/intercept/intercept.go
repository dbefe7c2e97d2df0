// Package intercept wraps a driver so that one function sees all its calls, to
// count them or to make them fail.
package intercept

import (
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// A Call names a method of the driver contract.
type Call string

// The calls that are intercepted.
const (
	Devices      Call = "Driver.Devices"
	Open         Call = "Driver.Open"
	Alloc        Call = "Device.Alloc"
	Free         Call = "Device.Free"
	FreeMemory   Call = "Device.FreeMemory"
	NewStream    Call = "Device.NewStream"
	NewEvent     Call = "Device.NewEvent"
	Load         Call = "Device.Load"
	CloseDevice  Call = "Device.Close"
	Submit       Call = "Stream.Submit"
	Record       Call = "Stream.Record"
	Wait         Call = "Stream.Wait"
	CloseStream  Call = "Stream.Close"
	Done         Call = "Event.Done"
	CloseEvent   Call = "Event.Close"
	Function     Call = "Module.Function"
	CloseModule  Call = "Module.Close"
	BeginCapture Call = "Graphs.BeginCapture"
	Add          Call = "Capture.Add"
	End          Call = "Capture.End"
	Abort        Call = "Capture.Abort"
	Launch       Call = "Graph.Launch"
	CloseGraph   Call = "Graph.Close"
)

var lifetimes = []struct {
	kind            string
	create, release Call
}{
	{"device", Open, CloseDevice},
	{"allocation", Alloc, Free},
	{"stream", NewStream, CloseStream},
	{"event", NewEvent, CloseEvent},
	{"module", Load, CloseModule},
	{"capture", BeginCapture, End},
	{"capture", BeginCapture, Abort},
	{"graph", End, CloseGraph},
}

// Creates returns the kind of object that the call makes if it succeeds, or "".
func (c Call) Creates() string {
	for _, l := range lifetimes {
		if l.create == c {
			return l.kind
		}
	}
	return ""
}

// Releases returns the kind of object that the call releases, or "".
func (c Call) Releases() string {
	for _, l := range lifetimes {
		if l.release == c {
			return l.kind
		}
	}
	return ""
}

// A Hook stands in for each call; do makes the real one.
type Hook func(call Call, do func() error) error

// Wrap returns d with the hook around its calls.
func Wrap(d driver.Driver, hook Hook) driver.Driver { return backend{d, hook} }

// value makes a call that has a result, which is zero if the call fails.
func value[T any](hook Hook, call Call, do func() (T, error)) (T, error) {
	var result, zero T
	err := hook(call, func() (err error) {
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

func (b backend) Devices() ([]driver.Info, error) { return value(b.hook, Devices, b.Driver.Devices) }

func (b backend) Open(index int) (driver.Device, error) {
	return value(b.hook, Open, func() (driver.Device, error) {
		d, err := b.Driver.Open(index)
		return device{d, b.hook}, err
	})
}

type device struct {
	inner driver.Device
	hook  Hook
}

func (d device) Capabilities() driver.Capabilities {
	caps := d.inner.Capabilities()
	if caps.Graphs != nil {
		caps.Graphs = graphs{caps.Graphs, d.hook}
	}
	return caps
}

func (d device) Alloc(space driver.Space, size int) (driver.Memory, error) {
	return value(d.hook, Alloc, func() (driver.Memory, error) { return d.inner.Alloc(space, size) })
}

func (d device) Free(m driver.Memory) error {
	return d.hook(Free, func() error { return d.inner.Free(m) })
}

func (d device) FreeMemory() (int, error) { return value(d.hook, FreeMemory, d.inner.FreeMemory) }

func (d device) NewStream() (driver.Stream, error) {
	return value(d.hook, NewStream, func() (driver.Stream, error) {
		s, err := d.inner.NewStream()
		return stream{s, d.hook}, err
	})
}

func (d device) NewEvent() (driver.Event, error) {
	return value(d.hook, NewEvent, func() (driver.Event, error) {
		e, err := d.inner.NewEvent()
		return event{e, d.hook}, err
	})
}

func (d device) Load(code kernel.Code) (driver.Module, error) {
	return value(d.hook, Load, func() (driver.Module, error) {
		m, err := d.inner.Load(code)
		return module{m, d.hook}, err
	})
}

func (d device) Close() error { return d.hook(CloseDevice, d.inner.Close) }

type stream struct {
	inner driver.Stream
	hook  Hook
}

func (s stream) Submit(cmd driver.Command) error {
	return s.hook(Submit, func() error { return s.inner.Submit(cmd) })
}

func (s stream) Record(e driver.Event) error {
	return s.hook(Record, func() error { return s.inner.Record(e.(event).inner) })
}

func (s stream) Wait(e driver.Event) error {
	return s.hook(Wait, func() error { return s.inner.Wait(e.(event).inner) })
}

func (s stream) Close() error { return s.hook(CloseStream, s.inner.Close) }

type event struct {
	inner driver.Event
	hook  Hook
}

func (e event) Done() (bool, error) { return value(e.hook, Done, e.inner.Done) }

func (e event) Close() error { return e.hook(CloseEvent, e.inner.Close) }

type module struct {
	inner driver.Module
	hook  Hook
}

func (m module) Function(k *kernel.Kernel) (driver.Function, error) {
	return value(m.hook, Function, func() (driver.Function, error) { return m.inner.Function(k) })
}

func (m module) Close() error { return m.hook(CloseModule, m.inner.Close) }

type graphs struct {
	inner driver.Graphs
	hook  Hook
}

func (g graphs) BeginCapture() (driver.Capture, error) {
	return value(g.hook, BeginCapture, func() (driver.Capture, error) {
		c, err := g.inner.BeginCapture()
		return capture{c, g.hook}, err
	})
}

type capture struct {
	inner driver.Capture
	hook  Hook
}

func (c capture) Add(cmd driver.Command, after []driver.Node) (driver.Node, error) {
	return value(c.hook, Add, func() (driver.Node, error) { return c.inner.Add(cmd, after) })
}

func (c capture) End() (driver.Graph, error) {
	return value(c.hook, End, func() (driver.Graph, error) {
		g, err := c.inner.End()
		return graph{g, c.hook}, err
	})
}

func (c capture) Abort() error { return c.hook(Abort, c.inner.Abort) }

type graph struct {
	inner driver.Graph
	hook  Hook
}

func (g graph) Launch(r driver.Replay) error {
	inner := driver.Replay{Stream: r.Stream.(stream).inner, Patches: r.Patches}
	for _, e := range r.Waits {
		inner.Waits = append(inner.Waits, e.(event).inner)
	}
	if r.Record != nil {
		inner.Record = r.Record.(event).inner
	}
	return g.hook(Launch, func() error { return g.inner.Launch(inner) })
}

func (g graph) Close() error { return g.hook(CloseGraph, g.inner.Close) }
