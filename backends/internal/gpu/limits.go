//go:build cgo && (cuda || rocm)

package gpu

// #include "device.h"
import "C"

import (
	"errors"
	"fmt"

	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// launchLimits bounds the launches of one function. They are checked here because the runtimes' own refusals are
// unclear: HIP answers too large a block with the code for a crashed kernel.
type launchLimits struct {
	threads       int
	staticShared  int
	dynamicShared int
	symbols       map[string]symbol // those that its kernels declare
}

// portableClusterBlocks is the size of cluster that needs no permission.
const portableClusterBlocks = 8

func (d *device) limitsOf(function driver.Function) (launchLimits, bool) {
	limits, known := d.launchLimits.Load(function)
	if !known {
		return launchLimits{}, false
	}
	return limits.(launchLimits), true
}

// setLaunchLimits lets the function have the dynamic shared memory that k may ask for. It never lowers that limit,
// since several kernels may describe one function.
func (m *module) setLaunchLimits(function driver.Function, k *kernel.Kernel) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	limits, err := m.readLimits(function)
	if err != nil {
		return err
	}

	wanted := max(k.MaxSharedBytes, kernel.PortableSharedBytes)
	if total := m.description.SharedBytes; total > 0 {
		available := total - limits.staticShared
		if k.MaxSharedBytes > available {
			return fmt.Errorf("%w: the device does not give a block %d bytes of shared memory: "+
				"it has %d, and the code itself uses %d",
				driver.ErrUnsupported, k.MaxSharedBytes, total, limits.staticShared)
		}
		wanted = min(wanted, available)
	}
	if wanted > limits.dynamicShared {
		if err := m.check(C.gpu_allow_shared(m.c, C.gpu_handle(function), C.int(wanted))); err != nil {
			return fmt.Errorf("%w: the device does not give a block %d bytes of shared memory: %w",
				driver.ErrUnsupported, wanted, err)
		}
		limits.dynamicShared = wanted
	}
	if k.Cluster.Count() > portableClusterBlocks {
		if err := m.check(C.gpu_allow_large_clusters(m.c, C.gpu_handle(function))); err != nil {
			return fmt.Errorf("%w: clusters of over %d blocks: %w", driver.ErrUnsupported, portableClusterBlocks, err)
		}
	}
	limits.symbols, err = m.withSymbols(limits.symbols, k)
	if err != nil {
		return err
	}
	_, known := m.launchLimits.Swap(function, limits)
	if !known {
		m.functions = append(m.functions, function)
	}
	return nil
}

// readLimits returns the limits that are in force.
func (m *module) readLimits(function driver.Function) (launchLimits, error) {
	if limits, known := m.limitsOf(function); known {
		return limits, nil
	}
	threads, static := C.int(kernel.MaxThreads), C.int(0)
	var err error
	if m.has(C.GPU_function_get) {
		handle := C.gpu_handle(function)
		err = errors.Join(
			m.check(C.gpu_function_attribute(m.c, handle, C.GPU_FUNCTION_MAX_THREADS, &threads)),
			m.check(C.gpu_function_attribute(m.c, handle, C.GPU_FUNCTION_STATIC_SHARED, &static)),
		)
	}
	limits := launchLimits{threads: int(threads), staticShared: int(static)}
	limits.dynamicShared = kernel.PortableSharedBytes - limits.staticShared
	return limits, err
}

// checkLaunch refuses a grid that the runtime or the function cannot take.
func (d *device) checkLaunch(c *driver.Launch) error {
	blocks, threads := c.Grid.Blocks.Extents(), c.Grid.Threads.Extents()
	for i := range blocks {
		if limit := d.vendor.MaxThreads; limit > 0 && blocks[i]*threads[i] > limit {
			return fmt.Errorf("%w: %s takes at most %d threads in a dimension of a grid",
				kernel.ErrInvalid, d.vendor.Name, limit)
		}
	}
	limits, known := d.limitsOf(c.Function)
	if !known {
		return nil
	}
	switch {
	case c.Grid.Threads.Count() > limits.threads:
		return fmt.Errorf("%w: a block of %d threads: the code's launch bounds or its registers allow %d",
			kernel.ErrInvalid, c.Grid.Threads.Count(), limits.threads)
	case c.Grid.SharedBytes > limits.dynamicShared:
		return fmt.Errorf("%w: %d bytes of dynamic shared memory: the code itself uses %d, which leaves %d",
			kernel.ErrInvalid, c.Grid.SharedBytes, limits.staticShared, limits.dynamicShared)
	}
	return nil
}

// checkCooperative refuses a launch that the runtime would run at once, and leave out of the graph.
func (d *device) checkCooperative(cmd driver.Command) error {
	launch, ok := cmd.(*driver.Launch)
	needed := d.vendor.CapturedCooperativeVersion
	if !ok || !launch.Kernel.Cooperative || d.version >= needed {
		return nil
	}
	return fmt.Errorf("%w: kernel %s at %v: a cooperative launch in a graph needs version %s, and this is %s; "+
		"launch it in a Scope.Break", driver.ErrUnsupported, launch.Kernel.Name, launch.Site,
		d.vendor.Version(needed), d.vendor.Version(d.version))
}

func (d *device) BlocksPerMultiprocessor(function driver.Function, threads, sharedBytes int) (int, error) {
	limits, _ := d.limitsOf(function)
	if threads > limits.threads || sharedBytes > limits.dynamicShared {
		return 0, nil
	}
	var blocks C.int
	err := d.check(C.gpu_occupancy(d.c, C.gpu_handle(function), C.int(threads), C.size_t(sharedBytes), &blocks))
	return int(blocks), err
}
