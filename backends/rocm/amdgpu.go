//go:build rocm && cgo

package rocm

import (
	"io/fs"
	"strings"
)

// kernelDriver returns amdgpu's version. Only AMD's own build has one: the module that comes with Linux is known by
// the kernel's release.
func kernelDriver(root fs.FS) string {
	version, err := fs.ReadFile(root, "sys/module/amdgpu/version")
	if err == nil {
		return strings.TrimSpace(string(version))
	}
	if _, err := fs.Stat(root, "sys/module/amdgpu"); err != nil {
		return ""
	}
	release, err := fs.ReadFile(root, "proc/sys/kernel/osrelease")
	if err != nil {
		return ""
	}
	return "Linux " + strings.TrimSpace(string(release))
}
