//go:build cgo && (cuda || rocm)

package gputest

/*
#cgo LDFLAGS: -ldl
#include <stdlib.h>
#include "foreign.h"
*/
import "C"

import (
	"fmt"
	"testing"
	"unsafe"
)

// A Library is the file of a shared object, which a test calls behind Reprise's back.
type Library string

// Call calls a function of at most eight integers and pointers, which returns 0 for success.
func (l Library) Call(function string, args ...uint64) error {
	var words [C.GPUTEST_MAX_ARGS]C.uint64_t
	for i, arg := range args {
		words[i] = C.uint64_t(arg)
	}
	file, name := C.CString(string(l)), C.CString(function)
	defer C.free(unsafe.Pointer(file))
	defer C.free(unsafe.Pointer(name))
	code := C.gputest_call(file, name, &words[0])
	switch code {
	case 0:
		return nil
	case -1:
		return fmt.Errorf("cannot load %s from %s", function, l)
	default:
		return fmt.Errorf("%s returned %d", function, code)
	}
}

// Pageable returns a zero value in C's heap, and its address. It lasts as long as the test.
func Pageable[T any](t *testing.T) (*T, uint64) {
	t.Helper()
	memory := C.calloc(1, C.size_t(unsafe.Sizeof(*new(T))))
	t.Cleanup(func() { C.free(memory) })
	return (*T)(memory), uint64(uintptr(memory))
}
