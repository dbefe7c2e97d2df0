// Package lockstep lets whoever runs a step say that other ranks might not run it the same
// way, so that its collectives are refused before any is enqueued.
package lockstep

import "context"

type key struct{}

// Forbid returns a context whose steps may have no collectives. why says what to change.
func Forbid(ctx context.Context, why error) context.Context {
	return context.WithValue(ctx, key{}, why)
}

// Err returns why collectives are forbidden under ctx, or nil.
func Err(ctx context.Context) error {
	why, _ := ctx.Value(key{}).(error)
	return why
}
