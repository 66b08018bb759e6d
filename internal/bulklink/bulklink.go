// Package bulklink gives package bulk what it needs of a session, and session does not export.
// Both requests travel in the context of session.Page.
package bulklink

import "context"

// Link describes a query and its session. Q is session.Query, which cannot be named here.
type Link[Q any] struct {
	MaxRows, MaxCalls int
	Selects           bool // the query is a SELECT

	// SameReplicasUntil returns the last token, up to limit, such that every token from
	// first to it has the same replicas. With no ring to go by, that is limit.
	SameReplicasUntil func(keyspace string, first, limit int64) int64
	// Stamp gives a write of any session its timestamp now, unless it has one or may have none.
	Stamp func(Q) Q
}

type (
	linkKey  struct{}
	tokenKey struct{}
)

// Ask returns a context with which session.Page fills in link, and sends nothing.
func Ask[Q any](ctx context.Context, link *Link[Q]) context.Context {
	return context.WithValue(ctx, linkKey{}, link)
}

// Asked returns the link that ctx carries, or nil.
func Asked[Q any](ctx context.Context) *Link[Q] {
	link, _ := ctx.Value(linkKey{}).(*Link[Q])
	return link
}

// WithToken returns a context with which session.Page prefers the replicas of token.
func WithToken(ctx context.Context, token int64) context.Context {
	return context.WithValue(ctx, tokenKey{}, &token)
}

// Token returns the token that ctx carries, or nil.
func Token(ctx context.Context) *int64 {
	token, _ := ctx.Value(tokenKey{}).(*int64)
	return token
}
