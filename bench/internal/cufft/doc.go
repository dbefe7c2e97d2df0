// Package cufft calls cuFFT for the benchmarks, and holds their peer: CUDA graphs of a transform, written by hand in C.
// It loads the libraries at run time, and is empty unless it is built with cgo and the cuda tag.
package cufft
