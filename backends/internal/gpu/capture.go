//go:build cgo && (cuda || rocm)

package gpu

// #include "device.h"
import "C"

import (
	"errors"
	"slices"
	"unsafe"

	"github.com/reprise/reprise/platform/driver"
)

// A node is what one command became: any number of the vendor's nodes.
type node struct {
	// kernels has the node of each launch, for patching.
	kernels []C.gpu_handle
	// tails are the vendor's nodes that a dependent command has to follow.
	tails []C.gpu_handle
}

// A capture has a stream of its own, which is destroyed when it ends, because a failed capture can
// leave a stream unusable.
type capture struct {
	stream   *stream
	nodes    []node
	frontier []C.gpu_handle // the nodes that the stream's next work would depend on, sorted
	foreign  []foreignCall
}

func (d *device) BeginCapture() (driver.Capture, error) {
	s, err := d.newStream()
	if err != nil {
		return nil, err
	}
	if err := d.check(C.gpu_capture_begin(d.c, s.handle)); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	d.captureStream.Store(uintptr(s.handle))
	return &capture{stream: s}, nil
}

func (c *capture) Add(cmd driver.Command, after []driver.Node) (driver.Node, error) {
	s := c.stream
	if err := s.checkCooperative(cmd); err != nil {
		return 0, err
	}
	var parents []C.gpu_handle
	for _, n := range after {
		parents = append(parents, c.nodes[n].tails...)
	}
	slices.Sort(parents)
	parents = slices.Compact(parents)
	if !slices.Equal(parents, c.frontier) {
		status := C.gpu_capture_follow(s.c, s.handle, first(parents), C.size_t(len(parents)))
		if err := s.check(status); err != nil {
			return 0, errors.Join(err, c.readFrontier())
		}
	}

	if foreign, ok := cmd.(*driver.Foreign); ok {
		err := c.addForeign(foreign)
		c.nodes = append(c.nodes, node{tails: c.frontier})
		return driver.Node(len(c.nodes) - 1), err
	}

	var n node
	err := s.submit(cmd, func() error {
		err := c.readFrontier()
		n.kernels = append(n.kernels, c.frontier...)
		return err
	})
	if len(n.kernels) == 0 {
		// After a failure this tells whether the capture had been invalidated, which may be the cause.
		err = errors.Join(err, c.readFrontier())
	}
	n.tails = c.frontier
	c.nodes = append(c.nodes, n)
	return driver.Node(len(c.nodes) - 1), err
}

func (c *capture) readFrontier() error {
	s := c.stream
	var nodes *C.gpu_handle
	var count C.size_t
	if err := s.check(C.gpu_capture_frontier(s.c, s.handle, &nodes, &count)); err != nil {
		return err
	}
	c.frontier = slices.Sorted(slices.Values(unsafe.Slice(nodes, count)))
	return nil
}

func (c *capture) End() (driver.Graph, error) {
	g, err := c.end()
	if err == nil && len(c.foreign) > 0 {
		err = g.checkAllocations(c.foreign)
	}
	if err == nil && g.vendor.SingleChain {
		err = g.linearize()
	}
	if err == nil {
		g.exec, err = g.instantiate()
	}
	if err != nil {
		return nil, errors.Join(err, g.Close())
	}
	return g, nil
}

func (c *capture) Abort() error {
	g, err := c.end()
	if errors.Is(err, driver.ErrCaptureInvalidated) {
		err = nil // that is why it is being aborted
	}
	return errors.Join(err, g.Close())
}

// end returns a graph that has no executable yet.
func (c *capture) end() (*graph, error) {
	s := c.stream
	s.captureStream.Store(0)
	g := &graph{device: s.device, nodes: c.nodes}
	var source C.gpu_handle
	err := s.check(C.gpu_capture_end(s.c, s.handle, &source))
	if err == nil {
		g.source = source
	}
	return g, errors.Join(err, s.Close())
}
