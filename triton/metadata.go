package triton

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"math"
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// metadata is the part of Triton's JSON that bears on a launch.
type metadata struct {
	Name     string `json:"name"`
	Warps    int    `json:"num_warps"`
	WarpSize int    `json:"warp_size"`
	Shared   int    `json:"shared"`
	Version  string `json:"triton_version"`
	Target   struct {
		Backend  string `json:"backend"`
		WarpSize int    `json:"warp_size"`
	} `json:"target"`
	GlobalScratch       *int `json:"global_scratch_size"`
	GlobalScratchAlign  int  `json:"global_scratch_align"`
	ProfileScratch      *int `json:"profile_scratch_size"`
	ProfileScratchAlign int  `json:"profile_scratch_align"`

	// Blocks is how many run each program, as a cluster. Only earlier versions give ClusterDims.
	Blocks      int               `json:"num_ctas"`
	ClusterDims [3]int            `json:"cluster_dims"`
	Cooperative bool              `json:"launch_cooperative_grid"`
	Descriptors []json.RawMessage `json:"tensordesc_meta"`
}

// maxCluster is the most blocks that Triton gives a program.
const maxCluster = 16

func readMetadata(files fs.FS, name string) (meta metadata, _ error) {
	data, err := fs.ReadFile(files, name)
	if err != nil {
		return meta, err
	}
	if err := json.Unmarshal(data, &meta); err != nil {
		return meta, invalid("%s: %v", name, err)
	}
	meta.WarpSize = max(meta.WarpSize, meta.Target.WarpSize)
	return meta, meta.check(name)
}

func (m metadata) check(file string) error {
	outside := func(n, limit int) bool { return n < 0 || n > limit }
	cluster := m.cluster()
	switch {
	case min(m.Warps, m.WarpSize) < 1 || max(m.Warps, m.WarpSize) > kernel.MaxThreads:
		return invalid("%s has %d warps of %d threads", file, m.Warps, m.WarpSize)
	case outside(m.Blocks, maxCluster) || outside(cluster.X, maxCluster) || outside(cluster.Y, maxCluster) ||
		outside(cluster.Z, maxCluster) || m.Blocks > 1 && cluster.Count() != m.Blocks:
		return invalid("%s has num_ctas %d, in a cluster of %v", file, m.Blocks, cluster)
	case slices.ContainsFunc(m.scratchSizes(), func(size int) bool { return outside(size, math.MaxInt32) }):
		return invalid("%s asks for %v bytes of scratch memory", file, m.scratchSizes())
	case max(m.GlobalScratchAlign, m.ProfileScratchAlign) > driver.Alignment:
		return fmt.Errorf("%w: it needs scratch memory that is aligned to more than %d bytes",
			platform.ErrUnsupported, driver.Alignment)
	case len(m.Descriptors) > 0:
		return fmt.Errorf("%w: it takes tensor descriptors as arguments; pass pointers, and make the descriptors "+
			"in the kernel with tl.make_tensor_descriptor", platform.ErrUnsupported)
	}
	return nil
}

// cluster returns the blocks that run one program, or zero if that is just one.
func (m metadata) cluster() kernel.Dim3 {
	if m.Blocks <= 1 {
		return kernel.Dim3{}
	}
	given := kernel.Dim3{X: m.ClusterDims[0], Y: m.ClusterDims[1], Z: m.ClusterDims[2]}
	return cmp.Or(given, kernel.Dim3{X: m.Blocks})
}

// scratchSizes has an entry for each pointer that Triton has added to the function's parameters: the bytes that a block
// needs there. Version 3.3 added one for global scratch memory, and a later one another for the profiler's. AMD's JSON
// has no key for the first.
func (m metadata) scratchSizes() []int {
	var major, minor int
	_, _ = fmt.Sscanf(m.Version, "%d.%d", &major, &minor) // the earliest versions do not say
	global := lo.FromPtr(m.GlobalScratch)
	switch {
	case m.ProfileScratch != nil:
		return []int{global, *m.ProfileScratch}
	case m.GlobalScratch != nil, m.Target.Backend == "hip" && slices.Compare([]int{major, minor}, []int{3, 3}) >= 0:
		return []int{global}
	default:
		return nil
	}
}
