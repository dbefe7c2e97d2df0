package kernel

// A Foreign function enqueues another library's work on a native stream.
type Foreign func(Native) error

// Native is what a [Foreign] function needs to reach the device.
type Native struct {
	// Stream is the vendor's handle, such as a CUstream.
	Stream uintptr
	// Reads and Writes hold the device address of each declared tensor.
	Reads, Writes []uint64
}
