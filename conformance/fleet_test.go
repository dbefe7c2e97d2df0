package conformance_test

import (
	"encoding/json"
	"errors"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/cpu"
	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/conformance"
	"github.com/reprise/reprise/conformance/conformancetest"
	"github.com/reprise/reprise/internal/intercept"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/driver"
)

// These released types can be compared, and written without their fields' names.
var (
	_ = conformance.Tally{1, 2, 3} == conformance.Tally{}
	_ = conformance.Device{0, driver.Info{}} == conformance.Device{}
	_ = conformance.Result{"", 0, "", "", 0} == conformance.Result{}
)

// A machine is a simulated one whose first device is in a state of the test's choosing.
type machine struct {
	driver.Driver
	free    int // if set, is the first device's
	openErr error
	survey  driver.Survey
}

func (m machine) Survey() driver.Survey { return m.survey }

func (m machine) Open(index int) (driver.Device, error) {
	if index == 0 && m.openErr != nil {
		return nil, m.openErr
	}
	d, err := m.Driver.Open(index)
	if index == 0 && m.free > 0 {
		return crowded{d, m.free}, err
	}
	return d, err
}

type crowded struct {
	driver.Device
	free int
}

func (c crowded) FreeMemory() (int, error) { return c.free, nil }

func (m machine) run(t *testing.T, cfg conformance.Config, filter string) (conformance.Report, error) {
	if m.Driver == nil {
		m.Driver = sim.New(sim.Config{})
	}
	cfg.Driver = func() driver.Driver { return m }
	cfg.Run = regexp.MustCompile(filter)
	return conformance.Run(t.Context(), cfg)
}

func formats(report conformance.Report) (text, encoded, junit string) {
	var plain, xml strings.Builder
	lo.Must0(report.WriteText(&plain))
	lo.Must0(report.WriteJUnit(&xml))
	return plain.String(), string(lo.Must(json.Marshal(report))), xml.String()
}

func TestFullDeviceIsBusyAndTheOtherIsTested(t *testing.T) {
	simulated := sim.New(sim.Config{})
	m := machine{Driver: simulated, free: 100 << 20}
	report, err := m.run(t, conformance.Config{}, "^key/(second-call-hits|device)$")
	require.NoError(t, err)
	assert.Equal(t, conformance.VerdictBusy, report.Verdict)
	assert.Equal(t, []conformance.BusyDevice{{Device: 0, Free: new(100 << 20), Needed: 512 << 20}}, report.Busy)
	assert.Equal(t, conformance.Tally{Passed: 1, Failed: 1, Skipped: 1}, report.Tally)
	assert.Equal(t, 1, lo.CountBy(report.Cases, func(c conformance.Result) bool { return c.Device == 0 }))
	assert.Zero(t, simulated.Live())

	text, encoded, junit := formats(report)
	assert.Regexp(t, `BUSY device/has-free-memory on sim:0\n.* 100 MiB .* needs 512 MiB`, text)
	assert.Contains(t, encoded, `"name":"device/has-free-memory","device":0,"status":"fail"`)
	assert.Contains(t, encoded, "it also needs device 0, which is busy")
	assert.Regexp(t, `<failure message="busy.* type="busy">`, junit)
}

func TestWhatIsBusy(t *testing.T) {
	const small, large = "^key/second-call-hits$", "resident-cache-is-never-copied"
	free := func(bytes int) driver.Survey { return driver.Survey{Health: []driver.Health{{FreeMemory: &bytes}}} }
	broken := intercept.Wrap(sim.New(sim.Config{}), ignoring(intercept.Launch))
	full := driver.ErrOutOfMemory
	const fail = conformance.VerdictFail
	for name, c := range map[string]struct {
		machine
		filter string
		want   conformance.Verdict
	}{
		"room for the selected cases": {machine{free: 600 << 20}, small, conformance.VerdictPass},
		"no room for the largest":     {machine{free: 1 << 30}, large, conformance.VerdictBusy},
		"no room for a context":       {machine{openErr: full}, small, conformance.VerdictBusy},
		"no context, and little free": {machine{openErr: full, survey: free(1 << 20)}, small, conformance.VerdictBusy},
		"no context, yet much free":   {machine{openErr: full, survey: free(2 << 30)}, small, fail},
		"a fault at opening":          {machine{openErr: errors.New("fault")}, small, fail},
		"a fault on the other":        {machine{Driver: broken, free: 1}, "outputs-outlive-replays", fail},
		"too small ever":              {machine{Driver: sim.New(sim.Config{Memory: 64 << 20})}, large, fail},
	} {
		report, err := c.run(t, conformance.Config{Devices: lo.Ternary(c.filter == large, []int{0}, nil)}, c.filter)
		require.NoError(t, err, name)
		assert.Equal(t, c.want, report.Verdict, name)
		assert.Equal(t, c.want == conformance.VerdictPass, report.Failed == 0, name)
	}
}

func TestReportDescribesTheMachine(t *testing.T) {
	m := machine{survey: driver.Survey{
		KernelDriver: "580.178.04",
		Libraries:    []driver.Library{{Name: "NCCL", Path: "/lib/libnccl.so.2", Version: "2.27.3"}},
	}}
	start := time.Now()
	report, err := m.run(t, conformance.Config{}, "^key/second-call-hits$")
	require.NoError(t, err)
	assert.WithinRange(t, report.Started, start, report.Finished)
	require.NotEmpty(t, report.Version)
	assert.Positive(t, report.Cases[0].Elapsed)

	report.Cases[0].Elapsed = 1250 * time.Millisecond
	text, encoded, junit := formats(report)
	for _, format := range []string{text, encoded, junit} {
		started := report.Started.Format("2006-01-02T15:04:05")
		for _, want := range []string{lo.Must(os.Hostname()), started, report.Version, "580.178.04", "2.27.3", "1.25"} {
			assert.Contains(t, format, want)
		}
	}
}

func TestTooFewDevicesListsThoseLeft(t *testing.T) {
	m := machine{survey: driver.Survey{KernelDriver: "580.178.04"}}
	report, err := m.run(t, conformance.Config{MinDevices: 3, Devices: []int{0}}, "")
	assert.ErrorContains(t, err, "sim:0  simulated GPU, sim-0\n  sim:1  simulated GPU, sim-1")
	assert.Len(t, report.Devices, 2)
	assert.Equal(t, conformance.VerdictFail, report.Verdict)
	assert.Equal(t, "580.178.04", report.KernelDriver)
}

func TestRequire(t *testing.T) {
	cfg := conformance.Config{Require: []string{" BLAS", "compiler", "blas"}, Devices: []int{0}}
	report, err := machine{}.run(t, cfg, "^key/second-call-hits$")
	require.NoError(t, err)
	assert.Equal(t, conformance.Tally{Passed: 2, Failed: 1}, report.Tally)
	assert.Equal(t, "require/compiler", report.Cases[1].Name)
	assert.Contains(t, report.Cases[1].Reason, "this backend has none")

	_, err = machine{}.run(t, cfg, "nonsense")
	assert.ErrorContains(t, err, "no case matches")
	_, err = conformance.Run(t.Context(), conformance.Config{Driver: cpu.New, Require: []string{"cudnn"}})
	assert.ErrorIs(t, err, platform.ErrInvalid)
}

func TestRequireUnderGoTest(t *testing.T) {
	conformancetest.Run(t, conformance.Config{
		Driver:  func() driver.Driver { return sim.New(sim.Config{}) },
		Require: []string{"blas", "collectives"},
		Run:     regexp.MustCompile("^key/second-call-hits$"),
	})
}
