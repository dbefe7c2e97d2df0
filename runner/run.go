package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/reprise/reprise/internal/callctx"
	"github.com/reprise/reprise/platform"
)

// A Call is one run of a step.
//
// Its key is Op, Constants, the identity of each resident, and each input's shape, strides, type, device, 16-byte
// alignment, and overlap with the other inputs and with the tensors that the step closes over. Func is not part of the
// key.
type Call struct {
	// Op names the step. Different steps need different names.
	Op string
	// Constants holds the Go values that the step depends on, in a struct if there
	// are several. They are compared with ==, except that 0 and -0 differ.
	Constants any
	// Inputs change from call to call. If the step writes to one, the caller's tensor changes.
	Inputs []*platform.Tensor
	// Resident tensors, such as a KV cache, are used in place, and never copied.
	Resident []*platform.Tensor
	// Func is given Inputs, followed by Resident.
	Func platform.Step
	// Buckets, if set, pads the inputs before the key is taken.
	Buckets *Buckets

	epoch int // the table's, when the call began
}

// Run enqueues the call on a stream, by replay if it can, and returns outputs that
// the caller owns. It does not wait for the device. While one call captures a key,
// others with that key wait for it.
func (r *Runner) Run(ctx context.Context, s *platform.Stream, call Call) ([]*platform.Tensor, error) {
	lastGraph, epoch, err := r.enter()
	if err != nil {
		return nil, err
	}
	defer r.calls.Done()

	// Work on a copy. While a panic runs the caller's deferred calls, Go 1.26 scans the first argument on the stack
	// again if its address was taken, though what it points to may have been collected. That is fatal.
	own := call
	own.epoch = epoch
	if err := own.validate(ctx, s); err != nil {
		return nil, fmt.Errorf("%s: %w", r.cfg.Name, err)
	}
	if own.Buckets != nil {
		return r.runInBucket(ctx, s, &own)
	}
	return r.serve(ctx, s, lastGraph, &own)
}

// serve runs a valid call on its inputs as they are. lastGraph is the graph to try first, or nil.
func (r *Runner) serve(
	ctx context.Context, s *platform.Stream, lastGraph *cacheEntry, call *Call,
) ([]*platform.Tensor, error) {
	if lastGraph != nil && lastGraph.device != s.Device() {
		lastGraph = nil
	}
	reason := call.eagerReason(ctx)
	if lastGraph == nil && reason != Nested { // a graph on the device shows that the settings allow graphs
		reason = cmp.Or(r.eagerSetting(s), reason)
	}
	if reason != "" {
		return r.runEagerly(ctx, s, call, reason)
	}
	step := stepKey{call.Op, call.Constants, negativeZeros(call.Constants)}
	// A graph checks its own tensors, so a run of calls with one key needs no look-up.
	if lastGraph != nil && lastGraph.key.step == step {
		out, served, err := r.replay(ctx, s, call, lastGraph)
		if served {
			return out, err
		}
	}
	signature, err := platform.AppendSignature(make([]byte, 0, 256), s, call.Inputs, call.Resident)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", r.cfg.Name, err)
	}

	for {
		var graphs []*cacheEntry
		r.mu.Lock()
		if e := r.table.keys[key{step, string(signature)}]; e != nil {
			graphs = e.graphs
		}
		version := r.table.version
		r.mu.Unlock()

		for _, g := range graphs {
			out, served, err := r.replay(ctx, s, call, g)
			if served {
				return out, err
			}
		}
		out, err := r.miss(ctx, s, call, key{step, string(signature)}, version)
		if !errors.Is(err, errLookAgain) {
			return out, err
		}
	}
}

// enter counts a call in, and returns the graph of the last two hits, if they had one.
func (r *Runner) enter() (lastGraph *cacheEntry, epoch int, _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.refusal == nil {
		r.calls.Add(1)
	}
	return r.table.lastGraph, r.table.epoch, r.refusal
}

func (c *Call) validate(ctx context.Context, s *platform.Stream) error {
	switch {
	case ctx == nil:
		return invalid("the context is nil")
	case s.Device() == nil:
		return invalid("the stream is nil, or does not come from NewStream")
	case c.Func == nil:
		return invalid("the call has no Func")
	case c.Op == "":
		return invalid("the call has no Op to tell its step from others")
	case !equalsItself(c.Constants):
		return invalid("constants of type %v cannot be a key: they must be comparable, and hold no NaN",
			reflect.TypeOf(c.Constants))
	}
	return nil
}

// eagerReason returns why the call itself cannot be replayed, or "".
func (c *Call) eagerReason(ctx context.Context) Reason {
	switch {
	case callctx.IsPriming(ctx) || platform.Recording(ctx, c.Inputs...):
		return Nested
	case len(c.Resident) > 0 && platform.Recording(ctx, c.Resident...):
		return Nested
	case len(c.Inputs)+len(c.Resident) == 0:
		return NoInputs
	case slices.ContainsFunc(c.Inputs, (*platform.Tensor).IsPinned):
		return HostInputs
	}
	return ""
}

// eagerSetting returns why no call on the stream's device can be replayed, or "".
func (r *Runner) eagerSetting(s *platform.Stream) Reason {
	switch {
	case r.cfg.Capture == platform.Off:
		return CaptureOff
	case s.Device().Debug().SyncLaunches == platform.On:
		return SyncLaunches
	case s.Capabilities().Graphs == nil:
		return Unsupported
	}
	return ""
}

func (r *Runner) runEagerly(
	ctx context.Context, s *platform.Stream, call *Call, reason Reason,
) ([]*platform.Tensor, error) {
	r.mu.Lock()
	r.stats.Eager[reason]++
	first := r.stats.Eager[reason] == 1
	r.mu.Unlock()
	if first {
		r.warnOfEager(reason, call.Op)
	}
	return call.run(r.inLockstep(ctx, reason), s)
}

func (r *Runner) warnOfEager(reason Reason, op string) {
	switch reason {
	case Full:
		r.log.Warn("no room for another graph; new keys will run eagerly", "op", op, "max", r.cfg.MaxGraphs)
	case Frozen:
		r.log.Warn("a key that was not prepared runs eagerly, since the runner is frozen", "op", op)
	case HostInputs:
		r.log.Warn("a call with a pinned input runs eagerly; copy it to the device, or make it a resident", "op", op)
	case LowMemory:
		r.log.Warn("there is no memory for a graph's pool, so its calls run eagerly for now", "op", op)
	}
}

func (c *Call) run(ctx context.Context, s *platform.Stream) ([]*platform.Tensor, error) {
	if len(c.Resident) == 0 {
		return s.Run(ctx, c.Func, c.Inputs...)
	}
	return s.Run(ctx, c.Func, slices.Concat(c.Inputs, c.Resident)...)
}

// replay reports whether its result is the call's, or another graph is needed.
func (r *Runner) replay(
	ctx context.Context, s *platform.Stream, call *Call, g *cacheEntry,
) (out []*platform.Tensor, served bool, err error) {
	if r.dueForRecheck(g) {
		err = g.Recheck(ctx, s, call.Func, call.Inputs, call.Resident)
	}
	if err == nil {
		out, err = g.Replay(ctx, s, call.Inputs, call.Resident)
	}
	switch {
	case err == nil:
		r.countHit(g)
		return out, true, nil
	case errors.Is(err, platform.ErrInterrupted):
		return nil, true, err
	case errors.Is(err, platform.ErrMismatch) || errors.Is(err, platform.ErrStale) || g.discarded.Load():
		return nil, false, err
	case errors.Is(err, platform.ErrDisturbed):
		out, err = r.runEagerly(ctx, s, call, LowMemory)
	}
	return out, true, err
}

func (r *Runner) dueForRecheck(g *cacheEntry) bool {
	if r.cfg.RecheckEvery == 0 {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return (g.hits+1)%r.cfg.RecheckEvery == 0
}

func (r *Runner) countHit(g *cacheEntry) {
	copied := int64(g.Info().CopyBytes)
	r.mu.Lock()
	r.table.noteHit(g)
	r.stats.Hits++
	r.stats.BytesCopied += copied
	first := r.stats.Hits == 1
	r.mu.Unlock()
	if first {
		r.log.Info("first replay", "op", g.Info().Name)
	}
}
