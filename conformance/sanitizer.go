package conformance

import (
	"os"
	"slices"
	"strings"
)

// sanitized reports whether the process runs under NVIDIA's compute-sanitizer.
func sanitized() bool {
	return slices.ContainsFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "NV_SANITIZER_")
	})
}

// childEnvironment leaves the sanitizer out. A child that Go starts hangs in it, and the faults
// that a child plants would count as its findings.
func childEnvironment() []string {
	if !sanitized() {
		return os.Environ()
	}
	return slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return strings.HasPrefix(name, "NV_") || strings.Contains(name, "INJECTION") || name == "LD_PRELOAD"
	})
}
