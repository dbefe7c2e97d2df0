package platform

import (
	"context"
	"fmt"

	"github.com/reprise/reprise/platform/kernel"
)

// A DriftError reports that a step no longer matches its graph, because a Go value or a tensor that it closes over has
// changed since capture.
type DriftError struct {
	Graph string
	// Site is the line of the first operation that differs or, for an output, of the call.
	Site kernel.Site
	// Difference describes what changed, for people to read.
	Difference string
}

func (e *DriftError) Error() string {
	const advice = "what changes has to be an input or a constant of the call"
	return fmt.Sprintf("%s has drifted from its graph at %v: %s; %s", e.Graph, e.Site, e.Difference, advice)
}

// Recheck records the step again, and returns a [*DriftError] if it differs from what was
// captured. Nothing runs on the device. The graph must have been captured as Recheckable, and
// the tensors are those of [Graph.Replay]. It cannot see inside a foreign function or a Go body.
func (g *Graph) Recheck(ctx context.Context, s *Stream, step Step, inputs, resident []*Tensor) error {
	if err := g.checkStream(ctx, s, inputs); err != nil {
		return err
	}
	in, res, err := s.appendOperands(nil, nil, inputs, resident)
	switch {
	case err != nil:
		return err
	case g.recorded == nil || step == nil:
		return invalid("a recheck needs a step, and a graph that was captured as Recheckable")
	case g.Err() != nil:
		return g.Err()
	case !g.recorded.Serves(in, res):
		return ErrMismatch
	}

	cfg := CaptureConfig{Name: g.recorded.Name, Step: step, Inputs: inputs, Resident: resident}
	rec := s.newRecorder(ctx)
	defer rec.freeConstants()
	err = isolate(func() error {
		_, err := rec.record(ctx, cfg, in, res)
		return err
	})
	if err != nil {
		return fmt.Errorf("recording %s again: %w", cfg.Name, err)
	}
	site, difference := g.recorded.Difference(rec.recording)
	if difference == "" {
		return nil
	}
	if site == (kernel.Site{}) {
		site = kernel.Here()
	}
	return &DriftError{Graph: cfg.Name, Site: site, Difference: difference}
}
