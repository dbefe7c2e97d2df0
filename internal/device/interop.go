package device

import (
	"context"
	"errors"
	"sync"

	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/driver"
)

// sharing is what a device knows of other libraries' streams, and of the tensors that they hold. All in this file needs
// a device that has an Interop.
type sharing struct {
	mu      sync.Mutex
	known   map[uintptr]*Stream // our open streams whose handles have been given out
	loans   int
	closing bool

	relaysMu sync.Mutex
	relays   []relay
}

// A relay is a private stream that waits for another library's, so that a fence can stand for that library's work. On
// one of the application's streams, the wait would hold unrelated work up.
type relay struct {
	follows uintptr
	stream  *order.Stream
}

// maxRelays bounds a device's relays. Any further streams share them.
const maxRelays = 8

// Handle returns the vendor's handle to the stream.
func (s *Stream) Handle() (uintptr, error) {
	d := s.Device
	handle := d.Caps.Interop.StreamHandle(s.Order.Native())
	d.sharing.mu.Lock()
	defer d.sharing.mu.Unlock()
	if err := s.Order.Err(); err != nil {
		return 0, err
	}
	if d.sharing.known == nil {
		d.sharing.known = map[uintptr]*Stream{}
	}
	s.handle = handle
	d.sharing.known[handle] = s
	return handle, nil
}

// forgetHandle is called before the stream is destroyed, after which the vendor may give its handle to another.
func (s *Stream) forgetHandle() {
	shared := &s.Device.sharing
	shared.mu.Lock()
	defer shared.mu.Unlock()
	if shared.known[s.handle] == s {
		delete(shared.known, s.handle)
	}
}

// AfterNative holds the stream's later work back until another library's event has passed.
func (s *Stream) AfterNative(ctx context.Context, event uintptr) error {
	interop := s.Device.Caps.Interop
	wait := func(own driver.Stream) error { return interop.WaitEvent(interop.StreamHandle(own), event) }
	_, err := s.Order.SubmitFunc(ctx, order.Job{}, wait)
	return err
}

// orderStreams holds the later work of follower back until leader's work so far has finished.
func orderStreams(interop driver.Interop, leader, follower uintptr) error {
	event, err := interop.RecordEvent(leader)
	if err != nil {
		return err
	}
	err = interop.WaitEvent(follower, event)
	return errors.Join(err, interop.DestroyEvent(event))
}

// relayFor returns the relay for another library's stream. It lasts as long as the device.
func (d *Device) relayFor(handle uintptr) (*order.Stream, error) {
	shared := &d.sharing
	shared.relaysMu.Lock()
	defer shared.relaysMu.Unlock()
	for _, r := range shared.relays {
		if r.follows == handle {
			return r.stream, nil
		}
	}
	if len(shared.relays) == maxRelays {
		oldest := shared.relays[0].stream
		shared.relays = append(shared.relays[1:], relay{handle, oldest})
		return oldest, nil
	}
	stream, err := d.Order.NewStream("a relay of " + d.cfg.Name)
	if err != nil {
		return nil, err
	}
	shared.relays = append(shared.relays, relay{handle, stream})
	return stream, nil
}
