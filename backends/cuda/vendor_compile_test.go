//go:build cuda && cgo

package cuda

import (
	"context"
	_ "embed"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/internal/gpu"
	"github.com/reprise/reprise/backends/internal/gputest"
	"github.com/reprise/reprise/internal/kcache"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// offline is an sm_90 device that compiles with a real NVRTC, and keeps the code and the entry point that it was last
// asked for.
type offline struct {
	driver.Device
	driver.Compiler
	nvrtc *gpu.Compiler
	code  kernel.Code
	entry string
}

func newOffline(t *testing.T, version string) *offline {
	library := compilerLibrary(lo.Ternary(version == "13.0", 13000, 12000))
	library.Dirs = nil // the machine's own toolkit must not be found
	nvrtc, err := gpu.FindCompiler(library, []string{gputest.Dir(t, "cuda-"+version+"/lib")})
	require.NoError(t, err)
	return &offline{nvrtc: nvrtc}
}

func (o *offline) Capabilities() driver.Capabilities {
	return driver.Capabilities{Compiler: o, ProgramCompiler: o}
}

func (o *offline) ProgramFingerprint(p driver.Program) (string, error) {
	return o.nvrtc.HeaderFingerprint(p), nil
}

func (o *offline) CompileProgram(p driver.Program) (kernel.Code, []string, error) {
	result, err := o.nvrtc.CompileProgram(p, targetFor(kernel.Cubin, 90))
	return result.Code, result.Entries, err
}

func (o *offline) Load(code kernel.Code) (driver.Module, error) {
	o.code = code
	return o, nil
}

func (o *offline) Function(k *kernel.Kernel) (_ driver.Function, err error) {
	o.entry, err = vendor().EntryPoint(o.code, k.Name)
	return 0, err
}

func (o *offline) load(name string, code kernel.Code) error {
	atOnce := func(_ context.Context, f func() error) error { return f() }
	cache := kcache.New(kcache.Config{Device: o, WhileIdle: atOnce, Logger: slog.New(slog.DiscardHandler)})
	_, err := cache.Function(context.Background(), &kernel.Kernel{Name: name, Code: []kernel.Code{code}})
	return err
}

// expectKernel expects the code to have a kernel of that name, with two parameters.
func (o *offline) expectKernel(t *testing.T, name string, code kernel.Code) {
	t.Helper()
	if !assert.NoError(t, o.load(name, code), code.File) {
		return
	}
	count, _ := countParams(o.code, o.entry)
	assert.Equal(t, 2, count, "%s, as %s", name, o.entry)
}

func fileIn(dir, file string, options ...string) kernel.Code {
	data := lo.Must(os.ReadFile(filepath.Join(dir, file)))
	return kernel.Code{Format: kernel.Source, Data: data, File: file, Options: options}
}

func eachNVRTC(t *testing.T, test func(*testing.T, *offline), versions ...string) {
	for _, version := range versions {
		t.Run(version, func(t *testing.T) { test(t, newOffline(t, version)) })
	}
}

func TestVendorFindsTheToolkitsHeaders(t *testing.T) {
	eachNVRTC(t, func(t *testing.T, o *offline) {
		for file, name := range map[string]string{
			"cub.cu": "reduce<float, 256>", "groups.cu": "sum", "halves.cu": "halves", "mma.cu": "product",
		} {
			o.expectKernel(t, name, fileIn("testdata/compile", file))
		}
	}, "12.9", "13.0")
}

// NVRTC 12.0 is installed with no headers.
func TestVendorCompilesTheSuitesFiles(t *testing.T) {
	const dir = "../../conformance/compile"
	eachNVRTC(t, func(t *testing.T, o *offline) {
		for _, name := range []string{"ordinary", "unasked", "own"} {
			o.expectKernel(t, name, fileIn(dir, "kernels/"+name+".cu"))
		}
		for _, name := range []string{"twice", "outer::inner::twice", "outer::scale<int, -4>"} {
			o.expectKernel(t, name, fileIn(dir, "kernels/names.cu"))
			o.expectKernel(t, name, fileIn(dir, "kernels/names.cu", "-arch=compute_80"))
		}
		o.expectKernel(t, "lenient", fileIn("testdata/compile", "lenient.cu"))

		code := fileIn(dir, "kernels/settings.cu", "-DOFFSET=2", "-std=c++20", "-lineinfo")
		code.Defines = map[string]string{"SCALE(x)": "(3 * (x))"}
		o.expectKernel(t, "settings", code)

		code = fileIn(dir, "kernels/headers.cu", "-Iinclude")
		code.Headers = os.DirFS(dir)
		o.expectKernel(t, "headers", code)
		assert.Contains(t, string(o.code.Data), "debug_line")
		assert.Contains(t, string(o.code.Data), "headers.cu")
		assert.Contains(t, string(o.code.Data), "square.cuh")
	}, "12.0", "12.9", "13.0")
}

func TestVendorUsersArchitectureReplacesOurs(t *testing.T) {
	eachNVRTC(t, func(t *testing.T, o *offline) {
		require.ErrorContains(t, o.load("hopper", fileIn("testdata/compile", "hopper.cu")), "wgmma")
		o.expectKernel(t, "hopper", fileIn("testdata/compile", "hopper.cu", "-arch=sm_90a"))
		assert.Equal(t, kernel.Cubin, o.code.Format)
		o.expectKernel(t, "hopper", fileIn("testdata/compile", "hopper.cu", "--gpu-architecture", "compute_90a"))
		assert.Equal(t, kernel.PTX, o.code.Format)
	}, "12.0", "13.0")
}

func TestVendorMissingHeaderSaysWhereItWasLookedFor(t *testing.T) {
	err := newOffline(t, "12.0").load("halves", fileIn("testdata/compile", "halves.cu"))
	require.ErrorContains(t, err, "cuda_bf16.h was looked for in")
	assert.ErrorContains(t, err, "cuda-12.0/lib: CUDA's headers are not beside it")

	err = newOffline(t, "13.0").load("k", kernel.Code{Format: kernel.Source, Data: []byte("#include <absent.h>")})
	assert.ErrorContains(t, err, "cuda-13.0/targets/x86_64-linux/include/cccl")
}

func TestVendorOverloadsMustBeToldApart(t *testing.T) {
	o := newOffline(t, "13.0")
	code := kernel.Code{Format: kernel.Source, Data: []byte("__global__ void f(int) {} __global__ void f(int, int) {}")}
	require.ErrorContains(t, o.load("f", code), "_Z1fii")
	o.expectKernel(t, "_Z1fii", code)
	o.expectKernel(t, "(void (*)(int, int))f", code)
}

func TestHeadersAreFoundInEachLayout(t *testing.T) {
	root := t.TempDir()
	install := func(version int, files ...string) {
		for _, file := range files {
			path := filepath.Join(root, file)
			require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
			require.NoError(t, os.WriteFile(path, fmt.Appendf(nil, "#define CUDART_VERSION  %d", version), 0o600))
		}
	}
	runtime := func(version int, dir string) { install(version, dir+"/cuda_runtime_api.h", dir+"/cuda_fp16.h") }
	runtime(12080, "nvidia/cuda_runtime/include")
	install(0, "nvidia/cuda_cccl/include/cub/cub.cuh", "nvidia/cuda_nvcc/include/crt/mma.h")
	runtime(13000, "nvidia/cu13/include")
	runtime(13010, "toolkit/include")
	install(0, "toolkit/include/cccl/cub/cub.cuh")
	runtime(12040, "conda/targets/x86_64-linux/include")
	runtime(12000, "usr/include")

	under := func(dirs ...string) []string {
		return lo.Map(dirs, func(dir string, _ int) string { return filepath.Join(root, dir) })
	}
	libraries := under("toolkit/lib64", "conda/lib", "nvidia/cu13/lib", "nvidia/cuda_nvrtc/lib",
		"usr/lib/x86_64-linux-gnu")
	wheels := under("nvidia/cuda_cccl/include", "nvidia/cuda_nvcc/include", "nvidia/cuda_runtime/include")
	assert.Equal(t, wheels, findHeaders(libraries, 12, 8).Found)
	assert.Equal(t, under("nvidia/cu13/include", "toolkit/include/cccl"), findHeaders(libraries, 13, 0).Found)
	assert.Equal(t, under("toolkit/include", "toolkit/include/cccl"), findHeaders(libraries, 13, 1).Found)
	assert.Equal(t, under("conda/targets/x86_64-linux/include"), findHeaders(libraries, 12, 6).Found[:1])
	assert.Equal(t, under("usr/include"), findHeaders(libraries, 12, 0).Found[:1])

	none := findHeaders(libraries, 14, 0)
	assert.Empty(t, none.Found)
	assert.Contains(t, none.Rejected, root+"/toolkit/include: it is for CUDA 13.1")
}

//go:embed testdata/pair.fatbin
var wholeFatbin []byte

func TestFatbinThatIsCutShortIsRefused(t *testing.T) {
	whole := wholeFatbin
	require.NoError(t, checkFatbin(kernel.Code{Format: kernel.Fatbin, Data: whole}))
	for _, data := range [][]byte{whole[:len(whole)-1], whole[:16], whole[:5], whole[1:]} {
		assert.ErrorIs(t, checkFatbin(kernel.Code{Format: kernel.Fatbin, Data: data}), kernel.ErrInvalid)
	}
}

func TestVendorTakesFilesAsTheyAreSaved(t *testing.T) {
	headers := fstest.MapFS{
		"in/value.h": {Data: []byte("\ufeff#pragma once\r\n#define VALUE \\\r\n 1 // with no newline")},
		"in/macro.h": {Data: []byte("#define NAME \"value.h\"\n#include NAME\n")},
	}
	eachNVRTC(t, func(t *testing.T, o *offline) {
		for _, code := range []kernel.Code{
			{File: "marked.cu", Data: []byte("\ufeff#include \"in/value.h\"")},
			{File: "prelude.cu", Prelude: "\ufeff#define VALUE 1"},
			{File: "backslash.cu", Data: []byte(`#include "in\value.h"`)},
			{File: `in\beside.cu`, Data: []byte(`#include "value.h"`)},
			{File: "comment.cu", Data: []byte(`/* first */ #include "in/value.h"`)},
			{File: "macro.cu", Data: []byte(`#include "in/macro.h"`)},
			{File: "short.cu", Data: []byte("#define VALUE uint(1) + ushort(1) + ulong(1)")},
		} {
			code.Format, code.Headers = kernel.Source, headers
			code.Defines = map[string]string{"AHEAD": "1"}
			code.Data = append(code.Data, "\r\n__global__ void k(float* out, int i) { out[i] = VALUE; }"...)
			o.expectKernel(t, "k", code)
		}
	}, "12.0", "13.0")
}
