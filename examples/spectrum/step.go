package main

import (
	_ "embed"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

const (
	// length is the samples in a signal, and bins the complex values in its spectrum.
	length = 4096
	bins   = length/2 + 1
	// threads is as in the kernel's name.
	threads = 256
)

//go:embed kernels/peak.cu
var peakSource []byte

var peak = &kernel.Kernel{
	Name: "peak<float, 256>",
	Params: []kernel.Param{kernel.Struct("job",
		kernel.Out("bin", kernel.Int32),
		kernel.Out("power", kernel.Float32),
		kernel.In("spectra", kernel.Float32),
		kernel.Scalar("bins", kernel.Int32),
	)},
	Code: []kernel.Code{{Format: kernel.Source, Data: peakSource}},
}

// A job has the fields of the kernel's Job, in order.
type job struct {
	Bin, Power, Spectra *platform.Tensor
	Bins                int32
}

// A transform is a library's plan for the spectra of some signals.
type transform struct {
	workspace int // in bytes
	// enqueue reads the signals, and writes the spectra and the workspace.
	enqueue kernel.Foreign
	// destroy needs the device's context current.
	destroy func() error
}

// findPeaks is a step that returns each signal's strongest bin, and the power in that.
func (t transform) findPeaks(s *platform.Scope, signals []*platform.Tensor) ([]*platform.Tensor, error) {
	rows := signals[0].Dim(0)
	spectra := s.Empty(platform.Float32, rows, bins, 2)
	workspace := s.Empty(platform.Uint8, t.workspace)
	s.Library("cufft", signals, []*platform.Tensor{spectra, workspace}, t.enqueue)

	bin := s.Empty(platform.Int32, rows)
	power := s.Empty(platform.Float32, rows)
	grid := kernel.Grid{Blocks: kernel.Dim3{X: rows}, Threads: kernel.Dim3{X: threads}}
	s.Launch(peak, grid, job{Bin: bin, Power: power, Spectra: spectra, Bins: bins})
	return []*platform.Tensor{bin, power}, s.Err()
}
