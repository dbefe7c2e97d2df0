//go:build !(amd64 || arm64) || !gc || purego

package kernel

// currentFrame returns nil where Go keeps no frame pointers, so that every site comes from [runtime.Callers].
func currentFrame() *stackFrame { return nil }
