package onnx_test

import (
	"context"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends"
	"github.com/reprise/reprise/onnx"
	"github.com/reprise/reprise/platform"
)

// These tests run two trained streaming models over whole clips, and compare with what their authors published.

const (
	sileroFrame   = 512 // samples
	sileroContext = 64  // samples of the frame before, which precede a frame
)

func TestSileroFindsThePublishedSpeech(t *testing.T) {
	samples := readRawClip(t, clipFile(t, "silero-vad", "samples.pcm"))
	for _, backend := range clipBackends(t) {
		t.Run(backend, func(t *testing.T) {
			silero := openSilero(t, backend)
			var changes []int // the times at which speech starts or ends, in milliseconds
			for start := 0; start+sileroFrame <= len(samples); start += sileroFrame {
				end := start + sileroFrame
				frame := samples[max(start-sileroContext, 0):end]
				probability := silero.next(t, onnx.NewArray(frame, 1, len(frame)))[0]
				speaking := len(changes)%2 == 1
				if !speaking && probability >= 0.5 {
					changes = append(changes, start*1000/clipRate)
				}
				if speaking && probability < 0.35 {
					changes = append(changes, end*1000/clipRate)
				}
			}
			require.Equal(t, []int{1056, 1632, 2880, 3232, 4448}, changes)
		})
	}
}

// The race detector makes GTCRN many times slower, so with it this test takes only the clip's first second.
func TestGTCRNGivesThePublishedAudio(t *testing.T) {
	spectra := clipSpectra(readWaveClip(t, clipFile(t, "gtcrn", "mix.wav")))
	want := readWaveClip(t, clipFile(t, "gtcrn", "enh_stream.wav"))
	if builtWithRaceDetector() {
		const hops = clipRate / spectrumHop
		spectra = spectra[:hops+1]
		want = want[:hops*spectrumHop]
	}
	for _, backend := range clipBackends(t) {
		t.Run(backend, func(t *testing.T) {
			gtcrn := openGTCRN(t, backend)
			var enhanced [][]float32
			for _, spectrum := range spectra {
				enhanced = append(enhanced, gtcrn.next(t, onnx.NewArray(spectrum, 1, spectrumBins, 1, 2)))
			}
			got := clipFromSpectra(enhanced)
			require.Len(t, got, len(want))
			for i := range want {
				require.InDelta(t, want[i], got[i], 1e-3, "sample %d", i)
			}
		})
	}
}

func builtWithRaceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// clipFile returns the path of one of a model's files. It skips the test if there is no data.
func clipFile(tb testing.TB, model, name string) string {
	tb.Helper()
	folder := os.Getenv("REPRISE_TEST_ONNX")
	if folder == "" {
		tb.Skip("REPRISE_TEST_ONNX does not name the folder with the ONNX test data")
	}
	return filepath.Join(folder, "models", model, name)
}

// clipBackends returns the backend that REPRISE_BACKEND names, or else sim and cpu.
func clipBackends(tb testing.TB) []string {
	tb.Helper()
	if os.Getenv("REPRISE_BACKEND") == "" {
		return []string{"sim", "cpu"}
	}
	choice, err := backends.Config{}.Choose()
	require.NoError(tb, err)
	return []string{choice.Driver.Name()}
}

// A streamingModel takes a frame at a time, and keeps its state on the device between frames.
type streamingModel struct {
	session *onnx.Session
	stream  *platform.Stream
	// inputs has all but the frame.
	inputs onnx.Inputs
	// frame and result name an input and an output.
	frame, result string
	// carried gives, for each input that is state, the output that has its next value.
	carried map[string]string
}

func openSilero(tb testing.TB, backend string) *streamingModel {
	tb.Helper()
	m := &streamingModel{frame: "input", result: "output", carried: map[string]string{"state": "stateN"}}
	m.open(tb, backend, "silero-vad")
	m.inputs["sr"] = onnx.Scalar[int64](clipRate)
	m.clearState("state", 2, 1, 128)
	return m
}

func openGTCRN(tb testing.TB, backend string) *streamingModel {
	tb.Helper()
	m := &streamingModel{frame: "mix", result: "enh", carried: map[string]string{
		"conv_cache": "conv_cache_out", "tra_cache": "tra_cache_out", "inter_cache": "inter_cache_out",
	}}
	m.open(tb, backend, "gtcrn")
	m.clearState("conv_cache", 2, 1, 16, 16, 33)
	m.clearState("tra_cache", 2, 3, 1, 1, 16)
	m.clearState("inter_cache", 2, 1, 33, 16)
	return m
}

func (m *streamingModel) open(tb testing.TB, backend, name string) {
	tb.Helper()
	model, err := onnx.Load(clipFile(tb, name, "model.onnx"))
	require.NoError(tb, err)
	p, err := backends.Config{Backend: backend}.Open()
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, p.Close(context.Background())) })
	device, err := p.Device(0)
	require.NoError(tb, err)
	m.stream, err = device.NewStream()
	require.NoError(tb, err)
	m.session, err = model.Open(tb.Context(), device, onnx.Config{})
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, m.session.Close(context.Background())) })
	m.inputs = onnx.Inputs{}
}

func (m *streamingModel) clearState(name string, shape ...int) {
	m.inputs[name] = onnx.NewArray(make([]float32, lo.Product(shape)), shape...)
}

// next runs the model on a frame, and returns its result.
func (m *streamingModel) next(tb testing.TB, frame onnx.Array) []float32 {
	tb.Helper()
	m.inputs[m.frame] = frame
	outputs, err := m.session.Run(tb.Context(), m.stream, m.inputs)
	require.NoError(tb, err)
	for input, output := range m.carried {
		old, onDevice := m.inputs[input].(*platform.Tensor)
		if onDevice {
			require.NoError(tb, platform.Free(old))
		}
		m.inputs[input] = outputs[output]
	}
	result := make([]float32, outputs[m.result].Len())
	require.NoError(tb, platform.Download(tb.Context(), m.stream, outputs[m.result], result))
	require.NoError(tb, platform.Free(outputs[m.result]))
	return result
}
