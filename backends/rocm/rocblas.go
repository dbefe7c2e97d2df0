//go:build rocm && cgo

package rocm

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/reprise/reprise/platform/driver"
)

// checkRocBLAS looks for the kernels that rocBLAS loads at its first product. If it finds none for the GPU, rocBLAS
// aborts the process.
func checkRocBLAS(file, architecture string) error {
	folders := kernelFolders(file)
	if len(folders) == 0 && !strings.HasPrefix(filepath.Base(file), "librocblas") {
		return nil // it is linked into another library, so there is no telling where it looks
	}
	if slices.ContainsFunc(folders, func(folder string) bool { return hasKernels(folder, architecture) }) {
		return nil
	}
	return fmt.Errorf("%w: %s has no kernels for %s in %q; install a rocBLAS that was built for this GPU",
		driver.ErrUnsupported, file, architecture, folders)
}

// kernelFolders returns those that exist of the places where the rocBLAS in that file keeps its kernels.
func kernelFolders(file string) []string {
	override := os.Getenv("ROCBLAS_TENSILE_LIBPATH")
	if override != "" {
		return []string{override}
	}
	beside := filepath.Dir(file)
	folders := []string{filepath.Join(beside, "rocblas/library"), filepath.Join(beside, "../rocblas/library")}
	// Debian adds a folder for the version: "5" for librocblas.so.5, and earlier the whole version.
	_, version, _ := strings.Cut(filepath.Base(file), ".so.")
	versions, _ := os.ReadDir(filepath.Join(beside, "rocblas"))
	for _, entry := range versions {
		if entry.Name()[:1] == lo.Substring(version, 0, 1) {
			folders = append(folders, filepath.Join(beside, "rocblas", entry.Name(), "library"))
		}
	}
	return lo.Filter(folders, func(folder string, _ int) bool {
		_, err := os.Stat(folder)
		return err == nil
	})
}

// hasKernels reports whether the folder has a file such as TensileLibrary_lazy_gfx942.dat, or a folder such as gfx942.
func hasKernels(folder, architecture string) bool {
	entries, _ := os.ReadDir(folder)
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		words := strings.FieldsFunc(entry.Name(), func(r rune) bool { return strings.ContainsRune("_-.", r) })
		return slices.Contains(words, architecture)
	})
}
