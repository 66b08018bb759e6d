package doctor

import (
	"context"
	"errors"

	"github.com/cqlguard/cqlguard/cmd/cqlguard/internal/cli"
	"github.com/cqlguard/cqlguard/session"
	"github.com/cqlguard/cqlguard/ttl"
)

// audit is what came of opening a session as the application does, and auditing through it.
type audit struct {
	keyspace     string
	findings     []ttl.Finding
	openErr, err error
}

func runAudit(ctx context.Context, cfg session.Config) audit {
	a := audit{keyspace: cfg.Keyspace}
	s, err := session.Open(ctx, cfg)
	if a.openErr = err; err != nil {
		return a
	}
	defer s.Close()
	if cfg.Keyspace != "" {
		a.findings, a.err = ttl.Audit(ctx, s)
	}
	return a
}

func (r *Report) judgeAudit(a audit) {
	for _, f := range a.findings {
		r.add(Warning, "tombstones", f.Table, f.Problem, f.Cure)
	}
	switch {
	case a.openErr != nil && r.count(Fault) > 0:
		if r.Keyspace != nil {
			r.add(Note, "tombstones", a.keyspace, "The tables were not audited, because no session could be opened.", "Cure the faults, and run doctor again.")
		}
	case errors.Is(a.openErr, session.ErrBadConfig):
		r.add(Fault, "settings", "the URL", sentence(cli.Explain(a.openErr)), "Correct the URL as that says.")
	case a.openErr != nil:
		r.add(Warning, "latency", "the cluster", sentence("Its nodes answer, but no session opened in the time that was left: "+cli.Explain(a.openErr)),
			"Look for overload with nodetool tpstats, and run doctor again.")
	case a.err != nil:
		first := a.err // there is one for each table, and they are usually alike
		if joined, ok := errors.Unwrap(first).(interface{ Unwrap() []error }); ok {
			first = joined.Unwrap()[0]
		}
		r.add(Note, "tombstones", a.keyspace, sentence("Not every table could be audited: "+cli.Explain(first)),
			"Run cqlguard audit, which has no time limit, under a role that can read every table.")
	}
}
