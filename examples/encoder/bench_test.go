package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/platform/pass"
	"github.com/reprise/reprise/runner"
	"github.com/reprise/reprise/safetensors"
)

// A request and a reply are the messages that bench/turns.py describes. A name ends in ".default" or ".fast".
type request struct {
	Action, Name string
	Calls        int
}

type reply struct {
	Backend      string  `json:"backend"`
	Shape        []int   `json:"shape"`
	Microseconds float64 `json:"microseconds"`
}

// BenchmarkEncoder replays the model in float16 whenever bench/encoder.py asks, so that it takes turns with PyTorch.
func BenchmarkEncoder(b *testing.B) {
	dir := os.Getenv("REPRISE_BENCH_DIR")
	if dir == "" {
		b.Skip("bench/encoder.py runs this")
	}
	p, stream := open(b, "")
	m, err := loadModel(b.Context(), stream, filepath.Join(dir, "model"), platform.Float16)
	require.NoError(b, err)
	session := benchSession{b: b, dir: dir, platform: p, stream: stream, model: m, cases: map[string]benchCase{}}

	requests := json.NewDecoder(os.Stdin)
	for requests.More() {
		var req request
		require.NoError(b, requests.Decode(&req))
		answer := reply{Backend: p.Name()}
		switch req.Action {
		case "prepare":
			answer.Shape = session.prepare(req.Name)
		case "time":
			answer.Microseconds = session.time(req.Name, req.Calls)
		default:
			b.Fatalf("unknown action %q", req.Action)
		}
		fmt.Printf("\nreply: %s\n", lo.Must(json.Marshal(answer)))
	}
}

type benchSession struct {
	b        *testing.B
	dir      string
	platform platform.Platform
	stream   *platform.Stream
	model    *model
	cases    map[string]benchCase
}

type benchCase struct {
	runner *runner.Runner
	call   runner.Call
}

// prepare captures a case, writes what its first replay returns, and gives the shape of that.
func (s benchSession) prepare(name string) []int {
	ctx := s.b.Context()
	file, err := safetensors.Open(filepath.Join(s.dir, name+".safetensors"))
	require.NoError(s.b, err)
	in, err := file.LoadAll(ctx, s.stream)
	require.NoError(s.b, err)
	require.NoError(s.b, file.Close())

	pipelines := map[string][]pass.Pass{".default": pass.Default(), ".fast": pass.Fast()}
	require.Contains(s.b, pipelines, filepath.Ext(name))
	passes := pass.Config{Passes: pipelines[filepath.Ext(name)]}
	r, err := runner.New(s.platform, runner.Config{Name: name, RecordFirst: true, OwnPool: true, Passes: passes})
	require.NoError(s.b, err)
	call := runner.Call{Op: "embed", Inputs: []*platform.Tensor{in["0"], in["1"]}, Func: s.model.step}
	s.cases[name] = benchCase{r, call}

	out, err := r.Run(ctx, s.stream, call)
	require.NoError(s.b, err)
	require.Equal(s.b, 1, r.Stats().Graphs, "the call ran without a graph: %v", r.Stats().Eager)
	shape := out[0].Shape()
	values := make([]float32, out[0].Len())
	require.NoError(s.b, platform.Download(ctx, s.stream, out[0], values))
	require.NoError(s.b, platform.Free(out...))
	require.NoError(s.b, os.WriteFile(filepath.Join(s.dir, name+".f32"), kernel.Bytes(values), 0o600))
	return shape
}

// time returns the microseconds a call, over that many calls and one sync.
func (s benchSession) time(name string, calls int) float64 {
	ctx := s.b.Context()
	c := s.cases[name]
	start := time.Now()
	for range calls {
		out := lo.Must(c.runner.Run(ctx, s.stream, c.call))
		lo.Must0(platform.Free(out...))
	}
	lo.Must0(s.stream.Sync(ctx))
	return time.Since(start).Seconds() * 1e6 / float64(calls)
}
