package conformance

import (
	"sync/atomic"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

var importer = requirement{"other libraries' memory", func(t *caseEnv) bool { return t.caps.Importer != nil }}

func wrapCases() []testCase {
	return []testCase{
		define("device/wrapped-memory-is-used-in-place", wrappedMemoryIsUsedInPlace, importer),
		define("device/wrapped-memory-is-released-when-idle", wrappedMemoryIsReleasedWhenIdle, importer, async, mapped),
		define("device/wrong-addresses-are-refused", wrongAddressesAreRefused, importer),
		define("device/pinned-memory-cannot-be-wrapped", pinnedMemoryCannotBeWrapped, importer),
		define("device/another-devices-memory-cannot-be-wrapped", anotherDevicesMemoryCannotBeWrapped,
			importer, twoDevices),
	}
}

// address returns where a tensor is, which lets it stand in for another library's memory.
func (t *caseEnv) address(x *tensor) (addr uint64) {
	t.noError(t.do(t.stream, func(s *scope) {
		s.Foreign("address", nil, []*tensor{x}, func(n kernel.Native) error {
			addr = n.Writes[0]
			return nil
		})
	}))
	return addr
}

func (t *caseEnv) wrap(addr uint64, n int, release func()) (*tensor, error) {
	return t.stream.Wrap(t.ctx, platform.Borrowed{
		Addr:    addr,
		DType:   platform.Float32,
		Shape:   []int{n},
		Release: release,
	})
}

func wrappedMemoryIsUsedInPlace(t *caseEnv) {
	theirs := t.vector(0, 1, 2, 3)
	x := t.ownOne(t.wrap(t.address(theirs)+4, 2, nil))
	t.expect(x.Alignment() == 4, "the alignment is %d", x.Alignment())
	f := t.newStep(single(func(s *scope, x *tensor) *tensor { return t.affine(s, 2, t.addInPlace(s, x, 10), 0) }))
	t.expectValues(f.call(x), 22, 24)
	t.expectValues(f.call(x), 42, 44)
	t.expectValues(theirs, 0, 21, 22, 3)
	t.expectCounts(f.runner, 1, 0, 1)
}

func wrappedMemoryIsReleasedWhenIdle(t *caseEnv) {
	var releases atomic.Int32
	addr := t.address(t.vector(1))
	other := t.newStream()
	x := t.ownOne(t.wrap(addr, 1, func() { releases.Add(1) }))
	b := t.stall(other)
	t.noError(t.do(other, func(s *scope) { t.addInPlace(s, x, 1) }))
	t.noError(platform.Free(x))

	// A new tensor over the same bytes follows the old one's work.
	again := t.ownOne(t.wrap(addr, 1, nil))
	t.expectBlocked(t.stream)
	t.expect(releases.Load() == 0, "it was released while in use")
	b.release()
	t.expectValues(again, 2)
	t.noError(t.device.Sync(t.ctx))
	t.expect(releases.Load() == 1, "it was released %d times", releases.Load())

	t.ownOne(t.wrap(t.address(t.vector(1)), 1, func() { releases.Add(1) }))
	t.noError(t.platform.Close(t.ctx))
	t.expect(releases.Load() == 2, "closing the platform did not release it")
}

func wrongAddressesAreRefused(t *caseEnv) {
	addr := t.address(t.vector(1, 2))
	released := false
	t.ownOne(t.wrap(addr, 2, nil))
	for want, c := range map[string]struct {
		addr uint64
		n    int
	}{
		"already wrapped":    {addr + 4, 1},
		"cannot be at":       {addr + 1, 1},
		"at 0x1000 on":       {0x1000, 1},
		"f32[1099511627776]": {addr + 8, 1 << 40},
	} {
		_, err := t.wrap(c.addr, c.n, func() { released = true })
		t.errorIs(err, platform.ErrInvalid, want)
	}
	t.noError(t.device.Sync(t.ctx))
	t.expect(!released, "memory that was refused has been released")
}

func pinnedMemoryCannotBeWrapped(t *caseEnv) {
	_, err := t.wrap(t.address(t.pinned(platform.Float32, 4)), 4, nil)
	t.errorIs(err, platform.ErrInvalid)
}

func anotherDevicesMemoryCannotBeWrapped(t *caseEnv) {
	ours := platform.Borrowed{Addr: t.address(t.vector(1)), DType: platform.Float32, Shape: []int{1}}
	_, err := t.otherDevice().Wrap(t.ctx, ours)
	t.errorIs(err, platform.ErrInvalid)
}
