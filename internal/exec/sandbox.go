package exec

import (
	"context"
	"errors"

	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/internal/record"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/ir"
)

// A sandbox runs a graph, or parts of it, so that nobody else can tell. It has its own pool and outputs, and its own
// copy of each input or captured buffer that the graph writes. It only reads the rest. Assertions go unreported.
type sandbox struct {
	graph  *native
	stream *device.Stream

	bases    []driver.Addr  // by buffer
	bindings []record.Place // as in a replay
	// restores has the copies, in order, that give the written buffers the caller's values again.
	restores []driver.Transfer
	// padding is a copy that does nothing of use.
	padding driver.Transfer

	owned    []*order.Ref
	writes   map[*order.Storage]bool // all the storage that it uses, and whether it writes that
	captured *order.CapturedSet      // of the same
	lowered  []*order.Resource
}

// open allocates the sandbox's memory. The caller closes it, even after an error.
func (s *sandbox) open(ctx context.Context, inputs []*device.Operand) error {
	g := s.graph
	s.writes = map[*order.Storage]bool{}
	// The pool's block is followed by the count of replays, and then by the padding's two sides.
	const word = driver.Alignment
	block, err := s.alloc(ctx, driver.DeviceSpace, ir.Extent{To: g.plan.Size + 3*word})
	if err != nil {
		return err
	}
	end := addressOf(block, g.plan.Size)
	s.padding = driver.Transfer{Dst: end + word, Src: end + 2*word, Size: 16}

	s.bases = make([]driver.Addr, len(g.rec.Buffers))
	for id, usage := range g.rec.Usage() {
		id := ir.BufferID(id)
		s.bases[id] = addressOf(block, g.plan.Offsets[id])
		isInput := int(id) < g.rec.InputBuffers()
		if !isInput && g.rec.CapturedStorage(id) == nil {
			continue
		}
		place, err := s.borrow(ctx, g.rec.Locate(id, inputs), usage)
		if err != nil {
			return err
		}
		if isInput {
			s.bindings = append(s.bindings, place)
		} else {
			s.bases[id] = addressOf(place, 0)
		}
	}
	if g.asserting != nil {
		s.bases[g.countBuffer] = end
	}
	for _, held := range g.bindingTable.fresh {
		place, err := s.alloc(ctx, driver.DeviceSpace, held)
		if err != nil {
			return err
		}
		s.bindings = append(s.bindings, place)
	}

	var members []order.CapturedStorage
	for storage, write := range s.writes {
		members = append(members, order.CapturedStorage{Storage: storage, Write: write})
	}
	s.captured, err = g.device.Order.NewCapturedSet(members, nil)
	return err
}

func addressOf(buffer record.Place, offset int) driver.Addr {
	return buffer.Storage.Addr + driver.Addr(buffer.Offset+offset)
}

// alloc returns where a buffer begins, of which only that extent has memory.
func (s *sandbox) alloc(ctx context.Context, space driver.Space, held ir.Extent) (record.Place, error) {
	held.From &^= driver.Alignment - 1
	ref, err := s.stream.Alloc(ctx, space, held.Len())
	if err != nil {
		return record.Place{}, err
	}
	s.owned = append(s.owned, ref)
	s.writes[ref.Storage()] = true
	return record.Place{Storage: ref.Storage(), Offset: -held.From}, nil
}

// borrow returns where the sandbox has a buffer of the caller's: in place, unless the graph writes it.
func (s *sandbox) borrow(ctx context.Context, original record.Place, usage ir.Usage) (record.Place, error) {
	s.writes[original.Storage] = false
	if usage.Written.Len() == 0 {
		return original, nil
	}
	spaces := []driver.Space{driver.DeviceSpace}
	if original.Storage.Host != nil {
		spaces = append(spaces, driver.PinnedSpace) // only one side of a copy may be pinned
	}
	from := original
	for _, space := range spaces {
		to, err := s.alloc(ctx, space, usage.Touched)
		if err != nil {
			return record.Place{}, err
		}
		s.restores = append(s.restores, driver.Transfer{
			Dst:  addressOf(to, usage.Touched.From),
			Src:  addressOf(from, usage.Touched.From),
			Size: usage.Touched.Len(),
		})
		from = to
	}
	return from, nil
}

// lower makes a graph over the sandbox's memory, which lasts until dropGraphs. As for any other, it tries again if
// another thread's call invalidates the capture.
func (s *sandbox) lower(ctx context.Context, build func(*builder, driver.Capture) error) (driver.Graph, error) {
	d := s.graph.device
	allowPauses, err := d.Order.LockOutPauses(ctx)
	if err != nil {
		return nil, err
	}
	defer allowPauses()
	for attempt := 1; ; attempt++ {
		if err := s.captured.Err(); err != nil {
			return nil, err
		}
		b := &builder{g: &instance{native: s.graph}, bases: s.bases, fixed: s.bindings}
		graph, resource, err := d.Capture(func(capture driver.Capture) error { return build(b, capture) })
		if err == nil {
			s.lowered = append(s.lowered, resource)
			return graph, nil
		}
		if attempt == maxLowerings || !errors.Is(err, driver.ErrCaptureInvalidated) {
			return nil, err
		}
	}
}

// lowerChain is lower for a graph whose nodes run one after another.
func (s *sandbox) lowerChain(ctx context.Context, add func(*chain)) (driver.Graph, error) {
	return s.lower(ctx, func(b *builder, capture driver.Capture) error {
		b.capture = capture
		c := &chain{box: s, builder: b}
		add(c)
		return c.err
	})
}

func (s *sandbox) launch(ctx context.Context, graph driver.Graph) error {
	job := order.Job{Captured: s.captured, ExtraEntries: s.graph.extraEntries + 2*len(s.restores)}
	job.ExtraEntries = min(job.ExtraEntries, s.graph.device.Caps.QueueDepth/4)
	s.graph.device.Log.AddReplay(&s.graph.logEntry, s.stream.Name)
	sub, err := s.stream.Order.Begin(ctx, job, nil)
	if err != nil {
		return err
	}
	defer sub.End()
	return sub.Sent(graph.Launch(sub.Replay))
}

// dropGraphs releases the graphs so far, after their last launch.
func (s *sandbox) dropGraphs() {
	for _, resource := range s.lowered {
		s.graph.device.Order.Retire(resource, s.captured.Last())
	}
	s.lowered = nil
}

func (s *sandbox) close() {
	if s.captured != nil {
		s.captured.Close(order.ErrClosed)
	}
	for _, ref := range s.owned {
		ref.Free()
	}
}

// A chain adds nodes to a sandbox's graph, each after the one before. After an error it adds no more.
type chain struct {
	box     *sandbox
	builder *builder
	last    []driver.Node // empty at first
	err     error
}

func (c *chain) add(cmd driver.Command) {
	if c.err == nil {
		c.follow(c.builder.capture.Add(cmd, c.last))
	}
}

func (c *chain) follow(node driver.Node, err error) {
	c.last = []driver.Node{node}
	c.err = err
}

// pad adds that many nodes that only take a moment.
func (c *chain) pad(count int) {
	for range count {
		c.add(&driver.CopyMany{Transfers: []driver.Transfer{c.box.padding}, Site: c.box.graph.site})
	}
}

// restore undoes what earlier runs have written to the sandbox's copies of the caller's buffers.
func (c *chain) restore() {
	for _, transfer := range c.box.restores {
		c.add(&driver.Copy{Transfer: transfer, Site: c.box.graph.site})
	}
}

// copyInputsIn adds the node with which a replay begins, if it has one.
func (c *chain) copyInputsIn() {
	moves := c.box.graph.bindingTable.inbound
	if c.err == nil && len(moves) > 0 {
		c.last, c.err = c.builder.addMoves(moves, c.last, source)
	}
}

// run adds the recording's nodes in [from, to).
func (c *chain) run(from, to int) {
	for i := from; i < to && c.err == nil; i++ {
		early := i > from && c.builder.startsEarly(i, []int{i - 1})
		c.follow(c.builder.addNode(i, c.last, early))
	}
}
