package runner

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/samber/lo"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/driver"
)

// afterFailure decides what a failed capture costs, and returns the call's result. out is from its eager run.
func (r *Runner) afterFailure(
	ctx context.Context, s *platform.Stream, call *Call, k key, out []*platform.Tensor, err error,
) ([]*platform.Tensor, error) {
	// A reload that frees the old weights under a recording is no fault of the step's.
	if r.invalidatedSince(call.epoch) && s.Device().Health() == nil {
		return out, nil
	}
	if errors.Is(err, platform.ErrDisturbed) {
		r.noteDisturbance(k, err)
		if isPreparing(ctx) {
			return nil, errors.Join(err, platform.Free(out...))
		}
		return out, nil
	}
	if r.cfg.FallBackToEager && s.Device().Health() == nil {
		r.fallBack(k)
		r.log.Warn("capture failed; this key will run eagerly", "op", call.Op, "error", err)
		return out, nil
	}
	first := r.fail(err)
	if first {
		r.log.Error("capture failed; later calls will be refused", "op", call.Op, "error", err, "hint", r.cfg.Hint)
	}
	return nil, errors.Join(
		fmt.Errorf("%s: %w after the step ran eagerly, so its writes stand; %s: %w",
			r.cfg.Name, ErrCaptureFailed, r.cfg.Hint, err),
		platform.Free(out...),
	)
}

// maxInvalidations is how many captures of a key may be ended by a sync of the device before the key stays eager. Its
// own foreign function may be what syncs.
const maxInvalidations = 3

func (r *Runner) noteDisturbance(k key, cause error) {
	level, message := slog.LevelDebug, "capture was disturbed; the key's next call will try again"
	r.mu.Lock()
	r.stats.Failed++
	r.disturbances++
	if r.disturbances == 1 {
		level = slog.LevelWarn
	}
	if errors.Is(cause, platform.ErrOutOfMemory) {
		r.table.shortages.note(k)
	}
	if errors.Is(cause, driver.ErrCaptureInvalidated) {
		r.table.disturbed = remember(r.table.disturbed, k)
		if lo.Count(r.table.disturbed, k) >= maxInvalidations {
			r.table.fallbacks = remember(r.table.fallbacks, k)
			level = slog.LevelWarn
			message = "capture keeps being disturbed; this key will run eagerly"
		}
	}
	r.mu.Unlock()
	r.log.Log(context.Background(), level, message, "op", k.step.op, "error", cause)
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
	first = r.refusal == nil
	if first {
		r.refusal = fmt.Errorf("%s: %w; %s: %w", r.cfg.Name, ErrRefused, r.cfg.Hint, cause)
	}
	return first
}

// shortages spaces out the captures of keys that keep running out of memory, since each costs more than its eager run.
// After the first the next call tries again. Then 1, 3, 7 and up to 63 calls are skipped.
type shortages map[key]*shortage

type shortage struct{ gap, skip int }

func (s shortages) note(k key) {
	const maxKeys, maxGap = 256, 63
	if known := s[k]; known != nil {
		known.gap = min(2*known.gap+1, maxGap)
		known.skip = known.gap
		return
	}
	if len(s) == maxKeys {
		clear(s)
	}
	s[k] = new(shortage)
}

// skips counts a call of the key, and reports whether it should not try to capture.
func (s shortages) skips(k key) bool {
	known := s[k]
	if known == nil || known.skip == 0 {
		return false
	}
	known.skip--
	return true
}
