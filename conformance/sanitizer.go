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

// unsanitized moves a case to a child process if this one is under the sanitizer. That is for a case that queues
// hundreds of launches behind a stalled kernel, since a launch then blocks within the sanitizer.
func (c testCase) unsanitized() testCase {
	c.isolated = c.isolated || sanitized()
	return c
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
