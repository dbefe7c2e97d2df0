package kernel

import (
	"fmt"
	"unsafe"
)

// A Call is one launch, as a Go body sees it. The body must keep no part of it.
type Call struct {
	Grid Grid
	// Args has one entry for each of the kernel's parameters.
	Args []Arg
	// Again is the Go counterpart of a spin loop. A body must never block; one that
	// waits for the host sets Again and returns. It is called again later, and its
	// stream makes no progress in the meantime.
	Again bool
	// Report is how [Call.Assert] reaches the backend, which sets it for a kernel that asserts.
	Report func(Failure)
}

// An Arg is a scalar or a tensor in host memory, or a list of other arguments.
type Arg struct {
	// Layout is the tensor's layout; for a scalar it gives the type.
	Layout Layout
	// Data runs from the first element to the end of the last.
	Data []byte
	// Items has the fields of a struct, or the entries of an array, a table or an indirect list. The other fields are
	// then zero.
	Items []Arg
}

// ScalarArg returns the argument that holds a scalar of a valid type, from the low bytes of bits.
func ScalarArg(dtype DType, bits uint64) Arg {
	layout, _ := NewLayout(dtype)
	return Arg{Layout: layout, Data: Bytes([]int64{int64(bits)})[:dtype.Size()]}
}

// Elements returns a's memory as a slice, to be indexed by [Layout.Offset]. It
// panics if T is not a's element type.
func Elements[T Element](a *Arg) []T {
	row := a.row()
	if _, ok := row.zero.(T); !ok {
		panic(fmt.Sprintf("the argument is %v, not %v", a.Layout, DTypeOf[T]()))
	}
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(a.Data))), len(a.Data)/row.size)
}

// Tensor returns the elements of the i-th argument; see [Elements].
func Tensor[T Element](c *Call, i int) []T { return Elements[T](&c.Args[i]) }

// Int returns the i-th argument, a scalar, as an int. It panics for a Uint64 that is too large.
func (c *Call) Int(i int) int {
	arg := &c.Args[i]
	value := arg.LoadInt(0)
	if value < 0 && arg.row().kind == unsignedKind {
		panic(fmt.Sprintf("argument %d is %s, which an int cannot hold; use Arg.LoadUint", i, arg.Text(0)))
	}
	return int(value)
}

// Float returns the i-th argument, a scalar, as a float32. For a Float64, use [Arg.LoadFloat64].
func (c *Call) Float(i int) float32 { return c.Args[i].Load(0) }
