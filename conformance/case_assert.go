package conformance

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/reprise/reprise/internal/assert/wire"
	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/platform/pass"
	"github.com/reprise/reprise/runner"
)

func assertCases() []testCase {
	on := func(name string, run func(*caseEnv), requires ...requirement) testCase {
		return define("assert/"+name, run, append(requires, opsKernels, reportsAssertions)...)
	}
	smallLog := platform.Debug{LaunchLogSize: 4}
	return []testCase{
		on("gather-names-everything", gatherNamesEverything),
		on("one-thread-of-many", oneThreadOfMany),
		on("flood-is-counted", floodIsCounted),
		on("flood-silences-nobody", floodSilencesNobody, async),
		on("device-sync-steals-nothing", deviceSyncStealsNothing),
		on("records-are-reused", recordsAreReused).with(platform.Debug{StoredFailures: 2}),
		on("replay-outlives-the-log", replayOutlivesTheLog, graphs).with(smallLog),
		on("queued-replays-are-told-apart", queuedReplaysAreToldApart, graphs, async),
		on("nodes-are-told-apart", nodesAreToldApart, graphs),
		on("failed-replay-makes-the-graph-stale", failedReplayMakesTheGraphStale, graphs),
		on("runner-recovers-from-a-failed-replay", runnerRecoversFromAFailedReplay, graphs),
		on("tickets-go-round", slotsAreReused),
		on("verdicts-outlive-tickets", resultsOutliveSlots),
		on("lost-log-entry", lostLogEntry, async).with(smallLog),
		on("log-off", logOff).with(platform.Debug{LaunchLog: platform.Off}),
		on("stacks-on", stacksOn).with(platform.Debug{LaunchStacks: platform.On}),
		on("every-readback", everyReadback),
		on("readback-waits-for-a-later-assertion", readbackWaits, async),
		on("query-does-not-sync", queryDoesNotSync, async),
		on("one-report-for-all-devices", oneReportForAllDevices, twoDevices),
		on("passes-keep-assertions", passesKeepAssertions, graphs),
	}
}

// nonNegative returns x, with a failed assertion and a 0 for each element that is negative.
func (t *caseEnv) nonNegative(s *scope, x *tensor) *tensor {
	out := s.Empty(platform.Float32, x.Shape()...)
	grid := kernel.Grid{Blocks: kernel.Dim3{X: (x.Len() + 127) / 128}, Threads: kernel.Dim3{X: 128}}
	s.Launch(t.kernels.nonNegative, grid, out, x, x.Len())
	return out
}

func (t *caseEnv) eagerly(on *platform.Stream, f func(*scope, *tensor) *tensor, x *tensor) *tensor {
	return t.own(on.Run(t.ctx, single(f), x))[0]
}

// expectAssertions expects a report of that many failures.
func (t *caseEnv) expectAssertions(err error, total int, words ...string) []platform.AssertionFailure {
	t.errorIs(err, platform.ErrAssertion, words...)
	report, _ := errors.AsType[*platform.AssertionError](err)
	t.expect(report != nil && report.Total == total, "want %d failures, got: %v", total, err)
	return report.Failures
}

func (t *caseEnv) readback(x *tensor) error {
	return platform.Download(t.ctx, t.stream, x, make([]float32, x.Len()))
}

// expectLaunchedBy expects a failure's Go site to be in that function.
func (t *caseEnv) expectLaunchedBy(f platform.AssertionFailure, function string) {
	got := f.Launch.Site.Frame().Function
	t.expect(strings.HasSuffix(got, function), "the launch is laid to %q, not %s", got, function)
}

func gatherNamesEverything(t *caseEnv) {
	table := upload(t, ramp(1, 8), 4, 2)
	indices := upload(t, []int32{0, 1, 9, 2})
	var line int
	out := t.eagerly(t.stream, func(s *scope, x *tensor) *tensor {
		_, _, line, _ = runtime.Caller(0)
		rows := ops.Gather(s, x, indices)
		return t.affine(s, 1, t.affine(s, 2, rows, 0), 0)
	}, table)

	f := t.expectAssertions(t.stream.Sync(t.ctx), 1, "the index is out of range", "ops_gather", t.stream.String(),
		fmt.Sprint("case_assert.go:", line+1), "REPRISE_LAUNCH_STACKS")[0]
	inOps := filepath.Base(filepath.Dir(f.File)) == "ops" && f.Line > 0 && f.Function != ""
	t.expect(inOps && f.Condition == "row >= 0 && row < table.shape[0]", "the assertion is misplaced: %+v", f.Failure)
	t.expect(f.Thread == kernel.Dim3{X: 4} && f.Block == kernel.Dim3{} && f.Device == t.device && f.Launch.Stack == nil,
		"the failure is %+v", f)
	t.noError(t.stream.Sync(t.ctx))

	got := make([]float32, 8)
	t.expectAssertions(platform.Download(t.ctx, t.stream, out, got), 1)
	expectEqual(t, got, []float32{2, 4, 6, 8, 0, 0, 10, 12})
}

func oneThreadOfMany(t *caseEnv) {
	values := make([]float32, 1024*128)
	values[937*128+29] = -1
	t.eagerly(t.stream, t.nonNegative, upload(t, values))
	failures := t.expectAssertions(t.device.Sync(t.ctx), 1, "(29, 0, 0) of block (937, 0, 0)")
	t.expect(len(failures) == 1, "there are %d records", len(failures))
	t.expectLaunchedBy(failures[0], "nonNegative")
}

func deviceSyncStealsNothing(t *caseEnv) {
	x := t.vector(-1)
	closed := t.newStream()
	t.eagerly(t.stream, t.nonNegative, x)
	t.eagerly(closed, t.nonNegative, x)
	closed.Close()
	t.expectAssertions(t.device.Sync(t.ctx), 2, closed.String())
	t.noError(t.device.Sync(t.ctx))
	t.expectAssertions(t.stream.Sync(t.ctx), 1)
}

func floodSilencesNobody(t *caseEnv) {
	flood := upload(t, ramp(-100, 100))
	one := t.vector(0, -1)
	t.noError(t.device.Load(t.kernels.nonNegative))
	b := t.stall(t.stream)
	t.eagerly(t.stream, t.nonNegative, flood)
	out := t.eagerly(t.stream, t.nonNegative, one)
	b.release()
	t.expectAssertions(t.readback(out), 1, "x is negative", "(1, 0, 0) of block")
	t.expectAssertions(t.readback(t.view(out, platform.Slice(0, 0, 0))), 1)
}

func floodIsCounted(t *caseEnv) {
	const callers, threads = 10, 1280
	x := upload(t, ramp(-threads, threads))
	whole := func(failures []platform.AssertionFailure) {
		for _, f := range failures {
			textIsRight := f.Message == "x is negative" && f.Condition == "x[i] >= 0"
			originIsRight := strings.Contains(f.File, "kernels.") && f.Launch.Name == t.kernels.nonNegative.Name
			inGrid := f.Thread.X < 128 && f.Block.X < threads/128
			t.expect(textIsRight && originIsRight && inGrid, "a record is torn: %+v", f)
		}
	}
	t.parallel(callers, func(int) {
		s := t.newStream()
		t.eagerly(s, t.nonNegative, x)
		whole(t.expectAssertions(s.Sync(t.ctx), threads, s.String(), "REPRISE_STORED_FAILURES"))
	})
	stored := t.device.Debug().StoredFailures
	overflow := fmt.Sprint(callers*threads-stored, " failed beyond")
	failures := t.expectAssertions(t.platform.Assertions(), callers*threads, overflow)
	t.expect(len(failures) == stored, "%d records are stored", len(failures))
	whole(failures)
}

func recordsAreReused(t *caseEnv) {
	for i := range 8 {
		out := t.eagerly(t.stream, t.nonNegative, upload(t, append(make([]float32, i), -1)))
		failures := t.expectAssertions(t.readback(out), 1)
		t.expect(len(failures) == 1 && failures[0].Thread.X == i, "failure %d is reported as: %v", i, failures)
	}
}

func replayOutlivesTheLog(t *caseEnv) {
	f := t.newStep(single(t.nonNegative))
	good := t.vector(1)
	other := t.newStream()
	f.prime(good)
	bad := f.on(other, t.vector(-1))[0]
	for range 20 {
		t.expectValues(t.eagerly(t.stream, func(s *scope, x *tensor) *tensor { return t.affine(s, 2, x, 0) }, good), 2)
	}
	t.noError(f.runner.Close(t.ctx))
	failure := t.expectAssertions(t.readback(bad), 1, "in a replay of step")[0]
	t.expectLaunchedBy(failure, "nonNegative")
	t.expect(failure.Launch.Stream == other.String(), "the replay was on %v, not %s", other, failure.Launch.Stream)
	t.noError(t.stream.Sync(t.ctx))
	t.expectAssertions(other.Sync(t.ctx), 1)
}

func queuedReplaysAreToldApart(t *caseEnv) {
	for _, depth := range []int{1, 12} {
		f := t.newStep(single(func(s *scope, x *tensor) *tensor {
			for range depth {
				x = t.nonNegative(s, x)
			}
			return x
		}))
		good, bad := t.vector(3), t.vector(-3)
		f.prime(good)
		b := t.stall(t.stream)
		var out []*tensor
		for _, x := range []*tensor{good, good, bad, good, bad, bad, good} {
			out = append(out, f.call(x))
		}
		b.release()
		for i, y := range slices.Backward(out) {
			if slices.Contains([]int{2, 4, 5}, i) {
				t.expectAssertions(t.readback(y), 1)
			} else {
				t.expectValues(y, 3)
			}
		}
		t.expectAssertions(t.stream.Sync(t.ctx), 3)
	}
}

func nodesAreToldApart(t *caseEnv) {
	table := upload(t, ramp(1, 2), 2, 1)
	f := t.newStep(func(s *scope, in []*tensor) ([]*tensor, error) {
		return []*tensor{t.nonNegative(s, in[0]), ops.Gather(s, table, in[1])}, nil
	})
	goodValue := t.vector(1)
	goodRow := upload(t, []int32{1})
	f.prime(goodValue, goodRow)
	for name, in := range map[string][]*tensor{
		t.kernels.nonNegative.Name: {t.vector(-1), goodRow},
		"ops_gather":               {goodValue, upload(t, []int32{2})},
	} {
		launch := t.expectAssertions(t.readback(f.on(t.stream, in...)[0]), 1, "in a replay of step")[0].Launch
		t.expect(launch.Name == name, "a failure in %s is laid to %v", name, launch)
	}
}

// A graph that asserts counts its replays on the device. After a launch has failed, nobody knows whether that one was
// counted, so a later failure could be blamed on the wrong replay.
func failedReplayMakesTheGraphStale(t *caseEnv) {
	x := t.vector(1)
	asserting := t.capture(single(t.nonNegative), x)
	plain := t.capture(t.affineStep(2, 0), x)
	t.expectValues(t.replay(asserting, x), 1)

	t.spy.launchErr = errPlanted
	for _, g := range []*platform.Graph{asserting, plain} {
		_, err := g.Replay(t.ctx, t.stream, []*tensor{x}, nil)
		t.errorIs(err, errPlanted)
	}
	t.spy.launchErr = nil

	t.errorIs(asserting.Err(), platform.ErrStale)
	_, err := asserting.Replay(t.ctx, t.stream, []*tensor{x}, nil)
	t.errorIs(err, platform.ErrStale)
	t.expectValues(t.replay(plain, x), 2)
}

func runnerRecoversFromAFailedReplay(t *caseEnv) {
	good, bad := t.vector(1), t.vector(-1)
	f := t.newStep(single(t.nonNegative)).prime(good)
	t.spy.launchErr = errPlanted
	t.errorIs(f.callError(good), errPlanted)
	t.spy.launchErr = nil

	before := f.call(good)
	failed := f.call(bad)
	after := f.call(good)
	t.expectValues(before, 1)
	t.expectAssertions(t.readback(failed), 1, "in a replay of step")
	t.expectValues(after, 1)
	t.expect(f.runner.Stats().Captures == 2, "the step was not captured again: %+v", f.runner.Stats())
}

func slotsAreReused(t *caseEnv) {
	f := t.newStep(single(t.nonNegative))
	good := t.vector(1)
	early := f.prime(good).call(t.vector(-1))
	for range wire.Slots + 8 {
		out, err := f.try(t.ctx, t.stream, good)
		t.noError(errors.Join(err, platform.Free(out...)))
	}
	late := f.call(t.vector(-1))
	t.expectAssertions(t.stream.Sync(t.ctx), 2)
	t.expectAssertions(t.readback(early), 1)
	t.expectAssertions(t.readback(late), 1)
}

// Each call ends before the next, so a few assertion slots serve them all, whether they pass or fail.
func resultsOutliveSlots(t *caseEnv) {
	f := t.newStep(single(t.nonNegative)).prime(t.vector(1, 1))
	inputs := []*tensor{t.vector(1, 1), t.vector(-1, 1), t.vector(-1, -1)} // by how many fail
	failures := slices.Repeat([]int{0, 1, 0, 0, 2, 1, 0}, 3)
	expect := func(out *tensor, failed int) {
		if failed == 0 {
			t.expectValues(out, 1, 1)
		} else {
			t.expectAssertions(t.readback(out), failed)
		}
	}
	out := make([]*tensor, len(failures))
	for i, failed := range failures {
		out[i] = f.call(inputs[failed])
		expect(out[i], failed)
	}
	for i, failed := range failures {
		expect(out[i], failed)
	}
}

func lostLogEntry(t *caseEnv) {
	x := t.vector(-1)
	t.noError(t.device.Load(t.kernels.nonNegative))
	b := t.stall(t.stream)
	t.eagerly(t.stream, func(s *scope, x *tensor) *tensor {
		x = t.nonNegative(s, x)
		for range 8 {
			t.addInPlace(s, x, 1)
		}
		return x
	}, x)
	b.release()
	f := t.expectAssertions(t.stream.Sync(t.ctx), 1, "log entry is gone", "REPRISE_LAUNCH_LOG_SIZE")[0]
	t.expect(f.Launch.Site == kernel.Site{} && f.Launch.Name == t.kernels.nonNegative.Name,
		"it is laid to %v", f.Launch)
}

func logOff(t *caseEnv) {
	f := t.newStep(single(t.nonNegative))
	x := t.vector(-1)
	for range 2 {
		failure := t.expectAssertions(t.readback(f.call(x)), 1, "x is negative", "REPRISE_LAUNCH_LOG is off")[0]
		t.expect(failure.Launch.Site == kernel.Site{}, "it is laid to %v", failure.Launch)
	}
}

func stacksOn(t *caseEnv) {
	f := t.newStep(single(func(s *scope, x *tensor) *tensor { return t.nonNegative(s, x) }))
	x := t.vector(-1)
	for range 2 {
		err := t.readback(f.call(x))
		failures := t.expectAssertions(err, 1, "conformance.stacksOn")
		t.expect(len(failures[0].Launch.Stack) > 2 && !strings.Contains(err.Error(), "REPRISE_LAUNCH_STACKS"),
			"there is no stack: %v", err)
	}
}

func everyReadback(t *caseEnv) {
	weight := t.vector(5)
	host := t.pinned(platform.Float32, 1)
	inner := t.newStep(single(t.nonNegative)).prime(weight)
	f := t.newStep(func(s *scope, in []*tensor) ([]*tensor, error) {
		out, err := inner.try(s.Context(), s.Stream(), in...)
		if err != nil {
			return nil, err
		}
		s.Copy(host, out[0])
		return []*tensor{t.affine(s, 2, out[0], 1), weight, host}, nil
	})
	// First a step with a replay inside it, then the priming run, and then a replay.
	eager := t.own(t.stream.Run(t.ctx, f.step, t.vector(-1)))
	primed := f.on(t.stream, t.vector(-1))
	replayed := f.on(t.stream, t.vector(-1))
	for _, bad := range [][]*tensor{eager, primed, replayed} {
		t.expectAssertions(t.readback(bad[0]), 1)
		t.expectValues(f.call(t.vector(2)), 5)
		pending, err := platform.StartDownload[float32](t.ctx, t.stream, bad[0])
		t.noError(err)
		_, first := pending.Wait(t.ctx)
		_, second := pending.Wait(t.ctx)
		_, item := platform.Item[float32](t.ctx, t.stream, t.view(bad[0], platform.Index(0, 0)))
		for _, err := range []error{
			first, second, item,
			t.readback(bad[0]), t.readback(bad[1]), t.readback(bad[2]),
			platform.ReadPinned(bad[2], []float32{0}),
			platform.Transfer(t.ctx, t.stream, t.vector(0), t.stream, bad[0]),
		} {
			t.expectAssertions(err, 1, "x is negative")
		}
		t.expectValues(weight, 5)
		t.expectValues(f.call(bad[0]), 3)
	}
	t.expectAssertions(t.stream.Sync(t.ctx), 3)
	t.noError(errors.Join(t.stream.Sync(t.ctx), t.device.Sync(t.ctx), t.device.Health()))
}

func readbackWaits(t *caseEnv) {
	x := t.vector(-1)
	other := t.newStream()
	b := t.newBarrier()
	t.eagerly(t.stream, t.nonNegative, t.vector(1))
	out := t.eagerly(other, func(s *scope, x *tensor) *tensor {
		y := t.affine(s, 2, x, 0)
		_, err := platform.Item[float32](s.Context(), t.stream, y)
		s.Fail(err)
		b.enqueue(s)
		t.nonNegative(s, x)
		return y
	}, x)
	pending, err := platform.StartDownload[float32](t.ctx, t.stream, out)
	t.noError(err)
	t.expectBlocked(t.stream)
	b.release()
	_, err = pending.Wait(t.ctx)
	t.expectAssertions(err, 1)
}

func queryDoesNotSync(t *caseEnv) {
	x := t.vector(-1, 1, -1)
	b := t.newBarrier()
	t.expect(t.device.FailedAssertions() == 0 && t.platform.Assertions() == nil, "a fresh device has failures")
	t.eagerly(t.stream, t.nonNegative, x)
	t.noError(t.do(t.stream, b.enqueue))
	syncs := t.device.SyncStats()
	stalled := t.recordEvent(t.stream)
	t.gated(platform.SyncRefuse, func(context.Context) {
		for t.device.FailedAssertions() < 2 {
			done, err := stalled.Done() // a simulated device runs only while it is polled
			t.expect(!done && err == nil && t.ctx.Err() == nil, "the failures never showed: %v", err)
		}
	})
	t.expectAssertions(t.platform.Assertions(), 2)
	t.expect(t.device.SyncStats() == syncs, "the query synced")
}

func oneReportForAllDevices(t *caseEnv) {
	other := t.otherDevice()
	t.eagerly(t.stream, t.nonNegative, t.vector(-1))
	t.eagerly(other, t.nonNegative, t.ownOne(platform.FromSlice(t.ctx, other, []float32{-1, -1})))
	t.expectAssertions(t.device.Sync(t.ctx), 1)
	t.expectAssertions(other.Sync(t.ctx), 2)
	t.expectAssertions(t.platform.Assertions(), 3, t.stream.String(), other.String())
}

func passesKeepAssertions(t *caseEnv) {
	step := single(func(s *scope, x *tensor) *tensor {
		t.nonNegative(s, ops.Sub(s, x, ops.Mul(s, x, x))) // nothing uses the result
		return ops.Add(s, x, x)
	})
	x := t.vector(2)
	f := t.stepOn(t.newRunner(runner.Config{}), step)
	f.call(x)
	t.expectLaunchedBy(t.expectAssertions(t.readback(f.call(x)), 1)[0], "nonNegative")
	t.expectCounts(f.runner, 1, 0, 1)

	_, err := t.tryCapture(pass.Config{Passes: []pass.Pass{pass.New("careless", func(g *ir.Graph, _ pass.Env) error {
		g.Nodes = slices.DeleteFunc(g.Nodes, func(n ir.Node) bool { return n.Asserts() })
		return nil
	})}}, step, x)
	t.errorContains(err, "careless", "asserting kernel")
}
