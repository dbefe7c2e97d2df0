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

// another returns a second platform on the same driver, with its own spy.
func (t *trial) another(cfg platform.Config) (platform.Platform, *spy) {
	s := newSpy(t.spy.Driver)
	cfg.Logger = slog.New(t.logs)
	p, err := platform.New(s, cfg)
	t.ok(err)
	t.later(func() { _ = p.Close(t.ctx) }) // the harness notices what is left open
	return p, s
}

// This case needs a process in which nothing else holds the context.
func contextIsMadeAtFirstUse(t *trial) {
	t.ok(t.platform.Close(t.ctx))
	p, spy := t.another(platform.Config{})
	count, err := p.Probe()
	t.ok(err)
	t.that(count == p.DeviceCount() && count == t.platform.DeviceCount(), "the probe found %d devices of %d", count, p.DeviceCount())
	d, err := p.Device(t.device.Index())
	t.ok(err)
	used, err := platform.DeviceWithContext(p)
	t.ok(errors.Join(err, d.Health()))
	t.that(len(spy.opened) == 0 && used == nil, "listing opened devices %v, and %v has a context", spy.opened, used)

	t.parallel(8, func(int) {
		s, err := d.NewStream()
		t.ok(err)
		t.holdsOn(s, t.ownOne(platform.FromSlice(t.ctx, s, []float32{1})), 1)
	})
	used, err = platform.DeviceWithContext(p)
	t.that(used == d && err == nil, "%v has a context, not %v: %v", used, d, err)
	same(t, spy.opened, []int{d.Index()})
	t.ok(p.Close(t.ctx))
	t.that(len(spy.live()) == 0, "closing left %v", spy.live())
}

func doLendsAThread(t *trial) {
	x := t.vector(1)
	t.fails(t.device.Do(func() error {
		thread, _ := os.Readlink("/proc/thread-self")
		t.parallel(1, func(int) { t.holds(x, 1) })
		for i := 0; i < 20 && t.caps.Binder != nil; i++ {
			time.Sleep(50 * time.Microsecond) // an unlocked goroutine may wake on any thread
			now, _ := os.Readlink("/proc/thread-self")
			t.that(now == thread, "the function moved from thread %s to %s", thread, now)
		}
		return errPlanted
	}), errPlanted)
	t.that(panics(func() { _ = t.device.Do(func() error { panic(errPlanted) }) }), "the panic did not reach the caller")
	t.holds(x, 1)
}

func syncsAreCountedAndTraced(t *trial) {
	var traces []platform.SyncTrace
	p, _ := t.another(platform.Config{OnSync: func(trace platform.SyncTrace) { traces = append(traces, trace) }})
	d, err := p.Device(t.device.Index())
	t.ok(err)
	s, err := d.NewStream()
	t.ok(err)
	t.ok(errors.Join(d.Sync(t.ctx), s.Sync(t.ctx), d.Sync(t.ctx)))

	stats := d.SyncStats()
	t.that(stats.All.Count == t.ifAsync(3) && stats.Device.Count == t.ifAsync(2) && len(traces) == t.ifAsync(3), "%+v, with traces %v", stats, traces)
	t.that(stats.All.Waited == lo.SumBy(traces, func(s platform.SyncTrace) time.Duration { return s.Waited }), "the times differ")
	for i, trace := range traces {
		t.that(trace.Device == d && (trace.Op == "stream sync") == (i == 1) && strings.Contains(trace.Site.String(), "case_management.go"),
			"trace %d is %+v", i, trace)
	}
}

func transfersTo(t *trial, other *platform.Stream) {
	for _, n := range []int{0, 3, 9 * mebibyte} {
		want := ramp(1, n)
		src, dst := upload(t, want), t.ownOne(other.Empty(t.ctx, platform.Float32, n))
		t.ok(platform.Transfer(t.ctx, other, dst, t.stream, src))
		t.holdsOn(other, dst, want...)
	}

	m, flipped := upload(t, ramp(0, 4), 2, 2), t.ownOne(other.Empty(t.ctx, platform.Float32, 2, 2))
	t.ok(t.do(t.stream, func(s *scope) { t.increase(s, m, 10) }))
	t.ok(platform.Transfer(t.ctx, other, flipped, t.stream, t.view(m, platform.Transpose(0, 1))))
	t.holdsOn(other, flipped, 10, 12, 11, 13)
	t.fails(platform.Transfer(t.ctx, other, flipped, t.stream, t.vector(1)), platform.ErrInvalid)
}
