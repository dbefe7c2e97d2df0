package conformance_test

import (
	"context"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/cpu"
	"github.com/reprise/reprise/conformance"
	"github.com/reprise/reprise/internal/intercept"
	"github.com/reprise/reprise/platform/driver"
)

func TestNamesAreUniqueAndGrouped(t *testing.T) {
	names := conformance.List(conformance.Config{})
	assert.GreaterOrEqual(t, len(names), 100)
	assert.Empty(t, lo.FindDuplicates(names))
	for _, name := range names {
		assert.Regexp(t, `^(clone|key|pool|failure|sync|device|ops|assert|pass|policy|collective)/[a-z0-9-]+$`, name)
	}
}

func TestSilentChildFails(t *testing.T) {
	report, err := conformance.Run(t.Context(), conformance.Config{
		Driver: cpu.New, Run: regexp.MustCompile("illegal-address$"), ChildArgs: []string{"-test.run=^$"},
	})
	require.NoError(t, err)
	require.Equal(t, conformance.Tally{Failed: 1}, report.Tally)
	assert.Contains(t, report.Cases[0].Reason, "gave no result")

	var text strings.Builder
	require.NoError(t, report.WriteText(&text))
	const want = `(?s)cpu-0.*failure +0 +1 +0.*FAIL failure/illegal-address on cpu:0.*0 passed, 1 failed`
	assert.Regexp(t, want, text.String())
}

func TestAbortPassesOnlyIfItIsDeclared(t *testing.T) {
	for _, c := range []struct {
		name     string
		declared bool
		signal   os.Signal
		status   conformance.Status
	}{
		{"declared", true, syscall.SIGABRT, conformance.Pass},
		{"unannounced", false, syscall.SIGABRT, conformance.Fail},
		{"killed", true, os.Kill, conformance.Fail},
	} {
		t.Run(c.name, func(t *testing.T) {
			aborting := intercept.Wrap(cpu.New(), after(intercept.Submit, func(_ *call, err error) error {
				if err != nil {
					lo.Must0(lo.Must(os.FindProcess(os.Getpid())).Signal(c.signal))
					time.Sleep(time.Minute)
				}
				return nil
			}))
			report, err := conformance.Run(t.Context(), conformance.Config{
				Driver: func() driver.Driver {
					return intercept.Wrap(aborting, declaring(func(caps *driver.Capabilities) {
						caps.FaultsAbort = c.declared
					}))
				},
				Run: regexp.MustCompile("illegal-address$"), ChildArgs: []string{"-test.run=" + t.Name()},
			})
			require.NoError(t, err)
			assert.Equal(t, c.status, report.Cases[0].Status, report.Cases[0].Reason)
		})
	}
}

func TestPanickingDriverFailsOnlyItsCase(t *testing.T) {
	report, err := conformance.Run(t.Context(), conformance.Config{
		Driver: func() driver.Driver {
			return intercept.Wrap(cpu.New(), before(func(*call) { panic("boom") }, intercept.Submit))
		},
		Run: regexp.MustCompile("second-call-hits|describes-itself"),
	})
	require.NoError(t, err)
	assert.Equal(t, conformance.Tally{Passed: 1, Failed: 1}, report.Tally)
	assert.Contains(t, report.Cases[0].Reason, "panic: boom")
}

func TestCancellingEndsTheRun(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	report, err := conformance.Run(ctx, conformance.Config{
		Driver:   cpu.New,
		Progress: func(conformance.Result) { cancel() },
	})
	require.ErrorIs(t, err, context.Canceled)
	assert.Len(t, report.Cases, 1)
}
