package replay

import (
	"context"
	_ "embed"
	"slices"
	"unsafe"

	"github.com/reprise/reprise/internal/assert/wire"
	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

var (
	//go:embed count.cu
	countSource []byte
	//go:embed count.ptx
	countPTX []byte

	countKernel = &kernel.Kernel{
		Name:   "reprise_count_replay",
		Params: []kernel.Param{kernel.InOut("replays", kernel.Int32), kernel.Scalar("period", kernel.Int32)},
		Code:   []kernel.Code{{Format: kernel.Source, Data: countSource, EarlyStart: true}, {Format: kernel.PTX, Data: countPTX}},
		Body: func(c *kernel.Call) {
			replays := kernel.Tensor[int32](c, 0)
			replays[0] = (replays[0] + 1) % int32(c.Int(1))
		},
	}
)

// A counter tells a failed assertion which replay it is in. The graph counts its own replays on the
// device, and the host leaves each one's ticket at that place in pinned memory, which only a failure
// reads. Patching the ticket in instead would add a tenth to a replay's time on the host.
type counter struct {
	replays   *order.Ref
	pinned    *order.Ref             // the tickets, and then a route for each asserting node
	announced *[wire.Slots]uint16    // the tickets, as the host sees them
	asserts   map[int]driver.Asserts // by node
	sent      uint
	desynced  bool // the device may disagree with sent
}

const slotListBytes = 2 * wire.Slots

// count has the recording count its replays, and each asserting node read that count through
// an argument beyond its kernel's own.
func count(ctx context.Context, stream *device.Stream, rec *Recording, to driver.Addr) (_ *counter, err error) {
	layout, _ := kernel.NewLayout(kernel.Int32)
	var asserting []int
	for i := range rec.Nodes {
		if rec.Nodes[i].Asserts() {
			asserting = append(asserting, i)
		}
	}
	c := &counter{asserts: map[int]driver.Asserts{}}
	c.replays, err = stream.Alloc(ctx, driver.DeviceSpace, layout.Span())
	if err != nil {
		return nil, err
	}
	c.pinned, err = stream.Alloc(ctx, driver.PinnedSpace, slotListBytes+len(asserting)*wire.RouteBytes)
	if err == nil {
		zero := &driver.Fill{Dst: c.replays.Storage().Addr, Size: layout.Span()}
		_, err = stream.Order.Submit(ctx, order.Job{}, zero, order.Access{Ref: c.replays, Write: true})
	}
	if err == nil {
		// The pinned memory lasts only as long as the device is open.
		err = stream.Device.Order.Call(func() error {
			c.announced = (*[wire.Slots]uint16)(unsafe.Pointer(&c.pinned.Storage().Host[0]))
			for i, node := range asserting {
				c.asserts[node] = c.putRoute(i, node, to)
			}
			return nil
		})
	}
	if err != nil {
		c.free()
		return nil, err
	}

	rec.Capture(device.Operand{Ref: c.pinned})
	replays := rec.Capture(device.Operand{Ref: c.replays, Layout: layout})
	for _, node := range asserting {
		n := &rec.Nodes[node]
		n.Args = append(slices.Clip(n.Args), ir.Arg{Access: kernel.Read, Ref: replays})
	}
	one := kernel.Dim3{X: 1}
	rec.Nodes = append(rec.Nodes, ir.Node{
		Op: ir.Launch, Kernel: countKernel, Grid: kernel.Grid{Blocks: one, Threads: one},
		Args: []ir.Arg{{Access: kernel.ReadWrite, Ref: replays}, {Bits: wire.Slots}},
	})
	return c, nil
}

// putRoute writes the i-th route, which leads from the node to that board.
func (c *counter) putRoute(i, node int, to driver.Addr) driver.Asserts {
	pinned := c.pinned.Storage()
	replays := c.replays.Storage().Addr
	at := slotListBytes + i*wire.RouteBytes
	*wire.RouteAt(pinned.Host[at:]) = wire.Route{Buffer: uint64(to), Slots: uint64(pinned.Addr), Replays: uint64(replays), Number: uint64(node)}
	return driver.Asserts{Route: pinned.Addr + driver.Addr(at), Replays: replays}
}

// announce leaves the ticket of the replay that is about to be sent.
func (c *counter) announce(slot int) {
	c.announced[c.sent%wire.Slots] = uint16(slot)
	c.sent++
}

// free gives the memory up, to be reused after the replays. c may be nil.
func (c *counter) free() {
	if c == nil {
		return
	}
	c.replays.Free()
	if c.pinned != nil {
		c.pinned.Free()
	}
}
