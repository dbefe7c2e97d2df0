//go:build !rocm

package backends

const rocmTag = false
