package platform

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// A Profile says where the time of a graph's replay goes. [Profile.String] is a table, and [Profile.WriteTrace] writes
// a trace for Perfetto.
type Profile struct {
	// Graph describes the graph, and Device is the name of the hardware.
	Graph  GraphInfo
	Device string
	// Timed is false on a simulator, and on a backend that cannot time events. Every time is then zero.
	Timed bool
	// Replay is the device's time for one whole replay, between two events. Unlike the sum of the nodes' times, it
	// includes the start of the graph and its copies in and out, and its lanes run side by side.
	Replay time.Duration
	// Nodes is in an order in which they can run one after another.
	Nodes []ProfiledNode
}

// A ProfiledNode is one node of a [Profile].
type ProfiledNode struct {
	// Label says what it does, as in a dump of the graph.
	Label string
	// Kernel is the name that a vendor's profiler shows. It and Grid are set only for the launch of a kernel.
	Kernel string
	Grid   kernel.Grid
	// Bytes is the size of its tensors, in which a broadcast element counts once. A node may use only a part of that,
	// as a look-up in a table does.
	Bytes int
	// Time is the device's time up to and including the node, less its time up to the node before. So it includes the
	// gap before the node, and leaves out whatever the node does while the one before it is still running.
	Time time.Duration
	// Site is the Go code that recorded it, and Origins has its labels from [WithOrigin], such as the nodes of an ONNX
	// model. A fused node has the site of its first operation, and the origins of them all.
	Site    kernel.Site
	Origins []string
}

// Profile measures the device's time for each of the graph's nodes, with the tensors that [Graph.Replay] would take. It
// runs the beginning of the graph many times, and waits for that, which is a sync. Other work on the device slows it
// down, and shows in its times.
//
// No tensor changes, and failed assertions are not reported: it runs in memory of its own, with a copy of each tensor
// that the graph writes. A graph with breaks, collectives or [Scope.Foreign] is [ErrUnsupported].
func (g *Graph) Profile(ctx context.Context, s *Stream, inputs, resident []*Tensor) (_ *Profile, err error) {
	if err := s.checkNotRecording(ctx, "profiled a graph", inputs...); err != nil {
		return nil, err
	}
	if err := g.checkStream(ctx, s, inputs); err != nil {
		return nil, err
	}
	call := exec.NewCall(s.core)
	defer call.Release()
	call.Inputs, call.Resident, err = s.appendOperands(call.Inputs, call.Resident, inputs, resident)
	if err != nil {
		return nil, err
	}

	var measured *exec.Profile
	err = g.device.hostWait(ctx, "profile", s, nil, func(ctx context.Context) (err error) {
		measured, err = g.executable.Profile(ctx, call)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("profiling %s: %w", g.Info().Name, err)
	}
	profile := &Profile{Graph: g.Info(), Device: g.device.Info().Name, Timed: measured.Timed, Replay: measured.Replay}
	for i := range measured.Nodes {
		profile.Nodes = append(profile.Nodes, profiledNode(&measured.Nodes[i], measured.Times[i]))
	}
	return profile, nil
}

func profiledNode(n *ir.Node, elapsed time.Duration) ProfiledNode {
	node := ProfiledNode{Label: n.Label(), Time: elapsed, Site: n.Site, Origins: slices.Clone(n.Origins)}
	args := n.Args
	if n.Kernel != nil {
		node.Kernel = n.Kernel.Name
		node.Grid = n.Grid
		args = args[:len(n.Kernel.Params)] // a kernel that asserts is given the count of replays too
	}
	var counted []ir.Ref
	for _, arg := range args {
		if arg.Access != 0 && !slices.ContainsFunc(counted, arg.Ref.Equal) {
			counted = append(counted, arg.Ref)
			node.Bytes += distinctBytes(arg.Ref.Layout)
		}
	}
	return node
}

// distinctBytes returns the size of a tensor's elements, without those that a broadcast or a window repeats.
func distinctBytes(layout kernel.Layout) int {
	bytes := layout.DType().Size()
	for d := range layout.Rank() {
		if layout.Stride(d) != 0 {
			bytes *= layout.Dim(d)
		}
	}
	return min(bytes, layout.Span())
}
