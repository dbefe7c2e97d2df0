package main

import (
	"slices"

	"github.com/reprise/reprise/platform/driver"
)

// A graph is its own capture. It runs its nodes in the order of their adding, which
// respects every dependency.
type graph struct {
	collected
	device *device
	tasks  []task
}

func (d *device) BeginCapture() (driver.Capture, error) { return &graph{device: d}, nil }

func (g *graph) Add(cmd driver.Command, _ []driver.Node) (driver.Node, error) {
	t, err := g.device.prepare(cmd)
	g.tasks = append(g.tasks, t)
	return driver.Node(len(g.tasks) - 1), err
}

func (g *graph) End() (driver.Graph, error) { return g, nil }

func (g *graph) Abort() error { return nil }

func (g *graph) Launch(r driver.Replay) (err error) {
	for _, p := range r.Patches {
		if g.tasks[p.Node], err = g.device.prepare(p.Command); err != nil {
			return err
		}
	}
	for _, e := range r.Waits {
		if err := r.Stream.Wait(e); err != nil {
			return err
		}
	}
	// The copy keeps later patches from reaching this launch.
	r.Stream.(*stream).enqueue(slices.Clone(g.tasks)...)
	if r.Record != nil {
		return r.Stream.Record(r.Record)
	}
	return nil
}
