// Package priming marks the context of the eager run that precedes a capture. Calls of a runner
// within it are about to become a part of that graph, and need none of their own.
package priming

import (
	"context"
	"sync/atomic"
)

type key struct{}

// Begin returns a context that is marked.
func Begin(ctx context.Context) context.Context { return context.WithValue(ctx, key{}, true) }

// Suspend returns a context that is not, for work that will stay out of the graph.
func Suspend(ctx context.Context) context.Context {
	if !Active(ctx) {
		return ctx
	}
	return context.WithValue(ctx, key{}, false)
}

// Active reports whether ctx is marked.
func Active(ctx context.Context) bool { return ctx.Value(key{}) == true }

type captureKey struct{}

// A capture is a runner's first call of a key: the eager run, and then the recording.
type capture struct{ collective atomic.Bool }

// BeginCapture returns the context for the whole of such a call. [Suspend] does not undo it.
func BeginCapture(ctx context.Context) context.Context {
	return context.WithValue(ctx, captureKey{}, new(capture))
}

// InCapture reports whether ctx comes from such a call, which other calls may be waiting for.
func InCapture(ctx context.Context) bool { return ctx.Value(captureKey{}) != nil }

// NoteCollective records that the step has made a collective.
func NoteCollective(ctx context.Context) {
	if c, ok := ctx.Value(captureKey{}).(*capture); ok {
		c.collective.Store(true)
	}
}

// HadCollective reports whether the step has made one, even if its recording stops short of that.
func HadCollective(ctx context.Context) bool {
	c, ok := ctx.Value(captureKey{}).(*capture)
	return ok && c.collective.Load()
}

type shieldKey struct{}

// Shield returns a context that never ends, so that a capture is completed though its request gives up.
func Shield(ctx context.Context) context.Context {
	return context.WithValue(context.WithoutCancel(ctx), shieldKey{}, ctx)
}

// Unshield undoes [Shield], for the capture's waits for the device.
func Unshield(ctx context.Context) context.Context {
	if original, ok := ctx.Value(shieldKey{}).(context.Context); ok {
		return original
	}
	return ctx
}
