package exec

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/cqlguard/cqlguard/cmd/cqlguard/internal/cli"
	"github.com/cqlguard/cqlguard/cmd/cqlguard/internal/value"
	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/session"
)

// pageSize is a fifth of the default, since nobody knows how large the rows are.
const pageSize = 1000

// printer shows results as they come. Each begin is followed by its rows and one end.
type printer interface {
	begin(line int, names, types []string) error
	row(cells []value.Value) error
	end(warnings []string, complete bool) error
	finish(failure error) error
}

// stepError is the failure of one statement.
type stepError struct {
	line    int
	unknown bool // the statement may have been applied
	message string
}

func (e *stepError) Error() string { return e.message }

func (s script) run(ctx context.Context, cfg session.Config, out printer) error {
	steps := s.steps
	db, err := cli.Open(ctx, cfg)
	// The keyspace may be missing, or lack replicas here, until this very script has run.
	if errors.Is(err, session.ErrBadConfig) && !errors.Is(err, session.ErrAuthentication) && cfg.Keyspace != "" && s.definesKeyspace() {
		if steps, err = s.stepsIn(cfg.Keyspace); err == nil {
			cfg.Keyspace = ""
			db, err = cli.Open(ctx, cfg)
		}
	}
	if err != nil {
		return err
	}
	defer db.Close()

	ran := 0
	for _, step := range steps {
		if step.Use != "" {
			err = errors.Unwrap(db.ExecScript(ctx, "USE "+cql.Quote(step.Use))) // less its own line number
		} else if err = runStatement(ctx, db, step, out); err == nil {
			ran++
		}
		if err != nil {
			return s.failure(step, ran, err)
		}
	}
	return nil
}

func runStatement(ctx context.Context, db *session.Session, step cql.Step, out printer) error {
	rows, err := db.Query(step.Text).PageSize(pageSize).Rows(ctx)
	if err != nil {
		return err
	}
	defer rows.Close()
	names := rows.Columns()
	if err := out.begin(step.Line, names, rows.ColumnTypes()); err != nil {
		return err
	}
	cells, dest := make([]value.Value, len(names)), make([]any, len(names))
	for i := range cells {
		dest[i] = &cells[i]
	}
	for err == nil && rows.Next() {
		if err = rows.Scan(dest...); err == nil {
			err = out.row(cells)
		}
	}
	warnings := []string{}
	for _, w := range rows.Warnings() {
		warnings = append(warnings, hidePasswords(w.Message, step))
	}
	err = cmp.Or(err, rows.Err())
	return cmp.Or(err, out.end(warnings, err == nil))
}

func (s script) failure(step cql.Step, ran int, err error) error {
	e := &stepError{line: step.Line, unknown: errors.Is(err, session.ErrOutcomeUnknown), message: hidePasswords(cli.Explain(err), step)}
	if rest, unknownVerb := strings.CutPrefix(e.message, "OTHER: "); unknownVerb {
		e.message = rest + ". Check the spelling of the statement's first word"
	}
	if s.name != "" || len(s.steps) > 1 {
		e.message = fmt.Sprintf("%sline %d: %s", s.prefix(), step.Line, e.message)
	}
	if e.unknown {
		e.message += ". The statement may or may not have been applied, so check before you run it again"
	}
	if ran > 0 {
		e.message += fmt.Sprintf(". %s ran before it, and nothing was undone", cli.Count(ran, "statement"))
	}
	return e
}

// hidePasswords takes out of a server's message what follows the word PASSWORD in the statement.
func hidePasswords(message string, step cql.Step) string {
	words, _ := cql.Scan(step.Text) // Split has read it already
	if len(words) == 0 || !words[0].Is("CREATE", "ALTER") || len(words) > 1 && !words[1].Is("ROLE", "USER") {
		return message
	}
	for i := 1; i < len(words); i++ {
		if !words[i-1].Is("PASSWORD") && (i < 2 || !words[i-2].Is("PASSWORD") || !words[i-1].Is("=")) {
			continue
		}
		if secret := strings.Trim(words[i].Text, `'"$=`); secret != "" {
			message = strings.NewReplacer(secret, "***", strings.ReplaceAll(secret, "''", "'"), "***").Replace(message)
		}
	}
	return message
}
