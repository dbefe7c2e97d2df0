package conformance_test

import (
	"errors"
	"regexp"
	"slices"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/conformance"
	"github.com/reprise/reprise/internal/intercept"
	"github.com/reprise/reprise/platform/driver"
)

// A lostEdge is a wait that a spreading driver leaves out. Each is a fault that some release of HIP has.
type lostEdge string

const (
	noEdge     lostEdge = ""
	secondRoot lostEdge = "a second root does not wait for the stream"
	fifthChild lostEdge = "a fifth child does not wait for its parent"
	sideBranch lostEdge = "the stream does not wait for a side branch"
)

// A spreadingDriver runs a graph as HIP does, by spreading its nodes over streams. It takes only launches,
// and no patch.
type spreadingDriver struct {
	driver.Driver
	lost lostEdge
}

func (d spreadingDriver) Open(index int) (driver.Device, error) {
	inner, err := d.Driver.Open(index)
	return spreadingDevice{inner, d.lost}, err
}

type spreadingDevice struct {
	driver.Device
	lost lostEdge
}

func (d spreadingDevice) Capabilities() driver.Capabilities {
	caps := d.Device.Capabilities()
	caps.Graphs = d
	return caps
}

func (d spreadingDevice) BeginCapture() (driver.Capture, error) { return &spreadGraph{device: d}, nil }

// A spreadGraph gives each node a stream, and an event behind it.
type spreadGraph struct {
	device spreadingDevice
	nodes  []*spreadNode
}

type spreadNode struct {
	launch   driver.Launch
	parents  []*spreadNode
	isRoot   bool
	children int
	stream   driver.Stream
	done     driver.Event
}

func (g *spreadGraph) Add(cmd driver.Command, after []driver.Node) (driver.Node, error) {
	n := &spreadNode{launch: *cmd.(*driver.Launch), isRoot: len(after) == 0}
	n.launch.Args = slices.Clone(n.launch.Args)
	n.stream = lo.Must(g.device.NewStream())
	n.done = lo.Must(g.device.NewEvent())
	for _, index := range after {
		parent := g.nodes[index]
		parent.children++
		if g.device.lost != fifthChild || parent.children < 5 {
			n.parents = append(n.parents, parent)
		}
	}
	g.nodes = append(g.nodes, n)
	return driver.Node(len(g.nodes) - 1), nil
}

func (g *spreadGraph) End() (driver.Graph, error) { return g, nil }

func (g *spreadGraph) Abort() error { return g.Close() }

func (g *spreadGraph) Launch(r driver.Replay) error {
	var errs []error
	for _, e := range r.Waits {
		errs = append(errs, r.Stream.Wait(e))
	}
	start := lo.Must(g.device.NewEvent())
	errs = append(errs, r.Stream.Record(start))

	leaves := 0
	for i, n := range g.nodes {
		if n.isRoot && (g.device.lost != secondRoot || i == 0) {
			errs = append(errs, n.stream.Wait(start))
		}
		for _, parent := range n.parents {
			errs = append(errs, n.stream.Wait(parent.done))
		}
		errs = append(errs, n.stream.Submit(&n.launch), n.stream.Record(n.done))
		if n.children > 0 {
			continue
		}
		leaves++
		if g.device.lost != sideBranch || leaves > 1 {
			errs = append(errs, r.Stream.Wait(n.done))
		}
	}

	if r.Record != nil {
		errs = append(errs, r.Stream.Record(r.Record))
	}
	return errors.Join(append(errs, start.Close())...)
}

func (g *spreadGraph) Close() error {
	var errs []error
	for _, n := range g.nodes {
		errs = append(errs, n.done.Close(), n.stream.Close())
	}
	return errors.Join(errs...)
}

func runOneCase(t *testing.T, name string, backend func() driver.Driver) conformance.Result {
	only := regexp.MustCompile("^" + name + "$")
	report, err := conformance.Run(t.Context(), conformance.Config{Driver: backend, Run: only})
	require.NoError(t, err)
	return report.Cases[0]
}

func TestEachLostEdgeIsCaught(t *testing.T) {
	for _, c := range []struct {
		lost             lostEdge
		caughtBy, saying string
	}{
		{secondRoot, "pass/every-root-waits-for-the-stream", "race"},
		{fifthChild, "pass/every-child-waits-for-its-parent", "race"},
		{sideBranch, "pass/stream-waits-for-every-branch", "should have been held up"},
	} {
		t.Run(string(c.lost), func(t *testing.T) {
			run := func(lost lostEdge) conformance.Result {
				return runOneCase(t, c.caughtBy, func() driver.Driver {
					return spreadingDriver{sim.New(sim.Config{Devices: 1}), lost}
				})
			}
			sound := run(noEdge)
			broken := run(c.lost)
			assert.Equal(t, conformance.Pass, sound.Status, sound.Reason)
			assert.Equal(t, conformance.Fail, broken.Status)
			assert.Contains(t, broken.Reason, c.saying)
		})
	}
}

func TestDeclaredLanesAreHonoured(t *testing.T) {
	for _, lanes := range []int{1, 2, 3} {
		names := []string{"device/lanes-as-declared", "pass/branches-run-side-by-side", "pass/random-branches"}
		for _, name := range names {
			result := runOneCase(t, name, func() driver.Driver {
				limit := declaring(func(caps *driver.Capabilities) { caps.MaxLanes = lanes })
				return intercept.Wrap(sim.New(sim.Config{Devices: 1}), limit)
			})
			assert.Equal(t, conformance.Pass, result.Status, "%s in %d lanes: %s", name, lanes, result.Reason)
		}
	}
}
