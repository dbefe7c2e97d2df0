package runner

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/reprise/reprise/internal/callctx"
	"github.com/reprise/reprise/platform"
)

var errProfiledCollective = fmt.Errorf("%w: one rank cannot profile a step that has collectives",
	platform.ErrUnsupported)

// Profile returns the [platform.Graph.Profile] of the graph that would serve the call, in its bucket if it has
// [Buckets]. It waits for the device, and changes neither the call's tensors nor the runner.
//
// It records the step once more, without an eager run, so a step that sets something up on its first run must have had
// that run. A call that can only run eagerly, as on the cpu backend, is [platform.ErrUnsupported].
func (r *Runner) Profile(ctx context.Context, s *platform.Stream, call Call) (*platform.Profile, error) {
	_, _, err := r.enter()
	if err != nil {
		return nil, err
	}
	defer r.calls.Done()
	own := call // see Run
	profile, err := r.profile(ctx, s, &own)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", r.cfg.Name, err)
	}
	return profile, nil
}

func (r *Runner) profile(ctx context.Context, s *platform.Stream, call *Call) (*platform.Profile, error) {
	if err := call.validate(ctx, s); err != nil {
		return nil, err
	}
	if call.Buckets != nil {
		copies, err := call.padForProfile(ctx, s)
		if err != nil {
			return nil, err
		}
		defer func() { _ = platform.Free(copies...) }() // nothing else can have freed them
	}
	if reason := cmp.Or(r.eagerSetting(s), call.eagerReason(ctx)); reason != "" {
		return nil, errNoGraph(call.Op, reason)
	}

	// A pool of its own leaves the runner's graphs where they are.
	graph, err := r.platform.Capture(callctx.ForbidCollectives(ctx, errProfiledCollective), s, platform.CaptureConfig{
		Name:     call.Op,
		Step:     call.Func,
		Inputs:   call.Inputs,
		Resident: call.Resident,
		Pool:     r.platform.NewPool(),
		Pipeline: r.passes,
	})
	if err != nil {
		return nil, err
	}
	defer graph.Close()
	return graph.Profile(ctx, s, call.Inputs, call.Resident)
}

func errNoGraph(op string, reason Reason) error {
	return fmt.Errorf("%w: %s has no graph to profile, since it runs eagerly (%s)", platform.ErrUnsupported, op, reason)
}

// padForProfile replaces the inputs that the call's bucket would copy, and returns the copies.
func (c *Call) padForProfile(ctx context.Context, s *platform.Stream) ([]*platform.Tensor, error) {
	p, err := c.measure()
	if err != nil {
		return nil, err
	}
	if !p.chooseSizes() {
		return nil, errNoGraph(c.Op, Oversize)
	}
	pads := slices.DeleteFunc(slices.Clone(p.pads), func(pad paddedInput) bool { return !p.needsCopy(pad) })
	copies, err := p.copyInputs(ctx, s, pads)
	if err != nil {
		return nil, err
	}
	c.Inputs = slices.Clone(c.Inputs)
	for i, pad := range pads {
		c.Inputs[pad.index] = copies[i]
	}
	return copies, nil
}
