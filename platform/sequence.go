package platform

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/reprise/reprise/internal/alloc"
	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/internal/replay"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// A segmented is a graph with breaks: a graph for each part, and a pause between each two.
// The values that cross from one to another are ordinary tensors, which each replay allocates.
type segmented struct {
	whole    *replay.Recording
	watch    *order.CapturedSet
	parts    []part
	breaks   []breakOp
	spaces   []driver.Space // by output
	lockstep bool           // its pool has collectives, and so is never vacated
	peak     int            // the most bytes that a replay needs at once, in the pool and outside it

	mu      sync.Mutex
	running int
	closed  error
	release func() // once it is closed, and none is running
}

type part struct {
	replay.Part
	graph *Graph // nil if it has no work
}

// split compiles each part of a recording that has breaks.
func (r *recording) split(g *Graph, cfg CaptureConfig, inputs []*device.Operand, site kernel.Site) error {
	watch, err := r.graph.Watch(r.stream.core.Device.Order, cfg.OnStale)
	if err != nil {
		return err
	}
	q := &segmented{whole: r.graph, watch: watch, breaks: r.breaks, spaces: g.spaces}
	g.segmented = q
	g.info.Breaks = len(q.breaks)
	breaks := make([]int, len(q.breaks))
	for i, p := range q.breaks {
		breaks[i] = p.node
	}
	for _, p := range r.graph.Split(r.stream.core.Device.Order, breaks, inputs) {
		var graph *Graph
		if p.Recording != nil {
			graph = &Graph{device: g.device}
			if err := r.compile(graph, p.Recording, cfg, site); err != nil {
				q.close(err, func() {})
				return err
			}
			g.info.include(graph.info)
		}
		q.parts = append(q.parts, part{p, graph})
	}
	q.peak = q.findPeak()
	q.lockstep = cfg.Pool.on(g.device).HasCollectives()
	return nil
}

func (q *segmented) findPeak() (peak int) {
	bytes := func(buffers []ir.BufferID) (total int) {
		for _, id := range buffers {
			total += alloc.RoundUp(q.whole.Buffers[id].Size, driver.Alignment)
		}
		return total
	}
	crossing := 0
	for _, p := range q.parts {
		crossing += bytes(p.Born)
		peak = max(peak, crossing)
		if p.graph != nil {
			peak = max(peak, crossing+p.graph.info.PoolBytes)
		}
		crossing -= bytes(p.Dead)
	}
	return peak
}

// checkRoom refuses a replay that would run out of memory part of the way, when it could no longer be run eagerly.
func (q *segmented) checkRoom(ctx context.Context, s *Stream) error {
	if shortage := s.core.Device.CheckRoom(q.peak); shortage != nil && !q.lockstep {
		return fmt.Errorf("%w: %s does not fit at present: %w", ErrDisturbed, q.whole.Name, shortage)
	}
	for _, p := range q.parts {
		if p.graph == nil {
			continue
		}
		if err := p.graph.graph.Restore(ctx, s.core); err != nil {
			return err
		}
	}
	return nil
}

func (q *segmented) err() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.errLocked()
}

func (q *segmented) errLocked() error {
	if q.closed != nil {
		return q.closed
	}
	for _, p := range q.parts {
		if p.graph != nil && p.graph.graph.Err() != nil {
			return p.graph.graph.Err()
		}
	}
	return q.watch.Err()
}

// close lets the replays that have begun finish, and then closes the parts and calls then.
func (q *segmented) close(why error, then func()) {
	q.mu.Lock()
	if q.closed != nil {
		q.mu.Unlock()
		return
	}
	q.closed, q.release = why, func() {
		q.watch.Close(why)
		for _, p := range q.parts {
			if p.graph != nil {
				p.graph.Close()
			}
		}
		then()
	}
	q.running++
	q.mu.Unlock()
	q.leave()
}

func (q *segmented) enter() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	err := q.errLocked()
	if err == nil {
		q.running++
	}
	return err
}

func (q *segmented) leave() {
	q.mu.Lock()
	q.running--
	last := q.running == 0 && q.closed != nil
	q.mu.Unlock()
	if last {
		q.release()
	}
}

// replay asks every part first, since nothing can be taken back once one has run.
func (q *segmented) replay(
	ctx context.Context, s *Stream, tensors []*Tensor, inputs, resident []*device.Operand,
) ([]*Tensor, error) {
	if !q.whole.Serves(inputs, resident) || slices.ContainsFunc(q.parts, func(p part) bool { return !p.Serves(inputs) }) {
		return nil, ErrMismatch
	}
	if err := q.enter(); err != nil {
		return nil, err
	}
	defer q.leave()
	if err := q.checkRoom(ctx, s); err != nil {
		return nil, err
	}
	out, err := s.Run(ctx, func(s *Scope, in []*Tensor) ([]*Tensor, error) {
		p := &segmentedRun{segmented: q, scope: s, inputs: in, crossing: map[ir.BufferID]*Tensor{}}
		return p.run()
	}, tensors...)
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %w", q.whole.Name, ErrInterrupted, err)
	}
	return out, nil
}
