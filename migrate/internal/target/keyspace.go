// Package target is the Cassandra side of a move: its tables, the writes that a change in
// MySQL calls for, and the deletes that cascade from one.
//
// Every write has the timestamp of its place in the log, so any may be sent again, in any order.
package target

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/tablecheck"
	"github.com/cqlguard/cqlguard/migrate/internal/control"
	"github.com/cqlguard/cqlguard/migrate/internal/plan"
	"github.com/cqlguard/cqlguard/session"
)

// Keyspace is where a plan's tables are.
type Keyspace struct {
	Session *session.Session
	plan    *plan.Plan
	// Calls stay in one datacenter, at its quorum, so that each read sees every earlier write.
	dc         string
	statements map[*plan.Target]statements
	children   string // the name of the table of children
}

type statements struct{ insert, remove string }

// New returns the session's keyspace, for the move with the given id. It sends nothing.
func New(s *session.Session, p *plan.Plan, id int64) *Keyspace {
	k := &Keyspace{Session: s, plan: p, dc: homeDC(s), statements: make(map[*plan.Target]statements), children: childrenTable(id)}
	for _, t := range p.Tables {
		for _, target := range t.Targets {
			name := cql.Quote(target.Name)
			k.statements[target] = statements{
				insert: fmt.Sprintf("INSERT INTO %s (%s) VALUES (?%s)", name, strings.Join(Names(target.Columns), ", "), strings.Repeat(", ?", len(target.Columns)-1)),
				remove: "DELETE FROM " + name + WhereKey(target),
			}
		}
	}
	return k
}

// homeDC stays the same through a failover. The session must have answered a query, so that it knows its own.
func homeDC(s *session.Session) string { return s.Stats().DCs[0].Name }

// CheckHome fails if calls that name no datacenter go to another than the move's.
func (k *Keyspace) CheckHome() error {
	if active := k.Session.ActiveDC(); active != k.dc {
		return fmt.Errorf("the session has failed over from %s to %s: run this again when it is back", k.dc, active)
	}
	return nil
}

// Query returns a statement at the move's level, in its datacenter.
func (k *Keyspace) Query(statement string, values ...any) session.Query {
	return k.Session.Query(statement, values...).Consistency(session.LocalQuorum).InDC(k.dc)
}

// Names returns the columns' names as CQL spells them.
func Names(columns []*plan.Column) []string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = cql.Quote(c.Name)
	}
	return names
}

// WhereKey is the clause that picks one row of t.
func WhereKey(t *plan.Target) string {
	return " WHERE " + strings.Join(Names(t.Key()), " = ? AND ") + " = ?"
}

// Identify names the session's keyspace, its cluster and its datacenter.
func Identify(ctx context.Context, s *session.Session) (string, error) {
	if s == nil || s.Keyspace() == "" {
		return "", control.Stopf("name the keyspace for the tables, as in cassandra://host/shop")
	}
	cluster, err := session.One[string](ctx, s.Query("SELECT cluster_name FROM system.local").Consistency(session.LocalOne))
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("keyspace %s of cluster %q, in datacenter %s", s.Keyspace(), cluster, homeDC(s)), nil
}

// Create makes the tables of a new move. One that exists must have the plan's columns, and no rows.
func (k *Keyspace) Create(ctx context.Context) error {
	return k.eachTable(func(table tablecheck.Table) error {
		if err := table.Ensure(ctx, k.Session); err != nil {
			return err
		}
		switch err := k.Query("SELECT now() FROM "+cql.Quote(table.Name)+" LIMIT 1").Scan(ctx, nil); {
		case err == nil:
			return control.Stopf("table %s.%s has rows already, which could win over those of the copy: drop it, or give the plan another name for it",
				table.Keyspace, table.Name)
		case errors.Is(err, session.ErrNotFound):
			return nil
		default:
			return err
		}
	})
}

// Check fails if a table is not as Create left it.
func (k *Keyspace) Check(ctx context.Context) error {
	return k.eachTable(func(table tablecheck.Table) error {
		table.IfMissing, table.IfDifferent = control.StartAgain, control.StartAgain
		return table.Check(ctx, k.Session)
	})
}

func (k *Keyspace) eachTable(do func(tablecheck.Table) error) error {
	for _, t := range k.plan.Tables {
		for _, target := range t.Targets {
			if err := do(k.definition(target)); err != nil {
				if session.Retryable(err) || errors.Is(err, session.ErrOutcomeUnknown) {
					return err
				}
				return control.Stopf("%w", err)
			}
		}
	}
	return nil
}

func (k *Keyspace) definition(t *plan.Target) tablecheck.Table {
	table := tablecheck.Table{Keyspace: k.Session.Keyspace(), Name: t.Name, IfDifferent: "drop it, or give the plan another name for it"}
	names := Names(t.Columns)
	var columns, order []string
	for i, c := range t.Columns {
		columns = append(columns, names[i]+" "+c.Type)
		column := tablecheck.Regular(c.Name, c.Type)
		if i < t.Partition {
			column = tablecheck.PartitionKey(i, c.Name, c.Type)
		} else if i < len(t.Key()) {
			column = tablecheck.Clustering(c.Name, c.Type)
			column.Position = i - t.Partition
			order = append(order, names[i]+map[bool]string{false: " ASC", true: " DESC"}[t.Descending[column.Position]])
		}
		table.Columns = append(table.Columns, column)
	}
	key := slices.Concat([]string{"(" + strings.Join(names[:t.Partition], ", ") + ")"}, names[t.Partition:len(t.Key())])
	table.Create = fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (%s, PRIMARY KEY (%s))", cql.Quote(t.Name), strings.Join(columns, ", "), strings.Join(key, ", "))
	if len(order) > 0 {
		table.Create += " WITH CLUSTERING ORDER BY (" + strings.Join(order, ", ") + ")"
	}
	return table
}
