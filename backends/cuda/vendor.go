//go:build cuda && cgo

package cuda

import (
	_ "embed"
	"fmt"
	"slices"

	"github.com/reprise/reprise/backends/internal/gpu"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

//go:embed copy.ptx
var copyPTX []byte

func newDriver(dirs []string) driver.Driver {
	return gpu.New(&gpu.Vendor{
		Name:       Name,
		Runtime:    runtimeLibrary(),
		MinVersion: 12000,
		Version:    func(v int) string { return fmt.Sprintf("%d.%d", v/1000, v%1000/10) },
		Advice:     advice,
		Diagnose:   diagnose,
		Classify:   classify,
		UUID: func(u [16]byte) string {
			return fmt.Sprintf("GPU-%x-%x-%x-%x-%x", u[:4], u[4:6], u[6:8], u[8:10], u[10:])
		},
		Describe:    describe,
		Formats:     []kernel.Format{kernel.PTX, kernel.Cubin},
		CopyKernel:  kernel.Code{Format: kernel.PTX, Data: copyPTX},
		CountParams: countParams,
		Compiler:    compilerLibrary,
		Target:      target,
	}, dirs)
}

func compilePTX(dirs []string, source []byte, capability int) ([]byte, error) {
	// The oldest compiler writes the PTX that most drivers accept.
	library := compilerLibrary(13000)
	slices.Reverse(library.Files)
	compiler, err := gpu.FindCompiler(library, dirs)
	if err != nil {
		return nil, err
	}
	code, err := compiler.Compile(source, targetFor(kernel.PTX, capability))
	return code.Data, err
}

// Values of CUdevice_attribute.
const (
	attributeWarpSize = 10
	attributeMajor    = 75
	attributeMinor    = 76
)

func describe(attribute func(int) int) (string, int) {
	return fmt.Sprintf("sm_%d%d", attribute(attributeMajor), attribute(attributeMinor)), attribute(attributeWarpSize)
}

// target prefers machine code, which any driver of the compiler's major version
// loads. For a GPU that is newer than the compiler it falls back on PTX.
func target(architecture string, known []int) (gpu.Target, error) {
	var capability int
	if _, err := fmt.Sscanf(architecture, "sm_%d", &capability); err != nil {
		return gpu.Target{}, fmt.Errorf("architecture %q: %w", architecture, err)
	}
	if slices.Contains(known, capability) {
		return targetFor(kernel.Cubin, capability), nil
	}
	older := slices.DeleteFunc(slices.Clone(known), func(c int) bool { return c > capability })
	if len(older) == 0 {
		return gpu.Target{}, fmt.Errorf("%w: this NVRTC has dropped %s; install an older one", driver.ErrUnsupported, architecture)
	}
	return targetFor(kernel.PTX, slices.Max(older)), nil
}

func targetFor(format kernel.Format, capability int) gpu.Target {
	kind := "sm"
	if format == kernel.PTX {
		kind = "compute"
	}
	return gpu.Target{
		Format:  format,
		Options: []string{fmt.Sprintf("--gpu-architecture=%s_%d", kind, capability), "--std=c++17"},
	}
}
