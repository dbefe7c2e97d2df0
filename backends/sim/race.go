package sim

import (
	"math/big"
	"slices"

	"github.com/reprise/reprise/backends/internal/host"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// Races are found when work is enqueued, from the order that was asked for, so
// they show under every seed.

// An access is a command's use of a range, which ends by a point.
type access struct {
	driver.Range
	point
	cmd driver.Command
}

func endOf(r driver.Range) driver.Addr { return r.Addr + driver.Addr(r.Size) }

// conflict reports whether two ranges share a byte, and at least one of them is written.
func conflict(a, b driver.Range) bool {
	overlap := max(a.Addr, b.Addr) < min(endOf(a), endOf(b))
	return overlap && (a.Access | b.Access).Writes()
}

// supersedes reports whether all that conflicts with old also conflicts with r.
func supersedes(r, old driver.Range) bool {
	covers := r.Addr <= old.Addr && endOf(old) <= endOf(r)
	return covers && (r.Access.Writes() || !old.Access.Writes())
}

func (d *device) race(a, b driver.Command, at driver.Addr) error {
	return d.violation("race at %#x: nothing orders %s and %s", at, host.Describe(a), host.Describe(b))
}

// track checks a command against the history of its ranges, and then adds it to that history.
func (d *device) track(cmd driver.Command, end point) error {
	// A command's ranges need no checking against each other, so they are held
	// back until all have been checked.
	added := map[*host.Region][]access{}
	for r := range cmd.Ranges() {
		if r.Size == 0 {
			continue
		}
		region, err := d.memory.Find(r.Addr, r.Size)
		if err != nil {
			return d.violation("use after free in %s: %w", host.Describe(cmd), err)
		}
		for _, old := range d.history[region] {
			if conflict(r, old.Range) && !end.stream.follows(old.point) {
				return d.race(old.cmd, cmd, max(r.Addr, old.Addr))
			}
		}
		d.history[region] = slices.DeleteFunc(d.history[region], func(old access) bool {
			return old.observed() || supersedes(r, old.Range) && end.stream.follows(old.point)
		})
		added[region] = append(added[region], access{r, end, cmd})
	}
	for region, accesses := range added {
		d.history[region] = append(d.history[region], accesses...)
	}
	return nil
}

// HostAccess reports a race with work that the host has not seen finish.
func (d *device) HostAccess(r driver.Range, site kernel.Site) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	region, err := d.memory.Find(r.Addr, r.Size)
	if err != nil {
		return d.violation("use after free by the host at %v: %w", site, err)
	}
	for _, old := range d.history[region] {
		if conflict(r, old.Range) && !old.observed() {
			work := host.Describe(old.cmd)
			return d.violation("race: the host used pinned memory at %v without waiting for %s", site, work)
		}
	}
	return nil
}

// checkBranches looks for races between the nodes of one graph.
func (d *device) checkBranches(nodes []node) error {
	ancestors := make([]big.Int, len(nodes))
	for i, n := range nodes {
		for _, parent := range n.after {
			ancestors[i].Or(&ancestors[i], &ancestors[parent])
			ancestors[i].SetBit(&ancestors[i], int(parent), 1)
		}
		for j := range i {
			if ancestors[i].Bit(j) == 0 && len(n.tasks) > 0 && len(nodes[j].tasks) > 0 {
				if err := d.checkPair(nodes[j].tasks[0].cmd, n.tasks[0].cmd); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (d *device) checkPair(a, b driver.Command) error {
	for x := range a.Ranges() {
		for y := range b.Ranges() {
			if conflict(x, y) {
				return d.race(a, b, max(x.Addr, y.Addr))
			}
		}
	}
	return nil
}
