//go:build cuda

package backends

const cudaTag = true
