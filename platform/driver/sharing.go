package driver

// An Importer lets work use device memory that another library allocated.
type Importer interface {
	// Import checks that size bytes, size > 0, are this device's. If not, the error is of the
	// kind [kernel.ErrInvalid].
	Import(addr Addr, size int) error
}

// Interop orders work against other libraries' streams and events.
type Interop interface{}
