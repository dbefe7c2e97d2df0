package onnx_test

import (
	"encoding/binary"
	"math"
	"os"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/dsp/fourier"
)

// This file reads audio clips, and has the short-time Fourier transform (STFT) that GTCRN works on.

const (
	clipRate = 16000 // samples a second

	spectrumWindow = 512 // samples
	spectrumHop    = spectrumWindow / 2
	spectrumBins   = spectrumWindow/2 + 1
)

// readRawClip reads a file of float32 samples.
func readRawClip(tb testing.TB, path string) []float32 {
	tb.Helper()
	data, err := os.ReadFile(path)
	require.NoError(tb, err)
	samples := make([]float32, len(data)/4)
	_, err = binary.Decode(data, binary.LittleEndian, samples)
	require.NoError(tb, err)
	return samples
}

// readWaveClip reads a WAV file that has the plain header, and one channel of 16-bit samples.
func readWaveClip(tb testing.TB, path string) []float64 {
	tb.Helper()
	const headerSize = 44
	data, err := os.ReadFile(path)
	require.NoError(tb, err)
	require.Equal(tb, "data", string(data[headerSize-8:headerSize-4]), "the samples must follow the plain header")
	samples := make([]int16, (len(data)-headerSize)/2)
	_, err = binary.Decode(data[headerSize:], binary.LittleEndian, samples)
	require.NoError(tb, err)
	return lo.Map(samples, func(sample int16, _ int) float64 { return float64(sample) / (1 << 15) })
}

// rootHann is the square root of the Hann window. Its squares, half a window apart, add up to 1.
func rootHann(i int) float64 { return math.Sin(math.Pi * float64(i) / spectrumWindow) }

// clipSpectra returns the spectrum around every hop, with the real and the imaginary part of each bin in turn. The clip
// is reflected at its ends.
func clipSpectra(samples []float64) [][]float32 {
	fft := fourier.NewFFT(spectrumWindow)
	last := len(samples) - 1
	var spectra [][]float32
	for centre := 0; centre <= len(samples); centre += spectrumHop {
		frame := make([]float64, spectrumWindow)
		for i := range frame {
			at := centre - spectrumWindow/2 + i
			if at < 0 {
				at = -at
			} else if at > last {
				at = 2*last - at
			}
			frame[i] = samples[at] * rootHann(i)
		}
		var spectrum []float32
		for _, bin := range fft.Coefficients(nil, frame) {
			spectrum = append(spectrum, float32(real(bin)), float32(imag(bin)))
		}
		spectra = append(spectra, spectrum)
	}
	return spectra
}

// clipFromSpectra is the inverse of clipSpectra. It returns the samples from the first centre up to the last.
func clipFromSpectra(spectra [][]float32) []float64 {
	fft := fourier.NewFFT(spectrumWindow)
	samples := make([]float64, (len(spectra)+1)*spectrumHop)
	for hop, spectrum := range spectra {
		bins := lo.Map(lo.Chunk(spectrum, 2), func(parts []float32, _ int) complex128 {
			return complex128(complex(parts[0], parts[1]))
		})
		for i, sample := range fft.Sequence(nil, bins) {
			samples[hop*spectrumHop+i] += sample / spectrumWindow * rootHann(i) // gonum does not scale it
		}
	}
	return samples[spectrumHop : len(samples)-spectrumHop]
}
