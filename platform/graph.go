package platform

import (
	"context"
	"fmt"
	"slices"

	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/record"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/pass"
)

// A Graph is a captured step. It can be replayed on any stream of its device,
// from any number of goroutines.
type Graph struct {
	device     *Device
	executable exec.Executable
	spaces     []driver.Space // by output
	breaks     []breakOp
	// recorded is the recording as it was before the passes, and is nil unless the graph is Recheckable.
	recorded *record.Recording
	// outside holds the handles that the step closed over, so that the garbage collector does not free them.
	outside map[*Tensor]struct{}
}

// GraphInfo describes a graph.
type GraphInfo struct {
	Name string
	// Nodes counts the operations that it runs, and Lanes the chains of them that run side by side.
	Nodes, Lanes int
	// Breaks counts its calls of [Scope.Break].
	Breaks int
	// PoolBytes is what it needs of its pool.
	PoolBytes int
	// CopyBytes is what each replay copies in from its inputs and out again. If [Scope.Library] uses large inputs or
	// outputs, this can vary, and is the figure for the latest replay.
	CopyBytes int
	// Passes lists the passes that rewrote it. The caller must not change it.
	Passes []pass.Timing
}

// Info describes the graph.
func (g *Graph) Info() GraphInfo { return GraphInfo(g.executable.Info()) }

// Err returns nil if the graph can be replayed, and otherwise why not: it is
// stale or closed, or its device is lost.
func (g *Graph) Err() error {
	if err := g.device.Health(); err != nil {
		return err
	}
	return g.executable.Err()
}

// Close releases the graph. It does not wait: replays already enqueued still run.
func (g *Graph) Close() { g.executable.Close() }

// Replay enqueues the graph with one launch, or one for each part between breaks, and returns what the step would have:
// outputs that the caller owns, which no later replay changes. If the step writes to an input, the caller's tensor
// changes.
//
// The tensors must have the same signature as those that the graph was captured with (see [AppendSignature]), and
// overlap the tensors that the step closed over in the same way. If not, the error is [ErrMismatch].
func (g *Graph) Replay(ctx context.Context, s *Stream, inputs, resident []*Tensor) ([]*Tensor, error) {
	if err := g.checkStream(ctx, s, inputs); err != nil {
		return nil, err
	}
	if len(g.breaks) > 0 {
		return g.replayAsStep(ctx, s, inputs, resident)
	}
	return g.replay(ctx, s, inputs, resident)
}

// checkStream returns why the graph cannot be replayed on s under ctx, or nil.
func (g *Graph) checkStream(ctx context.Context, s *Stream, inputs []*Tensor) error {
	if err := s.checkNotRecording(ctx, "replayed a graph", inputs...); err != nil {
		return err
	}
	if s.device != g.device {
		return invalid("the graph is on %v, but the work is on %v", g.device, s)
	}
	return nil
}

func (g *Graph) replay(ctx context.Context, s *Stream, inputs, resident []*Tensor) (_ []*Tensor, err error) {
	call := exec.NewCall(s.core)
	defer call.Release()
	call.Inputs, call.Resident, err = s.appendOperands(call.Inputs, call.Resident, inputs, resident)
	if err != nil {
		return nil, err
	}
	out := newTensors(len(g.spaces))
	for _, t := range out {
		call.Outputs = append(call.Outputs, &t.operand)
	}
	parent := scopeOf(ctx)
	call.Assertions = parent.callOn(s.device)
	call.Step = parent.commStep()
	if len(g.breaks) > 0 {
		call.RunBreak = func(i int, tensors []device.Operand) error { return g.breaks[i].replay(parent, tensors) }
	}

	if err := g.executable.Replay(ctx, call); err != nil {
		return nil, err
	}
	for i, t := range out {
		t.device = g.device
		t.space = g.spaces[i]
		t.call = call.Assertions
		t.ownedBy(parent)
	}
	return out, nil
}

// replayAsStep replays a graph with breaks within an eager step, which the breaks are then a part of.
func (g *Graph) replayAsStep(ctx context.Context, s *Stream, inputs, resident []*Tensor) ([]*Tensor, error) {
	if _, _, err := s.appendOperands(nil, nil, inputs, resident); err != nil {
		return nil, err
	}
	replayed := false
	step := func(scope *Scope, in []*Tensor) ([]*Tensor, error) {
		out, err := g.replay(scope.Context(), s, in[:len(inputs)], in[len(inputs):])
		replayed = err == nil
		return out, err
	}
	out, err := s.Run(ctx, step, slices.Concat(inputs, resident)...)
	if err != nil && replayed {
		return nil, fmt.Errorf("%s: %w: %w", g.Info().Name, ErrInterrupted, err)
	}
	return out, err
}
