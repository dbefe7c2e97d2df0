package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/reprise/reprise/platform"
)

// errLookAgain means that the table has changed since a call looked at it. It
// never leaves Run.
var errLookAgain = errors.New("look again")

// primingKey marks the context of the eager run that precedes a capture. Calls
// made within it are about to become a part of that graph, and need none of their own.
type primingKey struct{}

// miss handles a call that no graph in that version of the table could serve.
func (r *Runner) miss(ctx context.Context, s *platform.Stream, call Call, k key, version int) ([]*platform.Tensor, error) {
	if !r.platform.GlobalPool().Serves(s.Device()) || !r.cfg.Pool.Serves(s.Device()) {
		return nil, fmt.Errorf("%s: %w: the runner, its pool and %v must be of one platform", r.cfg.Name, platform.ErrInvalid, s)
	}
	r.discard(func(g *graph) bool { return errors.Is(g.Err(), platform.ErrStale) })

	busy, reason, err := r.reserve(k, version)
	switch {
	case err != nil:
		return nil, err
	case reason != "":
		return r.runEagerly(ctx, s, &call, reason)
	case busy == nil:
		return r.capture(ctx, s, &call, k)
	}
	select {
	case <-busy:
		return nil, errLookAgain
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// reserve takes a slot for the caller to capture k into, unless it returns
// something else to do: wait, run eagerly, or give up.
func (r *Runner) reserve(k key, version int) (busy <-chan struct{}, _ Reason, _ error) {
	warn := false
	defer func() {
		if warn {
			r.log.Warn("no room for another graph; new keys will run eagerly", "op", k.op, "max", r.cfg.MaxGraphs)
		}
	}()
	r.mu.Lock()
	defer r.mu.Unlock()
	e := r.table.entries[k]
	switch {
	case errors.Is(r.refusal, ErrRefused):
		return nil, "", r.refusal
	case r.table.version != version:
		return nil, "", errLookAgain
	case e != nil && e.capturing != nil:
		return e.capturing, "", nil
	case slices.Contains(r.table.fallbacks, k):
		return nil, Fallback, nil
	case r.table.slots >= r.cfg.MaxGraphs:
		warn, r.warnedFull = !r.warnedFull, true
		return nil, Full, nil
	case e == nil:
		e = new(entry)
		r.table.entries[k] = e
	}
	e.capturing = make(chan struct{})
	r.table.slots++
	return nil, "", nil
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
	out, err := call.run(context.WithValue(ctx, primingKey{}, true), s)
	if err != nil {
		return nil, err
	}

	// One request that gives up now must not count as a failure of the runner.
	g, err := r.platform.Capture(context.WithoutCancel(ctx), s, platform.CaptureConfig{
		Name: call.Op, Step: call.Func, Inputs: call.Inputs, Resident: call.Resident, Pool: r.cfg.Pool, Passes: r.passes,
		Recheckable: r.cfg.RecheckEvery > 0,
	})
	if filled = err == nil; filled {
		r.log.Info("captured a graph", "op", call.Op, "graphs", fmt.Sprintf("%d/%d", r.add(&graph{Graph: g, key: k, device: s.Device()}), r.cfg.MaxGraphs), "nodes", g.Info().Nodes)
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

// add returns how many graphs there now are.
func (r *Runner) add(g *graph) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	e := r.table.entries[g.key]
	e.graphs = append(slices.Clip(e.graphs), g)
	r.table.graphs++
	r.table.version++
	r.stats.Captures++
	for _, t := range g.Info().Passes {
		r.stats.PassTimes[t.Pass] += t.Elapsed
	}
	return r.table.graphs
}

func (r *Runner) fallBack(k key) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.table.fallbacks = append(r.table.fallbacks[max(len(r.table.fallbacks)+1-maxFallbacks, 0):], k)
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
