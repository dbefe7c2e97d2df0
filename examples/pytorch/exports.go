package main

// #include <stdbool.h>
// #include <stdint.h>
import "C"

import (
	"context"
	"errors"
	"runtime/cgo"
	"unsafe"

	"github.com/reprise/reprise/backends"
	"github.com/reprise/reprise/dlpack"
	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/runner"
)

// Each exported function returns null, or an error's message for the caller to free. Python knows a tensor by a
// cgo.Handle.

var (
	ctx    = context.Background()
	gpus   platform.Platform
	stream *platform.Stream
	steps  *runner.Runner
)

func message(err error) *C.char {
	if err == nil {
		return nil
	}
	return C.CString(err.Error())
}

func tensorOf(handle C.uintptr_t) *platform.Tensor {
	return cgo.Handle(handle).Value().(*platform.Tensor)
}

func open() (err error) {
	gpus, err = backends.Open()
	if err != nil {
		return err
	}
	device, err := gpus.Device(0)
	if err != nil {
		return err
	}
	stream, err = device.NewStream()
	if err != nil {
		return err
	}
	steps, err = runner.New(gpus, runner.Config{})
	return err
}

// repriseOpen gives the values for __dlpack_device__, and the stream to pass to a producer's __dlpack__.
//
//export repriseOpen
func repriseOpen(deviceType, deviceIndex *C.int, streamHandle *C.uintptr_t) *C.char {
	if err := open(); err != nil {
		return message(err)
	}
	device := dlpack.DeviceOf(stream.Device())
	*deviceType = C.int(device.Type)
	*deviceIndex = C.int(device.Index)
	handle, err := stream.NativeHandle(ctx)
	*streamHandle = C.uintptr_t(handle)
	return message(err)
}

//export repriseImport
func repriseImport(managed unsafe.Pointer, versioned C.bool, tensor *C.uintptr_t) *C.char {
	t, err := dlpack.Import(ctx, stream, dlpack.Managed{Pointer: managed, Versioned: bool(versioned)})
	if err == nil {
		*tensor = C.uintptr_t(cgo.NewHandle(t))
	}
	return message(err)
}

//export repriseExport
func repriseExport(tensor C.uintptr_t, consumer C.int64_t, versioned C.bool, managed *C.uintptr_t) *C.char {
	request := dlpack.Request{Stream: int(consumer), Versioned: bool(versioned)}
	m, err := dlpack.Export(ctx, stream, tensorOf(tensor), request)
	*managed = C.uintptr_t(uintptr(m.Pointer))
	return message(err)
}

// repriseDelete is for a managed tensor that no consumer took.
//
//export repriseDelete
func repriseDelete(managed unsafe.Pointer, versioned C.bool) *C.char {
	dlpack.Managed{Pointer: managed, Versioned: bool(versioned)}.Delete()
	return nil
}

//export repriseAfterEvent
func repriseAfterEvent(event C.uintptr_t) *C.char {
	return message(stream.AfterNative(ctx, uintptr(event)))
}

func squarePlus(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
	return []*platform.Tensor{ops.Add(s, ops.Mul(s, in[0], in[0]), in[0])}, nil
}

// repriseStep computes x² + x, from a graph once it has seen x's layout.
//
//export repriseStep
func repriseStep(x C.uintptr_t, result *C.uintptr_t) *C.char {
	call := runner.Call{Op: "step", Inputs: []*platform.Tensor{tensorOf(x)}, Func: squarePlus}
	out, err := steps.Run(ctx, stream, call)
	if err == nil {
		*result = C.uintptr_t(cgo.NewHandle(out[0]))
	}
	return message(err)
}

//export repriseFree
func repriseFree(tensor C.uintptr_t) *C.char {
	defer cgo.Handle(tensor).Delete()
	return message(platform.Free(tensorOf(tensor)))
}

// repriseSync waits for the device, and for the deleters of freed tensors. It gives the bytes that are still in use.
//
//export repriseSync
func repriseSync(inUse *C.int64_t) *C.char {
	if err := stream.Device().Sync(ctx); err != nil {
		return message(err)
	}
	if err := dlpack.WaitForDeleters(ctx); err != nil {
		return message(err)
	}
	stats, err := stream.Device().MemoryStats()
	*inUse = C.int64_t(stats.InUse)
	return message(err)
}

//export repriseClose
func repriseClose() *C.char {
	return message(errors.Join(gpus.Close(ctx), dlpack.WaitForDeleters(ctx)))
}
