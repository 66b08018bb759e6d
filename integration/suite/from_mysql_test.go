package suite

import (
	"bytes"
	"context"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/proxy"
	"github.com/cqlguard/cqlguard/session"
)

type namedUser struct {
	Name  string
	Email *string
}

// registerName is the page's way to a UNIQUE column. id must be new for each
// registration, and the same if the registration is tried again.
func registerName(ctx context.Context, s *session.Session, name string, id int64) (won bool, err error) {
	type nameClaim struct {
		Name string
		ID   int64
	}
	claim := s.Query("INSERT INTO names (name, id) VALUES (?, ?) IF NOT EXISTS", name, id)
	applied, holder, err := session.CASRow[nameClaim](ctx, claim)
	if err != nil {
		return false, err // after ErrOutcomeUnknown, call again with the same id
	}
	return applied || holder.ID == id, nil
}

// TestComingFromMySQL runs the snippets of docs/from-mysql.md, and checks what
// that page says of them.
func TestComingFromMySQL(t *testing.T) {
	r, ctx := use(t, oneDC), t.Context()
	cfg := r.calmConfig(t)
	cfg.Keyspace = r.name("guide")
	must(t, r.CreateKeyspace(ctx, cfg.Keyspace, map[string]int{localDC: 3}))
	must(t, r.Exec(ctx,
		`CREATE TABLE `+cfg.Keyspace+`.users (id bigint PRIMARY KEY, name text, email text)`,
		`CREATE TABLE `+cfg.Keyspace+`.names (name text PRIMARY KEY, id bigint)`))
	s := open(t, cfg)
	row := func(id int64) session.Query { return s.Query(`SELECT name, email FROM users WHERE id = ?`, id) }

	t.Run("upserts", func(t *testing.T) {
		const id = 1
		rename := s.Query("UPDATE users SET name = ? WHERE id = ? IF EXISTS", "ada", id)
		existed, err := rename.CAS(ctx)
		must(t, err)
		wantEqual(t, existed, false)
		wantError(t, row(id).Scan(ctx, nil, nil), session.ErrNotFound)

		must(t, s.Query(`UPDATE users SET email = 'a@example.test' WHERE id = 2`).Exec(ctx))
		must(t, s.Query(`INSERT INTO users (id, name) VALUES (2, 'ada')`).Exec(ctx))
		wantOne(t, row(2), namedUser{"ada", ptr("a@example.test")})
	})

	t.Run("timestamps decide", func(t *testing.T) {
		now, put := time.Now(), s.Query(`INSERT INTO users (id, name) VALUES (3, 'ada')`)
		must(t, s.Query(`DELETE FROM users WHERE id = 3`).Timestamp(now).Exec(ctx))
		must(t, put.Timestamp(now.Add(-time.Second)).Exec(ctx))
		must(t, put.Timestamp(now).Exec(ctx))
		wantError(t, row(3).Scan(ctx, nil, nil), session.ErrNotFound)
	})

	t.Run("null and unset", func(t *testing.T) {
		const id = 4
		must(t, s.Query(`INSERT INTO users (id, name, email) VALUES (?, 'ada', 'a@example.test')`, id).Exec(ctx))
		const update = "UPDATE users SET name = ?, email = ? WHERE id = ?"
		keepEmail := s.Query(update, "grace", session.Unset, id)
		clearEmail := s.Query(update, "grace", nil, id)
		must(t, keepEmail.Exec(ctx))
		wantOne(t, row(id), namedUser{"grace", ptr("a@example.test")})
		must(t, clearEmail.Exec(ctx))
		wantOne(t, row(id), namedUser{"grace", nil})
		wantOne(t, s.Query(`SELECT email FROM users WHERE id = ?`, id), "")
	})

	t.Run("batch", func(t *testing.T) {
		const id, name = 5, "edsger"
		err := s.Batch(session.LoggedBatch,
			s.Query("INSERT INTO users (id, name) VALUES (?, ?)", id, name),
			s.Query("INSERT INTO names (name, id) VALUES (?, ?)", name, id),
		).Exec(ctx)
		must(t, err)
		wantOne(t, row(id), namedUser{Name: name})
		wantOne(t, s.Query(`SELECT id FROM names WHERE name = ?`, name), int64(id))
		wantError(t, s.Query(`SELECT id FROM names WHERE name = 'Edsger'`).Scan(ctx, nil), session.ErrNotFound)
	})

	t.Run("unknown outcome", func(t *testing.T) {
		const id, name = 7, "barbara"
		cfg.Timeout = 3 * time.Second
		s := open(t, cfg)
		isClaim := func(request proxy.Request) bool { return bytes.Contains(request.Body, []byte(name)) }
		r.each(func(p *proxy.Proxy) { p.DropReplies(isClaim) })
		_, err := registerName(ctx, s, name, id)
		wantError(t, err, session.ErrOutcomeUnknown)
		r.heal(t)
		awaitAllUp(t, s)
		wantOne(t, s.Query(`SELECT id FROM names WHERE name = ?`, name).Consistency(session.LocalSerial), int64(id))
		for claimant, want := range map[int64]bool{id: true, 6: false} {
			won, err := registerName(ctx, s, name, claimant)
			must(t, err)
			wantEqual(t, won, want)
		}
	})
}
