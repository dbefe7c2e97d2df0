package bench

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends"
	"github.com/reprise/reprise/backends/cpu"
	"github.com/reprise/reprise/onnx"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/pass"
)

// BenchmarkModel runs the file that REPRISE_BENCH_MODEL names, in float16, whenever models.py asks. It has two more
// actions than turns.py describes. "load" reads the file and creates the device's context, and "open" is Model.Open.
// Their replies say how long they took, and the reply to "prepare" has the time of the first call.
func BenchmarkModel(b *testing.B) {
	files := openExchange(b, "models.py")
	m := newTimedModel(b)
	inputs := map[string]onnx.Inputs{}
	answerRequests(b, m.platform.Name(), map[string]func(turnRequest) turnReply{
		"load": func(turnRequest) turnReply {
			start := time.Now()
			m.load()
			return turnReply{Microseconds: microsecondsSince(start)}
		},
		"open": func(turnRequest) turnReply {
			start := time.Now()
			m.open(platform.Float16)
			return turnReply{Microseconds: microsecondsSince(start)}
		},
		"prepare": func(req turnRequest) turnReply {
			named := onnx.Inputs{}
			for i, tensor := range files.loadInputs(b, m.stream, req.Name) {
				named[m.model.Info().Inputs[i].Name] = tensor
			}
			inputs[req.Name] = named

			start := time.Now()
			m.result(named)
			firstCall := microsecondsSince(start)

			values, shape := m.result(named) // a later call, as the timed ones are
			files.saveResult(b, req.Name, values)
			m.requireReplays()
			return turnReply{Shape: shape, Nodes: m.nodes, Kernels: m.kernels, Microseconds: firstCall}
		},
		"time": func(req turnRequest) turnReply {
			return turnReply{Microseconds: m.time(inputs[req.Name], req.Calls)}
		},
	})
}

// A timedModel is an ONNX file, which is opened as an application would open it.
type timedModel struct {
	b        *testing.B
	platform platform.Platform
	stream   *platform.Stream
	model    *onnx.Model
	session  *onnx.Session
	// nodes and kernels describe the latest graph. A library's node has no name among the kernels.
	nodes   int
	kernels []string
}

func newTimedModel(b *testing.B) *timedModel {
	p, err := backends.Open()
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, p.Close(context.Background())) })
	return &timedModel{b: b, platform: p}
}

func (m *timedModel) load() {
	var err error
	m.model, err = onnx.Load(os.Getenv("REPRISE_BENCH_MODEL"))
	require.NoError(m.b, err)
	device, err := m.platform.Device(0)
	require.NoError(m.b, err)
	m.stream, err = device.NewStream() // this creates the context
	require.NoError(m.b, err)
}

func (m *timedModel) open(precision platform.DType) {
	cfg := onnx.Config{Precision: precision}
	cfg.Runner.Passes.Passes = append(pass.Fast(), pass.New("describe", m.describe))
	session, err := m.model.Open(m.b.Context(), m.stream.Device(), cfg)
	require.NoError(m.b, err)
	m.b.Cleanup(func() { require.NoError(m.b, session.Close(context.Background())) })
	m.session = session
}

// describe is a pass that changes nothing.
func (m *timedModel) describe(g *ir.Graph, _ pass.Env) error {
	m.nodes = len(g.Nodes)
	m.kernels = nil
	for _, node := range g.Nodes {
		if node.Kernel != nil {
			m.kernels = append(m.kernels, node.Kernel.Name)
		}
	}
	m.kernels = lo.Uniq(m.kernels)
	return nil
}

// requireReplays fails if a call ran eagerly on a backend that has graphs.
func (m *timedModel) requireReplays() {
	if m.platform.Name() == cpu.Name {
		return
	}
	eager := m.session.Runner().Stats().Eager
	require.Zero(m.b, lo.Sum(lo.Values(eager)), "calls ran without a graph: %v", eager)
}

// result calls the model, and returns its first output.
func (m *timedModel) result(inputs onnx.Inputs) (values []float32, shape []int) {
	outputs, err := m.session.Run(m.b.Context(), m.stream, inputs)
	require.NoError(m.b, err)
	defer func() { require.NoError(m.b, outputs.Free()) }()
	first := outputs[m.model.Info().Outputs[0].Name]
	values = make([]float32, first.Len())
	require.NoError(m.b, platform.Download(m.b.Context(), m.stream, first, values))
	return values, first.Shape()
}

// time returns the microseconds a call, over that many calls, the freeing of their outputs, and one sync.
func (m *timedModel) time(inputs onnx.Inputs, calls int) float64 {
	ctx := m.b.Context()
	start := time.Now()
	for range calls {
		outputs := lo.Must(m.session.Run(ctx, m.stream, inputs))
		lo.Must0(outputs.Free())
	}
	lo.Must0(m.stream.Sync(ctx))
	return microsecondsSince(start) / float64(calls)
}
