//go:build cuda && cgo

package cuda

import (
	_ "embed"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/reprise/reprise/backends/internal/gpu"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

//go:embed copy.ptx
var copyPTX []byte

func vendor() *gpu.Vendor {
	return &gpu.Vendor{
		Name:         Name,
		Runtime:      runtimeLibrary(),
		MinVersion:   12000,
		Version:      formatVersion,
		Codes:        codes(),
		Advice:       advice,
		Variables:    []string{"CUDA_DEVICE_ORDER", "CUDA_VISIBLE_DEVICES"},
		KernelDriver: kernelDriver,
		Management:   managementLibrary(),
		UUID: func(u [16]byte, _ string) string {
			return fmt.Sprintf("GPU-%x-%x-%x-%x-%x", u[:4], u[4:6], u[6:8], u[8:10], u[10:])
		},
		Describe:           describe,
		Formats:            []kernel.Format{kernel.PTX, kernel.Cubin, kernel.Fatbin},
		CopyKernel:         kernel.Code{Format: kernel.PTX, Data: copyPTX},
		ExplainLoad:        explainLoad,
		ParamSizes:         paramSizes,
		Entries:            entries,
		CheckCode:          checkFatbin,
		LargeParamsVersion: 12010,
		StartsEarly:        startsEarly,
		Compiler:           compilerLibrary,
		Target:             target,
		Watcher:            watcherLibrary,
		Tracer:             tracerLibrary(),
		BLAS:               blasLibrary,
		NewestBLAS:         newestBLAS,
		Collectives:        gpu.NCCL("NCCL", "libnccl.so.2", toolkitDirs()),

		CompilersCoexist: true,
	}
}

// startsEarly reports whether graphs have programmatic dependent launch. That came with sm_90, and to graphs with 12.3.
func startsEarly(architecture string, version int) bool {
	return capability(architecture) >= 90 && version >= 12030
}

func formatVersion(v int) string { return fmt.Sprintf("%d.%d", v/1000, v%1000/10) }

func newDriver(dirs []string) driver.Driver { return gpu.New(vendor(), dirs) }

func compilePTX(dirs []string, source []byte, capability int) ([]byte, error) {
	// The oldest compiler writes the PTX that most drivers accept.
	library := compilerLibrary(13000)
	slices.Reverse(library.Files)
	compiler, err := gpu.FindCompiler(library, dirs, func(known []string) error {
		if !slices.Contains(known, fmt.Sprint("sm_", capability)) {
			return fmt.Errorf("%w: this NVRTC does not know compute capability %d", driver.ErrUnsupported, capability)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	code, err := compiler.Compile(source, targetFor(kernel.PTX, capability))
	return code.Data, err
}

// Values of CUdevice_attribute.
const (
	attributeWarpSize        = 10
	attributeMultiprocessors = 16
	attributeMajor           = 75
	attributeMinor           = 76
	attributeCooperative     = 95
	attributeMaxShared       = 97
	attributeClusters        = 120
)

func describe(q gpu.Query) gpu.Description {
	return gpu.Description{
		Architecture:    fmt.Sprintf("sm_%d%d", q.Attribute(attributeMajor), q.Attribute(attributeMinor)),
		WarpSize:        q.Attribute(attributeWarpSize),
		SharedBytes:     q.Attribute(attributeMaxShared),
		Multiprocessors: q.Attribute(attributeMultiprocessors),
		Cooperative:     q.Attribute(attributeCooperative) != 0,
		Clusters:        q.Attribute(attributeClusters) != 0,
	}
}

func capability(architecture string) int {
	n, _ := strconv.Atoi(strings.TrimPrefix(architecture, "sm_")) // both kinds are spelt from numbers
	return n
}

// newestBLAS allows for CUDA 13's libraries having dropped every GPU before sm_75.
func newestBLAS(architecture string) int {
	if capability(architecture) < 75 {
		return 12090
	}
	return math.MaxInt
}

// target prefers machine code, which any driver of the compiler's major version loads. For
// a GPU that is newer than the compiler it falls back on PTX.
func target(architecture string, known []string) (gpu.Target, error) {
	want := capability(architecture)
	best := 0
	for _, name := range known {
		if c := capability(name); c <= want {
			best = max(best, c)
		}
	}
	switch best {
	case 0:
		return gpu.Target{}, fmt.Errorf("%w: this NVRTC has dropped %s; install an older one",
			driver.ErrUnsupported, architecture)
	case want:
		return targetFor(kernel.Cubin, want), nil
	default:
		return targetFor(kernel.PTX, best), nil
	}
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
