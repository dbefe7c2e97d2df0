//go:build cuda && cgo

package cuda

import (
	"fmt"
	"slices"
	"strings"

	"github.com/reprise/reprise/backends/internal/gpu"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

func dialect() *gpu.Dialect {
	// NVRTC has all that a kernel uses of these built in.
	const builtIn = "\n"
	substitutes := map[string]string{"cuda_runtime.h": builtIn, "cuda.h": builtIn, "device_launch_parameters.h": builtIn}
	// libcu++ is the C++ library that compiles for a GPU.
	for _, name := range []string{"array", "complex", "limits", "tuple", "type_traits", "utility"} {
		substitutes[name] = fmt.Sprintf("#include <cuda/std/%s>\nnamespace std { using namespace ::cuda::std; }\n", name)
	}
	return &gpu.Dialect{
		Customize:   customize,
		IncludeFlag: "--include-path=",
		FindHeaders: findHeaders,
		HeaderAdvice: "For NVIDIA's headers, install its version of the toolkit and set CUDA_HOME, or of the packages " +
			"cuda-cudart-dev, cuda-crt and cuda-cccl from conda, or of cuda-toolkit[cudart,crt,nvcc,cccl] from pip.",
		Substitutes: substitutes,
		// The first lets functions and variables go without __device__, as CuPy does.
		OnRequest: []string{"-default-device", "--device-int128"},
	}
}

// customize gives each setting once, since NVRTC 12.0 refuses a second.
func customize(t gpu.Target, p driver.Program, _ []string) (gpu.Target, error) {
	architectures := gpu.OptionValues(p.Options, "--gpu-architecture", "-arch")
	if len(architectures) > 0 {
		t = t.Without("--gpu-architecture")
		t.Format = kernel.Cubin
		if strings.HasPrefix(architectures[len(architectures)-1], "compute_") {
			t.Format = kernel.PTX
		}
	}
	if gpu.OptionValues(p.Options, "--std", "-std") != nil {
		t = t.Without("--std")
	}
	givesLines := func(option string) bool {
		return slices.Contains([]string{"--generate-line-info", "-lineinfo", "--device-debug", "-G"}, option)
	}
	if p.LineInfo && !slices.ContainsFunc(p.Options, givesLines) {
		t = t.With("--generate-line-info")
	}
	return t.With(p.Options...), nil
}
