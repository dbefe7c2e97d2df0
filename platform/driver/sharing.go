package driver

// An Importer lets work use device memory that another library allocated.
type Importer interface {
	// Import checks that size bytes, size > 0, are this device's. If not, the error wraps
	// [kernel.ErrInvalid].
	Import(addr Addr, size int) error
}

// Interop orders work against other libraries' streams and events. It works on the vendor's own handles, whoever made
// them. The stream handles 0, 1 and 2 all mean the device's default stream.
type Interop interface {
	// StreamHandle returns the vendor's handle to one of the driver's streams.
	StreamHandle(Stream) uintptr
	// RecordEvent returns a new event that stands for a stream's work so far. If the stream is being captured, the
	// error wraps [kernel.ErrInvalid].
	RecordEvent(stream uintptr) (event uintptr, _ error)
	// WaitEvent holds a stream's later work back until the event has passed. It refuses a stream that is being captured
	// too.
	WaitEvent(stream, event uintptr) error
	// DestroyEvent releases an event from RecordEvent, which need not have passed. The waits for it stand.
	DestroyEvent(event uintptr) error
}
