package conformance

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reprise/reprise/internal/intercept"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/runner"
)

var loadsCode = requirement{
	"loading code that it compiles",
	func(t *caseEnv) bool { return !t.caps.GoBodies && t.compiles() },
}

// In these cases a call that waited in the driver, behind a stalled stream, would outlast the case.
func waitCases() []testCase {
	return []testCase{
		define("failure/full-queue-waits-in-go", fullQueueWaitsInGo, async, mapped).unsanitized(),
		define("failure/loading-waits-in-go", loadingWaitsInGo, async, mapped, opsKernels, loadsCode),
		define("failure/closing-waits-for-no-stream", closingWaitsForNoStream, graphs, async, mapped),
		define("sync/waiters-end-one-by-one", waitersEndOneByOne),
	}
}

// expectTimeout expects the call to wait until its context ends.
func (t *caseEnv) expectTimeout(call func(context.Context) error) {
	ctx, cancel := context.WithTimeout(t.ctx, 200*time.Millisecond)
	defer cancel()
	t.errorIs(call(ctx), context.DeadlineExceeded)
}

// A backend that declares no depth has no call held back.
func burstIsQueued(t *caseEnv) {
	const calls = 100
	x := t.vector(0)
	producer := t.newStep(single(func(s *scope, x *tensor) *tensor { return t.addInPlace(s, x, 1) })).prime(x)
	b := t.stall(t.stream)
	for range calls {
		producer.call(x)
	}
	t.expectBlocked(t.stream)
	b.release()
	t.expectValues(x, 1+calls)
}

// Enough streams are stalled that any new one shares a hardware queue with one of them. A capture has a stream too.
func closingWaitsForNoStream(t *caseEnv) {
	x := t.vector(1)
	b := t.newBarrier()
	for range 8 {
		t.noError(t.do(t.newStream(), b.enqueue))
	}
	for range 8 {
		t.newStream().Close()
		t.capture(t.affineStep(3, 0), x).Close()
	}
	last := t.capture(t.affineStep(2, 0), x)
	b.release()
	t.expectValues(t.replay(last, x), 2)
}

func fullQueueWaitsInGo(t *caseEnv) {
	if t.caps.QueueDepth == 0 {
		burstIsQueued(t)
		return
	}
	stalled := t.newStream() // made first, so that it shares no hardware queue with the other stream
	increment := single(func(s *scope, x *tensor) *tensor { return t.addInPlace(s, x, 1) })
	x, y := t.vector(0), t.vector(0)
	producer := t.stepOn(t.newRunner(runner.Config{Pool: t.platform.NewPool()}), increment).prime(x)
	bystander := t.stepOn(t.newRunner(runner.Config{Pool: t.platform.NewPool()}), increment).prime(y)
	b := t.stall(stalled)

	sent := 0
	produce := func(ctx context.Context) error {
		for ; sent <= 2*t.caps.QueueDepth; sent++ {
			out, err := producer.try(ctx, stalled, x)
			if err := errors.Join(err, platform.Free(out...)); err != nil {
				return err
			}
		}
		return fmt.Errorf("%d calls were queued", sent)
	}
	for before := -1; sent > before; { // a slow host may need several deadlines to fill the queue
		before = sent
		t.expectTimeout(produce)
	}
	t.expect(sent >= t.caps.QueueDepth/2, "only %d calls were queued", sent)

	const calls = 200 // more than a stream may have in flight beside a full one
	for range calls {
		bystander.call(y)
	}
	t.expectValues(y, 1+calls)
	t.ownOne(t.stream.Empty(t.ctx, platform.Uint8, 5*mebibyte))
	stalled.Close()

	b.release()
	t.expectValues(x, float32(1+sent))
}

func loadingWaitsInGo(t *caseEnv) {
	stalled := t.newStream()
	x := t.vector(7)
	warm := t.newStep(t.affineStep(2, 0)).prime(x)
	source := `extern "C" __global__ void one(float* out) { *out = 1; }`
	k := &kernel.Kernel{
		Name:   "one",
		Params: []kernel.Param{kernel.Out("out", kernel.Float32)},
		Code:   []kernel.Code{{Format: kernel.Source, Data: []byte(source)}},
	}
	launch := func(ctx context.Context) error {
		_, err := t.stream.Run(ctx, func(s *scope, _ []*tensor) ([]*tensor, error) {
			s.Launch(k, oneThread, x)
			return nil, nil
		})
		return err
	}

	b := t.stall(stalled)
	before := t.device.SyncStats().Loads.Count
	calls := t.spy.during(func() {
		t.parallel(2, func(i int) {
			if i == 0 {
				t.expectTimeout(launch)
				return
			}
			for range 20 {
				t.expectValues(warm.call(x), 14)
			}
		})
	})
	t.expect(calls[intercept.Load] == 0, "code was loaded on a busy device")

	b.release()
	t.noError(launch(t.ctx))
	t.expectValues(x, 1)
	t.expect(t.device.SyncStats().Loads.Count == before+2, "the loads were not counted: %+v", t.device.SyncStats())
}

// Whichever waiter polls for the others may give up, or be done, first.
func waitersEndOneByOne(t *caseEnv) {
	const streams, waiters = 3, 8
	t.parallel(streams, func(int) {
		stream := t.newStream()
		x := t.vector(0)
		for _, count := range ramp(1, 20) {
			t.noError(t.do(stream, func(s *scope) { t.addInPlace(s, x, 1) }))
			e := t.recordEvent(stream)
			t.parallel(waiters, func(i int) {
				ctx, cancel := context.WithTimeout(t.ctx, time.Duration(i)*20*time.Microsecond)
				defer cancel()
				if err := e.Wait(ctx); err != nil {
					t.errorIs(err, context.DeadlineExceeded)
					t.noError(e.Wait(t.ctx))
				}
				done, err := e.Done()
				t.expect(done && err == nil, "a wait ended before its event: %v", err)
			})
			t.expectValuesOn(stream, x, count)
		}
	})
}
