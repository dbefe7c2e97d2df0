//go:build rocm && cgo

package rocm

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/reprise/reprise/backends/internal/gpu"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// A version is major × 10⁷ + minor × 10⁵ + patch.
const major, minor = 10_000_000, 100_000

func vendor() *gpu.Vendor {
	return &gpu.Vendor{
		Name:         Name,
		Runtime:      runtimeLibrary(),
		MinVersion:   6 * major,
		Version:      func(v int) string { return fmt.Sprintf("%d.%d", v/major, v%major/minor) },
		Codes:        codes(),
		Advice:       advice,
		Variables:    variables(),
		KernelDriver: kernelDriver,
		UUID:         uuid,
		Describe:     describe,
		Formats:      []kernel.Format{kernel.CodeObject},
		ParamSizes:   paramSizes,
		ParamOffsets: paramOffsets,
		Entries:      entries,
		Dependency:   codeObjectManager(),
		// Every release from 6.0 to 7.2 loses edges of a graph that has branches.
		SingleChain: true,
		// Destroying a stream waits for its hardware queue, which others share. An executable graph owns streams.
		DestroyWaits: true,
		// Instantiation recurses, and takes about a third of this in 7.2.
		StackPerNode:    1 << 10,
		FreesAtSync:     freesAtSync,
		SharesArguments: sharesArguments,
		RenewAfter:      2048,
		MaxThreads:      math.MaxUint32,
		// Before 7.0 every kernel exception aborts, and a bad address may after it.
		FaultsAbort: true,
		Compiler:    compilerLibrary,
		Target:      target,
		Tracer:      tracerLibrary(),
		BLAS:        blasLibrary,
		CheckBLAS:   checkRocBLAS,
		Collectives: gpu.NCCL("RCCL", "librccl.so.1", dirs()),

		CapturedCollectivesVersion: 6*major + 1*minor,
		CapturedCooperativeVersion: 7*major + 2*minor,
	}
}

// freesAtSync holds from 6.2.0 to 6.3.1. It covers all of 6.3, whose patch releases differ only in a build number.
func freesAtSync(version int) bool { return version >= 6*major+2*minor && version < 6*major+4*minor }

// 6.1.0 has this fault and 6.3.3 does not. The releases between them have not been run, so they are taken to have it.
func sharesArguments(version int) bool { return version < 6*major+3*minor }

func newDriver(dirs []string) driver.Driver { return gpu.New(vendor(), dirs) }

func compile(dirs []string, source []byte, architecture string) ([]byte, error) {
	compiler, err := gpu.FindCompiler(compilerLibrary(math.MaxInt), dirs)
	if err != nil {
		return nil, err
	}
	target, err := target(architecture, compiler.Targets)
	if err != nil {
		return nil, err
	}
	code, err := compiler.Compile(source, target)
	return code.Data, err
}

// uuid spells the identifier as rocminfo does. HIP gives its hexadecimal digits as text, and
// "XX" for a card that has none, which its place on the bus then has to tell from others.
func uuid(u [16]byte, pci string) string {
	switch {
	case len(bytes.Trim(u[:], "0123456789abcdefABCDEF")) == 0:
		return "GPU-" + string(u[:])
	case len(bytes.Trim(u[:], "X\x00")) == 0:
		return "PCI-" + pci
	default:
		return fmt.Sprintf("GPU-%x", u)
	}
}

// Offsets in the hipDeviceProp_t of hipGetDevicePropertiesR0600, which HIP 7 keeps.
const (
	sharedBytesOffset     = 296
	warpSizeOffset        = 308
	multiprocessorsOffset = 388
	hostAtomicsOffset     = 664
	cooperativeOffset     = 688
	archNameOffset        = 1160
)

func describe(q gpu.Query) gpu.Description {
	properties := q.Properties()
	name, _, _ := bytes.Cut(properties[archNameOffset:], []byte{0})
	// What follows a colon is features, and code that names none runs with any.
	processor, _, _ := strings.Cut(string(name), ":")
	return gpu.Description{
		Architecture:    processor,
		WarpSize:        int(binary.NativeEndian.Uint32(properties[warpSizeOffset:])),
		SharedBytes:     int(binary.NativeEndian.Uint64(properties[sharedBytesOffset:])),
		NoMappedAtomics: binary.NativeEndian.Uint32(properties[hostAtomicsOffset:]) == 0,
		Multiprocessors: int(binary.NativeEndian.Uint32(properties[multiprocessorsOffset:])),
		Cooperative:     binary.NativeEndian.Uint32(properties[cooperativeOffset:]) != 0,
	}
}

// target checks the architecture first, because hipRTC crashes on one that it does not know.
func target(architecture string, known []string) (gpu.Target, error) {
	if !slices.Contains(known, "amdgcn-amd-amdhsa--"+architecture) {
		return gpu.Target{}, fmt.Errorf(
			"%w: this hipRTC does not know the architecture %q; install a ROCm that supports the GPU",
			driver.ErrUnsupported, architecture)
	}
	options := []string{"--offload-arch=" + architecture, "-std=c++17", "-O3"}
	return gpu.Target{Format: kernel.CodeObject, Options: options}, nil
}
