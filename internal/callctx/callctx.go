// Package callctx holds what a runner tells the platform about a call, and what it learns back, through the call's
// context.
//
// A runner's first call of a key runs the step twice. The first run is eager, and is said to prime whatever the step
// sets up lazily. The second run is recorded.
package callctx

import (
	"context"
	"sync/atomic"

	"github.com/reprise/reprise/platform/kernel"
)

type (
	primingKey    struct{}
	captureKey    struct{}
	shieldKey     struct{}
	forbiddenKey  struct{}
	saveMemoryKey struct{}
	definitionKey struct{}
)

// BeginPriming returns the context for the eager run before a capture. A runner that is called within that run needs no
// graph of its own, since its work is about to become a part of the outer graph.
func BeginPriming(ctx context.Context) context.Context {
	return context.WithValue(ctx, primingKey{}, true)
}

// SuspendPriming undoes [BeginPriming], for work that will stay out of the graph.
func SuspendPriming(ctx context.Context) context.Context {
	if !IsPriming(ctx) {
		return ctx
	}
	return context.WithValue(ctx, primingKey{}, false)
}

// IsPriming reports whether ctx comes from the eager run before a capture.
func IsPriming(ctx context.Context) bool { return ctx.Value(primingKey{}) == true }

// A capture is the state that the two runs of a first call share.
type capture struct{ collective atomic.Bool }

// BeginCapture returns the context for both runs of a first call. [SuspendPriming] does not undo it.
func BeginCapture(ctx context.Context) context.Context {
	return context.WithValue(ctx, captureKey{}, new(capture))
}

// InCapture reports whether ctx comes from a first call, which other calls may be waiting for.
func InCapture(ctx context.Context) bool { return ctx.Value(captureKey{}) != nil }

// NoteCollective records that the step has made a collective.
func NoteCollective(ctx context.Context) {
	if c, ok := ctx.Value(captureKey{}).(*capture); ok {
		c.collective.Store(true)
	}
}

// HadCollective reports whether either run has made a collective. The recording may fail before it gets that far.
func HadCollective(ctx context.Context) bool {
	c, ok := ctx.Value(captureKey{}).(*capture)
	return ok && c.collective.Load()
}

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

// ForbidCollectives returns a context whose steps may have no collectives, because other ranks might not run them in
// the same way. why tells the application what to change.
func ForbidCollectives(ctx context.Context, why error) context.Context {
	return context.WithValue(ctx, forbiddenKey{}, why)
}

// CollectivesErr returns why collectives are forbidden under ctx, or nil.
func CollectivesErr(ctx context.Context) error {
	why, _ := ctx.Value(forbiddenKey{}).(error)
	return why
}

// SaveMemory returns a context under which a pool frees its block before it takes a larger one. That waits for the
// device, and holds the pool's other replays up, so it is for preparing.
func SaveMemory(ctx context.Context) context.Context {
	return context.WithValue(ctx, saveMemoryKey{}, true)
}

// SavesMemory reports whether ctx comes from [SaveMemory].
func SavesMemory(ctx context.Context) bool { return ctx.Value(saveMemoryKey{}) != nil }

// Define returns the context for a step whose one node is a library's work, and which computes that.
func Define(ctx context.Context, definition kernel.Definition) context.Context {
	return context.WithValue(ctx, definitionKey{}, definition)
}

// Definition returns what was given to [Define], or nil.
func Definition(ctx context.Context) kernel.Definition {
	definition, _ := ctx.Value(definitionKey{}).(kernel.Definition)
	return definition
}
