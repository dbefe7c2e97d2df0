package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/reprise/reprise/internal/callctx"
	"github.com/reprise/reprise/platform"
)

// errLookAgain means that the table has changed since a call looked at it. It
// never leaves Run.
var errLookAgain = errors.New("look again")

// miss handles a call that no graph in that version of the table could serve.
func (r *Runner) miss(
	ctx context.Context, s *platform.Stream, call *Call, k key, version int,
) ([]*platform.Tensor, error) {
	if !r.platform.GlobalPool().Serves(s.Device()) || !r.cfg.Pool.Serves(s.Device()) {
		return nil, fmt.Errorf("%s: %w: the runner, its pool and %v must be of one platform",
			r.cfg.Name, platform.ErrInvalid, s)
	}
	r.discard((*table).removeStale)

	o, err := r.reserve(k, version, call.epoch, isPreparing(ctx))
	closeAll(o.evicted)
	switch {
	case err != nil:
		return nil, err
	case o.eager != "":
		return r.runEagerly(ctx, s, call, o.eager)
	case o.busy == nil && r.cfg.RecordFirst:
		return r.captureAndReplay(ctx, s, call, k)
	case o.busy == nil:
		return r.runAndCapture(ctx, s, call, k)
	case callctx.InCapture(ctx): // it comes from a break, and the other capture may be waiting for that
		return r.runEagerly(ctx, s, call, Nested)
	}
	select {
	case <-o.busy:
		return nil, errLookAgain
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// An outcome says what a call that missed is to do: wait until busy is closed, run eagerly,
// or else capture into the slot that it now has.
type outcome struct {
	busy    <-chan struct{}
	eager   Reason
	evicted []*cacheEntry
}

func (r *Runner) reserve(k key, version, epoch int, preparing bool) (o outcome, _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch e := r.table.keys[k]; {
	case errors.Is(r.refusal, ErrRefused):
		return o, r.refusal
	case r.table.version != version:
		return o, errLookAgain
	case r.table.epoch != epoch: // its step may close over what has been replaced
		return outcome{eager: Invalidated}, nil
	case r.frozen && !preparing:
		return outcome{eager: Frozen}, nil
	case e != nil && e.capturing != nil:
		return outcome{busy: e.capturing}, nil
	case slices.Contains(r.table.fallbacks, k):
		return outcome{eager: Fallback}, nil
	case !preparing && r.table.shortages.skips(k):
		return outcome{eager: LowMemory}, nil
	case r.table.slots < r.cfg.MaxGraphs:
	case preparing:
		return o, invalid("%s has no room for another graph; raise MaxGraphs, which is %d", r.cfg.Name, r.cfg.MaxGraphs)
	default:
		o.evicted = r.evictFor(k)
		if o.evicted == nil {
			return outcome{eager: Full}, nil
		}
	}
	if r.table.keys[k] == nil {
		r.table.keys[k] = new(keyState)
	}
	r.table.keys[k].capturing = make(chan struct{})
	r.table.slots++
	return o, nil
}

func (r *Runner) evictFor(k key) []*cacheEntry {
	if !r.cfg.Evict {
		return nil
	}
	victim := r.evictor.victim(&r.table, k)
	if victim == nil {
		return nil
	}
	r.stats.Evictions++
	return r.table.remove(victim)
}

// release ends a reservation, and frees its slot unless that has been filled.
func (r *Runner) release(k key, filled bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	e := r.table.keys[k]
	close(e.capturing)
	e.capturing = nil
	if !filled {
		r.table.slots--
	}
	r.table.forget(k)
}

// runAndCapture runs the call eagerly, which primes lazy state and gives the result, and then captures it for next
// time.
func (r *Runner) runAndCapture(ctx context.Context, s *platform.Stream, call *Call, k key) ([]*platform.Tensor, error) {
	filled := false
	defer func() { r.release(k, filled) }()
	out, filled, err := r.primeAndCapture(callctx.BeginCapture(r.inLockstep(ctx, "")), s, call, k)
	return out, err
}

// primeAndCapture is runAndCapture within a reservation, and reports whether it has filled that.
func (r *Runner) primeAndCapture(
	ctx context.Context, s *platform.Stream, call *Call, k key,
) (out []*platform.Tensor, filled bool, err error) {
	out, err = call.run(callctx.BeginPriming(ctx), s)
	if err != nil {
		return nil, false, err
	}
	g, err := r.capture(ctx, s, call, k, call.Func)
	if err != nil {
		out, err = r.afterFailure(ctx, s, call, k, out, err)
		return out, false, err
	}
	filled = r.keep(g, call)
	if !filled {
		g.Close()
	}
	return out, filled, nil
}

// capture makes a graph of the call, whose step may have been wrapped. It goes on even if the request gives up.
func (r *Runner) capture(
	ctx context.Context, s *platform.Stream, call *Call, k key, step platform.Step,
) (*cacheEntry, error) {
	g := &cacheEntry{key: k, device: s.Device()}
	graph, err := r.platform.Capture(callctx.Shield(ctx), s, platform.CaptureConfig{
		Name:        call.Op,
		Step:        step,
		Inputs:      call.Inputs,
		Resident:    call.Resident,
		Pool:        r.cfg.Pool,
		Concurrency: r.cfg.Concurrency,
		Pipeline:    r.passes,
		Recheckable: r.cfg.RecheckEvery > 0,
		OnStale:     func() { r.noteStale(g) },
	})
	if err != nil {
		return nil, err
	}
	g.Graph = graph
	return g, nil
}

// keep puts a new graph in the slot that was reserved for it, and reports whether it could.
func (r *Runner) keep(g *cacheEntry, call *Call) bool {
	count, added := r.add(g, call.epoch)
	if added {
		r.log.Info("captured a graph", "op", call.Op, "inputs", describe(call.Inputs),
			"graphs", fmt.Sprintf("%d/%d", count, r.cfg.MaxGraphs), "nodes", g.Info().Nodes)
	}
	return added
}

// describe gives the types and shapes of the first few tensors.
func describe(tensors []*platform.Tensor) string {
	const shown = 8
	words := lo.Map(lo.Slice(tensors, 0, shown), func(t *platform.Tensor, _ int) string { return t.Layout().String() })
	if len(tensors) > shown {
		words = append(words, fmt.Sprintf("and %d more", len(tensors)-shown))
	}
	return strings.Join(words, ", ")
}

func (r *Runner) invalidatedSince(epoch int) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.table.epoch != epoch
}

// add returns how many graphs there now are, unless the runner was invalidated or g went stale during the capture.
func (r *Runner) add(g *cacheEntry, epoch int) (count int, added bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.table.epoch != epoch || g.stale {
		return 0, false
	}
	r.table.add(g)
	r.stats.Captures++
	for _, t := range g.Info().Passes {
		r.stats.PassTimes[t.Pass] += t.Elapsed
	}
	return r.table.recency.Len(), true
}
