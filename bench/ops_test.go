package bench

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/safetensors"
)

// An opsRequest and an opsReply are the messages that turns.py describes.
type opsRequest struct {
	Action, Name string
	Calls        int
}

type opsReply struct {
	Backend      string  `json:"backend"`
	Shape        []int   `json:"shape"`
	Nodes        int     `json:"nodes"`
	Microseconds float64 `json:"microseconds"`
}

// BenchmarkOps replays a graph of one operation whenever ops.py asks, so that it takes turns with PyTorch.
func BenchmarkOps(b *testing.B) {
	dir := os.Getenv("REPRISE_BENCH_DIR")
	if dir == "" {
		b.Skip("ops.py runs this")
	}
	choice, err := backends.Config{}.Choose()
	require.NoError(b, err)
	r := rig.With(b, choice.Driver, platform.Config{CacheDir: filepath.Join(dir, "kernels")})

	graphs := map[string]operationGraph{}
	requests := json.NewDecoder(os.Stdin)
	for requests.More() {
		var req opsRequest
		require.NoError(b, requests.Decode(&req))
		reply := opsReply{Backend: r.Name()}
		switch req.Action {
		case "prepare":
			g := captureOperation(b, r, req.Name, filepath.Join(dir, req.Name+".safetensors"))
			graphs[req.Name] = g
			reply.Nodes = g.graph.Info().Nodes
			reply.Shape = g.saveResult(b, filepath.Join(dir, req.Name+".f32"))
		case "time":
			reply.Microseconds = graphs[req.Name].time(b, req.Calls)
		default:
			b.Fatalf("unknown action %q", req.Action)
		}
		fmt.Printf("\nreply: %s\n", lo.Must(json.Marshal(reply)))
	}
}

// An operationGraph is a captured operation, with its resident operands.
type operationGraph struct {
	stream   *platform.Stream
	graph    *platform.Graph
	operands []*platform.Tensor
}

func captureOperation(b *testing.B, r *rig.Rig, name, operandsPath string) operationGraph {
	require.Contains(b, lo.Keys(operations), name)
	file, err := safetensors.Open(operandsPath)
	require.NoError(b, err)
	byName, err := file.LoadAll(b.Context(), r.Stream)
	require.NoError(b, err)
	require.NoError(b, file.Close())
	operands := lo.Times(len(byName), func(i int) *platform.Tensor { return byName[strconv.Itoa(i)] })

	step := func(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
		return []*platform.Tensor{operations[name](s, in)}, nil
	}
	graph, err := r.Capture(b.Context(), r.Stream, platform.CaptureConfig{Name: name, Step: step, Resident: operands})
	require.NoError(b, err)
	return operationGraph{r.Stream, graph, operands}
}

// saveResult writes what one replay returns as float32s, and gives its shape.
func (g operationGraph) saveResult(b *testing.B, path string) []int {
	out, err := g.graph.Replay(b.Context(), g.stream, nil, g.operands)
	require.NoError(b, err)
	result := out[0]
	defer func() { require.NoError(b, platform.Free(result)) }()

	values := make([]float32, result.Len())
	if result.DType() == platform.Float16 {
		halves := make([]kernel.F16, result.Len())
		require.NoError(b, platform.Download(b.Context(), g.stream, result, halves))
		for i, half := range halves {
			values[i] = half.Float32()
		}
	} else {
		require.NoError(b, platform.Download(b.Context(), g.stream, result, values))
	}
	require.NoError(b, os.WriteFile(path, kernel.Bytes(values), 0o600))
	return result.Shape()
}

// time returns the microseconds a replay, over that many replays and one sync.
func (g operationGraph) time(b *testing.B, calls int) float64 {
	ctx := b.Context()
	start := time.Now()
	for range calls {
		out := lo.Must(g.graph.Replay(ctx, g.stream, nil, g.operands))
		lo.Must0(platform.Free(out...))
	}
	lo.Must0(g.stream.Sync(ctx))
	return time.Since(start).Seconds() * 1e6 / float64(calls)
}
