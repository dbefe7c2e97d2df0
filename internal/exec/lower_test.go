package exec_test

import (
	"slices"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/irtest"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

var read, write = irtest.Read, irtest.Write

// chain is three kernels from an input to an output.
func chain(t *testing.T, elements int) *ir.Graph {
	b := irtest.New(t)
	x := b.Input(elements)
	for _, name := range []string{"first", "middle", "last"} {
		y := b.Temporary(elements)
		b.Launch(name, write(y), read(x))
		x = y
	}
	b.Return(x)
	return b.Graph()
}

func TestLaunchesArePointedAtTheCallersTensors(t *testing.T) {
	f := newFixture(t)
	g := chain(t, 8)
	e := f.compile(g)
	assert.Equal(t, []string{"first after []", "middle after [0]", "last after [1]"}, f.nodes)
	assert.Zero(t, e.Info().CopyBytes)

	in := f.newInputs(g)
	out := f.replay(e, g, in)
	assert.Equal(t, []driver.Node{0, 2}, f.patched)
	assert.Equal(t, in[0].Addr(), f.addresses(0)[1])
	assert.Equal(t, out[0].Addr(), f.addresses(2)[0])
}

func TestOnlyChangedNodesArePatched(t *testing.T) {
	f := newFixture(t)
	g := chain(t, 8)
	e := f.compile(g)
	in := f.newInputs(g)
	f.replay(e, g, in)
	out := f.replay(e, g, in)
	assert.Equal(t, []driver.Node{2}, f.patched, "only the output is new")

	out[0].Ref.Free()
	f.replay(e, g, in)
	assert.Empty(t, f.patched, "the output has the block of the one before")
}

func TestFailedLaunchLeavesNoOutputAndTrustsNoPatch(t *testing.T) {
	f := newFixture(t)
	g := chain(t, 8)
	e := f.compile(g)
	in := f.newInputs(g)
	before := lo.Must(f.stream.Device.MemoryStats())
	f.launchErr = assert.AnError
	require.ErrorIs(t, e.Replay(t.Context(), f.newCall(g, in)), assert.AnError)
	assert.Equal(t, before.InUse, lo.Must(f.stream.Device.MemoryStats()).InUse)

	f.launchErr = nil
	f.replay(e, g, in)
	assert.Equal(t, []driver.Node{0, 2}, f.patched)
}

func TestWithoutNodeUpdateTensorsAreCopiedThroughThePool(t *testing.T) {
	f := newFixture(t, func(caps *driver.Capabilities) { caps.NodeUpdate = false })
	g := chain(t, 8)
	e := f.compile(g)
	want := []string{"CopyMany after []", "first after [0]", "middle after [1]", "last after [2]", "CopyMany after [3]"}
	assert.Equal(t, want, f.nodes)
	assert.Equal(t, 2*8*4, e.Info().CopyBytes)

	in := f.newInputs(g)
	out := f.replay(e, g, in)
	assert.Equal(t, []driver.Addr{in[0].Addr(), f.addresses(1)[1]}, f.addresses(0))
	assert.Equal(t, []driver.Addr{f.addresses(3)[0], out[0].Addr()}, f.addresses(4))
}

func TestOnlyACopyWithinTheDeviceBecomesAKernel(t *testing.T) {
	f := newFixture(t, func(caps *driver.Capabilities) { caps.MaxLanes = 1 })
	b := irtest.New(t)
	x := b.Input(8)
	y := b.Captured(8)
	b.Copy(y, x)
	b.Copy(b.Pinned(8), y)
	f.compile(b.Graph())
	assert.Equal(t, []string{"CopyMany after []", "Copy after [0]"}, f.nodes)
}

func TestEarlyStartIsOnlyBehindOneKernel(t *testing.T) {
	f := newFixture(t)
	b := irtest.New(t)
	x := b.Captured(8)
	b.Launch("root", write(x))
	b.Launch("behind-kernel", write(x))
	b.Fill(x, 0)
	b.Launch("behind-fill", write(x))
	b.Library("blas", write(x))
	b.Launch("behind-library", write(x))
	b.Launch("unwilling", write(x))
	g := b.Graph()
	for _, n := range g.Nodes {
		if n.Kernel != nil {
			n.Kernel.Code = []kernel.Code{{Format: kernel.Source, EarlyStart: n.Kernel.Name != "unwilling"}}
		}
	}
	f.compile(g)
	assert.Equal(t, []string{
		"root after []", "early behind-kernel after [0]", "Fill after [1]", "behind-fill after [2]",
		"foreign blas after [3]", "behind-library after [4]", "unwilling after [5]",
	}, f.nodes)
}

// products multiplies one input by four weights, through add.
func products(t *testing.T, add func(*irtest.Builder, string, ...ir.Arg) int) *ir.Graph {
	b := irtest.New(t)
	x := b.Input(8)
	for range 4 {
		y := b.Temporary(8)
		add(b, "product", read(x), read(b.Captured(8)), write(y))
		b.Return(y)
	}
	return b.Graph()
}

func TestLibraryNodesRunSideBySideBetweenTheCopies(t *testing.T) {
	f := newFixture(t)
	e := f.compile(products(t, (*irtest.Builder).Library))
	branches := slices.Repeat([]string{"foreign product after [0]"}, 4)
	want := slices.Concat([]string{"CopyMany after []"}, branches, []string{"CopyMany after [1 2 3 4]"})
	assert.Equal(t, want, f.nodes)
	assert.Equal(t, 4, e.Info().Lanes)

	e = f.compile(products(t, (*irtest.Builder).Foreign))
	assert.Equal(t, 1, e.Info().Lanes)
}

func TestAssertingGraphCountsItsReplaysLast(t *testing.T) {
	f := newFixture(t)
	g := chain(t, 8)
	g.Nodes[1].Kernel.Asserts = true
	e := f.compile(g)
	assert.Equal(t, 3, e.Info().Nodes, "the counter is not one of the step's nodes")
	require.Len(t, f.commands, 4)
	asserts := f.commands[1].(*driver.Launch).Asserts
	assert.NotZero(t, asserts.Route)
	assert.Equal(t, []driver.Addr{asserts.Replays}, f.addresses(3))
}

func TestGraphIsLoweredAgainWhenItsPoolMoves(t *testing.T) {
	f := newFixture(t)
	small := chain(t, 8)
	e := f.compile(small)
	before := f.addresses(1)
	f.compile(chain(t, 4<<20))
	assert.Equal(t, 3, f.captures)
	assert.NotEqual(t, before, f.addresses(1))

	exec.Vacate(f.pool)
	assert.Zero(t, f.pool.Bytes())
	f.replay(e, small, f.newInputs(small))
	assert.Equal(t, 4, f.captures, "only the graph that is replayed is restored")
}

func TestBreakSplitsTheGraphAndGetsTheRealTensor(t *testing.T) {
	f := newFixture(t)
	b := irtest.New(t)
	x, crossing, y := b.Input(8), b.Temporary(8), b.Temporary(8)
	b.Launch("before", write(crossing), read(x))
	breakNode := b.Foreign("break", read(crossing))
	b.Launch("after", write(y), read(crossing))
	b.Return(y)
	g := b.Graph()
	e := f.compile(g, breakNode)
	assert.Equal(t, 2, f.captures)
	assert.Equal(t, []string{"after after []"}, f.nodes)

	call := f.newCall(g, f.newInputs(g))
	var given driver.Addr
	call.RunBreak = func(_ int, tensors []device.Operand) error {
		given = tensors[0].Addr()
		return nil
	}
	require.NoError(t, e.Replay(t.Context(), call))
	assert.Equal(t, []driver.Addr{call.Outputs[0].Addr(), given}, f.addresses(0))

	call = f.newCall(g, call.Inputs)
	before := lo.Must(f.stream.Device.MemoryStats())
	call.RunBreak = func(int, []device.Operand) error { return assert.AnError }
	require.ErrorIs(t, e.Replay(t.Context(), call), exec.ErrInterrupted)
	assert.Equal(t, before.InUse, lo.Must(f.stream.Device.MemoryStats()).InUse)
}

func TestEveryKindOfNodeHasACommand(t *testing.T) {
	b := irtest.New(t)
	x, y := b.Temporary(8), b.Temporary(8)
	b.Launch("k", write(y))
	b.Copy(y, x)
	b.Fill(y, 0)
	b.Foreign("f", write(y))
	b.Library("l", write(y))
	g := b.Graph()
	bases := []driver.Addr{0x1000, 0x2000}
	for i := range g.Nodes {
		require.Equal(t, ir.Op(i), g.Nodes[i].Op)
		cmd, err := device.Command(&g.Nodes[i], 0, bases)
		require.NoError(t, err)
		assert.Contains(t, slices.Collect(cmd.Ranges()), driver.Range{Addr: 0x2000, Size: 32, Access: kernel.Write})
	}

	g.Nodes[0].Op = ir.Op(len(g.Nodes))
	require.ErrorContains(t, g.Verify(), "its kind is unknown", "a new kind needs a node above")
	_, err := device.Command(&g.Nodes[0], 0, bases)
	assert.ErrorIs(t, err, kernel.ErrInvalid)
}
