//go:build cgo && (cuda || rocm)

package gpu

// #include "device.h"
import "C"

import (
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/reprise/reprise/platform/driver"
)

// A node is what one command became: any number of the vendor's nodes.
type node struct {
	// kernels has the node of each launch, for patching.
	kernels []C.gpu_handle
	// ends are the nodes that a dependent has to follow.
	ends []C.gpu_handle
}

// A capture has a stream of its own, which goes with it: a failed capture can
// leave a stream unusable.
type capture struct {
	stream   *stream
	nodes    []node
	frontier []C.gpu_handle
}

func (d *device) BeginCapture() (driver.Capture, error) {
	s, err := d.newStream()
	if err != nil {
		return nil, err
	}
	if err := d.check(C.gpu_capture_begin(d.c, s.handle)); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return &capture{stream: s}, nil
}

func (c *capture) Add(cmd driver.Command, after []driver.Node) (driver.Node, error) {
	s := c.stream
	var parents []C.gpu_handle
	for _, n := range after {
		parents = append(parents, c.nodes[n].ends...)
	}
	slices.Sort(parents)
	if parents = slices.Compact(parents); !slices.Equal(parents, c.frontier) {
		if err := s.check(C.gpu_capture_follow(s.c, s.handle, first(parents), C.size_t(len(parents)))); err != nil {
			return 0, err
		}
	}

	var n node
	err := s.submit(cmd, func() error {
		err := c.readFrontier()
		n.kernels = append(n.kernels, c.frontier...)
		return err
	})
	if err == nil && len(n.kernels) == 0 {
		err = c.readFrontier()
	}
	n.ends = c.frontier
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
	g, err := c.end(1)
	if err != nil {
		return nil, errors.Join(err, g.Close())
	}
	return g, nil
}

func (c *capture) Abort() error {
	g, err := c.end(0)
	if failure, ok := errors.AsType[*driver.Error](err); ok && failure.Code == C.GPU_ERROR_CAPTURE_INVALIDATED {
		err = nil // that is why it is being aborted
	}
	return errors.Join(err, g.Close())
}

func (c *capture) end(instantiate C.int) (*graph, error) {
	s := c.stream
	var native C.gpu_graph
	err := s.check(C.gpu_capture_end(s.c, s.handle, instantiate, &native))
	return &graph{device: s.device, native: native, nodes: c.nodes}, errors.Join(err, s.Close())
}

type graph struct {
	*device
	native  C.gpu_graph
	nodes   []node
	patches batch
	waits   []C.gpu_handle
	renewal renewal
}

func (g *graph) Launch(r driver.Replay) error {
	g.patches.reset()
	for _, p := range r.Patches {
		from, kernels := len(g.patches.launches), g.nodes[p.Node].kernels
		if err := g.patches.add(g.device, p.Command); err != nil {
			return err
		}
		if len(g.patches.launches)-from != len(kernels) {
			return fmt.Errorf("%w: patching node %d with a %T of another shape", driver.ErrUnsupported, p.Node, p.Command)
		}
		for i, handle := range kernels {
			g.patches.launches[from+i].node = handle
		}
	}
	if g.vendor.RenewAfter > 0 {
		if err := g.renew(r.Stream.(*stream), r.Waits); err != nil {
			return err
		}
	}
	g.waits = g.waits[:0]
	for _, e := range r.Waits {
		g.waits = append(g.waits, e.(*event).handle)
	}
	var record C.gpu_handle
	if r.Record != nil {
		record = r.Record.(*event).handle
	}
	return g.check(C.gpu_replay(g.c, g.native.exec, r.Stream.(*stream).handle, first(g.waits), C.size_t(len(g.waits)),
		first(g.patches.launches), C.size_t(len(g.patches.launches)), g.patches.packed(), record))
}

func (g *graph) Close() (err error) {
	for _, old := range g.renewal.retired {
		err = errors.Join(err, g.destroy(old))
	}
	return errors.Join(err, g.check(C.gpu_graph_destroy(g.c, g.native)))
}
