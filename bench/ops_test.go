package bench

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

// BenchmarkOps replays a graph of one operation whenever ops.py asks, so that it takes turns with PyTorch.
func BenchmarkOps(b *testing.B) {
	files := openExchange(b, "ops.py")
	choice, err := backends.Config{}.Choose()
	require.NoError(b, err)
	r := rig.With(b, choice.Driver, platform.Config{CacheDir: filepath.Join(string(files), "kernels")})

	graphs := map[string]operationGraph{}
	answerRequests(b, r.Name(), map[string]func(turnRequest) turnReply{
		"prepare": func(req turnRequest) turnReply {
			g := captureOperation(b, r, req.Name, files.loadInputs(b, r.Stream, req.Name))
			graphs[req.Name] = g
			values, shape := g.result(b)
			files.saveResult(b, req.Name, values)
			return turnReply{Shape: shape, Nodes: g.graph.Info().Nodes}
		},
		"time": func(req turnRequest) turnReply {
			return turnReply{Microseconds: graphs[req.Name].time(b, req.Calls)}
		},
	})
}

// An operationGraph is a captured operation, with its resident operands.
type operationGraph struct {
	stream   *platform.Stream
	graph    *platform.Graph
	operands []*platform.Tensor
}

func captureOperation(b *testing.B, r *rig.Rig, name string, operands []*platform.Tensor) operationGraph {
	require.Contains(b, lo.Keys(operations), name)
	step := func(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
		return []*platform.Tensor{operations[name](s, in)}, nil
	}
	graph, err := r.Capture(b.Context(), r.Stream, platform.CaptureConfig{Name: name, Step: step, Resident: operands})
	require.NoError(b, err)
	return operationGraph{r.Stream, graph, operands}
}

// result returns what one replay gives, as float32s.
func (g operationGraph) result(b *testing.B) (values []float32, shape []int) {
	out, err := g.graph.Replay(b.Context(), g.stream, nil, g.operands)
	require.NoError(b, err)
	result := out[0]
	defer func() { require.NoError(b, platform.Free(result)) }()

	values = make([]float32, result.Len())
	if result.DType() == platform.Float16 {
		halves := make([]kernel.F16, result.Len())
		require.NoError(b, platform.Download(b.Context(), g.stream, result, halves))
		for i, half := range halves {
			values[i] = half.Float32()
		}
	} else {
		require.NoError(b, platform.Download(b.Context(), g.stream, result, values))
	}
	return values, result.Shape()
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
	return microsecondsSince(start) / float64(calls)
}
