package runner

import (
	"context"

	"github.com/reprise/reprise/internal/lockstep"
)

// inLockstep forbids collectives to a call that one rank might capture while another does not.
// eager is why the call will not be captured, if it will not.
func (r *Runner) inLockstep(ctx context.Context, eager Reason) context.Context {
	var remedy string
	switch {
	case r.cfg.Pool == r.platform.GlobalPool():
		remedy = "give it a Pool of its own, from NewPool"
	case r.cfg.Evict:
		remedy = "turn Evict off"
	case r.cfg.FallBackToEager:
		remedy = "turn FallBackToEager off"
	case eager == Full:
		remedy = "raise MaxGraphs, since this key would run eagerly"
	case eager == Frozen:
		remedy = "Prepare this key, since it would run eagerly"
	case eager == Invalidated:
		remedy = "call Invalidate only between calls"
	default:
		return ctx
	}
	return lockstep.Forbid(ctx, invalid("%s cannot run collectives, for its ranks could diverge; %s", r.cfg.Name, remedy))
}
