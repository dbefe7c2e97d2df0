package bench

import (
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/onnx"
	"github.com/reprise/reprise/platform"
)

// BenchmarkStreaming runs the file that REPRISE_BENCH_MODEL names, in float32, whenever streaming.py asks. A call takes
// a frame from the host and gives its result to the host. The model's first input is the frame, and its first output is
// the result. Each other output is state: the next value of the input in the same position.
//
// The first tensor for "prepare" is a stack of frames, and what it saves is the stack of their results.
func BenchmarkStreaming(b *testing.B) {
	files := openExchange(b, "streaming.py")
	m := newTimedModel(b)
	m.load()
	m.open(platform.Float32)

	var audio *audioStream
	answerRequests(b, m.platform.Name(), map[string]func(turnRequest) turnReply{
		"prepare": func(req turnRequest) turnReply {
			audio = newAudioStream(m, files.loadInputs(b, m.stream, req.Name))
			var results []float32
			for _, frame := range audio.frames {
				audio.next(frame)
				results = append(results, audio.result...)
			}
			files.saveResult(b, req.Name, results)
			m.requireReplays()
			return turnReply{Shape: []int{len(audio.frames), len(audio.result)}, Nodes: m.nodes}
		},
		"time": func(req turnRequest) turnReply {
			start := time.Now()
			for i := range req.Calls {
				audio.next(audio.frames[i%len(audio.frames)])
			}
			return turnReply{Microseconds: microsecondsSince(start) / float64(req.Calls)}
		},
	})
}

// An audioStream has its frames and its latest result on the host, and its state on the device.
type audioStream struct {
	*timedModel
	frames []onnx.Array
	inputs onnx.Inputs
	result []float32
}

func newAudioStream(m *timedModel, tensors []*platform.Tensor) *audioStream {
	a := &audioStream{timedModel: m, inputs: onnx.Inputs{}}
	stack := tensors[0]
	samples := make([]float32, stack.Len())
	require.NoError(m.b, platform.Download(m.b.Context(), m.stream, stack, samples))
	for _, frame := range lo.Chunk(samples, stack.Len()/stack.Dim(0)) {
		a.frames = append(a.frames, onnx.NewArray(frame, stack.Shape()[1:]...))
	}

	for i, port := range m.model.Info().Inputs {
		a.inputs[port.Name] = tensors[i]
		if port.OnHost {
			array, err := onnx.Download(m.b.Context(), m.stream, tensors[i])
			require.NoError(m.b, err)
			a.inputs[port.Name] = array
		}
	}
	return a
}

// next runs the model on a frame, and waits for its result.
func (a *audioStream) next(frame onnx.Array) {
	ctx := a.b.Context()
	info := a.model.Info()
	a.inputs[info.Inputs[0].Name] = frame
	outputs := lo.Must(a.session.Run(ctx, a.stream, a.inputs))
	for i := 1; i < len(info.Outputs); i++ {
		state := info.Inputs[i].Name
		lo.Must0(platform.Free(a.inputs[state].(*platform.Tensor)))
		a.inputs[state] = outputs[info.Outputs[i].Name]
	}

	result := outputs[info.Outputs[0].Name]
	if a.result == nil {
		a.result = make([]float32, result.Len())
	}
	lo.Must0(platform.Download(ctx, a.stream, result, a.result))
	lo.Must0(platform.Free(result))
}
