package conformance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"strings"

	"github.com/samber/lo"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/syncgate"
)

// No case here skips on a backend that does its work at once. It is held instead to
// never flagging anything.
func syncChecks() []check {
	flags := func(name, op string, sync func(context.Context, *trial, *tensor) error) check {
		return define("sync/flags-"+name, func(t *trial) {
			x := t.vector(1)
			t.checked(platform.SyncRefuse, func(ctx context.Context) {
				t.flagged(sync(ctx, t, x), op)
				t.ok(sync(syncgate.Allow(ctx), t, x))
			})
		})
	}
	return []check{
		define("sync/passes-before-enable", passesBeforeEnable),
		define("sync/passes-with-no-mode", passesWithNoMode),
		define("sync/error-mode-refuses-a-stray", errorModeRefusesAStray),
		define("sync/warn-mode-completes-a-stray", warnModeCompletesAStray),
		define("sync/allow-first", allowFirst),
		define("sync/requests-are-independent", requestsAreIndependent),
		define("sync/nested-checks", nestedChecks),
		define("sync/panic-disarms", panicDisarms),
		define("sync/platform-default", platformDefault),
		define("sync/fresh-context-is-no-way-round", freshContextIsNoWayRound),
		define("sync/asynchronous-calls-pass", asynchronousCallsPass),
		define("sync/capture-passes-and-its-step-does-not", capturePassesAndItsStepDoesNot),
		flags("device-sync", "device sync", func(ctx context.Context, t *trial, _ *tensor) error { return t.device.Sync(ctx) }),
		flags("stream-sync", "stream sync", func(ctx context.Context, t *trial, _ *tensor) error { return t.stream.Sync(ctx) }),
		flags("event-sync", "event sync", func(ctx context.Context, t *trial, _ *tensor) error { return t.mark(t.stream).Wait(ctx) }),
		flags("trim", "trim", func(ctx context.Context, t *trial, _ *tensor) error { return t.device.Trim(ctx) }),
		flags("download", "download", func(ctx context.Context, t *trial, x *tensor) error {
			return platform.Download(ctx, t.stream, x, make([]float32, 1))
		}),
		flags("pending-download", "download", func(ctx context.Context, t *trial, x *tensor) error {
			pending, err := platform.StartDownload[float32](ctx, t.stream, x)
			t.ok(err)
			defer pending.Discard()
			_, err = pending.Wait(ctx)
			return err
		}),
		flags("scalar-read", "scalar read", func(ctx context.Context, t *trial, x *tensor) error {
			_, err := platform.Item[float32](ctx, t.stream, x)
			return err
		}),
		flags("transfer", "transfer", func(ctx context.Context, t *trial, x *tensor) error {
			return platform.Transfer(ctx, t.stream, t.vector(0), t.stream, x)
		}),
		flags("upload", "upload", func(ctx context.Context, t *trial, x *tensor) error {
			return platform.Upload(ctx, t.stream, x, []float32{2})
		}),
		flags("emptying-the-cache", "emptying the cache to allocate", func(ctx context.Context, t *trial, _ *tensor) error {
			t.ok(platform.Free(t.ownOne(t.stream.Empty(ctx, platform.Uint8, 12*mebibyte))))
			x, err := t.stream.Empty(ctx, platform.Uint8, 16*mebibyte)
			t.ok(platform.Free(x))
			if refusal, ok := errors.AsType[*platform.SyncError](err); ok {
				t.fails(err, platform.ErrOutOfMemory)
				return refusal
			}
			return err
		}).limited(24 * mebibyte),
	}
}

func (t *trial) newGate(mode platform.SyncMode) *syncgate.Gate {
	gate, err := syncgate.New(syncgate.Config{Mode: mode, Strict: platform.Off, Logger: slog.New(t.logs)})
	t.ok(err)
	return gate
}

func (t *trial) under(ctx context.Context, gate *syncgate.Gate, f func(context.Context)) {
	t.ok(gate.Check(ctx, func(ctx context.Context) error {
		f(ctx)
		return nil
	}))
}

// checked runs f under a new, enabled gate.
func (t *trial) checked(mode platform.SyncMode, f func(context.Context)) *syncgate.Gate {
	gate := t.newGate(mode)
	gate.Enable()
	t.under(t.ctx, gate, f)
	return gate
}

// flagged expects a refusal of op, or success where nothing can block.
func (t *trial) flagged(err error, op string) {
	if !t.caps.Async {
		t.ok(err)
		return
	}
	refusal, ok := errors.AsType[*platform.SyncError](err)
	t.that(ok && refusal.Op == op, "want %s to be refused, got: %v", op, err)
	t.says(err, op, "case_sync.go", "syncgate.Allow")
}

// ifAsync returns n, or 0 where nothing can block.
func (t *trial) ifAsync(n int) int { return lo.Ternary(t.caps.Async, n, 0) }

func passesBeforeEnable(t *trial) {
	gate := t.newGate(platform.SyncRefuse)
	t.under(t.ctx, gate, func(ctx context.Context) { t.ok(t.stream.Sync(ctx)) })
	gate.Enable()
	t.under(t.ctx, gate, func(ctx context.Context) { t.flagged(t.stream.Sync(ctx), "stream sync") })
}

func passesWithNoMode(t *trial) {
	t.that(t.platform.SyncDebugMode() == platform.SyncOff, "the platform starts in mode %s", t.platform.SyncDebugMode())
	t.ok(t.stream.Sync(t.ctx))
	gate := t.checked(platform.SyncOff, func(ctx context.Context) { t.ok(t.stream.Sync(ctx)) })
	t.that(gate.Violations() == 0, "a gate that is off counted a sync")
}

// stray downloads x with no allowance, and says from which line.
func stray(ctx context.Context, t *trial, x *tensor, dst []float32) (site string, err error) {
	_, file, line, _ := runtime.Caller(0)
	return fmt.Sprintf("%s:%d", file, line+1), platform.Download(ctx, t.stream, x, dst)
}

func errorModeRefusesAStray(t *trial) {
	x, dst := t.vector(7), []float32{0}
	t.checked(platform.SyncRefuse, func(ctx context.Context) {
		t.ok(t.stream.Sync(syncgate.Allow(ctx)))
		var site string
		var err error
		calls := t.spy.during(func() { site, err = stray(ctx, t, x, dst) })
		if t.flagged(err, "download"); t.caps.Async {
			t.says(err, site)
			t.that(len(calls) == 0 && dst[0] == 0, "the refused sync happened: %v", calls)
		}
	})
}

func warnModeCompletesAStray(t *trial) {
	x, site := t.vector(7), ""
	gate := t.checked(platform.SyncWarn, func(ctx context.Context) {
		t.ok(t.stream.Sync(syncgate.Allow(ctx)))
		for range 3 {
			var err error
			dst := []float32{0}
			site, err = stray(ctx, t, x, dst)
			t.ok(err)
			same(t, dst, []float32{7})
		}
	})
	warnings := t.logs.at(slog.LevelWarn)
	t.that(gate.Violations() == t.ifAsync(3) && len(warnings) == t.ifAsync(1), "%d syncs were counted, with warnings %q", gate.Violations(), warnings)
	t.that(!t.caps.Async || strings.Contains(warnings[0], site), "the warning %q does not name %s", warnings, site)
}

func allowFirst(t *trial) {
	lazily := func(ctx context.Context) error { return t.stream.Sync(syncgate.AllowFirst(ctx)) }
	gate := t.newGate(platform.SyncRefuse)
	t.under(t.ctx, gate, func(ctx context.Context) { t.ok(lazily(ctx)) }) // an unarmed visit does not count
	gate.Enable()
	t.under(t.ctx, gate, func(ctx context.Context) { t.ok(lazily(ctx)) })
	t.under(t.ctx, gate, func(ctx context.Context) {
		t.flagged(lazily(ctx), "stream sync")
		t.ok(t.stream.Sync(syncgate.AllowFirst(ctx)))
	})
}

func requestsAreIndependent(t *trial) {
	other, weight := t.newStream(), t.vector(1)
	gate := t.newGate(platform.SyncRefuse)
	gate.Enable()
	t.under(t.ctx, gate, func(a context.Context) {
		t.own(t.stream.Run(a, func(s *scope, _ []*tensor) ([]*tensor, error) {
			t.line(s, 1, weight, 0)
			t.parallel(1, func(int) {
				t.ok(errors.Join(other.Sync(t.ctx), t.device.Sync(t.ctx), platform.Download(t.ctx, other, weight, []float32{0})))
				t.under(t.ctx, gate, func(b context.Context) {
					allowance := syncgate.Allow(b)
					t.flagged(t.stream.Sync(s.Context()), "stream sync")
					t.ok(other.Sync(allowance))
				})
			})
			return nil, nil
		}))
		t.flagged(t.stream.Sync(a), "stream sync")
	})
}

func nestedChecks(t *trial) {
	gate := t.newGate(platform.SyncRefuse)
	gate.Enable()
	var leaked context.Context
	t.under(t.ctx, gate, func(outer context.Context) {
		t.under(syncgate.Allow(outer), gate, func(inner context.Context) {
			t.flagged(t.stream.Sync(inner), "stream sync")
			leaked = inner
		})
		t.flagged(t.stream.Sync(outer), "stream sync")
		t.flagged(t.stream.Sync(leaked), "stream sync")
	})
	t.ok(t.stream.Sync(leaked))
}

func panicDisarms(t *trial) {
	var leaked context.Context
	t.checked(platform.SyncRefuse, func(outer context.Context) {
		inner := t.newGate(platform.SyncRefuse)
		inner.Enable()
		t.that(panics(func() {
			t.under(outer, inner, func(ctx context.Context) {
				leaked = ctx
				_, _ = t.stream.Run(ctx, func(*scope, []*tensor) ([]*tensor, error) { panic(errPlanted) })
			})
		}), "the panic did not reach the caller")
		t.flagged(t.stream.Sync(outer), "stream sync")
	})
	t.ok(errors.Join(t.stream.Sync(t.ctx), t.stream.Sync(leaked)))
}

func platformDefault(t *trial) {
	t.fails(t.platform.SetSyncDebugMode("strict"), platform.ErrInvalid, "off", "warn", "error")
	t.ok(t.platform.SetSyncDebugMode(" Error "))
	t.that(t.platform.SyncDebugMode() == platform.SyncRefuse, "the mode is %s", t.platform.SyncDebugMode())
	t.flagged(t.stream.Sync(t.ctx), "stream sync")
	t.ok(t.stream.Sync(t.allowed()))
	t.checked(platform.SyncWarn, func(ctx context.Context) { t.ok(t.stream.Sync(ctx)) })
	t.ok(t.platform.SetSyncDebugMode(platform.SyncOff))
	t.ok(t.stream.Sync(t.ctx))
}

func freshContextIsNoWayRound(t *trial) {
	other, fresh := t.newStream(), context.Background()
	t.checked(platform.SyncRefuse, func(ctx context.Context) {
		out := t.own(t.stream.Run(ctx, func(s *scope, in []*tensor) ([]*tensor, error) {
			t.flagged(t.stream.Sync(fresh), "stream sync")
			for _, x := range []*tensor{in[0], t.line(s, 1, in[0], 0)} {
				t.flagged(platform.Download(fresh, other, x, []float32{0}), "download")
				t.ok(platform.Download(syncgate.Allow(fresh), other, x, []float32{0}))
			}
			return in, nil
		}, t.vector(1)))
		t.ok(platform.Download(fresh, t.stream, out[0], []float32{0}))
	})
}

func asynchronousCallsPass(t *trial) {
	f, x, none, host := t.subject(t.lineStep(2, 0)).prime(t.vector(0)), t.vector(3), t.vector(), t.pinned(platform.Float32, 1)
	gate := t.checked(platform.SyncRefuse, func(ctx context.Context) {
		copied := t.own(t.stream.Run(ctx, func(s *scope, _ []*tensor) ([]*tensor, error) {
			y := platform.Const(s, []float32{0})
			s.Copy(y, x)
			s.Copy(host, y)
			s.Copy(y, host)
			return []*tensor{y}, nil
		}))
		t.ok(errors.Join(platform.Upload(ctx, t.stream, none, []float32{}), platform.Download(ctx, t.stream, none, []float32{})))
		_, err := t.mark(t.stream).Done()
		t.ok(err)

		pending, err := platform.StartDownload[float32](ctx, t.stream, t.own(f.try(ctx, t.stream, copied...))[0])
		for done := false; err == nil && !done; err = cmp.Or(err, t.ctx.Err()) {
			done, err = pending.Done()
		}
		t.ok(err)
		got, err := pending.Wait(ctx)
		t.ok(err)
		same(t, got, []float32{6})
	})
	t.that(gate.Violations() == 0, "%d calls were flagged", gate.Violations())
	t.counted(f.runner, 1, 0, 1)
}

func capturePassesAndItsStepDoesNot(t *trial) {
	f, x := t.subject(t.bulky(4*mebibyte)), t.vector(1)
	syncing := f.sibling("syncing", func(s *scope, _ []*tensor) ([]*tensor, error) { return nil, s.Stream().Sync(s.Context()) })
	gate := t.checked(platform.SyncRefuse, func(ctx context.Context) {
		t.holds(t.own(f.try(ctx, t.stream, x))[0], 2) // this loads the kernel too
		t.counted(f.runner, 1, 0, 0)
		_, err := syncing.try(ctx, t.stream, x)
		if t.caps.Async || !graphs.met(t) {
			t.flagged(err, "stream sync")
		}
	})
	t.that(gate.Violations() == t.ifAsync(1), "%d calls were flagged", gate.Violations())
}
