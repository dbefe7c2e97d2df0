package conformance

import (
	"context"
	"slices"

	"github.com/reprise/reprise/internal/intercept"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/driver"
)

// These cases are about StartUpload.
func uploadCases() []testCase {
	return []testCase{
		define("sync/start-upload-passes", startUploadPasses),
		define("device/start-upload-does-not-block", startUploadDoesNotBlock, async, mapped),
		define("device/start-upload-follows-earlier-reads", startUploadFollowsEarlierReads, async, mapped),
		define("device/start-upload-to-a-freed-tensor", startUploadToAFreedTensor, async, mapped),
		define("device/start-upload-strided", startUploadStrided),
		define("device/start-upload-in-pieces", startUploadInPieces),
		define("device/start-upload-gives-staging-back", startUploadGivesStagingBack),
		define("device/start-upload-refuses-misuse", startUploadRefusesMisuse),
		define("device/small-request-records-one-event", smallRequestRecordsOneEvent, async, graphs),
		define("failure/start-upload-in-a-recording", startUploadInARecording, graphs),
	}
}

func startUploadPasses(t *caseEnv) {
	x := t.vector(0, 0)
	before := t.device.SyncStats().All.Count
	gate := t.gated(platform.SyncRefuse, func(ctx context.Context) {
		t.noError(platform.StartUpload(ctx, t.stream, x, []float32{1, 2}))
	})
	t.expect(len(gate.Report()) == 0, "the gate saw a sync:\n%v", gate.Report())
	t.expect(t.device.SyncStats().All.Count == before, "the upload was counted as a sync")
	t.expectValues(x, 1, 2)
}

// All the uploads come from one slice, and are held up together, so each needs staging memory of its own.
func startUploadDoesNotBlock(t *caseEnv) {
	const uploads, length = 8, 1024
	var destinations []*tensor
	for range uploads {
		destinations = append(destinations, upload(t, make([]float32, length)))
	}
	other := t.newStream()
	b := t.stall(t.stream)
	src := make([]float32, length)
	for i, x := range destinations {
		copy(src, ramp(float32(i), length))
		t.noError(platform.StartUpload(t.ctx, t.stream, x, src))
	}
	clear(src)

	doubled := t.eagerly(other, func(s *scope, x *tensor) *tensor { return t.affine(s, 2, x, 0) },
		t.view(destinations[uploads-1], platform.Slice(0, 0, 2)))
	t.expectBlocked(other)
	b.release()
	t.expectValuesOn(other, doubled, 2*(uploads-1), 2*uploads)
	for i, x := range destinations {
		t.expectValuesOn(other, x, ramp(float32(i), length)...)
	}
}

func startUploadFollowsEarlierReads(t *caseEnv) {
	x := t.vector(1)
	other := t.newStream()
	b := t.stall(other)
	doubled := t.eagerly(other, func(s *scope, x *tensor) *tensor { return t.affine(s, 2, x, 0) }, x)
	t.noError(platform.StartUpload(t.ctx, t.stream, x, []float32{5}))
	t.expectBlocked(t.stream)
	b.release()
	t.expectValues(doubled, 2)
	t.expectValues(x, 5)
}

// The upload must not land in a tensor that another stream allocates while it is held up.
func startUploadToAFreedTensor(t *caseEnv) {
	x := t.vector(0)
	one := t.vector(1)
	other := t.newStream()
	b := t.stall(t.stream)
	t.noError(platform.StartUpload(t.ctx, t.stream, x, []float32{1}))
	t.noError(platform.Free(x))
	y := t.eagerly(other, func(s *scope, x *tensor) *tensor { return t.affine(s, 2, x, 0) }, one)
	t.noError(other.Sync(t.ctx))
	b.release()
	t.noError(t.stream.Sync(t.ctx))
	t.expectValuesOn(other, y, 2)
}

func startUploadStrided(t *caseEnv) {
	x := upload(t, make([]float32, 6), 2, 3)
	t.gated(platform.SyncRefuse, func(ctx context.Context) {
		t.noError(platform.StartUpload(ctx, t.stream, t.view(x, platform.Transpose(0, 1)), ramp(1, 6)))
		t.noError(platform.StartUpload(ctx, t.stream, t.view(x, platform.Index(1, 1)), []float32{8, 9}))
		t.noError(platform.StartUpload(ctx, t.stream, t.view(x, platform.Slice(1, 0, 0)), []float32{}))
	})
	t.expectValues(x, 1, 8, 5, 2, 9, 6)
}

func startUploadInPieces(t *caseEnv) {
	data := make([]int64, 33*mebibyte/8+3)
	for i := range data {
		data[i] = int64(i + 1)
	}
	x := t.ownOne(t.stream.Empty(t.ctx, platform.Int64, len(data)))
	t.noError(platform.StartUpload(t.ctx, t.stream, x, data))
	expectEqual(t, read[int64](t, t.stream, x), data)
}

// Nothing waits for the uploads' own stream, so the allocator has to learn by itself that they have finished.
func startUploadGivesStagingBack(t *caseEnv) {
	const uploads, size = 256, 128 << 10
	data := make([]uint8, size)
	x := upload(t, data)
	first := t.view(x, platform.Slice(0, 0, 1))
	other := t.newStream()
	for i := range uploads {
		data[0] = uint8(i)
		t.noError(platform.StartUpload(t.ctx, t.stream, x, data))
		expectEqual(t, read[uint8](t, other, first), data[:1])
	}
	stats := t.memory()
	t.expect(stats.PinnedInUse == 0 && stats.PinnedCached <= uploads*size/4,
		"%d pinned bytes are in use, and %d cached", stats.PinnedInUse, stats.PinnedCached)
	t.noError(t.device.Trim(t.ctx))
	t.expect(t.memory().PinnedCached == 0, "%d pinned bytes outlived a trim", t.memory().PinnedCached)
}

func startUploadRefusesMisuse(t *caseEnv) {
	x := t.vector(1, 2)
	start := func(dst *tensor, src ...float32) error { return platform.StartUpload(t.ctx, t.stream, dst, src) }
	t.errorIs(start(x, 3), platform.ErrInvalid, "the slice has 1", "case_upload.go")
	t.errorIs(platform.StartUpload(t.ctx, t.stream, x, []int32{3, 4}), platform.ErrInvalid, "the slice has 2")
	t.errorIs(start(t.view(x, platform.Broadcast(2, 2)), 3, 4, 5, 6), platform.ErrInvalid, "broadcast")
	t.errorIs(start(t.pinned(platform.Float32, 1), 3), platform.ErrInvalid, "WritePinned")
	t.errorIs(start(nil), platform.ErrInvalid, "nil")

	freed := t.vector(0)
	t.noError(platform.Free(freed))
	t.errorIs(start(freed, 3), platform.ErrFreed)
	cancelled, cancel := context.WithCancel(t.ctx)
	cancel()
	t.errorIs(platform.StartUpload(cancelled, t.stream, x, []float32{3, 4}), context.Canceled)
	t.expectValues(x, 1, 2)
}

// A request needs its two copies, its graph, and one event to wait for. It leaves other streams alone.
func smallRequestRecordsOneEvent(t *caseEnv) {
	const requests, length = 40, 1024
	x := upload(t, make([]float32, length))
	unrelated := t.vector(0)
	f := t.newStep(t.affineStep(1, 1)).prime(x)
	request := func(i int) {
		t.noError(platform.StartUpload(t.ctx, t.stream, x, slices.Repeat([]float32{float32(i)}, length)))
		t.scoped(func() { t.expectValues(f.call(x), slices.Repeat([]float32{float32(i + 1)}, length)...) })
	}
	request(0)
	t.noError(t.do(t.newStream(), func(s *scope) { t.addInPlace(s, unrelated, 1) }))
	sources := map[driver.Addr]bool{}
	t.spy.rewrite = func(cmd driver.Command) driver.Command {
		if c, ok := cmd.(*driver.Copy); ok {
			sources[c.Src] = true
		}
		return cmd
	}
	calls := t.spy.during(func() {
		for i := range requests {
			request(i)
		}
	})
	t.expect(calls[intercept.Record] == requests && calls[intercept.Wait] == 0 && calls[intercept.Alloc] == 0,
		"%d requests made these calls: %v", requests, calls)
	t.expect(len(sources) <= 8, "the copies came from %d addresses, so staging memory is not reused", len(sources))
}

func startUploadInARecording(t *caseEnv) {
	x := t.vector(1)
	weight := t.vector(2)
	for _, misbehave := range []func(s *scope, input *tensor) error{
		func(s *scope, _ *tensor) error {
			return platform.StartUpload(s.Context(), t.stream, weight, []float32{3})
		},
		func(_ *scope, input *tensor) error { return platform.StartUpload(t.ctx, t.stream, input, []float32{3}) },
	} {
		step := single(func(s *scope, input *tensor) *tensor {
			_ = misbehave(s, input) // the recording fails even if the step ignores the error
			return t.affine(s, 1, input, 1)
		})
		_, err := t.platform.Capture(t.ctx, t.stream, platform.CaptureConfig{Step: step, Inputs: []*tensor{x}})
		t.errorIs(err, platform.ErrUncapturable, "started an upload", "case_upload.go")
	}
	t.expectValues(x, 1)
	t.expectValues(weight, 2)
}
