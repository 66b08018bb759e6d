package session

import (
	"context"
	"errors"
	"fmt"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/partial"
)

// ExecScript runs the statements of a CQL file of up to 16 MiB in order, each as by
// [Query.Exec] and with a timeout of its own. USE holds for the rest of that script, and
// for nothing else. Rows are dropped, and an IF that does not hold is no error.
//
// A script that cannot be split into statements is [ErrInvalidQuery], and none of it runs.
// Otherwise it stops at the first error, which gives the line and matches what
// Exec would return. The statements before that line stay applied.
func (s *Session) ExecScript(ctx context.Context, script string) error {
	steps, err := cql.Split(script)
	if err != nil {
		return &callError{subject: "no statement of the script was run", reasons: []error{ErrInvalidQuery, err}}
	}
	var begun bool
	for _, step := range steps {
		if step.Use != "" {
			err = s.checkKeyspace(ctx, step.Use)
		} else {
			err = s.Query(step.Text).Exec(ctx)
		}
		if err != nil && !errors.Is(err, ErrNotApplied) {
			return &scriptError{line: step.Line, begun: begun, err: err}
		}
		begun = begun || step.Use == ""
	}
	return nil
}

// checkKeyspace fails where the server would fail a USE. Without it, DROP TABLE IF EXISTS
// would succeed in a misspelt keyspace.
func (s *Session) checkKeyspace(ctx context.Context, keyspace string) error {
	if keyspace == "system_views" || keyspace == "system_virtual_schema" { // virtual, so system_schema omits them
		return nil
	}
	const query = "SELECT keyspace_name FROM system_schema.keyspaces WHERE keyspace_name = ?"
	err := s.Query(query, keyspace).Consistency(LocalOne).Scan(ctx, nil) // the table has one replica
	if errors.Is(err, ErrNotFound) {
		missing := fmt.Errorf("keyspace %s does not exist: create it first, or correct the name", cql.Quote(keyspace))
		return &callError{subject: "USE", reasons: []error{ErrInvalidQuery, missing}}
	}
	return err
}

// scriptError is the failure of one statement of a script.
type scriptError struct {
	line  int
	begun bool // earlier statements have run
	err   error
}

func (e *scriptError) Error() string { return fmt.Sprintf("line %d of the script: %v", e.line, e.err) }

func (e *scriptError) Unwrap() error {
	if e.begun {
		return partial.Stopped(e.err)
	}
	return e.err
}
