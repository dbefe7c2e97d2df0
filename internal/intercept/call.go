// Package intercept wraps a driver so that one function sees all its calls, to
// count them, change them or make them fail.
package intercept

import (
	"time"

	"github.com/reprise/reprise/platform/driver"
)

// A Method names a method of the driver contract.
type Method string

// The methods that are intercepted.
const (
	Devices       Method = "Driver.Devices"
	Open          Method = "Driver.Open"
	Alloc         Method = "Device.Alloc"
	Free          Method = "Device.Free"
	FreeMemory    Method = "Device.FreeMemory"
	NewStream     Method = "Device.NewStream"
	NewEvent      Method = "Device.NewEvent"
	Load          Method = "Device.Load"
	CloseDevice   Method = "Device.Close"
	Submit        Method = "Stream.Submit"
	Record        Method = "Stream.Record"
	Wait          Method = "Stream.Wait"
	CloseStream   Method = "Stream.Close"
	Done          Method = "Event.Done"
	CloseEvent    Method = "Event.Close"
	NewTimedEvent Method = "Timer.NewTimedEvent"
	Elapsed       Method = "Timer.Elapsed"
	RecordEvent   Method = "Interop.RecordEvent"
	WaitEvent     Method = "Interop.WaitEvent"
	DestroyEvent  Method = "Interop.DestroyEvent"
	Function      Method = "Module.Function"
	CloseModule   Method = "Module.Close"
	BeginCapture  Method = "Graphs.BeginCapture"
	Add           Method = "Capture.Add"
	End           Method = "Capture.End"
	Abort         Method = "Capture.Abort"
	Launch        Method = "Graph.Launch"
	CloseGraph    Method = "Graph.Close"
)

var lifetimes = []struct {
	kind            string
	create, release Method
}{
	{"device", Open, CloseDevice},
	{"allocation", Alloc, Free},
	{"stream", NewStream, CloseStream},
	{"event", NewEvent, CloseEvent},
	{"event", NewTimedEvent, CloseEvent},
	{"event", RecordEvent, DestroyEvent},
	{"module", Load, CloseModule},
	{"capture", BeginCapture, End},
	{"capture", BeginCapture, Abort},
	{"graph", End, CloseGraph},
}

// Creates returns the kind of object that the method makes if it succeeds, or "".
func (m Method) Creates() string {
	for _, l := range lifetimes {
		if l.create == m {
			return l.kind
		}
	}
	return ""
}

// Releases returns the kind of object that the method releases, or "".
func (m Method) Releases() string {
	for _, l := range lifetimes {
		if l.release == m {
			return l.kind
		}
	}
	return ""
}

// A Call is one call of a method. A hook may change its arguments before it is made,
// and its results afterwards.
type Call struct {
	Method Method

	Index        int                 // the argument of Open
	Capabilities driver.Capabilities // a result of Open
	Command      driver.Command      // an argument of Submit and Add
	After        []driver.Node       // an argument of Add
	Node         driver.Node         // the result of Add
	Replay       driver.Replay       // the argument of Launch
	Memory       driver.Memory       // the result of Alloc, and the argument of Free
	Done         bool                // the result of Done
	Elapsed      time.Duration       // the result of Elapsed
}

// A Hook stands in for each call; do makes the real one.
type Hook func(c *Call, do func() error) error
