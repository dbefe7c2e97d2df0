package sim

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// A group is the ranks that have met under one name.
type group struct {
	present []bool // by rank; guarded by the driver's lock
	formed  chan struct{}

	mu     sync.Mutex
	rounds map[int]*round // those under way, by number
}

func (d *device) NewID() ([]byte, error) {
	id := fmt.Append(nil, "sim-group-", d.driver.handles.Add(1))
	return id, d.call("Collectives.NewID", func() error { return nil })
}

func (d *device) Join(ctx context.Context, place driver.Group) (joined driver.Communicator, err error) {
	g, err := d.driver.arrive(place)
	if err != nil {
		return nil, err
	}
	select {
	case <-g.formed:
	case <-ctx.Done():
		err = ctx.Err()
	case <-time.After(place.Timeout):
		err = fmt.Errorf("%w: not every rank came within %v", driver.ErrPeer, place.Timeout)
	}
	if err != nil {
		d.driver.mu.Lock()
		defer d.driver.mu.Unlock()
		g.present[place.Rank] = false
		return nil, err
	}
	err = d.call("Collectives.Join", func() error {
		joined = &communicator{
			object: d.newObject("communicator"),
			device: d,
			group:  g,
			rank:   place.Rank,
			size:   place.Size,
		}
		return nil
	})
	return joined, err
}

func (d *Driver) arrive(place driver.Group) (*group, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	name := string(place.ID) + place.Address
	if d.groups[name] == nil {
		d.groups[name] = &group{
			present: make([]bool, place.Size),
			formed:  make(chan struct{}),
			rounds:  map[int]*round{},
		}
	}
	g := d.groups[name]
	if len(g.present) != place.Size || g.present[place.Rank] {
		return nil, fmt.Errorf("%w: the group has %d ranks, or has that one already", kernel.ErrInvalid, len(g.present))
	}
	g.present[place.Rank] = true
	if !slices.Contains(g.present, false) {
		delete(d.groups, name)
		close(g.formed)
	}
	return g, nil
}
