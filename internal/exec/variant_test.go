package exec_test

import (
	"runtime"
	"slices"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/irtest"
	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/ir"
)

// Three copies of a tensor of this length cost more than a lowering, and two cost less.
const huge, hugeBytes = 16 << 20, 64 << 20

// A transform is a compiled graph whose one node is a library's, from a huge input to a huge output.
type transform struct {
	*fixture
	exec.Executable
	graph *ir.Graph
}

func newTransform(t *testing.T) transform {
	b := irtest.New(t)
	x, y := b.Input(huge), b.Temporary(huge)
	b.Library("fft", read(x), write(y))
	b.Return(y)
	f := newFixture(t)
	return transform{fixture: f, Executable: f.compile(b.Graph()), graph: b.Graph()}
}

func (tr transform) inputs(n int) []*device.Operand {
	return lo.Times(n, func(int) *device.Operand { return tr.allocate(driver.DeviceSpace, hugeBytes) })
}

// rotate replays each input that many times, in turn. It returns how many tensors the last round copied.
func (tr transform) rotate(rounds int, inputs ...*device.Operand) (copied int) {
	for range rounds {
		copied = 0
		for i := range inputs {
			tr.replay(tr.Executable, tr.graph, inputs[i:i+1])[0].Ref.Free()
			copied += tr.Info().CopyBytes / hugeBytes
		}
	}
	return copied
}

func TestVariantUsesTheCallersTensorsAndHasNoCopies(t *testing.T) {
	tr := newTransform(t)
	in := tr.inputs(1)
	assert.Equal(t, 2, tr.rotate(2, in...), "the copies have not yet cost as much as a lowering")
	assert.Equal(t, 1, tr.captures)

	out := tr.replay(tr.Executable, tr.graph, in)
	assert.Equal(t, []string{"foreign fft after []"}, tr.nodes)
	assert.Equal(t, []driver.Addr{in[0].Addr(), out[0].Addr()}, tr.addresses(0))
	assert.Zero(t, tr.Info().CopyBytes)

	tr.replay(tr.Executable, tr.graph, in)
	assert.Equal(t, 2*hugeBytes, tr.Info().CopyBytes, "the variant's output is still the caller's")
}

func TestVariantStillPatchesAndCopiesTheOtherTensors(t *testing.T) {
	b := irtest.New(t)
	x, small, y, z := b.Input(huge), b.Input(8), b.Temporary(huge), b.Temporary(huge)
	b.Library("fft", read(x), read(small), write(y))
	b.Launch("add", write(z), read(x), read(y))
	b.Return(z)
	g := b.Graph()
	f := newFixture(t)
	e := f.compile(g)
	in := f.newInputs(g)
	var out []*device.Operand
	for range 8 {
		in[1] = f.allocate(driver.DeviceSpace, 32)
		out = f.replay(e, g, in)
	}
	assert.Equal(t, 2, f.captures)
	assert.Equal(t, 32, e.Info().CopyBytes)
	assert.Equal(t, in[1].Addr(), f.addresses(0)[0])
	assert.Equal(t, []driver.Addr{out[0].Addr(), in[0].Addr(), f.addresses(1)[2]}, f.addresses(2))
}

func TestOutputThatIsPartOfWhatALibraryWritesHoldsAllOfThat(t *testing.T) {
	b := irtest.New(t)
	y := b.Temporary(huge)
	b.Library("fft", write(y))
	b.Return(b.Slice(y, 100, huge-100))
	g := b.Graph()
	f := newFixture(t)
	e := f.compile(g)
	for range 8 {
		f.replay(e, g, nil)[0].Ref.Free()
	}
	out := f.replay(e, g, nil)[0]
	assert.Zero(t, e.Info().CopyBytes)
	assert.Equal(t, hugeBytes, out.Ref.Storage().Size)
	assert.Equal(t, []driver.Addr{out.Addr() - 400}, f.addresses(0))
}

func TestSixteenInputsAndHeldOutputsSettleDown(t *testing.T) {
	tr := newTransform(t)
	inputs := tr.inputs(16)
	var held []*device.Operand
	settled := 0
	for i := range 600 {
		held = append(held, tr.replay(tr.Executable, tr.graph, inputs[i%16:][:1])...)
		if len(held) > 2 {
			held[0].Ref.Free()
			held = held[1:]
		}
		if i < 300 {
			settled = tr.captures
		} else {
			require.Zero(t, tr.Info().CopyBytes, "replay %d", i)
		}
	}
	assert.Equal(t, settled, tr.captures)
}

func TestMoreAddressesThanVariantsDoNotThrash(t *testing.T) {
	tr := newTransform(t)
	inputs := tr.inputs(100)
	for _, x := range inputs {
		tr.rotate(5, x)
	}
	assert.Equal(t, 1+64, tr.captures)
	assert.Equal(t, 100-63, tr.rotate(30, inputs...), "one variant has only the output, and serves the other inputs")
	assert.Equal(t, 1+64, tr.captures)

	// Once the first inputs have gone out of use, the last ones get their variants.
	assert.Zero(t, tr.rotate(60, inputs[80:]...))
	assert.LessOrEqual(t, tr.graphs, 1+64)
	tr.Close()
	require.NoError(t, tr.stream.Device.Order.Sync(t.Context()))
	tr.stream.Device.Order.Reap()
	assert.Zero(t, tr.graphs)
}

func TestReplayAllocatesNoMoreForVariants(t *testing.T) {
	tr := newTransform(t)
	inputs := tr.inputs(200)
	next := 0
	replay := func(among int) func() {
		return func() {
			next++
			tr.rotate(1, inputs[next%among:][:1]...)
		}
	}
	kernels := chain(t, huge)
	plain := transform{fixture: tr.fixture, Executable: tr.compile(kernels), graph: kernels}
	x := tr.newInputs(kernels)
	want := testing.AllocsPerRun(400, func() { plain.rotate(1, x...) })

	tr.rotate(4, inputs...)
	assert.Equal(t, want, testing.AllocsPerRun(400, replay(len(inputs))), "with inputs that are copied")
	tr.rotate(8, inputs[:2]...)
	assert.Equal(t, want, testing.AllocsPerRun(400, replay(2)), "with inputs in place")
}

func TestVariantThatCannotBeLoweredIsTriedLessAndLess(t *testing.T) {
	tr := newTransform(t)
	in := tr.inputs(1)
	tr.captureErr = driver.ErrCaptureInvalidated
	assert.Equal(t, 2, tr.rotate(300, in...))
	assert.Equal(t, 1+3, tr.captures, "it is tried after pauses of 64 and 128 replays")
	assert.NoError(t, tr.Err())
	assert.Contains(t, tr.log.String(), "so it copies them for now")

	tr.captureErr = nil
	assert.Zero(t, tr.rotate(200, in...))
}

func TestFunctionThatExitsCannotEndAReplay(t *testing.T) {
	b := irtest.New(t)
	b.Library("fft", irtest.ReadWrite(b.Input(huge)))
	g := b.Graph()
	f := newFixture(t)
	e := f.compile(g)
	f.onAdd = runtime.Goexit
	in := f.newInputs(g)
	for range 8 {
		f.replay(e, g, in)
	}
	assert.Equal(t, 2, f.captures)
	assert.Contains(t, f.log.String(), "runtime.Goexit")
}

func TestVariantWhoseLaunchFailsIsGivenUp(t *testing.T) {
	tr := newTransform(t)
	in := tr.inputs(1)
	require.Zero(t, tr.rotate(3, in...))
	tr.launchErr = assert.AnError
	require.ErrorIs(t, tr.Replay(t.Context(), tr.newCall(tr.graph, in)), assert.AnError)
	tr.launchErr = nil
	assert.Equal(t, 2, tr.rotate(10, in...))
	assert.Zero(t, tr.rotate(100, in...))
}

func TestReplayDoesNotWaitToLowerAVariant(t *testing.T) {
	tr := newTransform(t)
	in := tr.inputs(1)
	unlock := lo.Must(tr.stream.Device.Order.LockOutPauses(t.Context()))
	assert.Equal(t, 2, tr.rotate(10, in...))
	unlock()
	assert.Zero(t, tr.rotate(1, in...))
}

func TestVacatedPoolLosesItsVariants(t *testing.T) {
	tr := newTransform(t)
	in := tr.inputs(1)
	require.Zero(t, tr.rotate(3, in...))
	exec.Vacate(tr.pool)
	assert.Equal(t, 2, tr.rotate(1, in...))
	assert.Zero(t, tr.rotate(4, in...))
}

func TestMemoryThatWasFreedIsNewAtTheSameAddress(t *testing.T) {
	tr := newTransform(t)
	const addr = 1 << 40
	borrow := func() *device.Operand {
		x := &device.Operand{Layout: device.BytesLayout(hugeBytes)}
		x.Ref = lo.Must(tr.stream.Device.Order.Borrow(addr, 0, hugeBytes, func() {}))
		return x
	}
	x := borrow()
	require.Zero(t, tr.rotate(3, x))
	x.Ref.Free()
	assert.NotZero(t, tr.rotate(1, borrow()))
}

func TestSegmentsHaveVariantsToo(t *testing.T) {
	b := irtest.New(t)
	x, crossing, y := b.Input(huge), b.Temporary(huge), b.Temporary(huge)
	b.Library("forward", read(x), write(crossing))
	breakNode := b.Foreign("break", read(crossing))
	b.Library("inverse", read(crossing), write(y))
	b.Return(y)
	g := b.Graph()
	f := newFixture(t)
	e := f.compile(g, breakNode)
	assert.GreaterOrEqual(t, e.Info().CopyBytes, 4*hugeBytes)
	in := f.newInputs(g)
	for range 12 {
		call := f.newCall(g, in)
		call.RunBreak = func(int, []device.Operand) error { return nil }
		require.NoError(t, e.Replay(t.Context(), call))
		call.Outputs[0].Ref.Free()
	}
	assert.Zero(t, e.Info().CopyBytes)
}

// Another goroutine may free an input at any point of a replay. The allocator then reuses its record of the block.
func TestInputThatIsFreedDuringAReplay(t *testing.T) {
	b := irtest.New(t)
	b.Library("fft", irtest.ReadWrite(b.Input(1024)))
	g := b.Graph()
	f := newFixture(t)
	f.stream.Device.Costs.BytesPerMicrosecond = 1 // so that even a small tensor is costly to copy
	e := f.compile(g)
	neighbours := slices.Concat(f.newInputs(g), f.newInputs(g))
	for _, x := range neighbours {
		x.Ref.Free()
	}
	require.NoError(t, f.stream.Device.EmptyCaches(t.Context())) // this joins their blocks
	for i := range neighbours {
		assert.ErrorIs(t, e.Replay(t.Context(), f.newCall(g, neighbours[i:i+1])), order.ErrFreed)
	}
}
