// Package kernel describes device code and the data that it works on: element
// types, tensor layouts, launch geometry, and a kernel's parameters, code and
// Go body. It depends on nothing else in Reprise.
package kernel

import (
	_ "embed"
	"errors"
	"fmt"
)

// ErrInvalid marks an argument that can never work. Retrying is pointless: the
// call has to change.
var ErrInvalid = errors.New("invalid argument")

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}

// HeaderName is the name under which run-time compilers offer [Header].
const HeaderName = "reprise.h"

//go:embed reprise.h
var header string

// Header returns the C++ header that kernels may include. Write it to a file
// to compile them with nvcc or hipcc.
func Header() string { return header }

// Limits on a kernel's parameters. More than 4,096 bytes need CUDA 12.1.
const (
	MaxParams     = 256
	MaxParamBytes = 32764
)

// A Kernel describes one device function. It is identified by its address and
// must not change after its first launch.
type Kernel struct {
	// Name is the entry point in Code; in C++, declare it extern "C".
	Name string
	// Params lists the parameters in order. Every launch is checked against it.
	Params []Param
	// Code holds the kernel in one or more formats. A device uses the first
	// that it can load.
	Code []Code
	// Body does a whole launch's work in Go, for backends that run on the
	// host. It may be nil. A panic in it is a device fault.
	Body func(*Call)
}

// Validate reports what is wrong with the description, if anything.
func (k *Kernel) Validate() error {
	switch {
	case k == nil:
		return invalid("the kernel is nil")
	case k.Name == "":
		return invalid("the kernel has no name")
	case len(k.Params) > MaxParams:
		return invalid("kernel %s has %d parameters; the limit is %d", k.Name, len(k.Params), MaxParams)
	}
	for _, p := range k.Params {
		if err := p.validate(); err != nil {
			return fmt.Errorf("kernel %s: %w", k.Name, err)
		}
	}
	if total := k.ParamBytes(); total > MaxParamBytes {
		return invalid("kernel %s has %d bytes of parameters; the limit is %d", k.Name, total, MaxParamBytes)
	}
	return nil
}

// ParamBytes returns the size of a valid kernel's parameters, laid out as a C struct.
func (k *Kernel) ParamBytes() int {
	total := 0
	for i := range k.Params {
		size := k.Params[i].Size()
		align := min(size, 8)
		total = (total+align-1)&-align + size
	}
	return total
}

// A Format names an encoding of device code. A backend may define its own.
type Format string

// The formats that the bundled backends know.
const (
	Source     Format = "c++"   // compiled at run time by NVRTC or hipRTC
	PTX        Format = "ptx"   // NVIDIA's portable assembly
	Cubin      Format = "cubin" // NVIDIA machine code for one architecture
	CodeObject Format = "hsaco" // AMD machine code
)

// Code is a module that holds one or more kernels. Kernels with equal Code
// share one compilation.
type Code struct {
	Format Format
	Data   []byte
}

// A Foreign function enqueues another library's work on a native stream.
type Foreign func(Native) error

// Native is what a [Foreign] function needs to reach the device.
type Native struct {
	// Stream is the vendor's handle, such as a CUstream.
	Stream uintptr
	// Reads and Writes hold the device address of each declared tensor.
	Reads, Writes []uint64
}
