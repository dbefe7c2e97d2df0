package runner

import (
	"context"
	"errors"

	"github.com/reprise/reprise/internal/callctx"
	"github.com/reprise/reprise/platform"
)

// captureAndReplay serves a new key under [Config.RecordFirst].
func (r *Runner) captureAndReplay(
	ctx context.Context, s *platform.Stream, call *Call, k key,
) ([]*platform.Tensor, error) {
	g, out, err := r.captureFirst(ctx, s, call, k)
	if g == nil {
		return out, err
	}
	if g.discarded.Load() {
		defer g.Close()
	}
	// The key is no longer reserved, so a break may call the runner again. This replay counts as a part of the capture.
	out, err = g.Replay(ctx, s, call.Inputs, call.Resident)
	if err == nil {
		copied := int64(g.Info().CopyBytes)
		r.mu.Lock()
		r.stats.BytesCopied += copied
		r.mu.Unlock()
		return out, nil
	}
	switch {
	case errors.Is(err, platform.ErrInterrupted):
	case errors.Is(err, platform.ErrDisturbed) && !isPreparing(ctx):
		return r.runEagerly(ctx, s, call, LowMemory)
	case errors.Is(err, platform.ErrStale) || errors.Is(err, platform.ErrClosed) && g.discarded.Load():
		return r.runEagerly(ctx, s, call, Invalidated)
	}
	return nil, err
}

// captureFirst captures a call that has not run. It returns the graph, which is marked as discarded if the table would
// not take it. If there is no graph, it returns the call's result instead.
func (r *Runner) captureFirst(
	ctx context.Context, s *platform.Stream, call *Call, k key,
) (*cacheEntry, []*platform.Tensor, error) {
	filled := false
	defer func() { r.release(k, filled) }()
	if err := ctx.Err(); err != nil {
		return nil, nil, err
	}
	ctx = callctx.BeginCapture(r.inLockstep(ctx, ""))
	if isPreparing(ctx) {
		ctx = callctx.SaveMemory(ctx)
	}

	original := call.Func // the closure must not hold call, or every Run would allocate that
	var returned error    // by the step itself, with nothing wrong in its scope
	step := func(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
		out, err := original(s, in)
		if s.Err() == nil {
			returned = err
		}
		return out, err
	}
	g, captureErr := r.capture(ctx, s, call, k, step)
	disturbed := errors.Is(captureErr, platform.ErrDisturbed)
	switch {
	case captureErr == nil:
		filled = r.keep(g, call)
		if !filled {
			g.discarded.Store(true)
		}
		return g, nil, nil
	case returned != nil && !disturbed && !errors.Is(captureErr, platform.ErrUncapturable):
		return nil, nil, returned
	case disturbed && isPreparing(ctx):
		r.noteDisturbance(k, captureErr)
		return nil, nil, captureErr
	}

	// Only an eager run can tell a bad request, which fails that too, from a step that cannot be captured. The step may
	// also have needed that run, or failed by chance, so it gets a second capture. A rank cannot make one by itself.
	if !disturbed && !callctx.HadCollective(ctx) {
		r.log.Debug("recording first failed; the step will run eagerly, and be captured then",
			"op", call.Op, "error", captureErr)
		var out []*platform.Tensor
		var err error
		out, filled, err = r.primeAndCapture(ctx, s, call, k)
		return nil, out, err
	}
	out, err := call.run(callctx.BeginPriming(ctx), s)
	if err != nil {
		return nil, nil, err
	}
	out, err = r.afterFailure(ctx, s, call, k, out, captureErr)
	return nil, out, err
}
