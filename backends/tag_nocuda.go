//go:build !cuda

package backends

const cudaTag = false
