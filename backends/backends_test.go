package backends

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/driver"
)

// npu is an outside backend, which is broken if it has an error.
type npu struct {
	driver.Driver
	err error
}

func (npu) Name() string { return "NPU" }

func (n npu) Devices() ([]driver.Info, error) { return make([]driver.Info, 1), n.err }

func chosen(t *testing.T, c Config) string {
	t.Helper()
	choice, err := c.Choose()
	require.NoError(t, err)
	return choice.Driver.Name()
}

func needNoGPU(t *testing.T) {
	t.Helper()
	t.Setenv("REPRISE_BACKEND", "")
	if choice, err := (Config{}).Choose(); err == nil && choice.Driver.Name() != "cpu" {
		t.Skip("this test needs a machine with no GPU")
	}
}

func TestDefaultFollowsTheBuildTags(t *testing.T) {
	needNoGPU(t)
	if !cudaTag && !rocmTag {
		assert.Equal(t, "cpu", chosen(t, Config{}))
		return
	}
	_, err := Open()
	require.ErrorIs(t, err, ErrNoGPU)
	var why *driver.UnavailableError
	assert.ErrorAs(t, err, &why)
}

func TestFallingBackIsOptIn(t *testing.T) {
	needNoGPU(t)
	log := new(rig.Log)
	broken := &driver.UnavailableError{Backend: "NPU", State: driver.NoDevice}
	c := Config{Drivers: []driver.Driver{npu{err: broken}}, Platform: platform.Config{Logger: log.Logger()}}
	_, err := c.Choose()
	require.ErrorIs(t, err, broken)

	c.FallBackToCPU = true
	assert.Equal(t, "cpu", chosen(t, c))
	assert.Contains(t, log.String(), "no-device")

	c.Backend = "npu"
	_, err = c.Choose()
	assert.ErrorIs(t, err, broken, "a named backend never falls back")
}

func TestNaming(t *testing.T) {
	t.Setenv("REPRISE_BACKEND", " Sim ")
	assert.Equal(t, sim.Name, chosen(t, Config{}))
	assert.Equal(t, "cpu", chosen(t, Config{Backend: "CPU"}), "the field wins")

	t.Setenv("REPRISE_BACKEND", "")
	assert.Equal(t, "NPU", chosen(t, Config{Drivers: []driver.Driver{npu{}}}))

	t.Setenv("REPRISE_BACKEND", "tpu")
	_, err := Open()
	require.ErrorIs(t, err, platform.ErrInvalid)
	assert.ErrorContains(t, err, `REPRISE_BACKEND is "tpu"; it must be one of [cuda rocm cpu sim]`)
}
