package conformance

import (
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
func syncCases() []testCase {
	flags := func(name, op string, sync func(context.Context, *caseEnv, *tensor) error) testCase {
		return define("sync/flags-"+name, func(t *caseEnv) {
			x := t.vector(1)
			t.gated(platform.SyncRefuse, func(ctx context.Context) {
				t.expectFlagged(sync(ctx, t, x), op)
				t.noError(sync(syncgate.Allow(ctx), t, x))
			})
		})
	}
	return []testCase{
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
		flags("device-sync", "device sync", func(ctx context.Context, t *caseEnv, _ *tensor) error {
			return t.device.Sync(ctx)
		}),
		flags("stream-sync", "stream sync", func(ctx context.Context, t *caseEnv, _ *tensor) error {
			return t.stream.Sync(ctx)
		}),
		flags("event-sync", "event sync", func(ctx context.Context, t *caseEnv, _ *tensor) error {
			return t.recordEvent(t.stream).Wait(ctx)
		}),
		flags("trim", "trim", func(ctx context.Context, t *caseEnv, _ *tensor) error { return t.device.Trim(ctx) }),
		flags("download", "download", func(ctx context.Context, t *caseEnv, x *tensor) error {
			return platform.Download(ctx, t.stream, x, make([]float32, 1))
		}),
		flags("pending-download", "download", func(ctx context.Context, t *caseEnv, x *tensor) error {
			pending, err := platform.StartDownload[float32](ctx, t.stream, x)
			t.noError(err)
			defer pending.Discard()
			_, err = pending.Wait(ctx)
			return err
		}),
		flags("scalar-read", "scalar read", func(ctx context.Context, t *caseEnv, x *tensor) error {
			_, err := platform.Item[float32](ctx, t.stream, x)
			return err
		}),
		flags("transfer", "transfer", func(ctx context.Context, t *caseEnv, x *tensor) error {
			return platform.Transfer(ctx, t.stream, t.vector(0), t.stream, x)
		}),
		flags("upload", "upload", func(ctx context.Context, t *caseEnv, x *tensor) error {
			return platform.Upload(ctx, t.stream, x, []float32{2})
		}),
		flags("emptying-the-cache", "emptying the cache to allocate",
			func(ctx context.Context, t *caseEnv, _ *tensor) error {
				t.noError(platform.Free(t.ownOne(t.stream.Empty(ctx, platform.Uint8, 12*mebibyte))))
				x, err := t.stream.Empty(ctx, platform.Uint8, 16*mebibyte)
				t.noError(platform.Free(x))
				if refusal, ok := errors.AsType[*platform.SyncError](err); ok {
					t.errorIs(err, platform.ErrOutOfMemory)
					return refusal
				}
				return err
			}).limited(24 * mebibyte),
	}
}

func (t *caseEnv) newGate(mode platform.SyncMode) *syncgate.Gate {
	gate, err := syncgate.New(syncgate.Config{Mode: mode, Strict: platform.Off, Logger: slog.New(t.logs)})
	t.noError(err)
	return gate
}

func (t *caseEnv) underGate(ctx context.Context, gate *syncgate.Gate, f func(context.Context)) {
	t.noError(gate.Check(ctx, func(ctx context.Context) error {
		f(ctx)
		return nil
	}))
}

// gated runs f under a new, enabled gate.
func (t *caseEnv) gated(mode platform.SyncMode, f func(context.Context)) *syncgate.Gate {
	gate := t.newGate(mode)
	gate.Enable()
	t.underGate(t.ctx, gate, f)
	return gate
}

// expectFlagged expects a refusal of op, or success where nothing can block.
func (t *caseEnv) expectFlagged(err error, op string) {
	if !t.caps.Async {
		t.noError(err)
		return
	}
	refusal, ok := errors.AsType[*platform.SyncError](err)
	t.expect(ok && refusal.Op == op, "want %s to be refused, got: %v", op, err)
	t.errorContains(err, op, "case_sync.go", "syncgate.Allow")
}

// ifAsync returns n, or 0 where nothing can block.
func (t *caseEnv) ifAsync(n int) int { return lo.Ternary(t.caps.Async, n, 0) }

func passesBeforeEnable(t *caseEnv) {
	gate := t.newGate(platform.SyncRefuse)
	t.underGate(t.ctx, gate, func(ctx context.Context) { t.noError(t.stream.Sync(ctx)) })
	gate.Enable()
	t.underGate(t.ctx, gate, func(ctx context.Context) { t.expectFlagged(t.stream.Sync(ctx), "stream sync") })
}

func passesWithNoMode(t *caseEnv) {
	t.expect(t.platform.SyncDebugMode() == platform.SyncOff,
		"the platform starts in mode %s", t.platform.SyncDebugMode())
	t.noError(t.stream.Sync(t.ctx))
	gate := t.gated(platform.SyncOff, func(ctx context.Context) { t.noError(t.stream.Sync(ctx)) })
	t.expect(gate.Violations() == 0, "a gate that is off counted a sync")
}

// stray downloads x with no allowance, and says from which line.
func stray(ctx context.Context, t *caseEnv, x *tensor, dst []float32) (site string, err error) {
	_, file, line, _ := runtime.Caller(0)
	return fmt.Sprintf("%s:%d", file, line+1), platform.Download(ctx, t.stream, x, dst)
}

func errorModeRefusesAStray(t *caseEnv) {
	x := t.vector(7)
	dst := []float32{0}
	t.gated(platform.SyncRefuse, func(ctx context.Context) {
		t.noError(t.stream.Sync(syncgate.Allow(ctx)))
		var site string
		var err error
		calls := t.spy.during(func() { site, err = stray(ctx, t, x, dst) })
		t.expectFlagged(err, "download")
		if t.caps.Async {
			t.errorContains(err, site)
			t.expect(len(calls) == 0 && dst[0] == 0, "the refused sync happened: %v", calls)
		}
	})
}

func warnModeCompletesAStray(t *caseEnv) {
	x := t.vector(7)
	site := ""
	gate := t.gated(platform.SyncWarn, func(ctx context.Context) {
		t.noError(t.stream.Sync(syncgate.Allow(ctx)))
		for range 3 {
			var err error
			dst := []float32{0}
			site, err = stray(ctx, t, x, dst)
			t.noError(err)
			expectEqual(t, dst, []float32{7})
		}
	})
	warnings := t.logs.at(slog.LevelWarn)
	t.expect(gate.Violations() == t.ifAsync(3) && len(warnings) == t.ifAsync(1),
		"%d syncs were counted, with warnings %q", gate.Violations(), warnings)
	t.expect(!t.caps.Async || strings.Contains(warnings[0], site), "the warning %q does not name %s", warnings, site)
}

func allowFirst(t *caseEnv) {
	lazily := func(ctx context.Context) error { return t.stream.Sync(syncgate.AllowFirst(ctx)) }
	gate := t.newGate(platform.SyncRefuse)
	t.underGate(t.ctx, gate, func(ctx context.Context) { t.noError(lazily(ctx)) }) // an unarmed visit does not count
	gate.Enable()
	t.underGate(t.ctx, gate, func(ctx context.Context) { t.noError(lazily(ctx)) })
	t.underGate(t.ctx, gate, func(ctx context.Context) {
		t.expectFlagged(lazily(ctx), "stream sync")
		t.noError(t.stream.Sync(syncgate.AllowFirst(ctx)))
	})
}

func requestsAreIndependent(t *caseEnv) {
	other := t.newStream()
	weight := t.vector(1)
	gate := t.newGate(platform.SyncRefuse)
	gate.Enable()
	t.underGate(t.ctx, gate, func(a context.Context) {
		t.own(t.stream.Run(a, func(s *scope, _ []*tensor) ([]*tensor, error) {
			t.affine(s, 1, weight, 0)
			t.parallel(1, func(int) {
				t.noError(other.Sync(t.ctx))
				t.noError(t.device.Sync(t.ctx))
				t.noError(platform.Download(t.ctx, other, weight, []float32{0}))
				t.underGate(t.ctx, gate, func(b context.Context) {
					allowance := syncgate.Allow(b)
					t.expectFlagged(t.stream.Sync(s.Context()), "stream sync")
					t.noError(other.Sync(allowance))
				})
			})
			return nil, nil
		}))
		t.expectFlagged(t.stream.Sync(a), "stream sync")
	})
}

func nestedChecks(t *caseEnv) {
	gate := t.newGate(platform.SyncRefuse)
	gate.Enable()
	var leaked context.Context
	t.underGate(t.ctx, gate, func(outer context.Context) {
		t.underGate(syncgate.Allow(outer), gate, func(inner context.Context) {
			t.expectFlagged(t.stream.Sync(inner), "stream sync")
			leaked = inner
		})
		t.expectFlagged(t.stream.Sync(outer), "stream sync")
		t.expectFlagged(t.stream.Sync(leaked), "stream sync")
	})
	t.noError(t.stream.Sync(leaked))
}

func panicDisarms(t *caseEnv) {
	var leaked context.Context
	t.gated(platform.SyncRefuse, func(outer context.Context) {
		inner := t.newGate(platform.SyncRefuse)
		inner.Enable()
		t.expect(panics(func() {
			t.underGate(outer, inner, func(ctx context.Context) {
				leaked = ctx
				_, _ = t.stream.Run(ctx, func(*scope, []*tensor) ([]*tensor, error) { panic(errPlanted) })
			})
		}), "the panic did not reach the caller")
		t.expectFlagged(t.stream.Sync(outer), "stream sync")
	})
	t.noError(errors.Join(t.stream.Sync(t.ctx), t.stream.Sync(leaked)))
}

func platformDefault(t *caseEnv) {
	t.errorIs(t.platform.SetSyncDebugMode("strict"), platform.ErrInvalid, "off", "warn", "error")
	t.noError(t.platform.SetSyncDebugMode(" Error "))
	t.expect(t.platform.SyncDebugMode() == platform.SyncRefuse, "the mode is %s", t.platform.SyncDebugMode())
	t.expectFlagged(t.stream.Sync(t.ctx), "stream sync")
	t.noError(t.stream.Sync(t.allowed()))
	t.gated(platform.SyncWarn, func(ctx context.Context) { t.noError(t.stream.Sync(ctx)) })
	t.noError(t.platform.SetSyncDebugMode(platform.SyncOff))
	t.noError(t.stream.Sync(t.ctx))
}

func freshContextIsNoWayRound(t *caseEnv) {
	other := t.newStream()
	fresh := context.Background()
	t.gated(platform.SyncRefuse, func(ctx context.Context) {
		out := t.own(t.stream.Run(ctx, func(s *scope, in []*tensor) ([]*tensor, error) {
			t.expectFlagged(t.stream.Sync(fresh), "stream sync")
			for _, x := range []*tensor{in[0], t.affine(s, 1, in[0], 0)} {
				t.expectFlagged(platform.Download(fresh, other, x, []float32{0}), "download")
				t.noError(platform.Download(syncgate.Allow(fresh), other, x, []float32{0}))
			}
			return in, nil
		}, t.vector(1)))
		t.noError(platform.Download(fresh, t.stream, out[0], []float32{0}))
	})
}

func asynchronousCallsPass(t *caseEnv) {
	f := t.newStep(t.affineStep(2, 0)).prime(t.vector(0))
	x := t.vector(3)
	none := t.vector()
	host := t.pinned(platform.Float32, 1)
	gate := t.gated(platform.SyncRefuse, func(ctx context.Context) {
		copied := t.own(t.stream.Run(ctx, func(s *scope, _ []*tensor) ([]*tensor, error) {
			y := platform.Const(s, []float32{0})
			s.Copy(y, x)
			s.Copy(host, y)
			s.Copy(y, host)
			return []*tensor{y}, nil
		}))
		t.noError(platform.Upload(ctx, t.stream, none, []float32{}))
		t.noError(platform.Download(ctx, t.stream, none, []float32{}))
		_, err := t.recordEvent(t.stream).Done()
		t.noError(err)

		out := t.own(f.try(ctx, t.stream, copied...))
		pending, err := platform.StartDownload[float32](ctx, t.stream, out[0])
		t.noError(err)
		for done := false; !done; {
			t.noError(t.ctx.Err())
			done, err = pending.Done()
			t.noError(err)
		}
		got, err := pending.Wait(ctx)
		t.noError(err)
		expectEqual(t, got, []float32{6})
	})
	t.expect(gate.Violations() == 0, "%d calls were flagged", gate.Violations())
	t.expectCounts(f.runner, 1, 0, 1)
}

func capturePassesAndItsStepDoesNot(t *caseEnv) {
	f := t.newStep(t.largeStep(4 * mebibyte))
	x := t.vector(1)
	syncing := f.sibling("syncing", func(s *scope, _ []*tensor) ([]*tensor, error) {
		return nil, s.Stream().Sync(s.Context())
	})
	gate := t.gated(platform.SyncRefuse, func(ctx context.Context) {
		t.expectValues(t.own(f.try(ctx, t.stream, x))[0], 2) // this loads the kernel too
		t.expectCounts(f.runner, 1, 0, 0)
		_, err := syncing.try(ctx, t.stream, x)
		if t.caps.Async || !graphs.met(t) {
			t.expectFlagged(err, "stream sync")
		}
	})
	t.expect(gate.Violations() == t.ifAsync(1), "%d calls were flagged", gate.Violations())
}
