//go:build cgo && (cuda || rocm)

package gpu

// #include "device.h"
import "C"

import (
	"errors"
	"fmt"

	"github.com/reprise/reprise/platform/driver"
)

type graph struct {
	*device
	source  C.gpu_handle // kept because patching an executable needs it
	exec    executable
	nodes   []node
	patches batch
	waits   []C.gpu_handle
	renewal renewal
}

// An executable is an instance of a graph.
type executable struct {
	handle C.gpu_handle
	ranOn  streamRef
}

// ordinaryStack is how many bytes of stack any thread can spare.
const ordinaryStack = 256 << 10

func (g *graph) instantiate() (executable, error) {
	nodes, err := g.countNodes()
	if err != nil {
		return executable{}, err
	}
	var handle C.gpu_handle
	g.arguments.lock()
	defer g.arguments.unlock()
	if stack := nodes * g.vendor.StackPerNode; stack > ordinaryStack {
		const baseStack = 8 << 20
		err = g.check(C.gpu_instantiate_on_thread(g.c, g.source, &handle, C.size_t(baseStack+stack)))
	} else {
		err = g.check(C.gpu_instantiate(g.c, g.source, &handle))
	}
	if err != nil {
		return executable{}, err
	}
	return executable{handle: handle}, nil
}

// destroy frees an executable that has finished running.
func (g *graph) destroy(e executable) error {
	if e.handle == 0 {
		return nil
	}
	err := g.disposal.dispose(func() error { return g.check(C.gpu_exec_destroy(g.c, e.handle)) })
	if e.ranOn.stream != nil && g.freesAtSync() {
		e.ranOn.stream.syncSoon()
	}
	return errors.Join(err, e.ranOn.set(nil))
}

func (d *device) freesAtSync() bool {
	return d.vendor.FreesAtSync != nil && d.vendor.FreesAtSync(d.version) && d.has(C.GPU_stream_sync)
}

func (g *graph) Launch(r driver.Replay) error {
	s := r.Stream.(*stream)
	g.patches.reset()
	for _, p := range r.Patches {
		kernels := g.nodes[p.Node].kernels
		from := len(g.patches.launches)
		if err := g.patches.add(g.device, p.Command); err != nil {
			return err
		}
		if len(g.patches.launches)-from != len(kernels) {
			return fmt.Errorf("%w: patching node %d with a %T of another shape",
				driver.ErrUnsupported, p.Node, p.Command)
		}
		for i, handle := range kernels {
			g.patches.launches[from+i].node = handle
		}
	}
	if g.vendor.RenewAfter > 0 {
		if err := g.renew(s, r.Waits); err != nil {
			return err
		}
	}
	g.waits = g.waits[:0]
	for _, e := range r.Waits {
		g.waits = append(g.waits, e.(*event).handle)
	}
	var record C.gpu_handle
	if r.Record != nil {
		record = r.Record.(*event).handle
	}
	g.arguments.lock()
	status := C.gpu_replay(g.c, g.exec.handle, s.handle, first(g.waits), C.size_t(len(g.waits)),
		first(g.patches.launches), C.size_t(len(g.patches.launches)), g.patches.packed(), record)
	g.arguments.unlock()
	if status.code != 0 {
		return g.check(status)
	}
	err := g.exec.ranOn.set(s)
	if r.Record != nil {
		err = errors.Join(err, r.Record.(*event).recordedOn.set(s))
	}
	return err
}

func (g *graph) Close() error {
	err := g.destroy(g.exec)
	for _, old := range g.renewal.retired {
		err = errors.Join(err, g.destroyRetired(old))
	}
	if g.source != 0 {
		destroySource := func() error { return g.check(C.gpu_graph_destroy(g.c, g.source)) }
		err = errors.Join(err, g.disposal.dispose(destroySource))
	}
	return err
}
