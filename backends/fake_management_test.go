//go:build cgo && cuda && rocm

package backends_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/cli"
	"github.com/reprise/reprise/platform/driver"
)

// withNVML returns the folder of a fake CUDA driver that has testdata/nvml.c beside it.
func (v vendor) withNVML(t *testing.T, flags ...string) string {
	dir := v.build(t, v.version, 0)
	args := []string{"-shared", "-fPIC", "-o", filepath.Join(dir, "libnvidia-ml.so.1"), "testdata/nvml.c"}
	output, err := exec.Command("gcc", append(args, flags...)...).CombinedOutput()
	require.NoError(t, err, string(output))
	return dir
}

// command runs the reprise command on the libraries in a folder.
func (v vendor) command(t *testing.T, dir string, args ...string) (code int, stdout string) {
	t.Setenv("REPRISE_LIBRARY_PATH", dir)
	var out bytes.Buffer
	code = cli.Main(t.Context(), cli.Config{
		Args: append(args, "--backend", v.name), Stdout: &out, Stderr: new(bytes.Buffer),
	})
	return code, out.String()
}

func TestHealthComesFromNVML(t *testing.T) {
	v := fakeCUDA(t)
	dir := v.withNVML(t)
	survey := func(mode string) driver.Survey {
		t.Setenv("FAKE_NVML", mode)
		return v.driver(t, dir).(driver.Surveyor).Survey()
	}
	hot := []string{"power-cap", "hardware-thermal", "0x1000"}

	plain := survey("")
	assert.Equal(t, "580.178.04", plain.KernelDriver)
	assert.Equal(t, []driver.Health{
		{
			Device: 0, FreeMemory: new(2 << 20), UncorrectedErrors: new(0), LifetimeUncorrectedErrors: new(0),
			RemappedRows: &driver.RemappedRows{}, Throttling: []string{}, Unread: map[string]string{},
		},
		{
			Device: 1, FreeMemory: new(1 << 20), UncorrectedErrors: new(2), LifetimeUncorrectedErrors: new(7),
			RemappedRows: &driver.RemappedRows{Correctable: 3, Uncorrectable: 4, Pending: true},
			Throttling:   hot, Unread: map[string]string{},
		},
	}, plain.Health)

	assert.Equal(t, driver.Health{
		Device: 1, Partition: true, FreeMemory: new(3 << 20), UncorrectedErrors: new(2),
		LifetimeUncorrectedErrors: new(7), Throttling: hot, Unread: map[string]string{"remapped_rows": "not supported"},
	}, survey("mig").Health[1])

	consumer := survey("consumer").Health[0]
	assert.Nil(t, consumer.UncorrectedErrors, "a missing count is not zero")
	assert.Equal(t, "not supported", consumer.Unread["uncorrected_ecc_errors"])

	lost := survey("lost").Health
	assert.Equal(t, "a GPU has fallen off the bus", lost[0].Unread["throttling"])
	assert.Equal(t, new(2), lost[1].UncorrectedErrors, "the other GPU is found by its PCI address")

	mismatched := survey("mismatch")
	assert.Empty(t, mismatched.Health)
	assert.Contains(t, lo.LastOrEmpty(mismatched.Libraries).Tried[0].Outcome, "does not match the kernel's driver")

	assert.Empty(t, logIn(dir), "no context was made")
}

func TestAnOlderNVMLGivesWhatItHas(t *testing.T) {
	v := fakeCUDA(t)
	health := v.driver(t, v.withNVML(t, "-DOLD")).(driver.Surveyor).Survey().Health[1]
	assert.Contains(t, health.Throttling, "power-cap")
	assert.Equal(t, map[string]string{"remapped_rows": "this NVML is too old"}, health.Unread)
}

func TestDevicesCommandShowsHealth(t *testing.T) {
	v := fakeCUDA(t)
	dir := v.withNVML(t)
	_, text := v.command(t, dir, "devices")
	assert.Regexp(t, `(?s)device 0 .*driver 13.0 \(580.178.04\).*throttling: none.*device 1 .*`+
		`uncorrected ECC errors: 2 since the driver was loaded, 7 in all.*`+
		`remapped rows: 3 correctable, 4 uncorrectable; one is pending.*throttling: power-cap, hardware-thermal`, text)
	_, encoded := v.command(t, dir, "devices", "--json")
	assert.Contains(t, encoded, `"uncorrected_ecc_errors": 2`)
	assert.Contains(t, encoded, `"pending": true`)

	t.Setenv("FAKE_NVML", "consumer")
	_, text = v.command(t, dir, "devices")
	assert.Contains(t, text, "remapped rows: unknown (not supported)")
	_, encoded = v.command(t, dir, "devices", "--json")
	assert.Contains(t, encoded, `"uncorrected_ecc_errors": null`)
}

func TestReportHasTheDriverWhenNoGPUIsLeft(t *testing.T) {
	v := fakeCUDA(t)
	dir := v.withNVML(t)
	t.Setenv("FAKE_FAIL", "init:100")
	code, encoded := v.command(t, dir, "conformance", "--json")
	assert.Equal(t, 1, code)
	assert.Contains(t, encoded, `"kernel_driver_version": "580.178.04"`)
	assert.Contains(t, encoded, `"version": "13.580.178.04"`)
}

func TestGPUWithNoRoomForAContextIsBusy(t *testing.T) {
	v := fakeCUDA(t)
	dir := v.withNVML(t)
	t.Setenv("FAKE_FAIL", "retain:2")
	code, encoded := v.command(t, dir, "conformance", "--json", "--run", "describes-itself")
	assert.Equal(t, 1, code)
	assert.Contains(t, encoded, `"verdict": "busy"`)
	assert.Contains(t, encoded, "no room for a context: 2 MiB of its memory is free")
}

func TestRequiredLibrariesSayWhereTheyWereSought(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		dir := v.build(t, v.version, 0, "-DFREE=(1<<30)")
		name := lo.Ternary(v.name == "cuda", "NCCL", "RCCL")
		if surveyed(v.driver(t, dir), name).Path != "" {
			t.Skip("this test needs a machine without " + name)
		}
		code, text := v.command(t, dir, "conformance", "--run", "require", "--require", "collectives")
		assert.Equal(t, 1, code)
		assert.Regexp(t, `FAIL require/collectives on \w+:0\s+.*`+name+` was not found.*`+dir, text)
	})
}

func TestLibrariesGiveTheirOwnVersions(t *testing.T) {
	v := fakeCUDA(t)
	_, dir := v.withExtra(t, v.version, "libcublasLt.so.13", "unused")
	require.NoError(t, os.Link(filepath.Join(dir, "libcublasLt.so.13"), filepath.Join(dir, "libnccl.so.2")))
	d := v.driver(t, dir)
	assert.Equal(t, "13.1.4", surveyed(d, "cuBLASLt").Version)
	assert.Equal(t, "2.27.3", surveyed(d, "NCCL").Version)

	// hipBLAS has no call for it.
	_, dir = v.withExtra(t, v.version, "libhipblas.so.3.2.70204", "hipblasGemmEx")
	require.NoError(t, os.Symlink("libhipblas.so.3.2.70204", filepath.Join(dir, "libhipblas.so.3")))
	assert.Equal(t, "3.2.70204", surveyed(vendor{name: "rocm"}.driver(t, dir), "hipBLAS").Version)
}
