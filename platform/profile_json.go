package platform

import (
	"encoding/json"
	"fmt"
	"io"
	"time"
)

type profileJSON struct {
	Graph     string     `json:"graph"`
	Device    string     `json:"device"`
	Lanes     int        `json:"lanes"`
	CopyBytes int        `json:"copy_bytes"`
	Replay    *float64   `json:"replay_us"`
	Nodes     []nodeJSON `json:"nodes"`
}

type nodeJSON struct {
	Label       string   `json:"label"`
	Time        *float64 `json:"time_us"`
	Bytes       int      `json:"bytes"`
	Kernel      string   `json:"kernel,omitempty"`
	Blocks      [3]int   `json:"blocks,omitzero"`
	Threads     [3]int   `json:"threads,omitzero"`
	SharedBytes int      `json:"shared_bytes,omitempty"`
	Site        string   `json:"site,omitempty"`
	Origins     []string `json:"origins,omitempty"`
}

// MarshalJSON gives the times in microseconds, and as null unless the profile is timed.
func (p *Profile) MarshalJSON() ([]byte, error) {
	nodes := make([]nodeJSON, len(p.Nodes))
	for i, n := range p.Nodes {
		nodes[i] = p.nodeJSON(n)
	}
	return json.Marshal(profileJSON{
		Graph:     p.Graph.Name,
		Device:    p.Device,
		Lanes:     p.Graph.Lanes,
		CopyBytes: p.Graph.CopyBytes,
		Replay:    p.microsOrNil(p.Replay),
		Nodes:     nodes,
	})
}

func (p *Profile) nodeJSON(n ProfiledNode) nodeJSON {
	node := nodeJSON{Label: n.Label, Time: p.microsOrNil(n.Time), Bytes: n.Bytes, Kernel: n.Kernel, Origins: n.Origins}
	if n.Kernel != "" {
		node.Blocks = n.Grid.Blocks.Extents()
		node.Threads = n.Grid.Threads.Extents()
		node.SharedBytes = n.Grid.SharedBytes
	}
	if n.Site.Frame().File != "" {
		node.Site = n.Site.String()
	}
	return node
}

func (p *Profile) microsOrNil(d time.Duration) *float64 {
	if !p.Timed {
		return nil
	}
	return new(micros(d))
}

// A traceEvent is an entry in Chrome's trace format. Its times are in microseconds.
type traceEvent struct {
	Name string `json:"name"`
	// Phase is "X" for a span, and "M" for the name of a process or of a thread, which is a track.
	Phase    string    `json:"ph"`
	Start    float64   `json:"ts"`
	Duration float64   `json:"dur"`
	Process  int       `json:"pid"`
	Track    int       `json:"tid"`
	Args     traceArgs `json:"args"`
}

type traceArgs struct {
	Name string `json:"name,omitempty"`
	*nodeJSON
}

// WriteTrace writes the profile in Chrome's JSON trace format, which ui.perfetto.dev opens. One track has the whole
// replay, and another the nodes, laid end to end. It is [ErrUnsupported] unless the profile is timed.
func (p *Profile) WriteTrace(w io.Writer) error {
	if !p.Timed {
		return fmt.Errorf("%w: a profile from %s has no times to make a trace of", ErrUnsupported, p.Device)
	}
	const process, replayTrack, nodeTrack = 1, 2, 3
	name := func(kind string, track int, name string) traceEvent {
		return traceEvent{Name: kind, Phase: "M", Process: process, Track: track, Args: traceArgs{Name: name}}
	}
	span := func(track int, name string, start, length time.Duration) traceEvent {
		return traceEvent{
			Name: name, Phase: "X", Start: micros(start), Duration: micros(length), Process: process, Track: track,
		}
	}
	events := []traceEvent{
		name("process_name", 0, p.Device),
		name("thread_name", replayTrack, "a whole replay"),
		name("thread_name", nodeTrack, "its nodes, one after another"),
		span(replayTrack, p.Graph.Name, 0, p.Replay),
	}
	var start time.Duration
	for _, n := range p.Nodes {
		event := span(nodeTrack, n.Label, start, n.Time)
		event.Args.nodeJSON = new(p.nodeJSON(n))
		events = append(events, event)
		start += n.Time
	}
	return json.NewEncoder(w).Encode(struct {
		Events []traceEvent `json:"traceEvents"`
		Unit   string       `json:"displayTimeUnit"`
	}{events, "ns"})
}
