//go:build cgo && cuda && rocm

package backends_test

import (
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/internal/gputest"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// fakeCUDA skips the test on a machine that has NVIDIA's driver.
func fakeCUDA(t *testing.T) vendor {
	v := vendor{name: "cuda", files: []string{"libcuda.so.1"}, version: 13000}
	if v.state(v.driver(t)) != driver.NoDriver {
		t.Skip("this test needs a machine without the vendor's library")
	}
	return v
}

const childVariable = "REPRISE_TEST_CHILD"

func isChild() bool { return os.Getenv(childVariable) != "" }

// inChild runs the test again in a process of its own, and returns what that printed.
func inChild(t *testing.T, variables ...string) (string, error) {
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), childVariable+"=1")
	child.Env = append(child.Env, variables...)
	output, err := child.CombinedOutput()
	return string(output), err
}

func TestBadDriverAheadOfTheGoodOneLeavesNoTrace(t *testing.T) {
	if isChild() {
		v := vendor{name: "cuda"}
		_, err := v.driver(t, filepath.SplitList(os.Getenv("USER_DIRS"))...).Devices()
		require.NoError(t, err)
		// This is how cuBLASLt and NCCL find the driver.
		require.NoError(t, gputest.Library("libcuda.so.1").Call("cuInit", 0))
		return
	}
	v := fakeCUDA(t)
	v.flags = []string{"-Wl,-soname,libcuda.so.1"}
	good := v.build(t, v.version, 0)
	corrupt := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(corrupt, v.files[0]), []byte("junk"), 0o600))
	for name, bad := range map[string]string{
		"stub":       v.build(t, v.version, 34),
		"mismatched": v.build(t, v.version, 803),
		"old":        v.build(t, 11080, 0, "-DBARE"),
		"corrupt":    corrupt,
	} {
		output, err := inChild(t, "USER_DIRS="+bad, "LD_LIBRARY_PATH="+good)
		assert.NoError(t, err, "%s, in the user's folder: %s", name, output)
		output, err = inChild(t, "LD_LIBRARY_PATH="+bad+":"+good)
		assert.NoError(t, err, "%s, on the system's path: %s", name, output)
	}

	stub := v.build(t, v.version, 34)
	output, _ := inChild(t, "LD_LIBRARY_PATH="+stub)
	assert.Contains(t, output, filepath.Join(stub, v.files[0])+": cuInit: CUDA_ERROR_STUB_LIBRARY")
}

func TestGoKeepsItsSignalsThroughEveryFirstUse(t *testing.T) {
	if !isChild() {
		output, err := inChild(t)
		require.NoError(t, err, output)
		return
	}
	eachVendor(t, func(t *testing.T, v vendor) {
		received := make(chan os.Signal, 1)
		signal.Notify(received, syscall.SIGINT)
		defer signal.Stop(received)
		r := rig.New(t, v.driver(t, v.build(t, v.version, 0, "-DLATE_SIGNALS")))
		require.NoError(t, replays(t, r, r.Stream, 1, 2))

		require.NoError(t, syscall.Kill(os.Getpid(), syscall.SIGINT))
		assert.Equal(t, syscall.SIGINT, <-received)
	})
}

func TestToolkitIsChosenForTheGPU(t *testing.T) {
	v := fakeCUDA(t)
	nvrtc := func(file string, version int, oldest string) string {
		return vendor{files: []string{file}}.build(t, version, 0, "-DNVRTC="+oldest)
	}
	volta := v.build(t, 13000, 0, "-DCAPABILITY=7")
	newer, older := nvrtc("libnvrtc.so.13", 13000, "80"), nvrtc("libnvrtc.so.12", 12090, "70")
	_, newerBLAS := v.withExtra(t, v.version, "libcublasLt.so.13", "unused")
	_, olderBLAS := v.withExtra(t, v.version, "libcublasLt.so.12", "unused")

	d := v.driver(t, volta, newer, newerBLAS, older, olderBLAS)
	r := rig.New(t, d)
	for index, want := range []string{"12090", "13000"} { // sm_70 and sm_80
		code, err := r.NewStream(index).Capabilities().Compiler.Compile(nil)
		assert.NoError(t, err)
		assert.Equal(t, want, string(code.Data))
	}
	assert.Equal(t, "12.9", surveyed(d, "NVRTC").Version)
	lo.Must(r.Stream.Capabilities().BLAS.Plan(driver.Product{DType: platform.Float32}))
	assert.Equal(t, []string{"blas open"}, logIn(olderBLAS))

	_, err := rig.New(t, v.driver(t, volta, newer)).Stream.Capabilities().Compiler.Compile(nil)
	require.ErrorIs(t, err, platform.ErrUnsupported)
	assert.ErrorContains(t, err, "has dropped sm_70; install an older one")
	assert.NotContains(t, err.Error(), "NVRTC was not found")
}

// kernelOfViews declares parameters of the one size that the fake driver reports.
func kernelOfViews(count int, format kernel.Format, code string) *kernel.Kernel {
	return &kernel.Kernel{
		Name:   "k",
		Params: lo.Times(count, func(int) kernel.Param { return kernel.In("x", kernel.AnyDType).AsView() }),
		Code:   []kernel.Code{{Format: format, Data: []byte(code)}},
	}
}

func TestPTXThatIsTooNewIsExplained(t *testing.T) {
	v := fakeCUDA(t)
	r := rig.New(t, v.driver(t, v.build(t, 12060, 0)))
	t.Setenv("FAKE_FAIL", "module_load:222")
	err := r.Stream.Device().Load(kernelOfViews(1, kernel.PTX, "// .version 1.0\n.version 9.0\n.target sm_80"))
	require.ErrorIs(t, err, platform.ErrUnsupported)
	assert.ErrorContains(t, err, "the PTX is version 9.0, and the driver is CUDA 12.6, which takes PTX up to 8.5")
}

func TestDriverCountsTheParametersOfCodeThatCannotBeRead(t *testing.T) {
	v := fakeCUDA(t)
	device := rig.New(t, v.driver(t, v.build(t, v.version, 0))).Stream.Device()
	t.Setenv("FAKE_FAIL", "params:3")
	const fatbin = "\x50\xed\x55\xba compressed"
	for _, count := range []int{1, 2, 4} {
		err := device.Load(kernelOfViews(count, kernel.Cubin, fatbin))
		assert.ErrorIs(t, err, platform.ErrInvalid)
		assert.ErrorContains(t, err, "the code has 3")
	}
	assert.NoError(t, device.Load(kernelOfViews(3, kernel.Cubin, fatbin)))
}

func TestMiscountMentionsAssertsOnlyWhereThatMayBeTheCause(t *testing.T) {
	v := fakeCUDA(t)
	device := rig.New(t, v.driver(t, v.build(t, v.version, 0))).Stream.Device()
	const plain = ".entry k(.param a, .param b, .param c)"
	const asserting = plain + " // reprise::Asserts"
	for _, c := range []struct {
		code               string
		declared           int
		asserts, mentioned bool
	}{
		{code: plain, declared: 2},
		{code: plain, declared: 4},
		{code: plain, declared: 3, asserts: true, mentioned: true},
		{code: asserting, declared: 1},
		{code: asserting, declared: 1, asserts: true},
		{code: asserting, declared: 2, mentioned: true},
	} {
		k := kernelOfViews(c.declared, kernel.PTX, c.code)
		k.Asserts = c.asserts
		err := device.Load(k)
		require.ErrorContains(t, err, "the code has 3")
		assert.Equal(t, c.mentioned, strings.Contains(err.Error(), "Kernel.Asserts"), "%+v: %v", c, err)
	}
}
