//go:build cgo && (cuda || rocm)

package gpu

// #include "comm.h"
import "C"

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

const (
	// A call that needs no peer is done well within spinFor, which is about the shortest sleep.
	spinFor = time.Millisecond
	// abortGrace is how long an abort waits for a call to return. One that takes longer is stuck
	// behind the very work that is to be aborted.
	abortGrace = time.Second
	// leastCloseWait allows for the library's own work in closing, however short the time limit.
	leastCloseWait = 10 * time.Second
)

var errAborted = errors.New("the communicator has been aborted")

type communicator struct {
	device  *device
	lib     *table
	native  *C.gpu_comm
	timeout time.Duration

	// callLock is held around the library's calls, which must not overlap. It is a channel of capacity 1, so that
	// taking it can time out.
	callLock chan struct{}
	closing  atomic.Bool // set once Abort or Close has been called
	closed   chan error  // receives the result of freeing the communicator
}

// await polls until the non-blocking call that returned status has completed.
func (c *communicator) await(ctx context.Context, status C.gpu_status) error {
	start := time.Now()
	for status.code == C.GPU_COMM_IN_PROGRESS {
		waited := time.Since(start)
		if waited > spinFor {
			time.Sleep(spinFor)
		}
		switch {
		case c.closing.Load():
			return errAborted
		case ctx.Err() != nil:
			return ctx.Err()
		case waited > c.timeout:
			return fmt.Errorf("%w: not every rank came within %v", driver.ErrPeer, c.timeout)
		}
		status = C.gpu_comm_state(c.native)
	}
	return c.lib.failure(status)
}

func (c *communicator) Enqueue(op driver.Collective, n kernel.Native) error {
	if err := c.device.checkCapturable(n.Stream); err != nil {
		return err
	}
	c.callLock <- struct{}{}
	defer func() { <-c.callLock }()
	if c.closing.Load() {
		return errAborted
	}
	native, err := nativeCollective(op)
	if err != nil {
		return err
	}
	native.source = C.gpu_addr(n.Reads[0])
	native.destination = C.gpu_addr(n.Writes[0])
	status := C.gpu_comm_enqueue(c.native, &native, C.gpu_handle(n.Stream))
	return c.await(context.Background(), status)
}

// checkCapturable refuses a collective in a capture, if the library would take it and then replay it wrongly.
func (d *device) checkCapturable(stream uintptr) error {
	v := d.vendor
	if d.version >= v.CapturedCollectivesVersion || stream != d.captureStream.Load() {
		return nil
	}
	return fmt.Errorf("%w: %s cannot be captured before version %s, and this is %s; upgrade, or turn capture off",
		driver.ErrUnsupported, v.Collectives.Name, v.Version(v.CapturedCollectivesVersion), v.Version(d.version))
}

var (
	commFunctions = map[driver.CollectiveKind]C.int{
		driver.AllReduce: C.GPU_all_reduce,
		driver.AllGather: C.GPU_all_gather,
		driver.Broadcast: C.GPU_broadcast,
	}
	commReductions = map[driver.Reduction]C.int{
		driver.Sum: C.GPU_COMM_SUM,
		driver.Max: C.GPU_COMM_MAX,
		driver.Min: C.GPU_COMM_MIN,
	}
	// commTypes holds the library's code for each type that it can reduce.
	commTypes = map[kernel.DType]C.int{
		kernel.Float32:  C.GPU_COMM_F32,
		kernel.Float16:  C.GPU_COMM_F16,
		kernel.BFloat16: C.GPU_COMM_BF16,
		kernel.Float64:  C.GPU_COMM_F64,
		kernel.Int8:     C.GPU_COMM_I8,
		kernel.Int32:    C.GPU_COMM_I32,
		kernel.Int64:    C.GPU_COMM_I64,
		kernel.Uint8:    C.GPU_COMM_U8,
		kernel.Uint32:   C.GPU_COMM_U32,
		kernel.Uint64:   C.GPU_COMM_U64,
		kernel.Bool:     C.GPU_COMM_U8,
	}
)

func nativeCollective(op driver.Collective) (C.gpu_collective, error) {
	native := C.gpu_collective{
		function: commFunctions[op.Kind], reduction: commReductions[op.Reduction],
		root: C.int(op.Root), count: C.size_t(op.Count),
	}
	code, known := commTypes[op.DType]
	switch {
	case known:
		native._type = code
	case op.Kind == driver.AllReduce:
		return native, fmt.Errorf("%w: an all-reduce of %v", driver.ErrUnsupported, op.DType)
	default: // the elements are only moved, so they can go as bytes
		native._type = C.GPU_COMM_U8
		native.count *= C.size_t(op.DType.Size())
	}
	return native, nil
}

func (c *communicator) Err() error {
	select {
	case c.callLock <- struct{}{}:
		defer func() { <-c.callLock }()
	default:
		return nil // the call that holds the lock will see any failure
	}
	if c.closing.Load() {
		return errAborted
	}
	if status := C.gpu_comm_state(c.native); status.code != C.GPU_COMM_IN_PROGRESS {
		return c.lib.failure(status)
	}
	return nil
}

func (c *communicator) Abort() {
	c.startClosing(func() C.gpu_status { return C.gpu_comm_abort(c.native) })
}

func (c *communicator) Close() error {
	c.startClosing(func() C.gpu_status { return C.gpu_comm_destroy(c.native) })
	limit := max(c.timeout, leastCloseWait)
	select {
	case err := <-c.closed:
		return err
	case <-time.After(limit):
		return fmt.Errorf("%w: the communicator did not close within %v", driver.ErrPeer, limit)
	}
}

// startClosing frees the communicator in the background, unless that has begun. The library's calls
// for this wait for graphs and for peers, and cannot be cancelled.
func (c *communicator) startClosing(free func() C.gpu_status) {
	alreadyClosing := c.closing.Swap(true)
	if alreadyClosing {
		return
	}
	go func() {
		select {
		case c.callLock <- struct{}{}:
			<-c.callLock // the next holder will see closing, and call nothing
		case <-time.After(abortGrace):
		}
		c.closed <- c.device.Do(func() error { return c.lib.failure(free()) })
	}()
}
