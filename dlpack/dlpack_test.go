//go:build cgo

package dlpack_test

import (
	"fmt"
	"math"
	"sync"
	"testing"
	"unsafe"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/cpu"
	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/dlpack"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// These follow DLPack's specification, so that the tests can read and spoil what Export makes.
type (
	dlTensor struct {
		data           uint64
		device         [2]int32
		rank           int32
		code, bits     uint8
		lanes          uint16
		shape, strides *[kernel.MaxRank]int64
		byteOffset     uint64
	}
	dlVersioned struct {
		major, minor     uint32
		context, deleter uintptr
		flags            uint64
		dlTensor
	}
)

func header(m dlpack.Managed) *dlVersioned { return (*dlVersioned)(m.Pointer) }

func fields(m dlpack.Managed) *dlTensor {
	if m.Versioned {
		return &header(m).dlTensor
	}
	return (*dlTensor)(m.Pointer)
}

// A fixture's platform fails to close, and so fails its test, if a deleter has not been called.
type fixture struct {
	*rig.Rig
	t *testing.T
}

func newFixture(t *testing.T) fixture { return fixture{rig.New(t, sim.New(sim.Config{})), t} }

func (f fixture) export(x *platform.Tensor, versioned bool) dlpack.Managed {
	request := dlpack.Request{Stream: int(lo.Must(f.Stream.NativeHandle(f.t.Context()))), Versioned: versioned}
	m, err := dlpack.Export(f.t.Context(), f.Stream, x, request)
	require.NoError(f.t, err)
	return m
}

func (f fixture) importTensor(m dlpack.Managed) *platform.Tensor {
	x, err := dlpack.Import(f.t.Context(), f.Stream, m)
	require.NoError(f.t, err)
	return x
}

// free frees tensors, and waits for their deleters.
func (f fixture) free(tensors ...*platform.Tensor) {
	require.NoError(f.t, platform.Free(tensors...))
	require.NoError(f.t, f.Stream.Device().Sync(f.t.Context()))
	require.NoError(f.t, dlpack.WaitForDeleters(f.t.Context()))
}

func TestEveryTypeGoesOutAndComesBack(t *testing.T) {
	codes := map[string]uint8{
		"i8": 0, "i16": 0, "i32": 0, "i64": 0, "u8": 1, "u16": 1, "u32": 1, "u64": 1,
		"f16": 2, "f32": 2, "f64": 2, "bf16": 4, "bool": 6, "f8e4m3": 10, "f8e5m2": 12,
	}
	require.Len(t, codes, len(kernel.DTypes()))
	f := newFixture(t)
	for _, dtype := range kernel.DTypes() {
		for _, shape := range [][]int{{}, {0, 3}, {2, 3}} {
			for _, versioned := range []bool{false, true} {
				x := lo.Must(f.Stream.Empty(t.Context(), dtype, shape...))
				m := f.export(x, versioned)
				got := fields(m)
				assert.Equal(t, codes[dtype.String()], got.code, dtype)
				assert.EqualValues(t, 8*dtype.Size(), got.bits)
				assert.Equal(t, [2]int32{12, 0}, got.device)
				assert.Equal(t, x.Len() == 0, got.data == 0)
				back := f.importTensor(m)
				assert.True(t, back.Layout().Equal(x.Layout()), "%v came back as %v", x, back)
				f.free(x, back)
			}
		}
	}
	assert.Zero(t, f.Memory().InUse)
}

func TestStridesAndOffsets(t *testing.T) {
	f := newFixture(t)
	x := f.Vector(0, 1, 2, 3, 4, 5, 6, 7)
	m := f.export(f.View(x, platform.Reshape(2, 4), platform.Slice(1, 1, 3), platform.Transpose(0, 1)), true)
	assert.Equal(t, []int64{1, 4}, unsafe.Slice(&fields(m).strides[0], 2))
	fields(m).data -= 4
	fields(m).byteOffset = 8
	back := f.importTensor(m)
	assert.Equal(t, []float32{2, 6, 3, 7}, f.Read(back))
	f.free(back)

	m = f.export(f.View(x, platform.Reshape(2, 4)), false)
	fields(m).strides = nil
	back = f.importTensor(m)
	assert.Equal(t, f.Read(x), f.Read(back))
	f.free(back)
}

func TestMemoryLastsUntilTheDeleterIsCalled(t *testing.T) {
	f := newFixture(t)
	x := f.Vector(1, 2)
	back := f.importTensor(f.export(x, true))
	view := f.View(back, platform.Index(0, 1))
	f.free(x, back)
	assert.NotZero(t, f.Memory().InUse)
	assert.Equal(t, []float32{2}, f.Read(view))
	f.free(view)
	assert.Zero(t, f.Memory().InUse)
}

func TestDeletersRunOnAnyThread(t *testing.T) {
	f := newFixture(t)
	x := f.Vector(1)
	var deleting sync.WaitGroup
	for i := range 32 {
		m := lo.Must(dlpack.Export(t.Context(), f.Stream, x, dlpack.Request{Stream: i%4 - 1}))
		deleting.Go(m.Delete)
		assert.Equal(t, []float32{1}, f.Read(x))
	}
	deleting.Wait()
	f.free(x)
	assert.Zero(t, f.Memory().InUse)
}

func TestOurDeleterRunsWithinARelease(t *testing.T) {
	f := newFixture(t)
	x := f.Vector(1)
	m := f.export(x, false)
	memory := platform.Borrowed{Addr: fields(m).data, DType: platform.Float32, Release: m.Delete}
	f.free(x, lo.Must(f.Stream.Wrap(t.Context(), memory)))
	assert.Zero(t, f.Memory().InUse)
}

func TestALostDeviceClosesWithTensorsStillOut(t *testing.T) {
	f := newFixture(t)
	m := f.export(f.Vector(1), true)
	faulty := &kernel.Kernel{Name: "faulty", Body: func(*kernel.Call) { panic("fault") }}
	require.NoError(t, f.Do(func(s *platform.Scope) { s.Launch(faulty, platform.Cover(1)) }))
	require.ErrorIs(t, f.Stream.Sync(t.Context()), platform.ErrDeviceLost)
	require.NoError(t, f.Close(t.Context()))
	m.Delete()
}

func TestReadOnly(t *testing.T) {
	f := newFixture(t)
	x := f.Vector(1)
	m := lo.Must(dlpack.Export(t.Context(), f.Stream, x, dlpack.Request{Versioned: true, ReadOnly: true}))
	assert.EqualValues(t, 1, header(m).flags)
	back := f.importTensor(m)
	assert.ErrorContains(t, platform.Upload(t.Context(), f.Stream, back, []float32{2}), "read-only")

	for _, unwritable := range []*platform.Tensor{back, f.View(x, platform.Broadcast(3))} {
		_, err := dlpack.Export(t.Context(), f.Stream, unwritable, dlpack.Request{})
		assert.ErrorContains(t, err, "only a versioned tensor")
		again := f.export(unwritable, true)
		assert.EqualValues(t, 1, header(again).flags)
		again.Delete()
	}
	f.free(back)
}

func TestImportRefusesAndLeavesTheTensorToItsOwner(t *testing.T) {
	f := newFixture(t)
	for _, c := range []struct {
		want  string
		kind  error
		spoil func(*dlVersioned)
	}{
		{"version is 2.1", platform.ErrUnsupported, func(m *dlVersioned) { m.major = 2 }},
		{"host memory", platform.ErrUnsupported, func(m *dlVersioned) { m.device[0] = 1 }},
		{"type of device is 2", platform.ErrInvalid, func(m *dlVersioned) { m.device[0] = 2 }},
		{"on device 1", platform.ErrInvalid, func(m *dlVersioned) { m.device[1] = 1 }},
		{"code 5", platform.ErrUnsupported, func(m *dlVersioned) { m.code = 5 }},
		{"4 lanes", platform.ErrUnsupported, func(m *dlVersioned) { m.lanes = 4 }},
		{"9 dimensions", platform.ErrInvalid, func(m *dlVersioned) { m.rank = 9 }},
		{"-1 dimensions", platform.ErrInvalid, func(m *dlVersioned) { m.rank = -1 }},
		{"no shape", platform.ErrInvalid, func(m *dlVersioned) { m.shape = nil }},
		{"negative dimension", platform.ErrInvalid, func(m *dlVersioned) { m.shape[0] = -1 }},
		{"cannot be negative", platform.ErrInvalid, func(m *dlVersioned) { m.strides[0] = -2 }},
		{"overlap", platform.ErrInvalid, func(m *dlVersioned) { m.strides[0] = 1 }},
		{"span more", platform.ErrInvalid, func(m *dlVersioned) { m.strides[0] = math.MaxInt64 }},
		{"past the end", platform.ErrInvalid, func(m *dlVersioned) { m.byteOffset = math.MaxUint64 }},
		{"cannot be at", platform.ErrInvalid, func(m *dlVersioned) { m.byteOffset = 1 }},
		{"device memory", platform.ErrInvalid, func(m *dlVersioned) { m.data = 0 }},
	} {
		x := lo.Must(f.Stream.Empty(t.Context(), platform.Float32, 2, 2))
		m := f.export(x, true)
		c.spoil(header(m))
		_, err := dlpack.Import(t.Context(), f.Stream, m)
		assert.ErrorIs(t, err, c.kind, c.want)
		assert.ErrorContains(t, err, c.want)
		f.free(x)
		assert.NotZero(t, f.Memory().InUse, c.want)
		m.Delete()
		assert.Zero(t, f.Memory().InUse, c.want)
	}
	_, err := dlpack.Import(t.Context(), f.Stream, dlpack.Managed{})
	assert.ErrorIs(t, err, platform.ErrInvalid)
}

// renamed gives a driver another name.
type renamed struct {
	driver.Driver
	name string
}

func (r renamed) Name() string { return r.name }

func TestSpecialStreams(t *testing.T) {
	for backend, c := range map[string]struct {
		deviceType int
		refused    []int
	}{"cuda": {2, []int{-2}}, "rocm": {10, []int{-2, 1, 2}}} {
		r := rig.New(t, renamed{sim.New(sim.Config{}), backend})
		assert.Equal(t, dlpack.Device{Type: c.deviceType, Index: 1}, dlpack.DeviceOf(lo.Must(r.Device(1))))
		for stream := -2; stream <= 2; stream++ {
			m, err := dlpack.Export(t.Context(), r.Stream, r.Vector(1), dlpack.Request{Stream: stream})
			assert.Equal(t, lo.Contains(c.refused, stream), err != nil, fmt.Sprint(backend, " ", stream, " ", err))
			m.Delete()
		}
	}
}

func TestExportRefuses(t *testing.T) {
	f := newFixture(t)
	_, err := dlpack.Export(t.Context(), f.Stream, nil, dlpack.Request{})
	assert.ErrorIs(t, err, platform.ErrInvalid)
	_, err = dlpack.Export(t.Context(), nil, f.Vector(1), dlpack.Request{})
	assert.ErrorIs(t, err, platform.ErrInvalid)
	_, err = dlpack.Export(t.Context(), f.Stream, f.Vector(1), dlpack.Request{Stream: 1 << 20})
	assert.ErrorContains(t, err, "not an open stream")
	pinned := lo.Must(f.Stream.Pinned(t.Context(), platform.Float32, 1))
	_, err = dlpack.Export(t.Context(), f.Stream, pinned, dlpack.Request{})
	assert.ErrorIs(t, err, platform.ErrUnsupported)

	host := rig.New(t, cpu.New())
	_, err = dlpack.Export(t.Context(), host.Stream, host.Vector(1), dlpack.Request{})
	assert.ErrorIs(t, err, platform.ErrUnsupported)
}
