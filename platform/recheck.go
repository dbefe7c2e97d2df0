package platform

import (
	"context"
	"fmt"

	"github.com/reprise/reprise/platform/kernel"
)

// A DriftError is a step that would now do something else than its graph does: a Go value
// or a tensor that it closes over has changed since it was captured.
type DriftError struct {
	Graph string
	// Site is the line of the first operation that differs or, for an output, of the call.
	Site kernel.Site
	// Difference says how, for people.
	Difference string
}

func (e *DriftError) Error() string {
	return fmt.Sprintf("%s has drifted from its graph at %v: %s; what changes has to be an input or a constant of the call",
		e.Graph, e.Site, e.Difference)
}

// Recheck records the step again, and returns a [*DriftError] if it differs from what was
// captured. Nothing runs on the device. The graph must have been captured as Recheckable, and
// the tensors are those of [Graph.Replay]. It cannot see inside a foreign function or a Go body.
func (g *Graph) Recheck(ctx context.Context, s *Stream, step Step, inputs, resident []*Tensor) error {
	operands, err := g.accept(ctx, s, nil, inputs, resident)
	switch {
	case err != nil:
		return err
	case g.recorded == nil || step == nil:
		return invalid("a recheck needs a step, and a graph that was captured as Recheckable")
	case g.Err() != nil:
		return g.Err()
	case !g.recorded.Serves(operands[:len(inputs)], operands[len(inputs):]):
		return ErrMismatch
	}

	rec := s.newRecording(ctx)
	defer rec.releaseConsts()
	if err := isolate(func() error {
		_, err := rec.record(ctx, CaptureConfig{Name: g.info.Name, Step: step, Inputs: inputs, Resident: resident}, operands)
		return err
	}); err != nil {
		return fmt.Errorf("recording %s again: %w", g.info.Name, err)
	}
	site, difference := g.recorded.Difference(rec.graph)
	if difference == "" {
		return nil
	}
	if site == (kernel.Site{}) {
		site = kernel.Here()
	}
	return &DriftError{Graph: g.info.Name, Site: site, Difference: difference}
}
