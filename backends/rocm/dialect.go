//go:build rocm && cgo

package rocm

import (
	"path/filepath"
	"strings"

	"github.com/reprise/reprise/backends/internal/gpu"
	"github.com/reprise/reprise/platform/driver"
)

func dialect() *gpu.Dialect {
	substitutes := map[string]string{}
	// hipRTC has all that a kernel uses of these built in. CUDA's names let one file serve both vendors.
	for _, name := range []string{
		"hip/hip_runtime.h", "hip/hip_fp16.h", "hip/hip_bfloat16.h", "hip/hip_vector_types.h", "hip/math_functions.h",
		"hip/device_functions.h", "cuda.h", "cuda_runtime.h", "cuda_fp16.h", "device_launch_parameters.h",
	} {
		substitutes[name] = "\n"
	}
	return &gpu.Dialect{
		Customize:    customize,
		IncludeFlag:  "-idirafter",
		FindHeaders:  findHeaders,
		HeaderAdvice: "For AMD's headers, install the development packages of the same ROCm.",
		Substitutes:  substitutes,
	}
}

// customize checks the user's architecture, because hipRTC crashes on one that it does not know. Of the other
// settings, the last one counts.
func customize(t gpu.Target, p driver.Program, known []string) (gpu.Target, error) {
	for _, architecture := range gpu.OptionValues(p.Options, "--offload-arch", "--gpu-architecture", "-arch", "-mcpu") {
		processor, _, _ := strings.Cut(architecture, ":")
		if _, err := target(processor, known); err != nil {
			return gpu.Target{}, err
		}
		t = t.Without("--offload-arch")
	}
	if p.LineInfo {
		t = t.With("-gline-tables-only")
	}
	return t.With(p.Options...), nil
}

// findHeaders looks only beside hipRTC, whose version does not tell which release of ROCm it is from.
func findHeaders(libraryDirs []string, _, _ int) gpu.HeaderDirs {
	dirs := []string{filepath.Join(libraryDirs[0], "../include")}
	if strings.HasSuffix(libraryDirs[0], "-linux-gnu") { // as on Debian
		dirs = append(dirs, filepath.Join(libraryDirs[0], "../../include"))
	}
	dir := gpu.DirWith("hip/hip_runtime.h", dirs)
	if dir == "" {
		return gpu.HeaderDirs{Rejected: []string{strings.Join(dirs, " and ") + ": HIP's headers are not there"}}
	}
	return gpu.HeaderDirs{Found: []string{dir}}
}
