package sim

import (
	"fmt"
	"hash/maphash"
	"slices"
	"time"

	"github.com/reprise/reprise/backends/internal/host"
	"github.com/reprise/reprise/platform/driver"
)

// queueDepth is that of the GPU backends, so that callers wait for room just as they would there.
const queueDepth = 896

// Past this many queued tasks, some run even though nobody is waiting.
const maxBacklog = 1 << 13

// A task is an entry in a queue: a command, a timed event, or else a wait.
type task struct {
	cmd     driver.Command
	foreign foreignWork   // set if cmd is a *driver.Foreign
	member  *communicator // set if it is a collective
	stamp   *event
	after   point
}

// tasksFor returns the tasks that carry cmd out, which share no memory with it. It
// runs a foreign function, so the caller holds no lock.
func (d *device) tasksFor(cmd driver.Command, stream uintptr) ([]task, error) {
	switch c := cmd.(type) {
	case *driver.Launch:
		own := *c
		own.Args = slices.Clone(c.Args)
		return []task{{cmd: &own}}, nil
	case *driver.Copy:
		return []task{{cmd: new(*c)}}, nil
	case *driver.CopyMany:
		return []task{{cmd: &driver.CopyMany{Transfers: slices.Clone(c.Transfers), Site: c.Site}}}, nil
	case *driver.StridedCopy:
		return []task{{cmd: new(*c)}}, nil
	case *driver.Fill:
		return []task{{cmd: new(*c)}}, nil
	case *driver.Foreign:
		return d.callForeign(c, stream)
	default:
		return nil, fmt.Errorf("%w: %T", driver.ErrUnsupported, cmd)
	}
}

// advance runs up to budget tasks, each from a stream that the seed picks.
func (d *device) advance(budget int) {
	for _, s := range d.streams {
		s.stalled = false
	}
	var ready []*stream
	for ; budget > 0 && d.lost == nil; budget-- {
		ready = ready[:0]
		for _, s := range d.streams {
			if len(s.queue) > 0 && !s.stalled && s.queue[0].after.passed() {
				ready = append(ready, s)
			}
		}
		if len(ready) == 0 {
			return
		}
		s := ready[d.random.IntN(len(ready))]
		s.stalled, d.lost = d.run(s.queue[0])
		if !s.stalled && d.lost == nil {
			s.queue[0] = task{}
			s.queue = s.queue[1:]
			s.executed++
			d.backlog--
		}
	}
}

func (d *device) run(t task) (again bool, err error) {
	if t.stamp != nil {
		t.stamp.reached = time.Now()
	}
	if t.cmd == nil {
		return false, nil
	}
	if c, ok := t.cmd.(*driver.Fill); ok && c.Value == driver.PoisonByte {
		if region, err := d.memory.Find(c.Dst, c.Size); err == nil {
			region.Poison(c.Dst, c.Size)
			return false, nil
		}
	}
	before := d.readOnly(t.cmd)
	if c, ok := t.cmd.(*driver.Foreign); ok {
		again, err = d.runForeign(c, t.foreign)
	} else {
		again, err = d.memory.Run(t.cmd)
	}
	for _, p := range before {
		if err == nil && maphash.Bytes(p.seed, p.bytes) != p.sum {
			cause := fmt.Errorf("it wrote %s, which it declared read-only", p.name)
			err = &host.FaultError{Command: host.Describe(t.cmd), Err: cause}
		}
	}
	return again, err
}

// A fingerprint shows whether some bytes have changed.
type fingerprint struct {
	name  string
	bytes []byte
	seed  maphash.Seed
	sum   uint64
}

// readOnly fingerprints the device memory that users' code is given to read, and
// has no other right to write.
func (d *device) readOnly(cmd driver.Command) []fingerprint {
	var names []string
	switch c := cmd.(type) {
	case *driver.Launch:
		for _, p := range c.Kernel.Params {
			if p.Access != 0 {
				names = append(names, p.Name)
			}
		}
		names = append(names, "the count of replays")
	case *driver.Foreign:
		for i := range c.Reads {
			names = append(names, fmt.Sprintf("reads[%d]", i))
		}
	default:
		return nil
	}
	var prints []fingerprint
	ranges := slices.Collect(cmd.Ranges())
	for i, r := range ranges {
		writesToIt := func(other driver.Range) bool { return conflict(r, other) }
		if r.Access.Writes() || slices.ContainsFunc(ranges, writesToIt) {
			continue
		}
		region, err := d.memory.Find(r.Addr, r.Size)
		if err == nil && region.Space == driver.DeviceSpace {
			p := fingerprint{name: names[i], bytes: region.Bytes(r.Addr, r.Size), seed: maphash.MakeSeed()}
			p.sum = maphash.Bytes(p.seed, p.bytes)
			prints = append(prints, p)
		}
	}
	return prints
}
