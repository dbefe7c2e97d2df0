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

var (
	boundedQueue = need{"a depth for its queues", func(t *trial) bool { return t.caps.QueueDepth > 0 }}
	loadsCode    = need{"loading code that it compiles", func(t *trial) bool { return !t.caps.GoBodies && t.compiles() }}
)

// In these cases a call that waited in the driver, behind a stalled stream, would outlast the case.
func waitChecks() []check {
	return []check{
		define("failure/full-queue-waits-in-go", fullQueueWaitsInGo, async, mapped, boundedQueue),
		define("failure/loading-waits-in-go", loadingWaitsInGo, async, mapped, loadsCode),
		define("sync/waiters-end-one-by-one", waitersEndOneByOne),
	}
}

// givesUpWaiting expects the call to wait until its context ends.
func (t *trial) givesUpWaiting(call func(context.Context) error) {
	ctx, cancel := context.WithTimeout(t.ctx, 200*time.Millisecond)
	defer cancel()
	t.fails(call(ctx), context.DeadlineExceeded)
}

func fullQueueWaitsInGo(t *trial) {
	stalled := t.newStream() // made first, so that it shares no hardware queue with the other stream
	increment := single(func(s *scope, x *tensor) *tensor { return t.increase(s, x, 1) })
	x, y := t.vector(0), t.vector(0)
	producer := t.behind(t.newRunner(runner.Config{Pool: t.platform.NewPool()}), increment).prime(x)
	bystander := t.behind(t.newRunner(runner.Config{Pool: t.platform.NewPool()}), increment).prime(y)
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
		t.givesUpWaiting(produce)
	}
	t.that(sent >= t.caps.QueueDepth/2, "only %d calls were queued", sent)

	const calls = 200 // more than a stream may have in flight beside a full one
	for range calls {
		bystander.call(y)
	}
	t.holds(y, 1+calls)
	t.ownOne(t.stream.Empty(t.ctx, platform.Uint8, 5*mebibyte))
	stalled.Close()

	b.lift()
	t.holds(x, float32(1+sent))
}

func loadingWaitsInGo(t *trial) {
	stalled, x := t.newStream(), t.vector(7)
	warm := t.subject(t.lineStep(2, 0)).prime(x)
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
				t.givesUpWaiting(launch)
				return
			}
			for range 20 {
				t.holds(warm.call(x), 14)
			}
		})
	})
	t.that(calls[intercept.Load] == 0, "code was loaded on a busy device")

	b.lift()
	t.ok(launch(t.ctx))
	t.holds(x, 1)
	t.that(t.device.SyncStats().Loads.Count == before+2, "the loads were not counted: %+v", t.device.SyncStats())
}

// Whichever waiter polls for the others may give up, or be done, first.
func waitersEndOneByOne(t *trial) {
	const streams, waiters = 3, 8
	t.parallel(streams, func(int) {
		stream, x := t.newStream(), t.vector(0)
		for _, count := range ramp(1, 20) {
			t.ok(t.do(stream, func(s *scope) { t.increase(s, x, 1) }))
			e := t.mark(stream)
			t.parallel(waiters, func(i int) {
				ctx, cancel := context.WithTimeout(t.ctx, time.Duration(i)*20*time.Microsecond)
				defer cancel()
				if err := e.Wait(ctx); err != nil {
					t.fails(err, context.DeadlineExceeded)
					t.ok(e.Wait(t.ctx))
				}
				done, err := e.Done()
				t.that(done && err == nil, "a wait ended before its event: %v", err)
			})
			t.holdsOn(stream, x, count)
		}
	})
}
