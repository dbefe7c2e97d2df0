package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/internal/priming"
	"github.com/reprise/reprise/platform"
)

// errLookAgain means that the table has changed since a call looked at it. It
// never leaves Run.
var errLookAgain = errors.New("look again")

// miss handles a call that no graph in that version of the table could serve.
func (r *Runner) miss(ctx context.Context, s *platform.Stream, call Call, k key, version int) ([]*platform.Tensor, error) {
	if !r.platform.GlobalPool().Serves(s.Device()) || !r.cfg.Pool.Serves(s.Device()) {
		return nil, fmt.Errorf("%s: %w: the runner, its pool and %v must be of one platform", r.cfg.Name, platform.ErrInvalid, s)
	}
	r.discard(func(g *graph) bool { return errors.Is(g.Err(), platform.ErrStale) })

	o, err := r.reserve(k, version, call.epoch, ctx.Value(preparingKey{}) != nil)
	closeAll(o.evicted)
	switch {
	case err != nil:
		return nil, err
	case o.eager != "":
		r.warnOnce(o.eager, call.Op)
		return r.runEagerly(ctx, s, &call, o.eager)
	case o.busy == nil:
		return r.capture(ctx, s, &call, k)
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
	evicted []*graph
}

func (r *Runner) reserve(k key, version, epoch int, preparing bool) (o outcome, _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch e := r.table.entries[k]; {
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
	case r.table.slots < r.cfg.MaxGraphs:
	case preparing:
		return o, invalid("%s has no room for another graph; raise MaxGraphs, which is %d", r.cfg.Name, r.cfg.MaxGraphs)
	default:
		if o.evicted = r.evictFor(k); o.evicted == nil {
			return outcome{eager: Full}, nil
		}
	}
	if r.table.entries[k] == nil {
		r.table.entries[k] = new(entry)
	}
	r.table.entries[k].capturing = make(chan struct{})
	r.table.slots++
	return o, nil
}

func (r *Runner) evictFor(k key) []*graph {
	if !r.cfg.Evict {
		return nil
	}
	victim := r.evictor.victim(&r.table, k)
	if victim == nil {
		return nil
	}
	r.stats.Evictions++
	return r.table.remove(func(g *graph) bool { return g == victim })
}

func (r *Runner) warnOnce(reason Reason, op string) {
	r.mu.Lock()
	first := !r.warned[reason]
	r.warned[reason] = true
	r.mu.Unlock()
	switch {
	case first && reason == Full:
		r.log.Warn("no room for another graph; new keys will run eagerly", "op", op, "max", r.cfg.MaxGraphs)
	case first && reason == Frozen:
		r.log.Warn("a key that was not prepared runs eagerly, since the runner is frozen", "op", op)
	}
}

// release ends a reservation, and frees its slot unless that has been filled.
func (r *Runner) release(k key, filled bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	e := r.table.entries[k]
	close(e.capturing)
	e.capturing = nil
	if !filled {
		r.table.slots--
	}
	r.table.forget(k)
}

// capture runs the call eagerly, which primes lazy state and gives the result, and
// then captures it for next time.
func (r *Runner) capture(ctx context.Context, s *platform.Stream, call *Call, k key) ([]*platform.Tensor, error) {
	filled := false
	defer func() { r.release(k, filled) }()
	out, err := call.run(priming.Begin(r.inLockstep(ctx, "")), s)
	if err != nil {
		return nil, err
	}

	// One request that gives up now must not count as a failure of the runner.
	g, err := r.platform.Capture(context.WithoutCancel(ctx), s, platform.CaptureConfig{
		Name: call.Op, Step: call.Func, Inputs: call.Inputs, Resident: call.Resident, Pool: r.cfg.Pool, Pipeline: r.passes,
		Recheckable: r.cfg.RecheckEvery > 0,
	})
	if err == nil {
		var count int
		if count, filled = r.add(&graph{Graph: g, key: k, device: s.Device()}, call.epoch); filled {
			r.log.Info("captured a graph", "op", call.Op, "graphs", fmt.Sprintf("%d/%d", count, r.cfg.MaxGraphs), "nodes", g.Info().Nodes)
		} else {
			g.Close()
		}
		return out, nil
	}
	// A reload that frees the old weights under a recording is no fault of the step's.
	if r.invalidatedSince(call.epoch) && s.Device().Health() == nil {
		return out, nil
	}
	if errors.Is(err, platform.ErrDisturbed) {
		if r.countDisturbance(k) < maxDisturbances {
			r.log.Warn("capture was disturbed; the key's next call will try again", "op", call.Op, "error", err)
			return out, nil
		}
		r.log.Warn("capture keeps being disturbed; this key will run eagerly", "op", call.Op, "error", err)
		return out, nil
	}
	if r.cfg.FallBackToEager && s.Device().Health() == nil {
		r.fallBack(k)
		r.log.Warn("capture failed; this key will run eagerly", "op", call.Op, "error", err)
		return out, nil
	}
	if first := r.fail(err); first {
		r.log.Error("capture failed; later calls will be refused", "op", call.Op, "error", err, "hint", r.cfg.Hint)
	}
	return nil, errors.Join(
		fmt.Errorf("%s: %w after the step ran eagerly, so its writes stand; %s: %w", r.cfg.Name, ErrCaptureFailed, r.cfg.Hint, err),
		platform.Free(out...),
	)
}

func (r *Runner) invalidatedSince(epoch int) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.table.epoch != epoch
}

// add returns how many graphs there now are, unless the runner was invalidated during the capture.
func (r *Runner) add(g *graph, epoch int) (count int, added bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.table.epoch != epoch {
		return 0, false
	}
	r.table.clock++
	g.used = r.table.clock
	e := r.table.entries[g.key]
	e.graphs = append(slices.Clip(e.graphs), g)
	r.table.graphs++
	r.table.version++
	r.stats.Captures++
	for _, t := range g.Info().Passes {
		r.stats.PassTimes[t.Pass] += t.Elapsed
	}
	return r.table.graphs, true
}

// maxDisturbances is how many captures of a key may be disturbed before it stays eager. Its own foreign function may
// be what disturbs them.
const maxDisturbances = 3

// countDisturbance returns how often the key's capture has been disturbed.
func (r *Runner) countDisturbance(k key) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stats.Failed++
	r.table.disturbed = remember(r.table.disturbed, k)
	count := lo.Count(r.table.disturbed, k)
	if count >= maxDisturbances {
		r.table.fallbacks = remember(r.table.fallbacks, k)
	}
	return count
}

func (r *Runner) fallBack(k key) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.table.fallbacks = remember(r.table.fallbacks, k)
	r.stats.Failed++
}

func (r *Runner) fail(cause error) (first bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stats.Failed++
	if first = r.refusal == nil; first {
		r.refusal = fmt.Errorf("%s: %w; %s: %w", r.cfg.Name, ErrRefused, r.cfg.Hint, cause)
	}
	return first
}
