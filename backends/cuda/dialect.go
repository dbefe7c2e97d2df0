//go:build cuda && cgo

package cuda

import (
	_ "embed"
	"fmt"
	"slices"
	"strings"

	"github.com/reprise/reprise/backends/internal/gpu"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

//go:embed cub.cuh
var cubForKernels string

func dialect() *gpu.Dialect {
	substitutes := map[string]string{}
	// NVRTC has all that a kernel uses of these built in.
	for _, name := range []string{"cuda.h", "cuda_runtime.h", "device_launch_parameters.h"} {
		substitutes[name] = "\n"
	}
	// libcu++ is the C++ library that compiles for a GPU.
	const forward = "#include <cuda/std/%s>\nnamespace std { using namespace ::cuda::std; }\n"
	for _, name := range []string{"array", "complex", "limits", "tuple", "type_traits", "utility"} {
		substitutes[name] = fmt.Sprintf(forward, name)
	}
	return &gpu.Dialect{
		Customize:   customize,
		IncludeFlag: "--include-path=",
		FindHeaders: findHeaders,
		HeaderAdvice: "For NVIDIA's headers, install that version of the toolkit and set CUDA_HOME, or of " +
			"its cudart, crt and cccl packages from conda or pip.",
		Substitutes:  substitutes,
		Replacements: map[string]string{"cub/cub.cuh": cubForKernels},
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
