package sim

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"

	"github.com/reprise/reprise/backends/internal/host"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

type device struct {
	object
	driver *Driver
	index  int

	mu      sync.Mutex // guards the device and everything on it
	memory  host.Memory
	history map[*host.Region][]access
	random  *rand.Rand
	streams []*stream
	backlog int
	capture *capture
	graphs  map[*graph]struct{}
	lost    error
}

// An object is anything that has to be released exactly once.
type object struct {
	kind   string
	closed bool
}

func newDevice(d *Driver, index int) *device {
	dev := &device{
		driver:  d,
		index:   index,
		history: map[*host.Region][]access{},
		graphs:  map[*graph]struct{}{},
		random:  rand.New(rand.NewPCG(d.cfg.Seed, uint64(index))),
	}
	dev.object = dev.newObject("device")

	// No address is used twice, and there are gaps, so a stray one finds nothing.
	next := driver.Addr(index+1) << 48
	dev.memory.Capacity = d.cfg.Memory
	dev.memory.Address = func(size int) driver.Addr {
		addr := next
		next += driver.Addr(size)&^(driver.Alignment-1) + 1<<20
		return addr
	}
	return dev
}

func (d *device) newObject(kind string) object {
	d.driver.live.Add(1)
	return object{kind: kind}
}

// call runs the body of a driver call that uses the given objects.
func (d *device) call(name string, body func() error, uses ...*object) error {
	injected := d.driver.inject(name)
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, o := range append(uses, &d.object) {
		if o.closed {
			return d.violation("%s used a closed %s", name, o.kind)
		}
	}
	if err := cmp.Or(d.lost, injected); err != nil {
		return d.observe(err)
	}
	return d.observe(body())
}

// release is like call, but for a call that releases o, which always takes effect.
func (d *device) release(name string, o *object, body func() error) error {
	injected := d.driver.inject(name)
	d.mu.Lock()
	defer d.mu.Unlock()
	if o.closed || d.closed {
		return d.violation("%s came after the %s, or its device, was released", name, o.kind)
	}
	o.closed = true
	d.driver.live.Add(-1)
	err := body()
	return d.observe(cmp.Or(err, injected))
}

// observe loses the device if err is fatal, and returns err.
func (d *device) observe(err error) error {
	if d.lost == nil && errors.Is(err, driver.ErrDeviceLost) {
		d.lost = err
	}
	return err
}

func (d *device) violation(format string, args ...any) error {
	return d.observe(&host.FaultError{Command: Name, Err: fmt.Errorf(format, args...)})
}

func (d *device) Capabilities() driver.Capabilities {
	return driver.Capabilities{
		Async: true, GoBodies: true, MappedMemory: true, NodeUpdate: true, Poison: true, Simulated: true,
		StridedCopy: true, EarlyStart: true, QueueDepth: queueDepth, DTypes: kernel.NewDTypeSet(kernel.DTypes()...),
		Graphs: d, Checker: d, Importer: d, Watcher: watcher{d.driver}, Collectives: d, Timer: d,
		BLAS: blas{d.driver}, BatchedBLAS: blas{d.driver}, Interop: d, Occupancy: d,
	}
}

func (d *device) Alloc(space driver.Space, size int) (memory driver.Memory, err error) {
	err = d.call("Device.Alloc", func() error {
		r, err := d.memory.Alloc(space, size)
		if err != nil {
			return err
		}
		r.Poison(r.Addr, size)
		d.driver.live.Add(1)
		memory = r.Memory
		return nil
	})
	return memory, err
}

func (d *device) Free(m driver.Memory) error {
	return d.release("Device.Free", &object{kind: "allocation"}, func() error {
		r, err := d.memory.Free(m.Addr)
		if err != nil {
			d.driver.live.Add(1)
			return d.violation("%w", err)
		}
		// Freed device memory is out of everyone's reach; the host can still see
		// pinned memory.
		host.Fill(r.Host, driver.PoisonByte)
		history := d.history[r]
		delete(d.history, r)
		if d.capture != nil {
			d.capture.invalidate(errors.New("memory was freed during the capture"))
		}
		for _, a := range history {
			if !a.observed() && d.lost == nil {
				return d.violation("use after free: memory was freed while %s may still use it", host.Describe(a.cmd))
			}
		}
		return nil
	})
}

func (d *device) Import(addr driver.Addr, size int) error {
	return d.call("Importer.Import", func() error {
		r, err := d.memory.Find(addr, size)
		if err != nil || r.Space != driver.DeviceSpace {
			return fmt.Errorf("%w: it is not within an allocation of device memory", kernel.ErrInvalid)
		}
		return nil
	})
}

func (d *device) FreeMemory() (int, error) {
	free := d.memory.Left()
	return free, d.call("Device.FreeMemory", func() error { return nil })
}

// These are the limits of one of an H100's multiprocessors.
const (
	residentBlocks      = 32
	residentThreads     = 2048
	residentSharedBytes = 228 << 10
)

func (d *device) BlocksPerMultiprocessor(_ driver.Function, threads, sharedBytes int) (int, error) {
	return min(residentBlocks, residentThreads/threads, residentSharedBytes/max(sharedBytes, 1)), nil
}

func (d *device) Load(code kernel.Code) (driver.Module, error) {
	return nil, fmt.Errorf("%w: sim cannot load %s", driver.ErrUnsupported, code.Format)
}

func (d *device) Close() error {
	return d.release("Device.Close", &d.object, func() error {
		d.driver.count(d.index, -1)
		return nil
	})
}
