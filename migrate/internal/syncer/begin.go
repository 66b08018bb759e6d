package syncer

import (
	"context"
	"errors"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/cqlguard/cqlguard/migrate/internal/control"
	"github.com/cqlguard/cqlguard/migrate/internal/cutover"
	"github.com/cqlguard/cqlguard/migrate/internal/plan"
	"github.com/cqlguard/cqlguard/migrate/internal/source"
	"github.com/cqlguard/cqlguard/migrate/internal/target"
	"github.com/cqlguard/cqlguard/session"
)

// clockHeadStart is how far before the present the move's clock starts. After the cut-over,
// the application's writes must win even if its own clock is wrong.
const clockHeadStart = 24 * time.Hour

// Bind checks a plan file against today's schema.
func Bind(ctx context.Context, db *source.DB, file *plan.File) (*plan.Plan, error) {
	tables, err := db.Tables(ctx)
	if err != nil {
		return nil, err
	}
	return file.Bind(tables)
}

// Resume returns the plan of a move that has started, if nothing has changed that must not.
func Resume(ctx context.Context, db *source.DB, file *plan.File, s *session.Session, c *control.Checkpoint) (*plan.Plan, error) {
	p, err := Bind(ctx, db, file)
	if errors.Is(err, plan.ErrBadPlan) { // which is not wrapped, for this is a fault and not a wrong use
		return nil, control.Stopf("the plan or MySQL's schema has changed since the move started, and %s. Undo the change, or else %s", err.Error(), control.StartAgain)
	} else if err != nil {
		return nil, err
	}
	now, err := identify(ctx, db, p, s)
	switch {
	case err != nil:
		return nil, err
	case now.Keyspace != c.Keyspace:
		return nil, control.Stopf("the move goes to %s, and this is %s: correct the URL", c.Keyspace, now.Keyspace)
	case now.Plan != c.Plan:
		return nil, control.Stopf("the plan has changed since the move started: use the one that it started with, or else %s", control.StartAgain)
	case now.Schema != c.Schema:
		return nil, control.Stopf("a schema change has altered the columns, the key or the cascades of a planned table, which sync cannot follow: "+
			"write a new plan, then %s", control.StartAgain)
	}
	return p, nil
}

func identify(ctx context.Context, db *source.DB, p *plan.Plan, s *session.Session) (id control.Identity, err error) {
	id.Plan, id.Schema = p.Digests()
	id.Keyspace, err = target.Identify(ctx, s)
	if err == nil {
		id.Server, err = db.Server(ctx)
	}
	return id, err
}

// begin returns the checkpoint to go on from, and makes the first if there is none.
func begin(ctx context.Context, cfg Config, first bool) (c control.Checkpoint, p *plan.Plan, err error) {
	if c, err = control.Load(ctx, cfg.DB); err != nil && !errors.Is(err, control.ErrNotStarted) {
		return c, nil, err
	}
	started := err == nil
	if state, err := control.ReadState(ctx, cfg.DB); err != nil {
		return c, nil, err
	} else if state.CutOver {
		return c, nil, errCutOver
	}
	findings, err := cfg.DB.Check(ctx)
	if err != nil {
		return c, nil, err
	}
	if len(findings.Problems) > 0 {
		return c, nil, control.Stopf("%s", strings.Join(findings.Problems, "\n"))
	}
	if started {
		p, err = goOn(ctx, cfg, &c)
	} else {
		c, p, err = start(ctx, cfg)
	}
	if err == nil && first {
		for _, warning := range findings.Warnings {
			cfg.Log.Warn(warning)
		}
		if len(p.LeftOut) > 0 {
			cfg.Log.Warn("some tables are not in the plan, so they will be neither moved nor fenced", zap.Strings("tables", p.LeftOut))
		}
	}
	return c, p, err
}

func goOn(ctx context.Context, cfg Config, c *control.Checkpoint) (*plan.Plan, error) {
	server, err := cfg.DB.Server(ctx)
	if err != nil {
		return nil, err
	}
	if server != c.Server {
		return nil, control.Stopf("the move follows the log of the MySQL server with the id %s, and this one has %s, as after a failover: "+
			"connect to that server, or else %s", c.Server, server, control.StartAgain)
	}
	p, err := Resume(ctx, cfg.DB, cfg.File, cfg.Session, c)
	if err != nil {
		return nil, err
	}
	return p, target.New(cfg.Session, p, c.ID).Check(ctx)
}

func start(ctx context.Context, cfg Config) (c control.Checkpoint, p *plan.Plan, err error) {
	// The position comes before the schema, so that a change to the schema in between is seen in the log.
	if c.Position, err = cfg.DB.LogEnd(ctx); err != nil {
		return c, nil, err
	}
	if p, err = Bind(ctx, cfg.DB, cfg.File); err != nil {
		return c, nil, err
	}
	if c.Identity, err = identify(ctx, cfg.DB, p, cfg.Session); err != nil {
		return c, nil, err
	}
	c.Format, c.ID = control.Format, time.Now().Add(-clockHeadStart).UnixMicro()
	c.Clock = c.ID
	for _, t := range p.Tables {
		c.Tables = append(c.Tables, control.TableCopy{Name: t.Name, Estimated: t.Rows})
	}
	if err = control.Create(ctx, cfg.DB); err == nil {
		err = cutover.TryTrigger(ctx, cfg.DB)
	}
	if err == nil {
		err = target.New(cfg.Session, p, c.ID).Create(ctx)
	}
	// Saved only by the keeper, which holds the lock.
	return c, p, err
}
