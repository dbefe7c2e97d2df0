package runner

import (
	"cmp"
	"context"

	"github.com/reprise/reprise/internal/callctx"
	"github.com/reprise/reprise/platform"
)

// divergences returns, by why a call will not be captured, the error for a collective in it: one rank
// might capture what another does not. The empty reason is for a call that will be.
func divergences(cfg Config, global *platform.Pool) map[Reason]error {
	var always string
	switch {
	case cfg.Pool == global:
		always = "give it a Pool of its own, from NewPool, or set OwnPool"
	case cfg.Evict:
		always = "turn Evict off"
	case cfg.FallBackToEager:
		always = "turn FallBackToEager off"
	}
	remedies := map[Reason]string{
		Full:        "raise MaxGraphs, since this key would run eagerly",
		Frozen:      "Prepare this key, since it would run eagerly",
		Invalidated: "call Invalidate only between calls",
	}
	errs := map[Reason]error{}
	for _, reason := range append(Reasons(), "") {
		if remedy := cmp.Or(always, remedies[reason]); remedy != "" {
			errs[reason] = invalid("%s cannot run collectives, for its ranks could diverge; %s", cfg.Name, remedy)
		}
	}
	return errs
}

// inLockstep forbids collectives to a call that could make ranks diverge.
func (r *Runner) inLockstep(ctx context.Context, eager Reason) context.Context {
	if err := r.divergences[eager]; err != nil {
		return callctx.ForbidCollectives(ctx, err)
	}
	return ctx
}
