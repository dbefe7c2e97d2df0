// Package priming marks the context of the eager run that precedes a capture. Calls of a runner
// within it are about to become a part of that graph, and need none of their own.
package priming

import "context"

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
