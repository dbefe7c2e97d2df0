package sim

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/reprise/reprise/platform/driver"
)

type node struct {
	tasks []task
	after []driver.Node
}

type capture struct {
	object
	device  *device
	handle  uintptr
	thread  int
	nodes   []node
	invalid error
}

func (d *device) BeginCapture() (begun driver.Capture, err error) {
	err = d.call("Graphs.BeginCapture", func() error {
		if d.capture != nil {
			return d.violation("a capture began while another was open")
		}
		d.capture = &capture{
			object: d.newObject("capture"),
			device: d,
			handle: d.driver.handles.Add(1),
			thread: threadID(),
		}
		begun = d.capture
		return nil
	})
	return begun, err
}

func (c *capture) invalidate(cause error) {
	if c.invalid == nil {
		c.invalid = fmt.Errorf("the capture failed: %w", cause)
	}
}

func (c *capture) Add(cmd driver.Command, after []driver.Node) (driver.Node, error) {
	tasks, err := c.device.tasksFor(cmd, c.handle)
	if err != nil {
		return 0, err
	}
	err = c.device.call("Capture.Add", func() error {
		if slices.ContainsFunc(after, func(n driver.Node) bool { return n < 0 || int(n) >= len(c.nodes) }) {
			return c.device.violation("a node depends on one that has not been added")
		}
		if err := c.checkEarlyStart(cmd, after); err != nil {
			return err
		}
		c.nodes = append(c.nodes, node{tasks, slices.Clone(after)})
		return c.invalid
	}, &c.object)
	return driver.Node(len(c.nodes) - 1), err
}

func (c *capture) finish(call string) error {
	return c.device.release(call, &c.object, func() error {
		c.device.capture = nil
		if threadID() != c.thread {
			return c.device.violation("a capture ended on another thread than it began on")
		}
		return nil
	})
}

func (c *capture) Abort() error { return c.finish("Capture.Abort") }

func (c *capture) End() (driver.Graph, error) {
	err := c.finish("Capture.End")
	c.device.mu.Lock()
	defer c.device.mu.Unlock()
	err = errors.Join(err, c.invalid)
	if err != nil {
		return nil, err
	}
	footprint, err := c.device.memory.Alloc(driver.DeviceSpace, graphBytes)
	if err != nil {
		return nil, err
	}
	g := &graph{object: c.device.newObject("graph"), device: c.device, footprint: footprint.Addr, nodes: c.nodes}
	for i, n := range c.nodes {
		if i > 0 && !slices.Contains(n.after, driver.Node(i-1)) {
			g.branches = true
		}
	}
	c.device.graphs[g] = struct{}{}
	return g, nil
}

// As on a GPU, a graph takes some device memory, so one that is leaked shows.
const graphBytes = 8 << 10

type graph struct {
	object
	footprint driver.Addr
	device    *device
	nodes     []node
	branches  bool
	last      point
	busy      atomic.Bool
}

func (g *graph) Launch(r driver.Replay) error {
	d, s := g.device, r.Stream.(*stream)
	overlapped := g.busy.Swap(true)
	defer g.busy.Store(false)
	uses := []*object{&g.object, &s.object}
	for _, e := range r.Waits {
		uses = append(uses, &e.(*event).object)
	}
	return d.call("Graph.Launch", func() error {
		if overlapped {
			return d.violation("two threads used one graph at once")
		}
		for _, p := range r.Patches {
			if err := g.patch(p); err != nil {
				return err
			}
		}
		for _, e := range r.Waits {
			s.wait(e.(*event))
		}
		if g.branches {
			if err := d.checkBranches(g.nodes); err != nil {
				return err
			}
		}
		if err := s.enqueue(g.schedule()); err != nil {
			return err
		}
		g.last = point{s, s.enqueued}
		if r.Record != nil {
			s.record(r.Record.(*event))
		}
		return nil
	}, uses...)
}

func (g *graph) patch(p driver.Patch) (err error) {
	n := &g.nodes[p.Node]
	if !patchable(n.tasks[0].cmd, p.Command) {
		return g.device.violation("a patch changed more than the addresses of node %d", p.Node)
	}
	n.tasks, err = g.device.tasksFor(p.Command, 0)
	return err
}

func patchable(was, now driver.Command) bool {
	sameSize := func(a, b driver.Range) bool { return a.Size == b.Size }
	sameSizes := slices.EqualFunc(slices.Collect(was.Ranges()), slices.Collect(now.Ranges()), sameSize)
	switch was := was.(type) {
	case *driver.CopyMany:
		_, ok := now.(*driver.CopyMany)
		return ok && sameSizes
	case *driver.Launch:
		now, ok := now.(*driver.Launch)
		return ok && sameSizes && now.Kernel == was.Kernel && now.Grid == was.Grid && now.Early == was.Early
	default:
		return false
	}
}

// schedule returns the graph's tasks, with its branches in a seeded order.
func (g *graph) schedule() []task {
	var tasks []task
	done := make([]bool, len(g.nodes))
	var visit func(int)
	visit = func(i int) {
		if !done[i] {
			done[i] = true
			for _, parent := range g.nodes[i].after {
				visit(int(parent))
			}
			tasks = append(tasks, g.nodes[i].tasks...)
		}
	}
	for _, i := range g.device.random.Perm(len(g.nodes)) {
		visit(i)
	}
	return tasks
}

func (g *graph) Close() error {
	return g.device.release("Graph.Close", &g.object, func() error {
		delete(g.device.graphs, g)
		if !g.last.observed() && g.device.lost == nil {
			return g.device.violation("a graph was closed while it may still be running")
		}
		_, err := g.device.memory.Free(g.footprint)
		return err
	})
}
