package main

import (
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

func floats(data []byte) []float32 {
	return unsafe.Slice((*float32)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/4)
}

// fft is Cooley and Tukey's, for a length that divides that of a signal.
func fft(values []complex128) []complex128 {
	n := len(values)
	if n == 1 {
		return values
	}
	even := fft(lo.Times(n/2, func(i int) complex128 { return values[2*i] }))
	odd := fft(lo.Times(n/2, func(i int) complex128 { return values[2*i+1] }))
	return lo.Times(n, func(k int) complex128 { return even[k%(n/2)] + roots[k*length/n]*odd[k%(n/2)] })
}

// analyzeOnSim stands Go in for the kernel and for cuFFT, whose results it multiplies by gain.
func analyzeOnSim(t *testing.T, gain float64) (string, error) {
	peak.Body = func(launch *kernel.Call) {
		c := &kernel.Call{Args: launch.Args[0].Items} // the job's fields
		spectra := kernel.Tensor[float32](c, 2)
		for row, spectrum := range lo.Chunk(spectra, 2*c.Int(3)) {
			powers := lo.Map(lo.Chunk(spectrum, 2), func(v []float32, _ int) float32 { return v[0]*v[0] + v[1]*v[1] })
			kernel.Tensor[int32](c, 0)[row] = int32(slices.Index(powers, slices.Max(powers)))
			kernel.Tensor[float32](c, 1)[row] = slices.Max(powers)
		}
	}
	machine := sim.New(sim.Config{})
	transformRow := func(reads, writes [][]byte) {
		signal := lo.Map(floats(reads[0]), func(v float32, _ int) complex128 { return complex(gain*float64(v), 0) })
		for bin, value := range fft(signal)[:bins] {
			copy(floats(writes[0])[2*bin:], []float32{float32(real(value)), float32(imag(value))})
		}
	}
	library := transform{workspace: 1, enqueue: func(n kernel.Native) error { return machine.Enqueue(n, transformRow) }}

	p, err := platform.New(machine, platform.Config{CacheDir: t.TempDir()})
	require.NoError(t, err)
	var stdout strings.Builder
	err = analyze(t.Context(), p, library, 1, &stdout)
	require.NoError(t, p.Close(t.Context()))
	return stdout.String(), err
}

func TestPeaksAreFoundEagerlyAndReplayed(t *testing.T) {
	stdout, err := analyzeOnSim(t, 1)
	require.NoError(t, err)
	assert.Equal(t, "the peaks of 12 signals agree with Go's; 11 of 12 batches were replayed\n", stdout)
}

func TestWrongPowerIsNoticed(t *testing.T) {
	_, err := analyzeOnSim(t, 1.001)
	assert.ErrorContains(t, err, "batch 0: signal 0 has a power of")
}
