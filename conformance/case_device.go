package conformance

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"runtime"
	"time"

	"github.com/samber/lo"

	"github.com/reprise/reprise/internal/intercept"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

func deviceCases() []testCase {
	return []testCase{
		define("device/describes-itself", describesItself),
		{name: "device/context-is-made-at-first-use", run: contextIsMadeAtFirstUse, isolated: true},
		define("device/do-lends-a-thread", doLendsAThread),
		define("device/syncs-are-counted-and-traced", syncsAreCountedAndTraced),
		define("device/transfer-through-the-host", func(t *caseEnv) { transfersTo(t, t.newStream()) }),
		define("device/transfer-between-devices", func(t *caseEnv) { transfersTo(t, t.otherDevice()) }, twoDevices),
		define("device/transfers-of-every-size", transfersOfEverySize),
		define("device/strided-transfers", stridedTransfers),
		define("device/allocations-are-disjoint", allocationsAreDisjoint),
		define("device/freed-memory-is-cached", freedMemoryIsCached),
		define("device/trim-returns-memory", trimReturnsMemory),
		define("device/forgotten-tensors-are-reclaimed", forgottenTensorsAreReclaimed),
		define("device/goroutines-read-their-own-ids", goroutinesReadTheirOwnIDs),
		define("device/read-waits-for-a-write", readWaitsForAWrite, async, mapped),
		define("device/write-waits-for-reads", writeWaitsForReads, async, mapped),
		define("device/streams-follow-events", streamsFollowEvents, async, mapped),
		define("device/foreign-function-gets-addresses", foreignFunctionGetsAddresses),
	}
}

func describesItself(t *caseEnv) {
	info := t.device.Info()
	named := info.Name != "" && info.UUID != "" && info.Architecture != "" && info.DriverVersion != ""
	t.expect(named && info.WarpSize > 0, "the description has gaps: %+v", info)
	free := t.memory().Free
	t.expect(free > 0 && free <= info.Memory, "%d of %d bytes are free", free, info.Memory)

	for i := range t.platform.DeviceCount() {
		d, err := t.platform.Device(i)
		t.noError(err)
		t.expect((d == t.device) == (d.Info().UUID == info.UUID), "%v and %v have one UUID", d, t.device)
	}
}

func transfersOfEverySize(t *caseEnv) {
	for _, n := range []int{0, 1, 3, 255, 4097, 33*mebibyte + 5} {
		data := make([]uint8, n+2)
		_, _ = rand.NewChaCha8([32]byte{byte(n)}).Read(data)
		whole := upload(t, data)
		middle := t.view(whole, platform.Slice(0, 1, n+1))
		t.expect(bytes.Equal(read[uint8](t, t.stream, middle), data[1:n+1]), "%d bytes came back changed", n)

		clear(data[1 : n+1])
		t.noError(platform.Upload(t.ctx, t.stream, middle, data[1:n+1]))
		t.expect(bytes.Equal(read[uint8](t, t.stream, whole), data), "an upload of %d bytes missed or overran", n)
	}
}

func stridedTransfers(t *caseEnv) {
	for _, whole := range []*tensor{upload(t, make([]float32, 60), 20, 3), t.pinned(platform.Float32, 20, 3)} {
		t.noError(platform.Upload(t.ctx, t.stream, whole, make([]float32, 60)))
		columns := t.view(whole, platform.Slice(1, 1, 3), platform.Transpose(0, 1))
		t.noError(platform.Upload(t.ctx, t.stream, columns, ramp(1, 40)))
		t.expectValues(columns, ramp(1, 40)...)
		want := lo.FlatMap(ramp(1, 20), func(v float32, _ int) []float32 { return []float32{0, v, v + 20} })
		t.expectValues(whole, want...)
	}
}

func allocationsAreDisjoint(t *caseEnv) {
	sizes := []int{1, 63, 64, 65, 1 << 18, 1<<18 + 1, 1 << 19, 1<<19 + 1, 1 << 20}
	all := lo.Map(sizes, func(n, i int) *tensor { return upload(t, ramp(float32(i), n)) })
	for i, x := range all {
		t.expectValues(x, ramp(float32(i), sizes[i])...)
	}
}

func freedMemoryIsCached(t *caseEnv) {
	churn := func() {
		t.noError(t.do(t.stream, func(s *scope) {
			for _, n := range []int{100, mebibyte, 5000} {
				s.Empty(platform.Uint8, 3*n)
			}
		}))
	}
	churn()
	calls := t.spy.during(func() {
		for range 20 {
			churn()
		}
	})
	t.expect(calls[intercept.Alloc]+calls[intercept.Free]+calls[intercept.Done] == 0,
		"reuse on one stream made these calls: %v", calls)
	stats := t.memory()
	t.expect(stats.InUse == 0 && stats.Cached >= 3*mebibyte && stats.Peak >= 3*mebibyte, "the figures are %+v", stats)
}

func trimReturnsMemory(t *caseEnv) {
	t.leavesNothing(func() {
		t.noError(t.do(t.stream, func(s *scope) { s.Zeros(platform.Uint8, 16*mebibyte) }))
	})
	t.expect(t.memory().Cached == 0, "%d bytes are still cached", t.memory().Cached)
}

func forgottenTensorsAreReclaimed(t *caseEnv) {
	for range 3 {
		_, err := t.stream.Empty(t.ctx, platform.Float32, 100)
		t.noError(err)
	}
	for stats := t.memory(); stats.Leaked < 3 || stats.InUse > 0; stats = t.memory() {
		t.noError(t.ctx.Err())
		runtime.GC()
		time.Sleep(time.Millisecond)
	}
}

func goroutinesReadTheirOwnIDs(t *caseEnv) {
	streams := lo.Times(8, func(int) *platform.Stream { return t.newStream() })
	t.parallel(64, func(id int) {
		s := streams[id%len(streams)]
		for range 1000 {
			x, err := s.Empty(t.ctx, platform.Int32, 1)
			t.noError(err)
			runtime.Gosched()
			t.noError(platform.Upload(t.ctx, s, x, []int32{int32(id)}))
			got, err := platform.Item[int32](t.ctx, s, x)
			t.noError(errors.Join(err, platform.Free(x)))
			t.expect(int(got) == id, "goroutine %d read %d", id, got)
		}
	})
}

func readWaitsForAWrite(t *caseEnv) {
	other := t.newStream()
	x := t.vector(1)
	y := t.vector(0)
	b := t.stall(t.stream)
	t.noError(t.do(t.stream, func(s *scope) { t.addInPlace(s, x, 1) }))
	t.noError(t.do(other, func(s *scope) { t.affineInto(s, y, 1, x, 0, x, 0) }))
	t.expectBlocked(other)
	b.release()
	t.expectValuesOn(other, y, 2)
}

func writeWaitsForReads(t *caseEnv) {
	reader := t.newStream()
	writer := t.newStream()
	x := t.vector(1)
	slow := t.vector(0)
	quick := t.vector(0)
	b := t.stall(t.stream)
	t.noError(t.do(t.stream, func(s *scope) { t.affineInto(s, slow, 1, x, 0, x, 0) }))
	t.noError(t.do(reader, func(s *scope) { t.affineInto(s, quick, 1, x, 0, x, 0) }))
	t.expectValuesOn(reader, quick, 1) // one read does not wait for another
	t.noError(t.do(writer, func(s *scope) { t.addInPlace(s, x, 1) }))
	t.expectBlocked(writer)
	b.release()
	t.expectValues(slow, 1)
	t.expectValues(x, 2)
}

func streamsFollowEvents(t *caseEnv) {
	other := t.newStream()
	before := t.recordEvent(t.stream)
	b := t.stall(t.stream)
	behind := t.recordEvent(t.stream)
	t.noError(other.After(t.ctx, before))
	t.noError(other.Sync(t.ctx))

	t.noError(other.After(t.ctx, behind))
	t.expectBlocked(other)
	b.release()
	t.noError(other.Sync(t.ctx))
	done, err := behind.Done()
	t.expect(done && err == nil, "the event has not passed, though a stream that followed it has finished: %v", err)
}

func foreignFunctionGetsAddresses(t *caseEnv) {
	var calls []kernel.Native
	f := t.newStep(single(func(s *scope, x *tensor) *tensor {
		s.Foreign("library", []*tensor{x}, []*tensor{s.View(x, platform.Index(0, 2))}, func(n kernel.Native) error {
			calls = append(calls, n)
			return nil
		})
		return t.affine(s, 2, x, 0)
	}))
	f.threeRounds(func(round float32) { t.expectValues(f.call(t.vector(round, 1, 2)), 2*round, 2, 4) })
	t.expect(len(calls) == lo.Ternary(graphs.met(t), 2, 3), "the function ran %d times", len(calls))
	for _, n := range calls {
		t.expect(len(n.Reads) == 1 && len(n.Writes) == 1 && n.Writes[0] == n.Reads[0]+8, "it was given %+v", n)
	}
}
