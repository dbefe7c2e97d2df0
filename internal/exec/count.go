package exec

import (
	"context"
	_ "embed"
	"slices"
	"unsafe"

	"github.com/reprise/reprise/internal/assert/wire"
	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/internal/record"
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
		Code: []kernel.Code{
			{Format: kernel.Source, Data: countSource, EarlyStart: true},
			{Format: kernel.PTX, Data: countPTX},
		},
		Body: func(c *kernel.Call) {
			replays := kernel.Tensor[int32](c, 0)
			replays[0] = (replays[0] + 1) % int32(c.Int(1))
		},
	}
)

// A counter tells a failed assertion which replay it is in. Each instance counts its own replays on the device. Before
// each replay the host writes its assertion slot into a list in pinned memory, at the index that the count will have,
// and only a failure reads that. Patching the slot into a node instead would add a tenth to a replay's time on the
// host.
type counter struct {
	replays   *order.Ref
	pinned    *order.Ref             // the slots, and then a route for each asserting node
	announced *[wire.Slots]uint16    // the slots, as the host sees them
	asserts   map[int]driver.Asserts // by node
	sent      uint
	desynced  bool // the device may disagree with sent
}

const (
	countBytes    = 4
	slotListBytes = 2 * wire.Slots
)

// addCountNode appends a node that counts the replays, and returns the buffer of the count, which each instance
// supplies. Each asserting node reads it, through an argument beyond its kernel's own.
func addCountNode(rec *record.Recording) ir.BufferID {
	layout, _ := kernel.NewLayout(kernel.Int32) // a scalar is valid
	replays := ir.Ref{Buffer: rec.NewBuffer(ir.Captured, countBytes), Layout: layout}
	for _, node := range assertingNodes(rec) {
		n := &rec.Nodes[node]
		n.Args = append(slices.Clip(n.Args), ir.Arg{Access: kernel.Read, Ref: replays})
	}
	one := kernel.Dim3{X: 1}
	rec.Nodes = append(rec.Nodes, ir.Node{
		Op:     ir.Launch,
		Kernel: countKernel,
		Grid:   kernel.Grid{Blocks: one, Threads: one},
		Args:   []ir.Arg{{Access: kernel.ReadWrite, Ref: replays}, {Bits: wire.Slots}},
	})
	return replays.Buffer
}

func assertingNodes(rec *record.Recording) (nodes []int) {
	for i := range rec.Nodes {
		if rec.Nodes[i].Asserts() {
			nodes = append(nodes, i)
		}
	}
	return nodes
}

// newCounter returns a counter. One for a spare instance fails instead of waiting for memory.
func newCounter(ctx context.Context, stream *device.Stream, rec *record.Recording, spare bool) (*counter, error) {
	c := &counter{asserts: map[int]driver.Asserts{}}
	if err := c.allocate(ctx, stream, assertingNodes(rec), spare); err != nil {
		c.free()
		return nil, err
	}
	return c, nil
}

// storage returns what each replay uses of the counter's. c may be nil.
func (c *counter) storage() []order.CapturedStorage {
	if c == nil {
		return nil
	}
	return []order.CapturedStorage{{Storage: c.replays.Storage(), Write: true}, {Storage: c.pinned.Storage()}}
}

// allocate gets the counter's memory, zeroes the count, and writes a route for each of the asserting nodes.
func (c *counter) allocate(ctx context.Context, stream *device.Stream, asserting []int, spare bool) error {
	alloc := func(space driver.Space, size int) (*order.Ref, error) {
		if spare {
			return stream.Device.TryAlloc(stream.Order, space, size)
		}
		return stream.Alloc(ctx, space, size)
	}
	failureBuffer, err := stream.Device.Asserts.Start()
	if err != nil {
		return err
	}
	c.replays, err = alloc(driver.DeviceSpace, countBytes)
	if err != nil {
		return err
	}
	c.pinned, err = alloc(driver.PinnedSpace, slotListBytes+len(asserting)*wire.RouteBytes)
	if err != nil {
		return err
	}
	zero := &driver.Fill{Dst: c.replays.Storage().Addr, Size: countBytes}
	if _, err := stream.Order.Submit(ctx, order.Job{}, zero, order.Access{Ref: c.replays, Write: true}); err != nil {
		return err
	}
	// The pinned memory lasts only as long as the device is open.
	return stream.Device.Order.Call(func() error {
		c.announced = (*[wire.Slots]uint16)(unsafe.Pointer(&c.pinned.Storage().Host[0]))
		for i, node := range asserting {
			c.asserts[node] = c.writeRoute(i, node, failureBuffer)
		}
		return nil
	})
}

// writeRoute writes the i-th route, which leads from the node to the failure buffer.
func (c *counter) writeRoute(i, node int, failureBuffer driver.Addr) driver.Asserts {
	pinned := c.pinned.Storage()
	replays := c.replays.Storage().Addr
	offset := slotListBytes + i*wire.RouteBytes
	*wire.RouteAt(pinned.Host[offset:]) = wire.Route{
		Buffer:  uint64(failureBuffer),
		Slots:   uint64(pinned.Addr),
		Replays: uint64(replays),
		Number:  uint64(node),
	}
	return driver.Asserts{Route: pinned.Addr + driver.Addr(offset), Replays: replays}
}

// announce leaves the slot of the replay that is about to be sent.
func (c *counter) announce(slot int) {
	c.announced[c.sent%wire.Slots] = uint16(slot)
	c.sent++
}

// free gives the memory up, to be reused after the replays. c may be nil.
func (c *counter) free() {
	if c == nil {
		return
	}
	if c.replays != nil {
		c.replays.Free()
	}
	if c.pinned != nil {
		c.pinned.Free()
	}
}
