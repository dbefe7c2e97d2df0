// Package cpu is the no-op backend. Work runs at once on the host, through each
// kernel's Go body, so nothing is ever waited for: sync modes never fire, nothing
// is captured, and a runner is always eager.
package cpu

import (
	"fmt"
	"math"
	"os"
	"runtime"
	"time"

	"github.com/reprise/reprise/backends/internal/host"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// Name is the backend's name.
const Name = "cpu"

// New returns the driver. It has one device.
func New() driver.Driver { return cpu{} }

type cpu struct{}

func (cpu) Name() string { return Name }

func (cpu) Devices() ([]driver.Info, error) {
	return []driver.Info{{
		Name: "host CPU", UUID: "cpu-0", Architecture: runtime.GOARCH, WarpSize: 1,
		Memory: capacity(), DriverVersion: runtime.Version(), Multiprocessors: 1,
	}}, nil
}

func (cpu) HasContext(int) (bool, error) { return false, nil }

func (cpu) Open(int) (driver.Device, error) {
	return &device{memory: host.Memory{Capacity: capacity()}}, nil
}

// capacity is the machine's memory. Go aborts on an allocation that it cannot
// make, so one that is hopeless has to be refused first.
func capacity() int {
	const unknown = 64 << 30
	var kib int64
	meminfo, _ := os.ReadFile("/proc/meminfo")
	if _, err := fmt.Sscanf(string(meminfo), "MemTotal: %d kB", &kib); err != nil {
		kib = unknown >> 10
	}
	return int(min(kib<<10, math.MaxInt))
}

type device struct {
	idle
	memory host.Memory
}

func (*device) Capabilities() driver.Capabilities {
	return driver.Capabilities{
		GoBodies: true, MappedMemory: true, StridedCopy: true, Timer: timer{},
		DTypes: kernel.NewDTypeSet(kernel.DTypes()...),
	}
}

func (d *device) Alloc(space driver.Space, size int) (driver.Memory, error) {
	r, err := d.memory.Alloc(space, size)
	if err != nil {
		return driver.Memory{}, err
	}
	return r.Memory, nil
}

func (d *device) Free(m driver.Memory) error {
	_, err := d.memory.Free(m.Addr)
	return err
}

func (d *device) FreeMemory() (int, error) { return d.memory.Left(), nil }

func (d *device) NewStream() (driver.Stream, error) { return stream{memory: &d.memory}, nil }

func (*device) NewEvent() (driver.Event, error) { return event{}, nil }

func (*device) Load(code kernel.Code) (driver.Module, error) {
	return nil, fmt.Errorf("%w: cpu cannot load %s", driver.ErrUnsupported, code.Format)
}

// idle is an object with nothing to release.
type idle struct{}

func (idle) Close() error { return nil }

type event struct{ idle }

func (event) Done() (bool, error) { return true, nil }

// A timedEvent is reached as soon as it is recorded.
type timedEvent struct {
	event
	reached time.Time
}

type timer struct{}

func (timer) NewTimedEvent() (driver.Event, error) { return new(timedEvent), nil }

func (timer) Elapsed(start, end driver.Event) (time.Duration, error) {
	return end.(*timedEvent).reached.Sub(start.(*timedEvent).reached), nil
}

type stream struct {
	idle
	memory *host.Memory
}

func (stream) Record(e driver.Event) error {
	if timed, ok := e.(*timedEvent); ok {
		timed.reached = time.Now()
	}
	return nil
}

func (stream) Wait(driver.Event) error { return nil }

func (s stream) Submit(cmd driver.Command) error {
	if foreign, ok := cmd.(*driver.Foreign); ok {
		return foreign.Call(0)
	}
	for {
		if again, err := s.memory.Run(cmd); !again {
			return err
		}
		runtime.Gosched()
	}
}
