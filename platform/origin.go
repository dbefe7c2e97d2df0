package platform

import "context"

type originKey struct{}

// WithOrigin labels the work that a step records under the returned context, for dumps, profiles and failed assertions
// to show beside its Go line. Within a step, give it to [Stream.Run]. The innermost label counts.
func WithOrigin(ctx context.Context, label string) context.Context {
	return context.WithValue(ctx, originKey{}, label)
}

func originsOf(ctx context.Context) []string {
	if label, _ := ctx.Value(originKey{}).(string); label != "" {
		return []string{label}
	}
	return nil
}
