package exec

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/ir"
)

// A small kernel takes no longer than the events around it would, and repeating it would warm its caches and change its
// data. So a node's time is a difference: how much longer a probe takes that ends with the node, than one that stops
// just before it.
//
// A probe is a short graph that is timed between two events. It follows a lead-in, which is not timed: a graph that
// restores the data and then runs all the earlier nodes. Together they are the beginning of a real replay. The probes
// of one window of nodes share a lead-in, which keeps them short, and so keeps the noise of the earlier nodes out.
const (
	windowNodes = 16
	// A lead-in is padded to this many nodes, so that the device is still busy with it when the host has enqueued the
	// probe. Otherwise the probe's time would include the host's.
	leadInNodes = 96
	// Each probe begins with some padding too, so that even the one that stops before the first node is a graph like
	// the others.
	probePadding = 2

	// A probe's time is the median of several rounds: as many as fit in its share of the budget, within these bounds.
	fewestRounds  = 3
	mostRounds    = 21
	profileBudget = time.Second
)

// A Profile has a graph's nodes, and the device's time for each.
type Profile struct {
	// Nodes must not be changed.
	Nodes []ir.Node
	// Timed is false if the device has no real clock. Times is by node.
	Timed  bool
	Times  []time.Duration
	Replay time.Duration
}

func (s *segmented) Profile(context.Context, *Call) (*Profile, error) {
	return nil, fmt.Errorf("%w: it has breaks, whose Go code cannot be run again and again; profile each part",
		driver.ErrUnsupported)
}

func (g *native) Profile(ctx context.Context, call *Call) (*Profile, error) {
	if err := g.checkProfilable(call); err != nil {
		return nil, err
	}
	nodes := g.rec.Nodes[:g.info.Nodes] // without the one that counts replays
	caps := g.device.Caps
	profile := &Profile{Nodes: nodes, Timed: caps.Timer != nil && !caps.Simulated}
	profile.Times = make([]time.Duration, len(nodes))
	if !profile.Timed || len(nodes) == 0 {
		return profile, nil
	}

	box := &sandbox{graph: g, stream: call.Stream}
	defer box.close()
	if err := box.open(ctx, call.Inputs); err != nil {
		return nil, err
	}
	windows := (len(nodes) + windowNodes - 1) / windowNodes
	share := profileBudget / time.Duration(1+windows)
	var err error
	profile.Replay, err = box.timeReplay(ctx, share)
	if err != nil {
		return nil, err
	}
	for first := 0; first < len(nodes); first += windowNodes {
		window := profile.Times[first:min(first+windowNodes, len(nodes))]
		if err := box.timeWindow(ctx, first, window, share); err != nil {
			return nil, err
		}
	}
	return profile, nil
}

func (g *native) checkProfilable(call *Call) error {
	if err := g.Err(); err != nil {
		return err
	}
	if !g.rec.Serves(call.Inputs, call.Resident) {
		return ErrMismatch
	}
	if g.hasCollectives() {
		return fmt.Errorf("%w: it has collectives, which one rank cannot run without the others", driver.ErrUnsupported)
	}
	for i := range g.rec.Nodes {
		if n := &g.rec.Nodes[i]; n.External() && n.Anchored() {
			return fmt.Errorf("%w: %s at %v may have effects that it does not declare, so it cannot be run again and "+
				"again; if it has none, enqueue it with Scope.Library", driver.ErrUnsupported, n.Label(), n.Site)
		}
	}
	return nil
}

// timeReplay times the whole graph as it was last replayed, with its lanes and its copies in and out.
func (s *sandbox) timeReplay(ctx context.Context, budget time.Duration) (time.Duration, error) {
	defer s.dropGraphs()
	leadIn, err := s.lowerChain(ctx, func(c *chain) {
		c.restore()
		c.pad(leadInNodes)
	})
	if err != nil {
		return 0, err
	}
	whole, err := s.lower(ctx, func(b *builder, capture driver.Capture) error {
		b.fix(fixedSet(s.graph.lastFixed.Load()), s.bindings)
		return b.build(capture)
	})
	if err != nil {
		return 0, err
	}
	times, err := s.medianTimes(ctx, leadIn, []driver.Graph{whole}, budget)
	if err != nil {
		return 0, err
	}
	return times[0], nil
}

// timeWindow fills in the times of the nodes from first on.
func (s *sandbox) timeWindow(ctx context.Context, first int, times []time.Duration, budget time.Duration) error {
	defer s.dropGraphs()
	// The probes begin one node sooner, so that the first has a kernel before it to overlap with.
	from := max(first-1, 0)
	leadIn, err := s.lowerChain(ctx, func(c *chain) {
		c.restore()
		c.pad(leadInNodes - from)
		c.copyInputsIn()
		c.run(0, from)
	})
	if err != nil {
		return err
	}
	probes := make([]driver.Graph, 1+len(times))
	for i := range probes {
		probes[i], err = s.lowerChain(ctx, func(c *chain) {
			c.pad(probePadding)
			c.run(from, first+i)
		})
		if err != nil {
			return err
		}
	}
	totals, err := s.medianTimes(ctx, leadIn, probes, budget)
	if err != nil {
		return err
	}
	// A probe that took longer than the next was disturbed. Lowering its time keeps the window's sum, which turning a
	// negative difference into zero would not.
	for i := range slices.Backward(times) {
		totals[i] = min(totals[i], totals[i+1])
		times[i] = totals[i+1] - totals[i]
	}
	return nil
}

// medianTimes returns the time of each probe. The probes take turns, so that a change of the device's clock speed
// affects them alike.
func (s *sandbox) medianTimes(
	ctx context.Context, leadIn driver.Graph, probes []driver.Graph, budget time.Duration,
) ([]time.Duration, error) {
	samples := make([][]time.Duration, len(probes))
	deadline := time.Now().Add(budget)
	for round := 0; round < fewestRounds || round < mostRounds && time.Now().Before(deadline); round++ {
		times, err := s.timeRound(ctx, leadIn, probes)
		if err != nil {
			return nil, err
		}
		for i, elapsed := range times {
			samples[i] = append(samples[i], elapsed)
		}
	}
	medians := make([]time.Duration, len(probes))
	for i := range samples {
		slices.Sort(samples[i])
		medians[i] = samples[i][(len(samples[i])-1)/2]
	}
	return medians, nil
}

// timeRound enqueues each probe once, behind the lead-in, and waits for them all.
func (s *sandbox) timeRound(ctx context.Context, leadIn driver.Graph, probes []driver.Graph) ([]time.Duration, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	var stamps []*order.Timestamp // one before each probe, and one after it
	defer func() {
		for _, stamp := range stamps {
			stamp.Release()
		}
	}()
	for _, probe := range probes {
		for _, graph := range []driver.Graph{leadIn, probe} {
			if err := s.launch(ctx, graph); err != nil {
				return nil, err
			}
			stamp, err := s.stream.Order.RecordTime(ctx, order.Job{})
			if err != nil {
				return nil, err
			}
			stamps = append(stamps, stamp)
		}
	}
	if err := stamps[len(stamps)-1].Fence.Wait(ctx); err != nil {
		return nil, err
	}

	var times []time.Duration
	for pair := range slices.Chunk(stamps, 2) {
		elapsed, err := pair[1].Since(pair[0])
		if err != nil {
			return nil, err
		}
		times = append(times, elapsed)
	}
	return times, nil
}
