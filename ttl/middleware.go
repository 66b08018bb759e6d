package ttl

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// decisionKey keeps apart the decisions of limiters that are stacked.
type decisionKey struct{ limiter *Limiter }

// Middleware passes on the requests that l allows, by the key that key gives. It
// answers 429 with Retry-After to those that it denies, 400 for a bad key, and 503
// with Retry-After when Cassandra cannot answer or is overloaded. A request that gets 503
// does not count.
func (l *Limiter) Middleware(key func(*http.Request) string) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch d, err := l.decisions.count(l.decide(r.Context(), key(r), opAllow)); {
			case errors.Is(err, ErrBadKey):
				http.Error(w, "this request lacks what identifies its sender, or that is too long", http.StatusBadRequest)
			case err != nil:
				if r.Context().Err() == nil {
					l.log.Warn("cannot count attempts, so they get 503", zap.Error(err))
				}
				w.Header().Set("Retry-After", "1")
				http.Error(w, "try again later", http.StatusServiceUnavailable)
			case !d.Allowed:
				w.Header().Set("Retry-After", strconv.FormatInt(ceilDiv(int64(d.RetryAfter), int64(time.Second)), 10))
				http.Error(w, "too many attempts", http.StatusTooManyRequests)
			default:
				next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), decisionKey{l}, d)))
			}
		})
	}
}

// Admitted returns the decision by which l's [Limiter.Middleware] passed r on, for
// a handler that wants to refund it. For any other request it is zero.
func (l *Limiter) Admitted(r *http.Request) Decision {
	d, _ := r.Context().Value(decisionKey{l}).(Decision)
	return d
}

func sampled(log *zap.Logger) *zap.Logger {
	return log.Named("cqlguard").WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core {
		return zapcore.NewSamplerWithOptions(core, 10*time.Second, 1, 0)
	}))
}
