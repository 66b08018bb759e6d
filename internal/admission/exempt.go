package admission

import "context"

type exemptKey struct{}

// Exempt returns a context whose calls never wait and are never shed. It is for the
// few calls whose loss would add load, such as those that keep a lease.
func Exempt(ctx context.Context) context.Context {
	return context.WithValue(ctx, exemptKey{}, true)
}

func isExempt(ctx context.Context) bool { return ctx.Value(exemptKey{}) != nil }
