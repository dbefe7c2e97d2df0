package platform

import (
	"sync"

	"github.com/reprise/reprise/internal/exec"
)

// A Pool is memory that graphs share for their temporaries. It holds about what the largest of them needs, on each
// device, and nothing once all are closed. Replays in one pool take turns on the device; those in different pools can
// run side by side. A graph with no temporaries holds none of the pool, and takes turns with the others only if it has
// foreign functions.
//
// When a graph with a [CaptureConfig.Concurrency] of n would have to wait for its turn, the pool takes another block
// for it, up to n in all, if memory is plentiful. A graph with foreign functions or collectives uses only the first
// block.
type Pool struct {
	platform *platform

	mu      sync.Mutex
	devices map[*Device]*exec.Pool
}

func (p *Pool) on(d *Device) *exec.Pool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.devices[d] == nil {
		p.devices[d] = exec.NewPool(d.core.Load())
	}
	return p.devices[d]
}

// Serves reports whether the device and the pool belong to the same platform.
func (p *Pool) Serves(d *Device) bool { return d != nil && d.platform == p.platform }

// Bytes returns what the pool holds on a device.
func (p *Pool) Bytes(d *Device) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	if pool := p.devices[d]; pool != nil {
		return pool.Bytes()
	}
	return 0
}
