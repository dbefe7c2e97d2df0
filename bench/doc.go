// Package bench holds the benchmarks that need a GPU, beside the PyTorch and C peers.
// "make bench" runs them all.
package bench
