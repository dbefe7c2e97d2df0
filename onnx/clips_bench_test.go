package onnx_test

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/onnx"
)

// BenchmarkRealTime runs one audio stream, a frame at a time. The real-time factor is the time that a frame takes,
// divided by the time that it lasts, so a model keeps up if that is under 1. "rtf" is by the clock, and "cpu-rtf" by
// the process's CPU time, which a busy machine disturbs less. Run it with -cpu 1 for one core.
func BenchmarkRealTime(b *testing.B) {
	var frames, spectra []onnx.Array
	samples := readRawClip(b, clipFile(b, "silero-vad", "samples.pcm"))
	for end := 2 * sileroFrame; end <= len(samples); end += sileroFrame {
		frame := samples[end-sileroFrame-sileroContext : end]
		frames = append(frames, onnx.NewArray(frame, 1, len(frame)))
	}
	for _, spectrum := range clipSpectra(readWaveClip(b, clipFile(b, "gtcrn", "mix.wav"))) {
		spectra = append(spectra, onnx.NewArray(spectrum, 1, spectrumBins, 1, 2))
	}
	for _, backend := range clipBackends(b) {
		if backend == "sim" {
			continue // its times mean nothing
		}
		b.Run("Silero/"+backend, func(b *testing.B) { measureRealTime(b, openSilero(b, backend), frames, sileroFrame) })
		b.Run("GTCRN/"+backend, func(b *testing.B) { measureRealTime(b, openGTCRN(b, backend), spectra, spectrumHop) })
	}
}

func measureRealTime(b *testing.B, model *streamingModel, frames []onnx.Array, samplesPerFrame int) {
	model.next(b, frames[0]) // the first call compiles the kernels
	b.ReportAllocs()
	before := processCPUTime(b)
	for i := 0; b.Loop(); i++ {
		model.next(b, frames[i%len(frames)])
	}
	used := processCPUTime(b) - before
	audioSeconds := float64(b.N*samplesPerFrame) / clipRate
	b.ReportMetric(b.Elapsed().Seconds()/audioSeconds, "rtf")
	b.ReportMetric(used.Seconds()/audioSeconds, "cpu-rtf")
}

func processCPUTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
