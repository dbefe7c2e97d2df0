//go:build cgo && (cuda || rocm)

package gpu

// #include "device.h"
import "C"

import (
	_ "embed"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

//go:embed copy.cu
var copySource []byte

type device struct {
	*library
	c           *C.gpu_device
	description Description
	compiler    deviceCompiler
	index       int
	watcher     driver.Watcher
	tracer      driver.Tracer
	blas        *blas
	collectives collectives

	copyModule    driver.Module
	copyKernel    driver.Function
	stridedKernel driver.Function

	arguments     optionalMutex  // held for calls that pass a kernel's arguments; see [Vendor.SharesArguments]
	launchLimits  sync.Map       // from a driver.Function to its launchLimits
	captureStream atomic.Uintptr // the handle of the open capture's stream, or 0
	syncing       sync.WaitGroup // the goroutines of stream.syncSoon
	disposal      disposal
}

// An optionalMutex does nothing unless it is needed.
type optionalMutex struct {
	needed bool
	mu     sync.Mutex
}

func (m *optionalMutex) lock() {
	if m.needed {
		m.mu.Lock()
	}
}

func (m *optionalMutex) unlock() {
	if m.needed {
		m.mu.Unlock()
	}
}

// Open retains the device's primary context, which other libraries share.
func (d *Driver) Open(index int) (driver.Device, error) {
	lib, err := d.runtime()
	if err != nil {
		return nil, err
	}
	p, err := lib.describe(index)
	if err != nil {
		return nil, err
	}
	dev := &device{
		library:     lib,
		c:           &C.gpu_device{api: lib.api, handle: p.handle},
		description: p.Description,
		compiler:    deviceCompiler{d, p.Architecture},
		index:       index,
	}
	dev.arguments.needed = d.vendor.SharesArguments != nil && d.vendor.SharesArguments(lib.version)
	dev.disposal.inBackground = d.vendor.DestroyWaits
	if d.vendor.Watcher != nil {
		dev.watcher = &watcher{runtime: lib, userDirs: d.userDirs}
	}
	dev.tracer, _ = d.tracer()
	dev.blas = newBLAS(dev, d.dirsBeside(lib))
	dev.collectives = collectives{dev, d.dirsBeside(lib)}
	code, err := dev.compiler.copyKernel()
	if err != nil {
		return nil, err
	}
	if err := lib.check(C.gpu_retain(dev.c)); err != nil {
		return nil, err
	}
	lib.opened[index].Add(1)
	if err := dev.loadCopyKernels(code); err != nil {
		return nil, errors.Join(err, dev.Close())
	}
	return dev, nil
}

func (d *device) loadCopyKernels(code kernel.Code) (err error) {
	d.copyModule, err = d.Load(code)
	if err != nil {
		return err
	}
	m := d.copyModule.(*module)
	d.copyKernel, err = m.find(copyKernelName)
	if err != nil {
		return err
	}
	d.stridedKernel, err = m.find(stridedKernelName)
	return err
}

func (d deviceCompiler) copyKernel() (kernel.Code, error) {
	if code := d.driver.vendor.CopyKernel; code.Data != nil {
		return code, nil
	}
	if code, ok := d.driver.copyKernels.Load(d.architecture); ok {
		return code.(kernel.Code), nil
	}
	code, err := d.Compile(copySource)
	if err == nil {
		d.driver.copyKernels.Store(d.architecture, code)
	}
	return code, err
}

func (d *device) Close() error {
	d.syncing.Wait()
	d.disposal.wait()
	err := d.blas.close()
	if d.copyModule != nil {
		err = errors.Join(err, d.copyModule.Close())
	}
	d.opened[d.index].Add(-1)
	return errors.Join(err, d.check(C.gpu_release(d.c)))
}

func (d *device) Capabilities() driver.Capabilities {
	caps := driver.Capabilities{
		Async:           true,
		Formats:         slices.Clone(d.vendor.Formats),
		DTypes:          kernel.NewDTypeSet(kernel.DTypes()...),
		MappedMemory:    true,
		NoMappedAtomics: d.description.NoMappedAtomics,
		StridedCopy:     true,
		QueueDepth:      queueDepth,
		NodeUpdate:      true,
		ChecksCode:      true,
		EarlyStart:      d.has(C.GPU_launch_with) && d.vendor.StartsEarly(d.description.Architecture, d.version),
		FaultsAbort:     d.vendor.FaultsAbort,

		Graphs: d, Compiler: d.compiler, Binder: d, Importer: d, Watcher: d.watcher, Tracer: d.tracer,
		BLAS: d.blas, BatchedBLAS: d.blas, Collectives: d.collectives,
		ProgramCompiler: d.compiler, Interop: d,
	}
	if d.has(C.GPU_event_elapsed) {
		caps.Timer = d
	}
	if d.has(C.GPU_function_occupancy) {
		caps.Occupancy = d
	}
	caps.FlattenedKernels = true
	caps.Cooperative = d.description.Cooperative && (d.has(C.GPU_launch_with) || d.has(C.GPU_launch_cooperative))
	caps.Clusters = d.description.Clusters && d.has(C.GPU_launch_with)
	if d.vendor.SingleChain {
		caps.MaxLanes = 1
	}
	return caps
}

func (d *device) Do(f func() error) (err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var previous C.gpu_handle
	if err := d.check(C.gpu_enter(d.c, &previous)); err != nil {
		return err
	}
	defer func() {
		if restore := d.check(C.gpu_leave(d.c, previous)); restore != nil {
			err = errors.Join(err, restore)
		}
	}()
	return f()
}

func (d *device) Alloc(space driver.Space, size int) (driver.Memory, error) {
	memory := driver.Memory{Space: space, Size: size}
	if space == driver.DeviceSpace {
		var addr C.gpu_addr
		err := d.check(C.gpu_alloc(d.c, C.size_t(size), &addr))
		memory.Addr = driver.Addr(addr)
		return memory, err
	}
	var host unsafe.Pointer
	if err := d.check(C.gpu_host_alloc(d.c, C.size_t(size), &host)); err != nil {
		return memory, err
	}
	// Addressing is unified, so the device knows it by the host's address.
	memory.Addr = driver.Addr(uintptr(host))
	memory.Host = unsafe.Slice((*byte)(host), size)
	return memory, nil
}

func (d *device) Free(m driver.Memory) error {
	if m.Space == driver.PinnedSpace {
		return d.check(C.gpu_host_free(d.c, unsafe.Pointer(unsafe.SliceData(m.Host))))
	}
	return d.check(C.gpu_free(d.c, C.gpu_addr(m.Addr)))
}

func (d *device) FreeMemory() (int, error) {
	var bytes C.size_t
	err := d.check(C.gpu_free_memory(d.c, &bytes))
	return int(bytes), err
}
