//go:build cuda && cgo

package cuda

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"

	"github.com/reprise/reprise/backends/internal/gpu"
)

// landmarks has a header from each package that may be installed apart: the runtime, the compiler's own, CCCL and
// cuRAND.
var landmarks = []string{"cuda_fp16.h", "crt/mma.h", "cuda/std/type_traits", "cub/cub.cuh", "curand_kernel.h"}

// An installation is the folders of headers that came with one version of CUDA.
type installation struct {
	dirs    []string
	version int
}

// findHeaders takes each package from the installation that is nearest to NVRTC in version, and then in the order of
// the folders. It takes none from another major version.
func findHeaders(libraryDirs []string, major, minor int) (result gpu.HeaderDirs) {
	var suitable []installation
	for _, libraryDir := range libraryDirs {
		found := installationAt(libraryDir)
		switch {
		case found.version == 0:
			result.Rejected = append(result.Rejected, libraryDir+": CUDA's headers are not beside it")
		case found.version/1000 != major:
			result.Rejected = append(result.Rejected, found.dirs[0]+": it is for CUDA "+formatVersion(found.version))
		default:
			suitable = append(suitable, found)
		}
	}

	// Older headers come before newer ones, which may use what this NVRTC lacks.
	distance := func(i installation) int {
		behind := minor - i.version%1000/10
		return lo.Ternary(behind >= 0, behind, 100-behind)
	}
	slices.SortStableFunc(suitable, func(a, b installation) int { return cmp.Compare(distance(a), distance(b)) })
	dirs := lo.FlatMap(suitable, func(i installation, _ int) []string { return i.dirs })
	needed := lo.Map(landmarks, func(header string, _ int) string { return gpu.DirWith(header, dirs) })
	result.Found = lo.Uniq(lo.Filter(dirs, func(dir string, _ int) bool { return slices.Contains(needed, dir) }))
	result.Rejected = lo.Uniq(result.Rejected)
	return result
}

// installationAt returns the headers that belong with a folder of libraries. Its version is 0 if there are none.
func installationAt(libraryDir string) (found installation) {
	// These are conda's layout; that of a toolkit, and of CUDA 13's wheels; and Debian's.
	patterns := []string{"../targets/*-linux/include", "../include"}
	if strings.HasSuffix(libraryDir, "-linux-gnu") {
		patterns = append(patterns, "../../include")
	}
	// CUDA 12 has a folder for each wheel.
	if strings.HasPrefix(filepath.Base(filepath.Dir(libraryDir)), "cuda_") {
		patterns = []string{"../../cuda_*/include", "../../curand/include"}
	}
	for _, pattern := range patterns {
		dirs, _ := filepath.Glob(filepath.Join(libraryDir, pattern))
		for _, dir := range dirs {
			found.dirs = append(found.dirs, dir, filepath.Join(dir, "cccl")) // CUDA 13 has CCCL there
			found.version = cmp.Or(found.version, headerVersion(dir))
		}
	}
	return found
}

// headerVersion returns the version of CUDA whose runtime's headers are in the folder, or 0.
func headerVersion(dir string) int {
	text, _ := os.ReadFile(filepath.Join(dir, "cuda_runtime_api.h")) // without it there is no match
	match := regexp.MustCompile(`#define\s+CUDART_VERSION\s+(\d{1,6})`).FindSubmatch(text)
	if match == nil {
		return 0
	}
	version, _ := strconv.Atoi(string(match[1])) // it is a few digits
	return version
}
