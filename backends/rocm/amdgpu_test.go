//go:build rocm && cgo

package rocm

import (
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
)

func TestKernelDriver(t *testing.T) {
	root := fstest.MapFS{"proc/sys/kernel/osrelease": {Data: []byte("6.8.0-45-generic\n")}}
	assert.Empty(t, kernelDriver(root), "the module is not loaded")
	root["sys/module/amdgpu/refcnt"] = &fstest.MapFile{}
	assert.Equal(t, "Linux 6.8.0-45-generic", kernelDriver(root))
	root["sys/module/amdgpu/version"] = &fstest.MapFile{Data: []byte("6.10.5\n")}
	assert.Equal(t, "6.10.5", kernelDriver(root))
}
