//go:build cgo && cuda && rocm

package backends_test

import (
	"path/filepath"
	"testing"

	"github.com/reprise/reprise/backends/internal/gputest"
	"github.com/reprise/reprise/internal/rig"
)

func withNeighbour(t *testing.T, test func(gputest.Neighbour, *testing.T, *rig.Rig)) {
	eachVendor(t, func(t *testing.T, v vendor) {
		dir := v.build(t, v.version, 0)
		n := gputest.Neighbour{Runtime: gputest.Library(filepath.Join(dir, v.files[0])), HIP: v.name == "rocm"}
		test(n, t, rig.New(t, v.driver(t, dir)))
	})
}

func TestForeignWorkOnAnotherStream(t *testing.T) {
	withNeighbour(t, gputest.Neighbour.WorksOnAnotherStream)
}

func TestForeignAllocationOnTheStream(t *testing.T) {
	withNeighbour(t, gputest.Neighbour.AllocatesOnTheStream)
}
