package exec

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"sync"

	"github.com/reprise/reprise/internal/alloc"
	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/internal/record"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/ir"
)

// A segmented is a recording with breaks: a native graph for each segment, and a break between each two.
type segmented struct {
	pool     *Pool
	whole    *record.Recording
	captured *order.CapturedSet // is never replayed, and only goes stale
	segments []segment
	info     Info
	peak     int // the most bytes that a replay needs at once, in the pool and outside it

	mu      sync.Mutex
	running int
	closed  error
}

type segment struct {
	record.Segment
	graph *native // nil if it has no work
}

func compileSegmented(
	ctx context.Context, stream *device.Stream, rec *record.Recording, opts Options,
) (*segmented, error) {
	captured, err := rec.NewCapturedSet(stream.Device.Order, opts.OnStale)
	if err != nil {
		return nil, err
	}
	s := &segmented{pool: opts.Pool, whole: rec, captured: captured}
	s.info = Info{Name: rec.Name, Breaks: len(rec.Breaks)}
	for _, part := range rec.Split(stream.Device.Order, opts.Inputs) {
		var graph *native
		if part.Recording != nil {
			graph, err = compileNative(ctx, stream, part.Recording, opts)
			if err != nil {
				s.Close()
				return nil, err
			}
			s.info.add(graph.info)
		}
		s.segments = append(s.segments, segment{part, graph})
	}
	s.peak = s.findPeak()
	return s, nil
}

// add includes a segment in the description of the whole.
func (i *Info) add(segment Info) {
	i.Nodes += segment.Nodes
	i.Passes = append(i.Passes, segment.Passes...)
	i.Lanes = max(i.Lanes, segment.Lanes)
	i.PoolBytes = max(i.PoolBytes, segment.PoolBytes)
}

func (s *segmented) findPeak() (peak int) {
	bytes := func(buffers []ir.BufferID) (total int) {
		for _, id := range buffers {
			total += alloc.RoundUp(s.whole.Buffers[id].Size, driver.Alignment)
		}
		return total
	}
	crossing := 0
	for _, part := range s.segments {
		crossing += bytes(part.Born)
		peak = max(peak, crossing)
		if part.graph != nil {
			peak = max(peak, crossing+part.graph.info.PoolBytes)
		}
		crossing -= bytes(part.Dead)
	}
	return peak
}

// graphs yields the segments' graphs.
func (s *segmented) graphs() iter.Seq[*native] {
	return func(yield func(*native) bool) {
		for _, part := range s.segments {
			if part.graph != nil && !yield(part.graph) {
				return
			}
		}
	}
}

// Replay checks every segment first, since nothing can be taken back once one has run.
func (s *segmented) Replay(ctx context.Context, call *Call) error {
	if !s.serves(call) {
		return ErrMismatch
	}
	if err := s.beginReplay(); err != nil {
		return err
	}
	defer s.endReplay()
	if err := s.makeRoom(ctx, call.Stream); err != nil {
		return err
	}
	run := segmentedRun{segmented: s, call: call, crossing: map[ir.BufferID]*device.Operand{}}
	if err := run.run(ctx); err != nil {
		call.freeOutputs()
		return fmt.Errorf("%s: %w: %w", s.whole.Name, ErrInterrupted, err)
	}
	return nil
}

func (s *segmented) serves(call *Call) bool {
	refuses := func(part segment) bool { return !part.Serves(call.Inputs) }
	return s.whole.Serves(call.Inputs, call.Resident) && !slices.ContainsFunc(s.segments, refuses)
}

// makeRoom refuses a replay that would run out of memory part of the way, when it could no longer be run eagerly. With
// collectives in the pool it has to go ahead, since the other ranks will.
func (s *segmented) makeRoom(ctx context.Context, stream *device.Stream) error {
	if !s.pool.HasCollectives() {
		if err := stream.Device.CheckRoom(s.peak); err != nil {
			return fmt.Errorf("%w: %s does not fit at present: %w", ErrDisturbed, s.whole.Name, err)
		}
	}
	for g := range s.graphs() {
		if err := g.first.restore(ctx, stream); err != nil {
			return err
		}
	}
	return nil
}

func (s *segmented) Info() Info {
	info := s.info
	for g := range s.graphs() {
		info.CopyBytes += g.Info().CopyBytes
	}
	return info
}

func (s *segmented) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.errLocked()
}

func (s *segmented) errLocked() error {
	if s.closed != nil {
		return s.closed
	}
	for g := range s.graphs() {
		if err := g.Err(); err != nil {
			return err
		}
	}
	return s.captured.Err()
}

func (s *segmented) beginReplay() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.errLocked(); err != nil {
		return err
	}
	s.running++
	return nil
}

func (s *segmented) endReplay() {
	s.mu.Lock()
	s.running--
	last := s.running == 0 && s.closed != nil
	s.mu.Unlock()
	if last {
		s.release()
	}
}

// Close lets the replays that have begun go on to their end. The last of them releases the segments.
func (s *segmented) Close() {
	s.mu.Lock()
	if s.closed != nil {
		s.mu.Unlock()
		return
	}
	s.closed = fmt.Errorf("graph %s: %w", s.whole.Name, order.ErrClosed)
	idle := s.running == 0
	s.mu.Unlock()
	if idle {
		s.release()
	}
}

func (s *segmented) release() {
	s.captured.Close(s.closed)
	for g := range s.graphs() {
		g.Close()
	}
	s.whole.FreeConstants()
}
