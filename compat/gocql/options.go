package gocql

import "context"

// options is what a query and a batch have in common.
type options struct {
	session         *Session
	ctx             context.Context
	shared          *rareOptions // never changed, only replaced
	runs            *runs        // shared with the copies that WithContext makes
	outcome         *outcome
	serial          SerialConsistency
	clientTimestamp bool
}

// rareOptions are those that most queries leave as their session has them. Sharing them keeps
// a query small, which counts because WithContext copies it.
type rareOptions struct {
	timestamp   int64
	tracer      Tracer
	retryPolicy RetryPolicy
	speculation SpeculativeExecutionPolicy

	// Of a query alone.
	binder     func(*QueryInfo) ([]any, error)
	pageState  []byte
	onePage    bool
	prefetch   float64
	routingKey []byte
	payload    map[string][]byte
	observer   QueryObserver
}

func (s *Session) newOptions(d defaults, runs *runs, outcome *outcome) options {
	return options{session: s, serial: s.cfg.SerialConsistency, clientTimestamp: s.cfg.DefaultTimestamp, shared: d.shared, runs: runs, outcome: outcome}
}

// rare is for reading.
func (o *options) rare() *rareOptions {
	if o.shared == nil {
		return new(rareOptions)
	}
	return o.shared
}

// ownRare is for writing.
func (o *options) ownRare() *rareOptions {
	o.shared = o.shared.clone()
	return o.shared
}

func (r *rareOptions) clone() *rareOptions {
	var own rareOptions
	if r != nil {
		own = *r
	}
	return &own
}

func (o *options) context() context.Context {
	if o.ctx == nil {
		return context.Background()
	}
	return o.ctx
}
