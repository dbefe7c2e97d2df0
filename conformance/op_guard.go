package conformance

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// An operation allocates what it writes, so a case cannot put guard bytes around that. Instead each launch is made
// twice. The first time, every tensor that it writes is moved into a guardArea.

const (
	guardAreaBytes = 2 * mebibyte
	// guardMargin is the least number of guard bytes on each side of a tensor.
	guardMargin = 1024
)

// A guardArea is device memory that is filled with guard bytes.
type guardArea struct {
	t       *caseEnv
	memory  *tensor
	address uint64
	// moved has the tensors that lie in it. The bytes from end on are unused.
	moved []movedTensor
	end   int
}

type movedTensor struct {
	kernel string
	start  int
	layout kernel.Layout
}

func (t *caseEnv) newGuardArea() *guardArea {
	memory := upload(t, bytes.Repeat([]byte{guardByte}, guardAreaBytes))
	return &guardArea{t: t, memory: memory, address: t.address(memory)}
}

// run runs a step eagerly, and makes each of its launches in the area too.
func (g *guardArea) run(step platform.Step) ([]*tensor, error) {
	g.moved = nil
	g.end = 0
	g.t.spy.rehearse = g.redirect
	defer func() { g.t.spy.rehearse = nil }()
	return g.t.stream.Run(g.t.ctx, step)
}

// redirect returns a copy of a launch that writes to the area. Each tensor keeps its alignment.
func (g *guardArea) redirect(launch *driver.Launch) *driver.Launch {
	redirected := *launch
	redirected.Args = slices.Clone(launch.Args)
	for i, arg := range launch.Args {
		if !launch.Kernel.Params[i].Access.Writes() {
			continue
		}
		start := (g.end/guardMargin+2)*guardMargin + int(arg.Bits%kernel.MaxAlign)
		g.end = start + arg.Layout.Span()
		if g.end+guardMargin > guardAreaBytes {
			return launch // check reports it
		}
		g.moved = append(g.moved, movedTensor{launch.Kernel.Name, start, arg.Layout})
		redirected.Args[i].Bits = g.address + uint64(start)
	}
	return &redirected
}

// check returns an error if the last run wrote anything but the elements of its tensors. It then restores the area.
func (g *guardArea) check() error {
	length := g.end + guardMargin
	if length > guardAreaBytes {
		return fmt.Errorf("it writes more than the %d bytes that can be guarded", guardAreaBytes)
	}
	used := g.t.view(g.memory, platform.Slice(0, 0, length))
	data := g.t.fetch(used).Data
	guards := bytes.Repeat([]byte{guardByte}, length)
	for _, x := range g.moved {
		width := x.layout.DType().Size()
		for i := range x.layout.Len() {
			copy(data[x.start+x.layout.Offset(i)*width:], guards[:width])
		}
	}
	for _, x := range g.moved {
		around := data[x.start-guardMargin : x.start+x.layout.Span()+guardMargin]
		at := slices.IndexFunc(around, func(b byte) bool { return b != guardByte })
		if at >= 0 {
			return fmt.Errorf("%s overwrote byte %d of the guard around %v", x.kernel, at-guardMargin, x.layout)
		}
	}
	g.t.moveBytes(used, guards, true)
	return nil
}
