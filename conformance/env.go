package conformance

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/syncgate"
)

// gracePeriod is how long a case that has run out of time gets to wind up.
const gracePeriod = 5 * time.Second

// A caseEnv is one run of a case, with a platform of its own.
type caseEnv struct {
	ctx      context.Context
	cfg      Config
	spy      *spy
	logs     *logRecorder
	platform platform.Platform
	device   *platform.Device
	stream   *platform.Stream
	caps     driver.Capabilities
	kernels  kernels

	mu       sync.Mutex
	result   Result
	cleanups []func()
}

func (cfg Config) runHere(ctx context.Context, c testCase, index int) Result {
	limit := c.duration + cfg.Timeout
	timedOut := fmt.Errorf("it did not end within %v", limit)
	ctx, cancel := context.WithTimeoutCause(ctx, limit, timedOut)
	defer cancel()
	t := &caseEnv{
		ctx:     ctx,
		cfg:     cfg,
		spy:     newSpy(cfg.Driver()),
		logs:    new(logRecorder),
		kernels: newKernels(cfg.Code),
		result:  Result{Status: Pass},
	}

	done := make(chan struct{})
	go func() {
		defer close(done)
		t.parallel(1, func(int) {
			t.setUp(index, c)
			c.run(t)
			t.checkNoLeak()
			t.checkMemoryNeeded(c)
		})
	}()
	t.await(ctx, done, timedOut.Error())

	// Closing the platform also unblocks a case that is still running.
	ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), gracePeriod)
	defer cancel()
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		t.guard(func() { t.tearDown(ctx) })
	}()
	t.await(ctx, closed, "its platform did not close")

	t.mu.Lock()
	defer t.mu.Unlock()
	return t.result
}

func (t *caseEnv) await(ctx context.Context, done <-chan struct{}, otherwise string) {
	select {
	case <-done:
	case <-ctx.Done():
		t.setResult(Fail, otherwise)
	}
}

func (t *caseEnv) setUp(index int, c testCase) {
	// What a case expects must not depend on the environment.
	debug := platform.Debug{
		LaunchLog:      cmp.Or(c.debug.LaunchLog, platform.On),
		LaunchLogSize:  cmp.Or(c.debug.LaunchLogSize, 1024),
		LaunchStacks:   cmp.Or(c.debug.LaunchStacks, platform.Off),
		StoredFailures: cmp.Or(c.debug.StoredFailures, 16),
		SyncLaunches:   cmp.Or(c.debug.SyncLaunches, platform.Off),
	}
	t.spy.hide = c.hide
	p, err := platform.New(t.spy, platform.Config{Logger: slog.New(t.logs), MemoryLimit: c.memoryLimit, Debug: debug})
	t.noError(err)
	t.mu.Lock()
	t.platform = p
	t.mu.Unlock()
	t.device, err = p.Device(index)
	t.noError(err)
	t.stream = t.newStream()
	t.caps = t.stream.Capabilities()
	for _, n := range c.requires {
		if !n.met(t) {
			t.setResult(Skip, "the backend disclaims "+n.name)
			runtime.Goexit()
		}
	}
}

// checkNoLeak frees what the case's helpers made, after which nothing may be in use.
func (t *caseEnv) checkNoLeak() {
	t.runCleanups(0)
	if t.device.Health() == nil {
		stats := t.memory()
		t.expect(stats.InUse+stats.PinnedInUse == 0,
			"%d bytes on the device and %d pinned are still in use", stats.InUse, stats.PinnedInUse)
	}
}

func (t *caseEnv) tearDown(ctx context.Context) {
	t.runCleanups(0)
	t.mu.Lock()
	p := t.platform
	t.mu.Unlock()
	if p != nil {
		t.noError(p.Close(ctx))
		t.expect(len(t.spy.live()) == 0, "the driver's objects were not all released: %v", t.spy.live())
	}
}

// cleanup has f run at the end of the case, before those that were added earlier.
func (t *caseEnv) cleanup(f func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cleanups = append(t.cleanups, f)
}

// scoped runs f, and then releases what it made.
func (t *caseEnv) scoped(f func()) {
	t.mu.Lock()
	earlier := len(t.cleanups)
	t.mu.Unlock()
	f()
	t.runCleanups(earlier)
}

// runCleanups runs all but the first keep cleanups.
func (t *caseEnv) runCleanups(keep int) {
	t.mu.Lock()
	keep = min(keep, len(t.cleanups))
	cleanups := t.cleanups[keep:]
	t.cleanups = slices.Clone(t.cleanups[:keep])
	t.mu.Unlock()
	for _, f := range slices.Backward(cleanups) {
		f()
	}
}

// setResult settles the result, unless it has been settled.
func (t *caseEnv) setResult(status Status, reason string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.result.Status == Pass {
		t.result = Result{Status: status, Reason: reason}
	}
}

// setNote gives a case that passes something to say.
func (t *caseEnv) setNote(text string) { t.setResult(Pass, text) }

// stopIfFailed ends the calling goroutine if another has failed the case.
func (t *caseEnv) stopIfFailed() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.result.Status == Fail {
		runtime.Goexit()
	}
}

func (t *caseEnv) guard(f func()) {
	defer func() {
		if value := recover(); value != nil {
			t.setResult(Fail, fmt.Sprintf("panic: %v\n%s", value, debug.Stack()))
		}
	}()
	f()
}

// parallel runs f on n goroutines, any of which may fail the case, and waits for them.
func (t *caseEnv) parallel(n int, f func(i int)) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { t.guard(func() { f(i) }) })
	}
	wg.Wait()
}

// allowed is the context for the suite's own syncs.
func (t *caseEnv) allowed() context.Context { return syncgate.Allow(t.ctx) }
