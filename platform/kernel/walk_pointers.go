//go:build (amd64 || arm64) && gc && !purego

package kernel

// currentFrame returns the frame pointer of its caller.
func currentFrame() *stackFrame
