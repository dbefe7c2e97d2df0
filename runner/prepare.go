package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/reprise/reprise/platform"
)

// Progress reports that [Runner.Prepare] has finished one shape.
type Progress struct {
	Done, Total int
	Op          string
	// Shapes has each input's shape, after any padding.
	Shapes  [][]int
	Elapsed time.Duration
}

// A Preparation says what [Runner.Prepare] is to capture.
type Preparation struct {
	// Calls holds example calls. One with [Buckets] is captured at every size, or combination of sizes, that its inputs
	// fit in.
	Calls []Call
	// Progress, if set, is called after each shape.
	Progress func(Progress)
}

// preparingKey marks the context of a call that may capture though the runner is frozen.
type preparingKey struct{}

func isPreparing(ctx context.Context) bool { return ctx.Value(preparingKey{}) != nil }

// Prepare captures calls ahead of traffic, the largest first so that the pool grows only once. As for any new key, each
// step runs once on the call's tensors, and its writes remain. With [Config.RecordFirst] that run is a replay, and if
// the pool does have to grow again it frees its block first.
//
// It is an error if the graphs would not all fit in MaxGraphs, if a capture is disturbed, or if the runner is
// invalidated meanwhile. A call that can only run eagerly, as on the cpu backend or after FallBackToEager, just runs.
func (r *Runner) Prepare(ctx context.Context, s *platform.Stream, p Preparation) error {
	_, epoch, err := r.enter()
	if err != nil {
		return err
	}
	defer r.calls.Done()
	if ctx == nil {
		return invalid("the context is nil")
	}
	var jobs []padded
	for _, call := range p.Calls {
		call.epoch = epoch
		sized, err := call.sizes(ctx, s)
		if err != nil {
			return fmt.Errorf("%s: %w", r.cfg.Name, err)
		}
		jobs = append(jobs, sized...)
	}
	slices.SortStableFunc(jobs, func(a, b padded) int { return cmp.Compare(b.bytes(), a.bytes()) })

	if slices.ContainsFunc(jobs, func(job padded) bool { return job.Buckets != nil }) {
		// The examples may need no padding, though traffic will. A backend that cannot pad says so then.
		err := s.Device().LoadContext(ctx, resizeKernels...)
		if err != nil && !errors.Is(err, platform.ErrUnsupported) {
			return fmt.Errorf("%s: %w", r.cfg.Name, err)
		}
	}

	ctx = context.WithValue(ctx, preparingKey{}, true)
	for i, job := range jobs {
		start := time.Now()
		var out []*platform.Tensor
		var err error
		if job.Buckets == nil {
			out, err = r.serve(ctx, s, nil, &job.Call)
		} else {
			out, err = job.run(ctx, r, s)
		}
		if err == nil {
			err = platform.Free(out...)
		}
		if err != nil {
			return fmt.Errorf("preparing %s for %v: %w", job.Op, job.shapes(), err)
		}
		if r.invalidatedSince(epoch) {
			return fmt.Errorf("%s was invalidated while it was being prepared: %w", r.cfg.Name, platform.ErrStale)
		}
		if p.Progress != nil {
			elapsed := time.Since(start)
			p.Progress(Progress{Done: i + 1, Total: len(jobs), Op: job.Op, Shapes: job.shapes(), Elapsed: elapsed})
		}
	}
	return nil
}

// sizes returns the call in each bucket that it fits in, or else as it is.
func (c *Call) sizes(ctx context.Context, s *platform.Stream) (sized []padded, _ error) {
	if err := c.validate(ctx, s); err != nil || c.Buckets == nil {
		return []padded{{Call: *c}}, err
	}
	measured, err := c.measure()
	if err != nil {
		return nil, err
	}
	sized = []padded{measured}
	for number, axis := range c.Buckets.axes() {
		length := measured.lengths[number]
		fitting := lo.Filter(lo.Uniq(axis.Sizes), func(size, _ int) bool { return size >= length })
		if len(fitting) == 0 {
			return nil, onAxis(number, invalid("%s is %d long, which fits none of its buckets", c.Op, length))
		}
		sized = lo.CrossJoinBy2(sized, fitting, func(p padded, size int) padded {
			p.sizes[number] = size
			return p
		})
	}
	return sized, nil
}

func (p *padded) shapes() [][]int {
	shapes := make([][]int, len(p.Inputs))
	for i, t := range p.Inputs {
		shapes[i] = t.Shape()
	}
	for _, pad := range p.pads {
		shapes[pad.index] = p.shape(pad)
	}
	return shapes
}

func (p *padded) bytes() (total int) {
	for i, shape := range p.shapes() {
		total += lo.Product(shape) * p.Inputs[i].DType().Size()
	}
	return total
}

// Freeze stops [Runner.Run] from capturing or evicting. From now on, a key that has no graph runs eagerly.
// [Runner.Prepare] still captures.
func (r *Runner) Freeze() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.frozen = true
}

// Invalidate drops every graph, and any that is being captured. Call it after changing what steps
// close over, as when weights are reloaded into new tensors; new values in the old tensors need
// nothing. Replays that have begun are unharmed. A frozen runner needs [Runner.Prepare] again.
func (r *Runner) Invalidate() {
	r.mu.Lock()
	r.table.epoch++
	r.table.fallbacks = nil
	r.table.disturbed = nil
	clear(r.table.shortages)
	dropped := r.table.removeAll()
	r.mu.Unlock()
	closeAll(dropped)
}
