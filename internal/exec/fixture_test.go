package exec_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/intercept"
	"github.com/reprise/reprise/internal/record"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/pass"
)

// A fixture lowers graphs for a driver that does nothing, and keeps what the driver is told.
type fixture struct {
	t      *testing.T
	stream *device.Stream
	pool   *exec.Pool

	// nodes describes each node of the last capture, and commands holds them.
	nodes    []string
	commands []driver.Command
	captures int
	// graphs counts the driver's graphs that are open.
	graphs int
	// onAdd, if set, is called as each node is captured.
	onAdd func()
	// patched lists the nodes that the last launch patched.
	patched []driver.Node

	concurrency int
	// busy keeps the device's work from finishing.
	busy                            bool
	launchErr, captureErr, allocErr error
	log                             rig.Log
}

// newFixture opens a device that can patch launches and start them early, unless adjust says otherwise.
func newFixture(t *testing.T, adjust ...func(*driver.Capabilities)) *fixture {
	f := &fixture{t: t}
	hook := func(c *intercept.Call, do func() error) error {
		err := do()
		switch c.Method {
		case intercept.Open:
			c.Capabilities.GoBodies = true
			c.Capabilities.EarlyStart = true
			for _, change := range adjust {
				change(&c.Capabilities)
			}
		case intercept.BeginCapture:
			f.captures++
			f.nodes, f.commands = nil, nil
			return f.captureErr
		case intercept.Alloc:
			return f.allocErr
		case intercept.Done:
			c.Done = !f.busy
		case intercept.End:
			f.graphs++
		case intercept.CloseGraph:
			f.graphs--
		case intercept.Add:
			if f.onAdd != nil {
				f.onAdd()
			}
			c.Node = driver.Node(len(f.nodes))
			f.nodes = append(f.nodes, fmt.Sprint(describe(c.Command), " after ", c.After))
			f.commands = append(f.commands, c.Command)
		case intercept.Launch:
			f.patched = f.patched[:0]
			for _, p := range c.Replay.Patches {
				f.patched = append(f.patched, p.Node)
			}
			return f.launchErr
		}
		return err
	}
	native := lo.Must(intercept.Wrap(rig.Null(), hook).Open(0))
	d := device.New(native, device.Config{Name: "null:0", Logger: f.log.Logger(), StoredFailures: 1})
	f.stream = lo.Must(d.NewStream())
	f.pool = exec.NewPool(d)
	return f
}

func describe(cmd driver.Command) string {
	switch c := cmd.(type) {
	case *driver.Launch:
		return lo.Ternary(c.Early, "early ", "") + c.Kernel.Name
	case *driver.Foreign:
		return "foreign " + c.Name
	default:
		return strings.TrimPrefix(fmt.Sprintf("%T", cmd), "*driver.")
	}
}

func (f *fixture) allocate(space driver.Space, size int) *device.Operand {
	return new(lo.Must(f.stream.NewOperand(f.t.Context(), space, device.BytesLayout(size))))
}

// newInputs allocates storage for each input of g.
func (f *fixture) newInputs(g *ir.Graph) []*device.Operand {
	return lo.FilterMap(g.Buffers, func(b ir.Buffer, _ int) (*device.Operand, bool) {
		if b.Kind != ir.Input {
			return nil, false
		}
		return f.allocate(driver.DeviceSpace, b.Size), true
	})
}

// compile lowers g, whose inputs must be its first buffers, with no passes. The nodes that breaks lists are breaks.
func (f *fixture) compile(g *ir.Graph, breaks ...int) exec.Executable {
	inputs := f.newInputs(g)
	rec, _ := record.New(g.Name, inputs, nil)
	for _, b := range g.Buffers[len(inputs):] {
		if b.Kind == ir.Captured {
			rec.Capture(*f.allocate(lo.Ternary(b.Pinned, driver.PinnedSpace, driver.DeviceSpace), b.Size))
		} else {
			rec.NewBuffer(b.Kind, b.Size)
		}
	}
	for i, n := range g.Nodes {
		add := lo.Ternary(lo.Contains(breaks, i), rec.AddBreak, rec.Add)
		require.NoError(f.t, add(n))
	}
	rec.Finish(g.Outputs)

	names := lo.Map(pass.Default(), func(p pass.Pass, _ int) string { return p.Name() })
	passes := lo.Must(pass.NewManager(pass.Config{Disable: names}))
	opts := exec.Options{Pool: f.pool, Passes: passes, Concurrency: f.concurrency, Inputs: inputs}
	return lo.Must(exec.Compile(f.t.Context(), f.stream, rec, opts))
}

func (f *fixture) newCall(g *ir.Graph, inputs []*device.Operand) *exec.Call {
	outputs := lo.Times(len(g.Outputs), func(int) *device.Operand { return new(device.Operand) })
	return &exec.Call{Stream: f.stream, Inputs: inputs, Outputs: outputs}
}

// replay returns the outputs of a replay of e, which was compiled from g.
func (f *fixture) replay(e exec.Executable, g *ir.Graph, inputs []*device.Operand) []*device.Operand {
	call := f.newCall(g, inputs)
	require.NoError(f.t, e.Replay(f.t.Context(), call))
	return call.Outputs
}

// addresses returns the tensors that a node of the last capture now points at.
func (f *fixture) addresses(node int) (addrs []driver.Addr) {
	for r := range f.commands[node].Ranges() {
		addrs = append(addrs, r.Addr)
	}
	return addrs
}
