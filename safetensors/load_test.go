package safetensors_test

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"unsafe"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/cpu"
	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/safetensors"
)

func download[T kernel.Element](t *testing.T, r *rig.Rig, tensor *platform.Tensor) []T {
	t.Helper()
	values := make([]T, tensor.Len())
	require.NoError(t, platform.Download(t.Context(), r.Stream, tensor, values))
	return values
}

// checkType reads and loads a matrix that the file holds under that dtype, and returns Reprise's type for it.
func checkType[T kernel.Element](t *testing.T, r *rig.Rig, dtype string) kernel.DType {
	t.Helper()
	values := []T{1, 0, 0, 1, 1, 1}
	layout := lo.Must(kernel.NewLayout(kernel.DTypeOf[T](), 2, 3))
	// The first tensor puts the second at an odd offset.
	c := open(t, saveFile(t, validFile(oneByte("a"), tensor{"w", dtype, "[2,3]", string(kernel.Bytes(values))})))
	assert.True(t, layout.Equal(lo.Must(c.Layout("w"))), dtype)

	arg := lo.Must(c.Read("w"))
	assert.True(t, layout.Equal(arg.Layout), dtype)
	assert.Equal(t, kernel.Bytes(values), arg.Data, dtype)
	assert.Zero(t, uintptr(unsafe.Pointer(&arg.Data[0]))%unsafe.Sizeof(T(0)), "%s is misaligned", dtype)

	loaded := lo.Must(c.Load(t.Context(), r.Stream, "w"))
	assert.True(t, layout.Equal(loaded.Layout()), dtype)
	assert.Equal(t, values, download[T](t, r, loaded), dtype)
	assert.NoError(t, platform.Free(loaded))
	return layout.DType()
}

func TestEveryType(t *testing.T) {
	r := rig.New(t, sim.New(sim.Config{}))
	checked := []kernel.DType{
		checkType[kernel.Bool8](t, r, "BOOL"),
		checkType[uint8](t, r, "U8"),
		checkType[uint16](t, r, "U16"),
		checkType[uint32](t, r, "U32"),
		checkType[uint64](t, r, "U64"),
		checkType[int8](t, r, "I8"),
		checkType[int16](t, r, "I16"),
		checkType[int32](t, r, "I32"),
		checkType[int64](t, r, "I64"),
		checkType[kernel.F8E4M3](t, r, "F8_E4M3"),
		checkType[kernel.F8E5M2](t, r, "F8_E5M2"),
		checkType[kernel.F16](t, r, "F16"),
		checkType[kernel.BF16](t, r, "BF16"),
		checkType[float32](t, r, "F32"),
		checkType[float64](t, r, "F64"),
	}
	assert.ElementsMatch(t, kernel.DTypes(), checked, "each type needs a row in elementTypes, and a line here")
}

func TestScalarsEmptyTensorsAndBools(t *testing.T) {
	r := rig.New(t, sim.New(sim.Config{}))
	c := open(t, saveFile(t, validFile(
		tensor{"empty", "F32", "[3,0]", ""},
		tensor{"scalar", "I16", "[]", "\x01\x02"},
		tensor{"mask", "BOOL", "[3]", "\x00\x01\xfe"},
		tensor{"last", "F64", "[0]", ""},
	)))
	assert.Empty(t, read(t, c, "last"))
	assert.Equal(t, "\x01\x02", read(t, c, "scalar"))
	assert.Equal(t, "\x00\x01\x01", read(t, c, "mask"))

	all, err := c.LoadAll(t.Context(), r.Stream)
	require.NoError(t, err)
	assert.ElementsMatch(t, c.Names(), lo.Keys(all))
	assert.Equal(t, []int{3, 0}, all["empty"].Shape())
	assert.Empty(t, all["scalar"].Shape())
	assert.Equal(t, []int16{0x0201}, download[int16](t, r, all["scalar"]))
	assert.Equal(t, []kernel.Bool8{0, 1, 1}, download[kernel.Bool8](t, r, all["mask"]))
	require.NoError(t, platform.Free(lo.Values(all)...))
	assert.Zero(t, r.Memory().InUse)
}

func TestTensorsThatCannotBeHad(t *testing.T) {
	r := rig.New(t, cpu.New())
	path := saveFile(t, validFile(
		oneByte("a"),
		tensor{"packed", "F4", "[2]", "x"},
		tensor{"ranked", "U8", "[1,1,1,1,1,1,1,1,1]", "x"},
	))
	c := open(t, path)
	assert.Equal(t, []string{"a", "packed", "ranked"}, c.Names())
	assert.Equal(t, "a", read(t, c, "a"))
	for name, want := range map[string]error{
		"missing": safetensors.ErrNotFound, "packed": platform.ErrUnsupported, "ranked": platform.ErrUnsupported,
	} {
		_, layoutErr := c.Layout(name)
		_, readErr := c.Read(name)
		_, loadErr := c.Load(t.Context(), r.Stream, name)
		for _, err := range []error{layoutErr, readErr, loadErr} {
			assert.ErrorIs(t, err, want)
			assert.ErrorContains(t, err, fmt.Sprintf("%s: tensor %q", path, name))
		}
	}
	_, err := c.LoadAll(t.Context(), r.Stream)
	assert.ErrorContains(t, err, `"F4"`)
	assert.Zero(t, r.Memory().Peak, "nothing is loaded first")
}

func TestTensorOfSeveralPieces(t *testing.T) {
	const rows, columns = 5, 1_000_003
	r := rig.New(t, sim.New(sim.Config{}))
	values := lo.RangeFrom[int32](0, rows*columns)
	shape := fmt.Sprintf("[%d,%d]", rows, columns)
	c := open(t, saveFile(t, validFile(oneByte("a"), tensor{"w", "I32", shape, string(kernel.Bytes(values))})))
	loaded := lo.Must(c.Load(t.Context(), r.Stream, "w"))
	assert.True(t, slices.Equal(values, download[int32](t, r, loaded)))
	assert.NoError(t, platform.Free(loaded))
}

// saveSparse writes a file with a tensor "zeros" of that size, which takes no disk space, and then a tensor "last".
func saveSparse(t *testing.T, size int) string {
	t.Helper()
	header := object(entry("zeros", "U8", fmt.Sprintf("[%d]", size), 0, size), entry("last", "U8", "[3]", size, size+3))
	start := rawFile(header, "")
	path := saveFile(t, start)
	file := lo.Must(os.OpenFile(path, os.O_WRONLY, 0))
	_, err := file.WriteAt([]byte("end"), int64(len(start)+size))
	require.NoError(t, err)
	require.NoError(t, file.Close())
	return path
}

// allocatedBy returns how many bytes of Go memory f allocates.
func allocatedBy(f func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

func TestOpeningAHugeFileReadsOnlyItsHeader(t *testing.T) {
	path := saveSparse(t, 5<<30)
	var c *safetensors.Checkpoint
	assert.Less(t, allocatedBy(func() { c = open(t, path) }), 1<<20)
	assert.Equal(t, "end", read(t, c, "last"))
}

func TestLoadingTakesLittleHostMemory(t *testing.T) {
	const size = 256 << 20
	r := rig.New(t, rig.Null())
	c := open(t, saveSparse(t, size))
	var loaded *platform.Tensor
	allocated := allocatedBy(func() { loaded = lo.Must(c.Load(t.Context(), r.Stream, "zeros")) })
	assert.Less(t, allocated, size/4)
	assert.Less(t, r.Memory().PinnedInUse+r.Memory().PinnedCached, size/4)
	assert.NoError(t, platform.Free(loaded))
}

func TestFailedLoadAllFreesWhatItMade(t *testing.T) {
	const size = 4 << 20
	contents := validFile(oneByte("a"), tensor{"b", "U8", fmt.Sprintf("[%d]", size), strings.Repeat("b", size)})

	t.Run("out of memory", func(t *testing.T) {
		r := rig.With(t, cpu.New(), platform.Config{MemoryLimit: size - 1})
		_, err := open(t, saveFile(t, contents)).LoadAll(t.Context(), r.Stream)
		assert.ErrorIs(t, err, platform.ErrOutOfMemory)
		assert.ErrorContains(t, err, `tensor "b"`)
		assert.Zero(t, r.Memory().InUse)
	})
	t.Run("cut after opening", func(t *testing.T) {
		r := rig.New(t, cpu.New())
		path := saveFile(t, contents)
		c := open(t, path)
		require.NoError(t, os.Truncate(path, size))
		_, err := c.LoadAll(t.Context(), r.Stream)
		assert.ErrorContains(t, err, "cut short since it was opened")
		assert.Zero(t, r.Memory().InUse)
	})
	t.Run("cancelled", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		r := rig.With(t, sim.New(sim.Config{}), platform.Config{OnSync: func(platform.SyncTrace) { cancel() }})
		_, err := open(t, saveFile(t, contents)).LoadAll(ctx, r.Stream)
		assert.ErrorIs(t, err, context.Canceled)
		assert.Zero(t, r.Memory().InUse)
	})
}

func TestConcurrentLoads(t *testing.T) {
	r := rig.New(t, cpu.New())
	c := open(t, shardedModel().save(t))
	names := []string{"a", "b", "a", "b"}
	loaded := make([]*platform.Tensor, len(names))
	var group sync.WaitGroup
	for i, name := range names {
		stream := r.NewStream(0)
		group.Go(func() { loaded[i] = lo.Must(c.Load(t.Context(), stream, name)) })
	}
	group.Wait()
	for i, name := range names {
		assert.Equal(t, []byte(name), download[uint8](t, r, loaded[i]))
	}
	assert.NoError(t, platform.Free(loaded...))
}

func TestUseAfterClose(t *testing.T) {
	r := rig.New(t, cpu.New())
	c := open(t, shardedModel().save(t))
	require.NoError(t, c.Close())
	_, err := c.Read("a")
	assert.ErrorIs(t, err, platform.ErrClosed)
	_, err = c.LoadAll(t.Context(), r.Stream)
	assert.ErrorIs(t, err, platform.ErrClosed)
	assert.Equal(t, []int{1}, lo.Must(c.Layout("a")).Shape())
}
