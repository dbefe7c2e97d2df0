package conformance

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

// These cases are about AccessPinned.
func pinnedCases() []testCase {
	return []testCase{
		define("device/pinned-access-is-in-place", pinnedAccessIsInPlace),
		define("device/pinned-access-serves-a-graph", pinnedAccessServesAGraph, mapped),
		define("device/pinned-access-outlives-free", pinnedAccessOutlivesFree),
		define("device/pinned-access-holds-close-back", pinnedAccessHoldsCloseBack),
		define("device/pinned-access-passes-failures-on", pinnedAccessPassesFailuresOn),
		define("device/pinned-access-refuses-misuse", pinnedAccessRefusesMisuse),
		define("device/pinned-access-races-with-earlier-work-as-declared", pinnedAccessRacesWithEarlierWork),
		define("device/pinned-access-races-with-later-work-as-declared", pinnedAccessRacesWithLaterWork),
		define("assert/pinned-access-reports", pinnedAccessReports, opsKernels, reportsAssertions),
	}
}

// ignore is an access that leaves the data alone.
func ignore([]float32) error { return nil }

// unwanted is an access that should have been refused.
func unwanted([]float32) error { return errors.New("the function was called") }

// expectPinned reads x in place, and expects exactly these values.
func (t *caseEnv) expectPinned(x *tensor, want ...float32) {
	var got []float32
	t.noError(platform.AccessPinned(x, kernel.Read, func(data []float32) error {
		got = slices.Clone(data)
		return nil
	}))
	expectEqual(t, got, want)
}

func pinnedAccessIsInPlace(t *caseEnv) {
	host := t.pinned(platform.Float32, 3, 2)
	t.noError(platform.WritePinned(host, make([]float32, 6)))
	file := bytes.NewReader(kernel.Bytes([]float32{1, 2}))
	t.noError(platform.AccessPinned(t.view(host, platform.Index(0, 1)), kernel.Write, func(row []float32) error {
		t.expect(len(row) == 2 && cap(row) == 2, "a row of 2 has length %d and capacity %d", len(row), cap(row))
		_, err := io.ReadFull(file, kernel.Bytes(row))
		t.expectPinned(host, 0, 0, 1, 2, 0, 0) // a copy would not have been written back yet
		return err
	}))
	t.expectPinned(t.pinned(platform.Float32, 0))

	x := upload(t, make([]float32, 6), 3, 2)
	t.noError(t.do(t.stream, func(s *scope) { s.Copy(x, host) }))
	t.expectPinned(host, 0, 0, 1, 2, 0, 0) // two reads do not race
	t.expectValues(x, 0, 0, 1, 2, 0, 0)
}

func pinnedAccessServesAGraph(t *caseEnv) {
	const length, requests = 1024, 4
	in := t.pinned(platform.Float32, length)
	out := t.pinned(platform.Float32, length)
	f := t.newStep(func(s *scope, resident []*tensor) ([]*tensor, error) {
		t.affineInto(s, resident[1], 1, resident[0], 0, resident[0], 10)
		return nil, nil
	})
	call := f.request()
	call.Resident = []*tensor{in, out}
	t.gated(platform.SyncRefuse, func(ctx context.Context) {
		for i := range requests {
			t.noError(platform.AccessPinned(in, kernel.Write, func(data []float32) error {
				copy(data, ramp(float32(i), length))
				return nil
			}))
			t.own(f.runner.Run(ctx, t.stream, call))
			t.noError(t.stream.Sync(t.allowed()))
			t.expectPinned(out, ramp(float32(i+10), length)...)
		}
	})
	t.expectCounts(f.runner, 1, 0, requests-1)
}

func pinnedAccessOutlivesFree(t *caseEnv) {
	host := t.pinned(platform.Float32, 2)
	t.noError(platform.AccessPinned(host, kernel.ReadWrite, func(data []float32) error {
		copy(data, []float32{1, 2})
		t.noError(platform.Free(host))
		t.expect(t.memory().PinnedInUse > 0, "the memory was released during the access")
		t.noError(t.device.Trim(t.ctx))
		t.noError(platform.WritePinned(t.pinned(platform.Float32, 2), []float32{3, 4}))
		expectEqual(t, data, []float32{1, 2})
		return nil
	}))
	t.errorIs(platform.AccessPinned(host, kernel.Read, ignore), platform.ErrFreed)
}

func pinnedAccessHoldsCloseBack(t *caseEnv) {
	host := t.pinned(platform.Float32, 2)
	t.noError(platform.AccessPinned(host, kernel.ReadWrite, func(data []float32) error {
		copy(data, []float32{1, 2})
		ctx, cancel := context.WithTimeout(t.ctx, 20*time.Millisecond)
		defer cancel()
		t.errorIs(t.platform.Close(ctx), context.DeadlineExceeded)
		expectEqual(t, data, []float32{1, 2})
		return nil
	}))
	t.errorIs(platform.AccessPinned(host, kernel.Read, ignore), platform.ErrClosed)
}

// The end of the case shows that the panic left no memory in use, and nothing to keep the platform from closing.
func pinnedAccessPassesFailuresOn(t *caseEnv) {
	host := t.pinned(platform.Float32, 1)
	own := fmt.Errorf("some other device: %w", platform.ErrDeviceLost)
	err := platform.AccessPinned(host, kernel.Write, func([]float32) error { return own })
	t.expect(errors.Is(err, own) && err.Error() == own.Error(), "the function's error came back as: %v", err)
	t.noError(t.device.Health())

	defer func() {
		value := recover()
		t.expect(value == "in the function", "the function's panic came back as: %v", value)
	}()
	t.noError(platform.AccessPinned(host, kernel.Write, func([]float32) error { panic("in the function") }))
}

func pinnedAccessRefusesMisuse(t *caseEnv) {
	host := t.pinned(platform.Float32, 2, 2)
	refused := func(x *tensor, access kernel.Access, words ...string) {
		t.errorIs(platform.AccessPinned(x, access, unwanted), platform.ErrInvalid, words...)
	}
	refused(nil, kernel.Read, "nil")
	refused(t.vector(1), kernel.Read, "not pinned")
	refused(t.pinned(platform.Int32, 2), kernel.Read, "the tensor is")
	refused(t.view(host, platform.Transpose(0, 1)), kernel.Read, "not contiguous")
	refused(t.view(host, platform.Broadcast(2, 2, 2)), kernel.Write, "not contiguous")
	refused(host, 0, "kernel.Read")
	t.errorIs(platform.AccessPinned[float32](host, kernel.Read, nil), platform.ErrInvalid, "nil")
}

// expectHostRace expects the race to be reported by a backend that checks the host's accesses, and by no other.
func (t *caseEnv) expectHostRace(err error) {
	if t.caps.Checker == nil {
		t.noError(err)
		return
	}
	t.errorContains(err, "race", "case_pinned.go")
}

func pinnedAccessRacesWithEarlierWork(t *caseEnv) {
	host := t.pinned(platform.Float32, 1)
	x := t.vector(1)
	t.noError(t.do(t.stream, func(s *scope) { s.Copy(host, x) }))
	called := false
	err := platform.AccessPinned(host, kernel.Read, func([]float32) error {
		called = true
		return nil
	})
	t.expectHostRace(err)
	t.expect(called == (err == nil), "the function was called: %t, with the error %v", called, err)
}

func pinnedAccessRacesWithLaterWork(t *caseEnv) {
	host := t.pinned(platform.Float32, 1)
	x := t.vector(1)
	t.expectHostRace(platform.AccessPinned(host, kernel.Write, func([]float32) error {
		return t.do(t.stream, func(s *scope) { s.Copy(x, host) })
	}))
}

func pinnedAccessReports(t *caseEnv) {
	host := t.pinned(platform.Float32, 2)
	out := t.eagerly(t.stream, func(s *scope, x *tensor) *tensor {
		s.Copy(host, t.nonNegative(s, x))
		return host
	}, t.vector(-1, 3))
	t.expectAssertions(t.stream.Sync(t.ctx), 1)
	t.expectAssertions(platform.AccessPinned(out, kernel.Read, ignore), 1, "x is negative")
	t.expectAssertions(platform.AccessPinned(out, kernel.ReadWrite, ignore), 1, "x is negative")
	t.noError(platform.AccessPinned(out, kernel.Write, ignore))
	t.expectPinned(host, 0, 3)
}
