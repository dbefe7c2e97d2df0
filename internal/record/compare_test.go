package record

import (
	"os"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"

	"github.com/reprise/reprise/platform/kernel"
)

func TestCodeIsComparedByItsSettings(t *testing.T) {
	variants := func() []kernel.Code {
		return []kernel.Code{
			{},
			{Options: []string{"-O1"}},
			{Defines: map[string]string{"A": "1"}},
			{Headers: os.DirFS("include")},
			{Headers: fstest.MapFS{"a.h": {Data: []byte("1")}}},
			{Headers: fstest.MapFS{"a.h": {Data: []byte("2")}}},
		}
	}
	for i, a := range variants() {
		for j, b := range variants() {
			assert.Equal(t, i == j, sameCode(a, b), "variants %d and %d", i, j)
		}
	}
}

func TestKernelsAreComparedByHowTheyAreLaunched(t *testing.T) {
	assert.True(t, sameKernel(&kernel.Kernel{Cooperative: true}, &kernel.Kernel{Cooperative: true}))
	assert.False(t, sameKernel(&kernel.Kernel{}, &kernel.Kernel{Cooperative: true}))
	assert.False(t, sameKernel(&kernel.Kernel{}, &kernel.Kernel{Cluster: kernel.Dim3{X: 2}}))
}
