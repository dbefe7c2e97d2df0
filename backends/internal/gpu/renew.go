//go:build cgo && (cuda || rocm)

package gpu

// #include "device.h"
import "C"

import (
	"errors"
	"slices"

	"github.com/reprise/reprise/platform/driver"
)

// A renewal tracks when a graph has to be instantiated again. HIP gives each patch new memory for its
// arguments, and frees none until the executable graph is destroyed.
type renewal struct {
	patches int
	// latest has the last patch of each node, which a new executable needs too.
	latest  map[C.gpu_handle]savedPatch
	retired []retiredExec
}

type savedPatch struct {
	launch C.gpu_launch
	params []byte
}

type retiredExec struct {
	exec executable
	idle *event
}

// renew saves g.patches, which are about to be sent. After [Vendor.RenewAfter] patches it replaces the
// executable, and sets g.patches to the latest patch of every node. waits order s after the graph's
// earlier launches.
func (g *graph) renew(s *stream, waits []driver.Event) error {
	r := &g.renewal
	if r.latest == nil {
		r.latest = map[C.gpu_handle]savedPatch{}
	}
	for _, l := range g.patches.launches {
		params := g.patches.params[l.offset:][:l.size]
		reused := r.latest[l.node].params[:0]
		r.latest[l.node] = savedPatch{l, append(reused, params...)}
	}
	r.patches += len(g.patches.launches)
	if r.patches < g.vendor.RenewAfter {
		return nil
	}

	if err := g.retire(s, waits); err != nil {
		return err
	}
	r.patches = 0
	g.patches.reset()
	for _, p := range r.latest {
		p.launch.offset = C.size_t(len(g.patches.params))
		g.patches.launches = append(g.patches.launches, p.launch)
		g.patches.params = append(g.patches.params, p.params...)
		g.patches.align(8)
	}
	return nil
}

// retire swaps in a new executable, and destroys the earlier ones that have finished.
func (g *graph) retire(s *stream, waits []driver.Event) (err error) {
	g.renewal.retired = slices.DeleteFunc(g.renewal.retired, func(old retiredExec) bool {
		done, _ := old.idle.Done() // a failure will surface in the launch
		if done {
			err = errors.Join(err, g.destroyRetired(old))
		}
		return done
	})
	for _, e := range waits {
		err = errors.Join(err, s.Wait(e))
	}
	if err != nil {
		return err
	}
	idle, err := g.NewEvent()
	if err != nil {
		return err
	}
	var exec executable
	err = s.Record(idle)
	if err == nil {
		exec, err = g.instantiate()
	}
	if err != nil {
		return errors.Join(err, idle.Close())
	}
	g.renewal.retired = append(g.renewal.retired, retiredExec{g.exec, idle.(*event)})
	g.exec = exec
	return nil
}

func (g *graph) destroyRetired(old retiredExec) error {
	return errors.Join(g.destroy(old.exec), old.idle.Close())
}
