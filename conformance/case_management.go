package conformance

import (
	"errors"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/samber/lo"

	"github.com/reprise/reprise/platform"
)

// newPlatform returns a second platform on the same driver, with its own spy.
func (t *caseEnv) newPlatform(cfg platform.Config) (platform.Platform, *spy) {
	s := newSpy(t.spy.Driver)
	cfg.Logger = slog.New(t.logs)
	p, err := platform.New(s, cfg)
	t.noError(err)
	t.cleanup(func() { _ = p.Close(t.ctx) }) // the harness notices what is left open
	return p, s
}

// This case needs a process in which nothing else holds the context.
func contextIsMadeAtFirstUse(t *caseEnv) {
	t.noError(t.platform.Close(t.ctx))
	p, spy := t.newPlatform(platform.Config{})
	count, err := p.Probe()
	t.noError(err)
	t.expect(count == p.DeviceCount() && count == t.platform.DeviceCount(),
		"the probe found %d devices of %d", count, p.DeviceCount())
	d, err := p.Device(t.device.Index())
	t.noError(err)
	used, err := platform.DeviceWithContext(p)
	t.noError(errors.Join(err, d.Health()))
	t.expect(len(spy.opened) == 0 && used == nil, "listing opened devices %v, and %v has a context", spy.opened, used)

	t.parallel(8, func(int) {
		s, err := d.NewStream()
		t.noError(err)
		t.expectValuesOn(s, t.ownOne(platform.FromSlice(t.ctx, s, []float32{1})), 1)
	})
	used, err = platform.DeviceWithContext(p)
	t.expect(used == d && err == nil, "%v has a context, not %v: %v", used, d, err)
	expectEqual(t, spy.opened, []int{d.Index()})
	t.noError(p.Close(t.ctx))
	t.expect(len(spy.live()) == 0, "closing left %v", spy.live())
}

func doLendsAThread(t *caseEnv) {
	x := t.vector(1)
	t.errorIs(t.device.Do(func() error {
		thread, _ := os.Readlink("/proc/thread-self")
		t.parallel(1, func(int) { t.expectValues(x, 1) })
		for i := 0; i < 20 && t.caps.Binder != nil; i++ {
			time.Sleep(50 * time.Microsecond) // an unlocked goroutine may wake on any thread
			now, _ := os.Readlink("/proc/thread-self")
			t.expect(now == thread, "the function moved from thread %s to %s", thread, now)
		}
		return errPlanted
	}), errPlanted)
	t.expect(panics(func() { _ = t.device.Do(func() error { panic(errPlanted) }) }),
		"the panic did not reach the caller")
	t.expectValues(x, 1)
}

func syncsAreCountedAndTraced(t *caseEnv) {
	var traces []platform.SyncTrace
	p, _ := t.newPlatform(platform.Config{OnSync: func(trace platform.SyncTrace) { traces = append(traces, trace) }})
	d, err := p.Device(t.device.Index())
	t.noError(err)
	s, err := d.NewStream()
	t.noError(err)
	t.noError(errors.Join(d.Sync(t.ctx), s.Sync(t.ctx), d.Sync(t.ctx)))

	stats := d.SyncStats()
	t.expect(stats.All.Count == t.ifAsync(3) && stats.Device.Count == t.ifAsync(2) && len(traces) == t.ifAsync(3),
		"%+v, with traces %v", stats, traces)
	t.expect(stats.All.Waited == lo.SumBy(traces, func(s platform.SyncTrace) time.Duration { return s.Waited }),
		"the times differ")
	for i, trace := range traces {
		opIsRight := (trace.Op == "stream sync") == (i == 1)
		siteIsRight := strings.Contains(trace.Site.String(), "case_management.go")
		t.expect(trace.Device == d && opIsRight && siteIsRight, "trace %d is %+v", i, trace)
	}
}

func transfersTo(t *caseEnv, other *platform.Stream) {
	for _, n := range []int{0, 3, 9 * mebibyte} {
		want := ramp(1, n)
		src := upload(t, want)
		dst := t.ownOne(other.Empty(t.ctx, platform.Float32, n))
		t.noError(platform.Transfer(t.ctx, other, dst, t.stream, src))
		t.expectValuesOn(other, dst, want...)
	}

	m := upload(t, ramp(0, 4), 2, 2)
	flipped := t.ownOne(other.Empty(t.ctx, platform.Float32, 2, 2))
	t.noError(t.do(t.stream, func(s *scope) { t.addInPlace(s, m, 10) }))
	t.noError(platform.Transfer(t.ctx, other, flipped, t.stream, t.view(m, platform.Transpose(0, 1))))
	t.expectValuesOn(other, flipped, 10, 12, 11, 13)
	t.errorIs(platform.Transfer(t.ctx, other, flipped, t.stream, t.vector(1)), platform.ErrInvalid)
}
