package conformance_test

import (
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/conformance"
	"github.com/reprise/reprise/internal/intercept"
	"github.com/reprise/reprise/platform/driver"
)

func soak(t *testing.T, duration time.Duration, d driver.Driver) conformance.Result {
	report, err := conformance.Run(t.Context(), conformance.Config{
		Driver: func() driver.Driver { return d }, Devices: []int{0}, Run: regexp.MustCompile("soak"), Soak: duration,
	})
	require.NoError(t, err)
	require.Len(t, report.Cases, 1)
	return report.Cases[0]
}

func TestSoak(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	result := soak(t, 8*time.Second, sim.New(sim.Config{}))
	t.Log(result.Reason)
	assert.Equal(t, conformance.Pass, result.Status)
}

func TestSoakCatchesAWrongResult(t *testing.T) {
	result := soak(t, 8*time.Second, intercept.Wrap(sim.New(sim.Config{}), ignoring(intercept.Launch)))
	assert.Equal(t, conformance.Fail, result.Status)
}

func TestSoakCatchesALeak(t *testing.T) {
	end := make(chan struct{})
	defer close(end)
	leakGoroutine := before(func(*call) { go func() { <-end }() }, intercept.CloseGraph)
	result := soak(t, time.Second, intercept.Wrap(sim.New(sim.Config{}), leakGoroutine))
	assert.Regexp(t, `keeps growing.*goroutines \+[1-9]`, result.Reason)
}
